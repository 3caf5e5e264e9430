// How each engine's program is started. All get Cordon's instructions and tools, and the gateway as their provider.

import { stringify as toToml } from "smol-toml";
import type { Effort } from "../../../core/protocol/config.js";
import type { ExternalEngine } from "../../../core/protocol/engines.js";
import type { Api } from "./wire.js";

/** A call may wait for a child or for a person. This is the longest time that a timer takes. */
const NO_TIMEOUT_MS = 2 ** 31 - 1;

/** Cordon has cut a result already. A program that cut it again would lose the receipt and the notes at its end. */
const WHOLE_RESULT = 1_000_000;

/** Where the programs keep their transcripts, within a session's folder. */
export const TRANSCRIPT_FOLDERS = ["claude/projects", "codex/sessions", "data"];

export interface Setting {
  /** The session's own folder, and the workspace. */
  folder: string;
  root: string;
  url: string;
  token: string;
  model: { id: string; api: Api; window: number; inCloud: boolean };
  effort?: Effort;
  instructions: string;
  /** The command of the MCP server that has Cordon's tools. */
  tools: { command: string; args: string[] };
  session: string;
  /** That session's transcript is in the folder. */
  resumes: boolean;
}

export interface Served {
  engine: ExternalEngine;
  model: Setting["model"];
  idleMs: number;
}

export interface Launch {
  argv: string[];
  env: Record<string, string>;
  /** By path within the session's folder. */
  files: Record<string, string>;
  /** It speaks the Agent Client Protocol. Otherwise it reads its prompt from standard input, and exits when it is done. */
  acp?: { instructions?: string };
}

export function launchOf(engine: ExternalEngine, setting: Setting): Launch {
  const { folder, url, token, model, instructions } = setting;
  const own: Launch =
    typeof engine === "string"
      ? PRESETS[engine](setting)
      : { argv: engine.acp, env: {}, files: {}, acp: { instructions } };
  const env = {
    ...(model.api === "messages"
      ? {
          ANTHROPIC_BASE_URL: url,
          ANTHROPIC_API_KEY: token,
          ANTHROPIC_MODEL: model.id,
          ANTHROPIC_DEFAULT_HAIKU_MODEL: model.id,
        }
      : { OPENAI_BASE_URL: `${url}/v1`, OPENAI_API_KEY: token, OPENAI_MODEL: model.id }),
    CLAUDE_CONFIG_DIR: `${folder}/claude`,
    CODEX_HOME: `${folder}/codex`,
    XDG_DATA_HOME: `${folder}/data`,
  };
  return { ...own, env: { ...env, ...own.env } };
}

/** Codex takes a model's patch tool and its JavaScript tool from its catalog, and has no setting to switch them off. */
const WITH_PLAIN_CATALOG = `codex debug models --bundled 2>/dev/null |
  sed -E 's/"(apply_patch_tool_type|tool_mode)": *"[a-z_]*"/"\\1":null/g; s/("supports_search_tool"): *true/\\1:false/g' \\
  >"$CODEX_HOME/models.json" && exec "$@"`;

// Claude Code and Codex have ACP adapters, which would be one more install and add nothing here.
const PRESETS: Record<Extract<ExternalEngine, string>, (setting: Setting) => Launch> = {
  "claude-code": ({ folder, model, effort, instructions, tools, session, resumes }) => ({
    argv: [
      ...["claude", "--print", "--model", model.id, ...(effort ? ["--effort", effort] : [])],
      ...[resumes ? "--resume" : "--session-id", session],
      // Cordon applies the project's settings, hooks and skills itself.
      ...["--tools", "", "--setting-sources", "", "--disable-slash-commands"],
      ...["--strict-mcp-config", "--mcp-config", JSON.stringify({ mcpServers: { cordon: tools } })],
      ...["--allowedTools", "mcp__cordon", "--permission-mode", "dontAsk"],
      ...["--append-system-prompt-file", `${folder}/instructions.md`],
    ],
    env: {
      CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
      ...(model.inCloud && { CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS: "1" }),
      ENABLE_TOOL_SEARCH: "false",
      MAX_MCP_OUTPUT_TOKENS: String(WHOLE_RESULT),
      MCP_CONNECTION_NONBLOCKING: "0",
      MCP_CONNECT_TIMEOUT_MS: "60000",
      MCP_TOOL_TIMEOUT: String(NO_TIMEOUT_MS),
      API_TIMEOUT_MS: String(NO_TIMEOUT_MS),
    },
    files: { "instructions.md": instructions },
  }),

  codex({ folder, root, url, model, effort, instructions, tools, resumes }) {
    const off = "plugins apps shell_tool shell_snapshot view_image goals hooks image_generation sleep_tool";
    const config = {
      model: model.id,
      model_reasoning_effort: effort === "max" ? "xhigh" : effort,
      model_catalog_json: `${folder}/codex/models.json`,
      model_provider: "cordon",
      model_providers: {
        cordon: { name: "cordon", base_url: `${url}/v1`, wire_api: "responses", env_key: "OPENAI_API_KEY" },
      },
      mcp_servers: { cordon: { ...tools, required: true, tool_timeout_sec: Math.floor(NO_TIMEOUT_MS / 1000) } },
      tool_output_token_limit: WHOLE_RESULT,
      developer_instructions: instructions,
      // Cordon applies the project's instructions and settings itself.
      project_doc_max_bytes: 0,
      projects: { [root]: { trust_level: "untrusted" } },
      features: Object.fromEntries(`${off} tool_search_always_defer_mcp_tools`.split(" ").map((name) => [name, false])),
      agents: { enabled: false },
      web_search: "disabled",
      check_for_update_on_startup: false,
      analytics: { enabled: false },
      feedback: { enabled: false },
      otel: { metrics_exporter: "none" },
    };
    // Its own sandbox cannot start inside Cordon's.
    const flags = ["--json", "--skip-git-repo-check", "--dangerously-bypass-approvals-and-sandbox", "-"];
    const command = ["codex", "exec", ...(resumes ? ["resume", "--last", "--all"] : []), ...flags];
    return {
      argv: ["sh", "-c", WITH_PLAIN_CATALOG, "sh", ...command],
      env: {},
      files: { "codex/config.toml": toToml(config) },
    };
  },

  opencode({ folder, url, token, model, instructions }) {
    const provider = model.api === "messages" ? "anthropic" : "openai";
    const config = {
      model: `${provider}/${model.id}`,
      small_model: `${provider}/${model.id}`,
      provider: {
        [provider]: {
          options: { baseURL: `${url}/v1`, apiKey: token, timeout: false },
          // It compacts when less than `output` of the window is left.
          models: { [model.id]: { limit: { context: model.window, output: Math.min(32_000, model.window >> 2) } } },
        },
      },
      permission: { "*": "deny", "cordon_*": "allow" },
      instructions: [`${folder}/instructions.md`],
      tool_output: { max_lines: WHOLE_RESULT, max_bytes: WHOLE_RESULT },
      experimental: { mcp_timeout: NO_TIMEOUT_MS },
      agent: { title: { disable: true } },
      ...{ snapshot: false, share: "disabled", lsp: false, formatter: false },
    };
    const off = "AUTOUPDATE MODELS_FETCH LSP_DOWNLOAD DEFAULT_PLUGINS PROJECT_CONFIG CLAUDE_CODE EXTERNAL_SKILLS";
    return {
      argv: ["opencode", "acp"],
      env: {
        ...Object.fromEntries(off.split(" ").map((name) => [`OPENCODE_DISABLE_${name}`, "1"])),
        // It would wait for a registry that it cannot reach.
        npm_config_offline: "true",
        OPENCODE_CONFIG_CONTENT: JSON.stringify(config),
      },
      files: { "instructions.md": instructions },
      acp: {},
    };
  },
};

// Codex's agents: one TOML file each.
import { basename } from "node:path";
import * as z from "zod";
import { nameOf, open } from "../files.js";
import { readHooks } from "../hooks.js";
import { readServers } from "../mcp.js";
import { withMode } from "../permissions/layer.js";
import { conform } from "../read/conform.js";
import { FileError } from "../read/problem.js";
import { parseToml } from "../read/toml.js";
import type { Scope } from "../scope.js";
import type { Definition } from "./definition.js";
import { firstLineOf, readEffort } from "./fields.js";

export const SandboxMode = z.enum(["read-only", "workspace-write", "danger-full-access"]);

const text = z.string().trim().optional();
const anything = z.unknown().optional();

const Fields = z.object({
  name: text,
  description: text,
  developer_instructions: text,
  model: text,
  model_reasoning_effort: anything,
  sandbox_mode: SandboxMode.optional(),
  sandbox: z.never("is not read in a Codex agent. Use sandbox_mode, or write the agent in Markdown").optional(),
  mcp_servers: anything,
  hooks: anything,
  nickname_candidates: anything,
});

/** `role` is its entry in config.toml, if that is what names the file. */
export function codexAgent(scope: Scope, path: string, role?: { name: string; description?: string }): Definition {
  const file = nameOf(scope, path);
  const read: Definition["read"] = async (scope, claim) => {
    const opened = open(scope, path, { imported: role !== undefined && !/\.toml$/i.test(path) });
    if (!opened) throw new FileError({ file, line: 1 }, "This agent's file does not exist. Correct its config_file.");
    const stated = /^name\s*=\s*["']([^"'\n]+)/m.exec(opened.text)?.[1];
    if (stated && !role) claim(stated);
    const data = conform(await parseToml(opened.text, file), Fields, scope.warn);
    const { name, description, developer_instructions: prompt = "", model, sandbox_mode } = data.value;
    if (name && !role) claim(name);
    const { servers, permissions } = readServers(scope, data.at("mcp_servers"));
    return {
      description: role?.description ?? description ?? firstLineOf(prompt),
      file,
      prompt,
      disallowedTools: [],
      model,
      modelLine: data.at("model").line,
      effort: readEffort(scope, data.at("model_reasoning_effort")),
      layer: withMode({ kind: "agent", from: file, permissions }, sandbox_mode === "read-only" ? "plan" : undefined),
      budget: {},
      skills: [],
      hooks: readHooks(scope, data.at("hooks")),
      mcpServers: servers,
    };
  };
  return { scope, file, id: role?.name ?? basename(path).replace(/\.toml$/i, ""), read };
}

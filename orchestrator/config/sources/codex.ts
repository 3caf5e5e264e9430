// Codex's config.toml, hooks.json and rules files.

import { resolve } from "node:path";
import * as z from "zod";
import { isRecord } from "../../../core/util/json.js";
import { codexAgent, SandboxMode } from "../agents/codex.js";
import { find, open, openData, walk } from "../files.js";
import { readServers } from "../mcp.js";
import { conform } from "../read/conform.js";
import type { Scope } from "../scope.js";
import { readPrefixRules } from "./codex-rules.js";
import type { Source } from "./source.js";

const anything = z.unknown().optional();
const flag = z.boolean().optional();

const CodexConfig = z.looseObject({
  sandbox_mode: SandboxMode.optional(),
  hooks: anything,
  mcp_servers: anything,
  agents: anything,
  features: z.looseObject({ hooks: flag, codex_hooks: flag }).optional(),
});

const Role = z.looseObject({ description: z.string().optional(), config_file: z.string().optional() });

async function readConfig(scope: Scope, folder: string): Promise<Source & { switchedOff?: boolean }> {
  const written = await openData(scope, find(scope, folder, "config.toml"));
  if (!written) return { file: folder };
  const data = conform(written, CodexConfig);
  const { features, sandbox_mode } = data.value;
  const roles = data
    .at("agents")
    .entries()
    .filter(([, role]) => isRecord(role.value));
  const agents = roles.flatMap(([name, role]) => {
    const { description, config_file } = conform(role, Role).value;
    return config_file ? [codexAgent(scope, resolve(folder, config_file), { name, description })] : [];
  });
  const shared = {
    file: data.file,
    hooks: data.at("hooks"),
    switchedOff: (features?.hooks ?? features?.codex_hooks) === false,
    agents,
  };
  // The user's own servers hold their tokens, and their own mode is for work that they watch.
  if (scope.own) return shared;
  const mode = data.with(sandbox_mode === "read-only" ? ("plan" as const) : undefined, "sandbox_mode");
  return { ...shared, mode, ...readServers(scope, data.at("mcp_servers")) };
}

export async function readCodex(scope: Scope, folder: string | undefined): Promise<Source[]> {
  if (!folder) return [];
  const { switchedOff, ...config } = await readConfig(scope, folder);
  const sources: Source[] = [switchedOff ? { ...config, hooks: undefined } : config];
  const hooks = switchedOff ? undefined : await openData(scope, find(scope, folder, "hooks.json"));
  if (hooks) {
    const wrapped = conform(hooks, z.looseObject({ hooks: anything })).at("hooks");
    sources.push({ file: hooks.file, hooks: wrapped.value ? wrapped : hooks });
  }
  for (const path of walk(scope, resolve(folder, "rules"), /\.rules$/i)) {
    const opened = open(scope, path);
    if (opened) sources.push({ file: opened.file, permissions: readPrefixRules(opened) });
  }
  return sources;
}

// Codex's config.toml, hooks.json and rules files.

import { resolve } from "node:path";
import * as z from "zod";
import type { Permissions } from "../../../core/protocol/grant.js";
import { isRecord } from "../../../core/util/json.js";
import { lineAt } from "../../../core/util/text.js";
import { codexAgent, SandboxMode } from "../agents/formats.js";
import { findPath, type OpenedFile, openData, openFile, walk } from "../files.js";
import { readServers } from "../mcp.js";
import { joinPermissions } from "../permissions/rules.js";
import { FileError, type Located } from "../read/located.js";
import { Anything, Flag, looseMap, Text, validate } from "../read/validate.js";
import type { Scope } from "../scope.js";
import type { Source } from "./source.js";

const flag = Flag.optional();

const CodexConfig = looseMap({
  sandbox_mode: SandboxMode.optional(),
  hooks: Anything,
  mcp_servers: Anything,
  agents: Anything,
  default_permissions: Anything,
  approval_policy: Anything,
  features: looseMap({ hooks: flag, codex_hooks: flag }).optional(),
});

const Role = looseMap({ description: Text.optional(), config_file: Text.optional() });

function warnOfUnreadLimits(scope: Scope, data: Located<z.output<typeof CodexConfig>>): void {
  const warn = (at: Located, cure: string) => scope.warn(at, `${at.name} has no effect in Cordon. ${cure}`);
  const { default_permissions, approval_policy, sandbox_mode } = data.value;
  if (default_permissions) warn(data.at("default_permissions"), "Put its limits under sandbox in cordon.yaml.");
  if (approval_policy === "untrusted") warn(data.at("approval_policy"), 'To be asked, add "Bash" to permissions.ask.');
  if (scope.isUser && sandbox_mode === "read-only") warn(data.at("sandbox_mode"), "Pass --read-only.");
}

function readConfig(scope: Scope, folder: string): Source & { switchedOff?: boolean } {
  const written = openData(scope, findPath(scope, folder, "config.toml"));
  if (!written) return { file: folder };
  const data = validate(written, CodexConfig);
  const { features, sandbox_mode } = data.value;
  warnOfUnreadLimits(scope, data);
  const roles = data
    .at("agents")
    .entries()
    .filter(([, role]) => isRecord(role.value));
  const agents = roles.flatMap(([name, role]) => {
    const { description, config_file } = validate(role, Role).value;
    return config_file ? [codexAgent(scope, resolve(folder, config_file), { name, description })] : [];
  });
  const shared = {
    file: data.file,
    hooks: data.at("hooks"),
    switchedOff: (features?.hooks ?? features?.codex_hooks) === false,
    agents,
  };
  // The user's own servers are skipped because they hold tokens, and their mode because it is meant for interactive work.
  if (scope.isUser) return shared;
  const mode = data.with(sandbox_mode === "read-only" ? ("plan" as const) : undefined, "sandbox_mode");
  return { ...shared, mode, ...readServers(scope, data.at("mcp_servers")) };
}

export function readCodex(scope: Scope, folder: string | undefined): Source[] {
  if (!folder) return [];
  const { switchedOff, ...config } = readConfig(scope, folder);
  const sources: Source[] = [switchedOff ? { ...config, hooks: undefined } : config];
  const hooks = switchedOff ? undefined : openData(scope, findPath(scope, folder, "hooks.json"));
  if (hooks) {
    const wrapped = validate(hooks, looseMap({ hooks: Anything })).at("hooks");
    sources.push({ file: hooks.file, hooks: wrapped.value ? wrapped : hooks });
  }
  for (const path of walk(scope, resolve(folder, "rules"), /\.rules$/i)) {
    const opened = openFile(scope, path);
    if (opened) sources.push({ file: opened.file, permissions: readPrefixRules(opened) });
  }
  return sources;
}

// Codex's rules files are programs. Only calls of `prefix_rule` with literal arguments can be read.

const STRING = /"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'/.source;
const COMMENT = new RegExp(`(${STRING})|#.*`, "g");
const CALL = new RegExp(`\\bprefix_rule\\s*\\(((?:${STRING}|[^"')])*)\\)`, "g");
const PATTERN = new RegExp(`\\bpattern\\s*=\\s*(\\[(?:${STRING}|[\\s,[\\]])*\\])`);
const DECISION = /\bdecision\s*=\s*["']?(\w*)/;

const Pattern = z.array(z.union([z.string(), z.array(z.string()).min(1)])).min(1);
const MAX_ALTERNATIVES = 1000;

/** Every command that a pattern stands for. Undefined if it is not a literal list. */
function commandsOf(list = ""): string[] | undefined {
  const json = list.replace(new RegExp(`${STRING}|,(?=\\s*\\])`, "g"), (token) =>
    token === "," ? "" : token.startsWith("'") ? JSON.stringify(token.slice(1, -1)) : token,
  );
  let pattern: string[][];
  try {
    pattern = Pattern.parse(JSON.parse(json)).map((words) => [words].flat());
  } catch {
    return undefined;
  }
  if (pattern.reduce((total, words) => total * words.length, 1) > MAX_ALTERNATIVES) return undefined;
  return pattern.reduce((starts, words) => starts.flatMap((start) => words.map((word) => `${start} ${word}`)));
}

/** In Codex, "allow" runs a command outside the sandbox, so only "prompt" and "forbidden" are imported. */
function readPrefixRules({ file, text }: OpenedFile): Permissions {
  const source = text.replace(COMMENT, "$1");
  const parts = [...source.matchAll(CALL)].map(({ 1: call = "", index }): Permissions => {
    const decision = DECISION.exec(call)?.[1] ?? "allow";
    if (decision === "allow") return {};
    const rules = commandsOf(PATTERN.exec(call)?.[1])?.map((command) => `Bash(${command} *)`);
    if (rules && decision === "prompt") return { ask: rules };
    if (rules && decision === "forbidden") return { deny: rules };
    const message = 'This rule cannot be read. Give it a literal list as its pattern, and "prompt" or "forbidden".';
    throw new FileError({ file, line: lineAt(source, index) }, message);
  });
  return joinPermissions(...parts);
}

// Claude Code's settings files and .mcp.json.

import { existsSync } from "node:fs";
import { mcpName } from "../../../core/protocol/config.js";
import { isRecord } from "../../../core/util/json.js";
import { findPath, findPaths, foldersUp, openData, relativeWithin } from "../files.js";
import { readServers } from "../mcp.js";
import { joinPermissions, Mode, readRules } from "../permissions/rules.js";
import { AnyMap, Anything, Flag, looseMap, TextList, TrimmedText, validate } from "../read/validate.js";
import type { Scope } from "../scope.js";
import { readClaudeSandbox } from "./claude-sandbox.js";
import type { Source } from "./source.js";

const texts = TextList.optional();

const ClaudeSettings = looseMap({
  permissions: looseMap({ allow: texts, ask: texts, deny: texts, defaultMode: Mode.optional() }).optional(),
  hooks: Anything,
  apiKeyHelper: Anything,
  disableAllHooks: Flag.optional(),
  disabledMcpjsonServers: texts,
  claudeMdExcludes: texts,
  outputStyle: TrimmedText.optional().catch(undefined),
});

/** Limits that Cordon does not read, and what says the same here. */
const UNREAD_LIMITS = {
  ignorePatterns: "Deny Read(path) instead.",
  allowedMcpServers: "Deny mcp__server for each of the others.",
  deniedMcpServers: "Deny mcp__server instead.",
  allowedHttpHookUrls: "A repository's HTTP hooks need `cordon trust`.",
  availableModels: "Name the models in cordon.yaml and in agent files.",
};

const MANAGED = ["/etc/claude-code", "/Library/Application Support/ClaudeCode"].map(
  (folder) => `${folder}/managed-settings.json`,
);

function readMcpJson(scope: Scope, disabled: string[]): Source[] {
  const data = openData(scope, findPath(scope, scope.root, ".mcp.json"));
  if (!data) return [];
  const wrapped = data.entries().find(([key]) => /^(mcp_?)?servers$/i.test(key))?.[1];
  const entries = validate(wrapped ?? data, AnyMap);
  const wanted = Object.entries(entries.value).filter(([name, entry]) => isRecord(entry) && !disabled.includes(name));
  return [{ file: data.file, ...readServers(scope, entries.with(Object.fromEntries(wanted))) }];
}

interface ClaudeSource extends Source {
  disabledServers: string[];
}

/** The settings files in `folder`, in order of precedence. Their paths start at `anchor`. */
function readSettings(scope: Scope, folder: string | undefined, anchor: string): ClaudeSource[] {
  const names = scope.isUser ? ["settings.json"] : ["settings.local.json", "settings.json"];
  return (folder ? findPaths(scope, folder, names) : []).flatMap((path) => {
    const written = openData(scope, path);
    if (!written) return [];
    const data = validate(written, ClaudeSettings);
    if (!scope.isUser && data.value.apiKeyHelper)
      scope.note(
        data.at("apiKeyHelper"),
        "A repository's apiKeyHelper is never run. Put it in your own settings.json.",
      );
    for (const [key, value] of written.entries()) {
      const cure = Object.entries(UNREAD_LIMITS).find(([limit]) => limit === key)?.[1];
      if (cure) scope.warn(value, `${key} has no effect in Cordon. ${cure}`);
    }
    // It is not among the schema's keys, since `env` beside it would then count as a misplaced `sandbox.env`.
    const sandbox = written.entries().find(([key]) => /^sandbox$/i.test(key))?.[1];
    const disabledServers = data.value.disabledMcpjsonServers ?? [];
    return {
      file: data.file,
      permissions: joinPermissions(
        readRules(scope, data.at("permissions"), anchor),
        sandbox && readClaudeSandbox(scope, sandbox, anchor),
        // Only the top's own list can leave a server out as .mcp.json is read. One whose tools are denied never starts.
        { deny: anchor === scope.root ? [] : disabledServers.map((name) => `mcp__${mcpName(name)}`) },
      ),
      mode: data.at("permissions").at("defaultMode"),
      hooks: data.at("hooks"),
      hooksOff: data.value.disableAllHooks,
      excludedRules: data.value.claudeMdExcludes,
      outputStyle: data.at("outputStyle"),
      disabledServers,
    };
  });
}

/** Those of the current folder and the ones above it, below the top. They add limits, and lift none of the top's. */
function readSubfolders(scope: Scope): Source[] {
  return foldersUp(scope)
    .slice(0, -1)
    .flatMap((cwd) => {
      const sources = readSettings({ ...scope, cwd }, findPath(scope, cwd, ".claude"), cwd);
      const off = sources.find(({ hooksOff }) => hooksOff !== undefined)?.hooksOff;
      return sources.map(({ hooksOff, hooks, mode, ...source }) => ({
        ...source,
        folder: relativeWithin(scope.root, cwd),
        hooks: off ? undefined : hooks,
        mode: mode?.value === "plan" || mode?.value === "dontAsk" ? mode : undefined,
      }));
    });
}

/** In order of precedence. */
export function readClaude(scope: Scope, folder: string | undefined): Source[] {
  if (scope.isUser) {
    for (const file of MANAGED.filter((path) => existsSync(path)))
      scope.warn({ file, line: 1 }, "Managed settings are not read. Copy their limits into your own cordon.yaml.");
    return folder ? readSettings(scope, folder, folder) : [];
  }
  const sources = readSettings(scope, folder, scope.root);
  const disabled = sources.flatMap(({ disabledServers }) => disabledServers);
  return [...readSubfolders(scope), ...sources, ...readMcpJson(scope, disabled)];
}

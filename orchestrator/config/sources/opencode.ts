// OpenCode's opencode.json, in both of its dialects.

import { dirname } from "node:path";
import { isRecord } from "../../../core/util/json.js";
import { openCodeAgent } from "../agents/formats.js";
import { displayPath, findPaths, listFolder, openData } from "../files.js";
import { readServers } from "../mcp.js";
import { readOrdered } from "../permissions/opencode.js";
import { joinPermissions } from "../permissions/rules.js";
import type { Located } from "../read/located.js";
import { AnyMap, Anything, Flag, looseMap, mapOf, TextList, validate } from "../read/validate.js";
import type { Scope } from "../scope.js";
import type { Source } from "./source.js";

const map = AnyMap.optional();

const OpenCodeConfig = looseMap({
  permission: Anything,
  permissions: Anything,
  tools: mapOf(Flag).optional(),
  agent: map,
  agents: map,
  mcp: map,
  instructions: TextList.optional(),
});

function sourceOf(scope: Scope, written: Located, folder: string): Source {
  const data = validate(written, OpenCodeConfig);
  const switches = Object.entries(data.value.tools ?? {}).map(([tool, on]) => [tool, on ? "allow" : "deny"]);
  const rules = [data.with(Object.fromEntries(switches), "tools"), data.at("permission"), data.at("permissions")];
  const mcp = data.at("mcp");
  const nested = mcp.at("servers");
  // The user's own servers are skipped because they hold tokens.
  const { servers } = scope.isUser ? { servers: [] } : readServers(scope, isRecord(nested.value) ? nested : mcp);
  const agents = [...data.at("agent").entries(), ...data.at("agents").entries()];
  return {
    file: data.file,
    permissions: joinPermissions(...rules.map((part) => readOrdered(scope, part))),
    servers,
    agents: agents.flatMap(([name, entry]) => openCodeAgent(scope, name, entry, folder)),
    instructions: scope.isUser ? [] : data.at("instructions").items(),
  };
}

export function readOpenCode(scope: Scope, folders: string[]): Source[] {
  const sources: Source[] = [];
  for (const path of folders.flatMap((folder) => findPaths(scope, folder, ["opencode.jsonc", "opencode.json"]))) {
    const data = openData(scope, path);
    if (data) sources.push(sourceOf(scope, data, dirname(path)));
  }
  if (!scope.isUser) warnOfPlugins(scope);
  return sources;
}

const CODE_FOLDERS = ["plugin", "plugins", "tool", "tools"].map((name) => `.opencode/${name}`);

function warnOfPlugins(scope: Scope): void {
  const message = "OpenCode's plugins and tools do not run in Cordon. Rewrite them as hooks or extensions.";
  for (const folder of findPaths(scope, scope.root, CODE_FOLDERS))
    if (listFolder(scope, folder).length > 0) scope.warn({ file: displayPath(scope, folder), line: 1 }, message);
}

// Claude Code's settings files and .mcp.json.

import { isRecord } from "../../../core/util/json.js";
import { findPath, findPaths, openData } from "../files.js";
import { readServers } from "../mcp.js";
import { Mode, readRules } from "../permissions/rules.js";
import { AnyMap, Anything, Flag, looseMap, TextList, validate } from "../read/validate.js";
import type { Scope } from "../scope.js";
import type { Source } from "./source.js";

const texts = TextList.optional();

const ClaudeSettings = looseMap({
  permissions: looseMap({ allow: texts, ask: texts, deny: texts, defaultMode: Mode.optional() }).optional(),
  hooks: Anything,
  disableAllHooks: Flag.optional(),
  disabledMcpjsonServers: texts,
  claudeMdExcludes: texts,
});

function readMcpJson(scope: Scope, disabled: string[]): Source[] {
  const data = openData(scope, findPath(scope, scope.root, ".mcp.json"));
  if (!data) return [];
  const wrapped = data.entries().find(([key]) => /^(mcp_?)?servers$/i.test(key))?.[1];
  const entries = validate(wrapped ?? data, AnyMap);
  const wanted = Object.entries(entries.value).filter(([name, entry]) => isRecord(entry) && !disabled.includes(name));
  return [{ file: data.file, ...readServers(scope, entries.with(Object.fromEntries(wanted))) }];
}

/** In order of precedence. */
export function readClaude(scope: Scope, folder: string | undefined): Source[] {
  const sources: Source[] = [];
  const disabled: string[] = [];
  const names = scope.isUser ? ["settings.json"] : ["settings.local.json", "settings.json"];
  for (const path of folder ? findPaths(scope, folder, names) : []) {
    const written = openData(scope, path);
    if (!written) continue;
    const data = validate(written, ClaudeSettings);
    disabled.push(...(data.value.disabledMcpjsonServers ?? []));
    sources.push({
      file: data.file,
      permissions: readRules(scope, data.at("permissions"), scope.isUser ? folder : undefined),
      mode: data.at("permissions").at("defaultMode"),
      hooks: data.at("hooks"),
      hooksOff: data.value.disableAllHooks,
      excludedRules: data.value.claudeMdExcludes,
    });
  }
  return scope.isUser ? sources : [...sources, ...readMcpJson(scope, disabled)];
}

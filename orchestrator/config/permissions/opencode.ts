// OpenCode's rules, among which the last match wins.

import { takesPath } from "../../../core/policy/rules.js";
import { Effect, type Permissions } from "../../../core/protocol/grant.js";
import { isRecord } from "../../../core/util/json.js";
import type { Located } from "../read/located.js";
import { quoted } from "../read/located.js";
import { normalizeKey } from "../read/spelling.js";
import { oneOf, strictMap, Text, validate } from "../read/validate.js";
import type { Scope } from "../scope.js";
import { readRule } from "./rules.js";
import { isCordonTool, restrictedTool, toolName } from "./tools.js";

interface Entry {
  action: string;
  resource: string;
  effect: Effect;
  data: Located;
}

const AnyEffect = oneOf(Effect.options);
const Listed = strictMap({ action: Text, resource: Text.default("*"), effect: AnyEffect });

/** `permissions` is Cordon's key too, with `allow`, `ask` and `deny` lists in it. */
export const isOpenCodeShaped = (value: unknown): boolean =>
  !isRecord(value) ||
  Object.entries(value).every(
    ([key, member]) =>
      !Effect.safeParse(normalizeKey(key)).success &&
      (isRecord(member) || Effect.safeParse(normalizeKey(String(member))).success),
  );

/** OpenCode calls a server's tool `server_tool`, and either part may hold underscores of its own. */
export function openCodeTool(scope: Scope, data: Located, key: string): string {
  if (key === "*" || /^mcp__/.test(key)) return key;
  const isMcp = key.includes("*") || (key.includes("_") && !toolName(key));
  return isMcp ? `mcp__${key.replaceAll("_", "_*")}`.replaceAll("**", "*") : restrictedTool(scope, data, key);
}

function entriesOf(data: Located): Entry[] {
  const entry = (action: string, resource: string, at: Located) => ({
    action,
    resource,
    effect: validate(at, AnyEffect).value,
    data: at,
  });
  if (Array.isArray(data.value)) return data.items().map((item) => ({ ...validate(item, Listed).value, data: item }));
  if (!isRecord(data.value)) return data.value === undefined ? [] : [entry("*", "*", data)];
  return data.entries().flatMap(([action, member]) => {
    if (!isRecord(member.value)) return [entry(action, "*", member)];
    return member.entries().map(([resource, effect]) => entry(action, resource, effect));
  });
}

/** In OpenCode, `*` also matches across folders. */
function pathOf(resource: string): string {
  const path = resource.replace(/(^|\/)\*(?=[^*/])/g, "$1**/*").replaceAll("**/**/", "**/");
  if (path.startsWith("/")) return `/${path}`;
  return path.startsWith("~") ? path : `/${path}`;
}

function rulesOf(scope: Scope, { action, resource, effect, data }: Entry): string[] {
  const name = openCodeTool(scope, data, action);
  const tool = name === "Patch" ? "Edit" : name;
  if (toolName(tool) && !isCordonTool(tool)) return [];
  if (resource === "*") return [tool];
  if (tool === "WebFetch") {
    const host = /^(?:[\w*]+:\/\/)?([^/:]*)/.exec(resource)?.[1];
    return readRule(scope, data.with(`WebFetch(domain:${host})`), effect);
  }
  const text = effect === "allow" ? resource : resource.replaceAll("?", "*");
  return readRule(scope, data.with(`${tool}(${takesPath(tool) ? pathOf(resource) : text})`), effect);
}

export function readOrdered(scope: Scope, data: Located): Permissions {
  const entries = entriesOf(data);
  const catchAll = new Map(entries.flatMap(({ action, resource }, at) => (resource === "*" ? [[action, at]] : [])));
  const dead = entries.find(({ action, effect }, at) => {
    const last = catchAll.get(action) ?? at;
    return last > at && entries[last]?.effect !== effect;
  });
  if (dead) {
    scope.warn(dead.data, `The last match wins, so the "*" below overrules ${quoted(dead.resource)}. Put "*" first.`);
  }
  const ordered = entries.flatMap((entry) => rulesOf(scope, entry).map((rule) => ({ effect: entry.effect, rule })));
  // A task needs Report in order to end, so a catch-all rule must not deny it.
  if (ordered.some(({ rule, effect }) => rule === "*" && effect !== "allow"))
    ordered.push({ effect: "allow", rule: "Report" });
  return { ordered };
}

// An agent's `tools` and `disallowedTools`.

import { parseRule } from "../../../core/policy/rules.js";
import { BOARD_TOOLS, TEAM_TOOLS } from "../../../core/protocol/board.js";
import type { Permissions } from "../../../core/protocol/grant.js";
import { isRecord } from "../../../core/util/json.js";
import { formatList } from "../../../core/util/text.js";
import { openCodeTool } from "../permissions/opencode.js";
import { joinPermissions, readRule } from "../permissions/rules.js";
import { equivalentTool, isCordonTool, toolName } from "../permissions/tools.js";
import type { Located } from "../read/located.js";
import { splitList } from "../read/spelling.js";
import { Flag, mapOf, TextList, validate } from "../read/validate.js";
import type { Scope } from "../scope.js";

export interface Tools {
  tools?: string[];
  disallowedTools: string[];
  /** From `Agent(a, b)`. */
  agents?: string[];
  /** From entries with a pattern, such as `Bash(git *)`. */
  permissions?: Permissions;
}

const Names = TextList.default([]);
const Switches = mapOf(Flag);

const EDITORS = ["Write", "Edit", "Patch", "MultiEdit"];

/** YAML splits `[Agent(a, b)]` at its comma, so a list is joined before it is split. */
function entriesOf(data: Located): string[] {
  const items = validate(data, Names).value;
  return splitList(items.join(", ").replace(/(?<=\w) +\(/g, "("), /[,;\s]/).map((entry) =>
    entry.replace(/^["'“‘]|["'”’]$/g, ""),
  );
}

/** OpenCode's switches, which turn tools off and on again. What they do not mention stays on. */
function fromSwitches(scope: Scope, data: Located): Tools {
  const switches = validate(data, Switches)
    .entries()
    .map(([key, on]) => ({ tool: openCodeTool(scope, on, key), on: on.value }));
  const allOff = switches.findLastIndex(({ tool, on }) => tool === "*" && !on);
  const later = switches.slice(allOff + 1);
  const off = later.filter(({ on }) => !on).map(({ tool }) => tool);
  // In OpenCode the editing tools share one permission, and the last switch decides it.
  if (later.findLast(({ tool }) => EDITORS.includes(tool))?.on === false) off.push("Write", "Edit");
  const granted = later.filter(({ on }) => on).map(({ tool }) => equivalentTool(tool));
  return { tools: allOff < 0 ? undefined : [...new Set(granted)], disallowedTools: off.filter(isCordonTool) };
}

function fromList(scope: Scope, data: Located): Tools {
  const entries = entriesOf(data).map((text) => {
    const { tool, specifier } = parseRule(text);
    const name = toolName(tool);
    return { text, specifier, known: name !== undefined, tool: name ? equivalentTool(name) : tool };
  });
  const missing = entries.filter(({ tool }) => !isCordonTool(tool));
  if (missing.length > 0) {
    const result = missing.length === entries.length ? "can only report" : "runs without it";
    scope.warn(data, `Cordon has no tool ${formatList(missing.map(({ text }) => text))}, so the agent ${result}.`);
  }
  // An unknown name stays, since an extension may add that tool.
  const granted = entries.filter(({ tool, known }) => isCordonTool(tool) || (!known && /^[\w-]+$/.test(tool)));
  // In Claude Code the board is also an agent's own to-do list.
  const tools = [...new Set(granted.flatMap(({ tool }) => (BOARD_TOOLS.includes(tool) ? [tool, "TodoWrite"] : tool)))];
  if (tools.includes("*"))
    return { ...(tools.some((tool) => TEAM_TOOLS.includes(tool)) && { tools }), disallowedTools: [] };

  const whole = new Set(granted.filter(({ specifier }) => !specifier).map(({ tool }) => tool));
  const partial = granted.filter(({ tool }) => !whole.has(tool));
  const delegating = partial.filter(({ tool }) => tool === "Agent");
  const patterned = partial.filter(({ tool }) => tool !== "Agent");
  const ordered = [
    ...[...new Set(patterned.map(({ tool }) => tool))].map((rule) => ({ effect: "deny" as const, rule })),
    ...patterned
      .flatMap(({ tool, specifier }) => readRule(scope, data.with(`${tool}(${specifier})`), "allow"))
      .map((rule) => ({ effect: "allow" as const, rule })),
  ];
  // A plugin's agents name each other `plugin:name`.
  const agents = delegating
    .flatMap(({ specifier = "" }) => splitList(specifier))
    .map((name) => name.replace(/^.*:/, ""));
  return { tools, disallowedTools: [], agents: agents.length > 0 ? agents : undefined, permissions: { ordered } };
}

export function readTools(scope: Scope, allowed: Located, disallowed: Located): Tools {
  const read = isRecord(allowed.value) ? fromSwitches : fromList;
  const granted: Tools = allowed.value === undefined ? { disallowedTools: [] } : read(scope, allowed);
  const refused = entriesOf(disallowed).flatMap((entry) => readRule(scope, disallowed.with(entry), "deny"));
  const hasPattern = (rule: string) => rule.includes("(");
  return {
    ...granted,
    disallowedTools: [...new Set([...granted.disallowedTools, ...refused.filter((rule) => !hasPattern(rule))])],
    permissions: joinPermissions(granted.permissions, { deny: refused.filter(hasPattern) }),
  };
}

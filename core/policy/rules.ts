// Permission rules as written: `Tool` or `Tool(specifier)`.
import { posix } from "node:path";
import { domainToASCII } from "node:url";
import type { Agent } from "../protocol/config.js";
import type { Effect, Grant, Layer } from "../protocol/grant.js";
import { oneLine } from "../util/text.js";
import { covers, wildcard } from "./glob.js";

export interface PermissionRule {
  text: string;
  tool: string;
  /** Absent: every call of the tool. */
  specifier?: string;
}

export interface LayerRule extends PermissionRule {
  effect: Effect;
  from: string;
}

const SHAPE = /^([\w*.:-]+)\s*(?:\((.*)\))?$/s;

/** A rule for one of these tools also binds the others beside it. */
const FAMILIES = new Map([
  ["Read", ["Grep", "Glob"]],
  ["Edit", ["Write", "MultiEdit", "NotebookEdit"]],
]);

const currentName = (tool: string): string => (tool === "Task" ? "Agent" : tool);

export const takesPath = (tool: string): boolean => [...FAMILIES].flat(2).includes(tool);

export function parseRule(text: string): PermissionRule {
  const [, name = "", inside = ""] = SHAPE.exec(text.trim()) ?? [];
  const tool = currentName(name);
  const specifier = inside.trim();
  return specifier === "" || (specifier === "*" && !takesPath(tool)) ? { text, tool } : { text, tool, specifier };
}

/** Why a rule could never match as its author meant. */
export function ruleProblem(rule: string): string | undefined {
  const { tool, specifier } = parseRule(rule);
  const quoted = `"${oneLine(rule)}"`;
  if (!tool) return `${quoted} is not a rule. Write Tool or Tool(pattern), such as Bash(git push *).`;
  if (specifier === undefined || takesPath(tool) || ["Bash", "Agent", "Skill"].includes(tool)) return undefined;
  if (tool === "WebFetch" && !/^(?!https?:|domain:\s*(?:$|.*\/))[\w-]+:/.test(specifier)) {
    return `${quoted} names no host. Write WebFetch(domain:example.com).`;
  }
  if (tool === "WebFetch" && /^domain:[^:]*:\d+$/.test(specifier)) {
    return `${quoted} names a port, which a rule cannot. Write the host alone, or use sandbox.network.`;
  }
  return /^[\w-]+:/.test(specifier) ? undefined : `${quoted} can match nothing. Write ${tool} or ${tool}(field:value).`;
}

/** A name, a pattern with `*`, or `mcp__server` for all of a server's tools. */
function namesTool(pattern: string, tool: string): boolean {
  const isServer = pattern.startsWith("mcp__") && pattern.split("__").length === 2;
  return wildcard(currentName(pattern), tool) || (isServer && wildcard(`${pattern}__*`, tool));
}

export const concerns = (rule: PermissionRule, tool: string): boolean =>
  namesTool(rule.tool, tool) || (FAMILIES.get(rule.tool)?.includes(tool) ?? false);

/** Whether an agent's own lists give it a tool. They do not bind its children. */
export function holdsTool(agent: Pick<Agent, "tools" | "disallowedTools">, name: string): boolean {
  const names = (pattern: string) => namesTool(pattern, name);
  return (agent.tools?.some(names) ?? true) && !agent.disallowedTools.some(names);
}

export const listedRules = ({ permissions, from }: Layer, effect: Effect): LayerRule[] =>
  (permissions?.[effect] ?? []).map((text) => ({ ...parseRule(text), effect, from }));

export const orderedRules = ({ permissions, from }: Layer): LayerRule[] =>
  (permissions?.ordered ?? []).map(({ rule, effect }) => ({ ...parseRule(rule), effect, from }));

/** The denies on a tool that nothing overrules: every listed one, and ordered ones with no exception after them. */
export const finalDenies = (grant: Grant, tool: string): LayerRule[] =>
  grant.flatMap((layer) => {
    const ordered = orderedRules(layer).filter((rule) => concerns(rule, tool));
    return [
      ...listedRules(layer, "deny").filter((rule) => concerns(rule, tool)),
      ...ordered.slice(ordered.findLastIndex((rule) => rule.effect !== "deny") + 1),
    ];
  });

export const isOutside = (path: string): boolean => /^(\/|\.\.(\/|$))/.test(posix.normalize(path));

/** An absolute glob is about paths outside the repository, and any other is about paths in it. */
export function pathMatcher(glob: string): (path: string) => boolean {
  const matches = covers([glob]);
  return (path) => glob.startsWith("/") === isOutside(path) && matches(posix.normalize(path));
}

/** In the spelling that a URL gives them: lower case and punycode. */
const labelsOf = (name: string): string[] =>
  name
    .trim()
    .toLowerCase()
    .replace(/\.$|[[\]]/g, "")
    .split(".")
    .map((label) => (/\P{ASCII}/u.test(label) ? domainToASCII(label) : label));

/** `domain:*.host` is any subdomain and `domain:*` any host. Every other `*` stops at a dot. */
export function domainMatches(specifier: string, host: string): boolean {
  if (!specifier.startsWith("domain:")) return false;
  const wanted = labelsOf(specifier.slice("domain:".length));
  const labels = wanted[0] === "*" ? labelsOf(host).slice(-wanted.length) : labelsOf(host);
  return labels.length === wanted.length && wanted.every((label, index) => wildcard(label, labels[index] ?? ""));
}

/** Agents are found in any letter case, so they are matched in any. */
export const namesAgent = (pattern: string, agent: string): boolean =>
  pattern.split(",").some((name) => wildcard(name.trim().toLowerCase(), agent.toLowerCase()));

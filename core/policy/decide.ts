// The permission decision: whether a tool call is allowed, denied or needs approval.
// What an allowed call can then reach is limited by the sandbox.
import { Effect, type Grant } from "../protocol/grant.js";
import { wildcard } from "./glob.js";
import {
  concerns,
  domainMatches,
  finalDenies,
  type LayerRule,
  listedRules,
  namesAgent,
  orderedRules,
  type PermissionRule,
  parseRule,
  pathMatcher,
  takesPath,
} from "./rules.js";
import { readCommands, type Spellings } from "./shell/commands.js";

/** A tool call as the rules see it. */
export interface ToolRequest {
  tool: string;
  input: Record<string, unknown>;
  command?: string;
  /** Relative to the repository, or absolute if outside it. */
  reads?: string[];
  writes?: string[];
  url?: string;
  /** The agent or skill. */
  name?: string;
}

export interface Decision {
  effect: Effect;
  rule?: string;
  from?: string;
  /** Why it is an ask although the rule did not match. */
  reason?: string;
  /** For an ask, the other grounds on which the call needs approval. */
  others?: Decision[];
}

const decisionBy = ({ effect, text, from }: LayerRule): Decision => ({ effect, rule: text, from });

/** Deny, then ask, then allow, whichever layer holds the rule. A call that no rule matches is allowed. */
export function decide(grant: Grant, call: ToolRequest): Decision {
  // In each list the last match wins, so a rule that is not ordered is a list of its own.
  const lists = grant.flatMap((layer) => [
    ...Effect.options.flatMap((effect) => listedRules(layer, effect).map((rule) => [rule])),
    orderedRules(layer),
  ]);
  const rules = lists.flat();
  const found = partsOf(call, rules);
  const tests = lists.map((list) => list.map((rule) => ({ rule, matches: matcher(rule, rule.effect, call, found) })));
  const verdicts = found.parts.map((part) =>
    tests.flatMap((list) => list.findLast(({ matches }) => matches(part))?.rule ?? []),
  );
  const first = (effect: Effect) => verdicts.flat().find((rule) => rule.effect === effect);

  const denial = first("deny");
  if (denial) return decisionBy(denial);
  const asks = [...new Set(verdicts.flat())].filter(({ effect }) => effect === "ask").map(decisionBy);
  const guard = found.unreadable && rules.find((rule) => rule.effect !== "allow" && isCommandRule(rule, call));
  if (guard) {
    const reason = `The command cannot be checked against the rules: ${found.unreadable}.`;
    asks.push({ ...decisionBy(guard), effect: "ask", reason });
  }
  const [ask, ...others] = asks;
  if (ask) return others.length > 0 ? { ...ask, others } : ask;
  const allowRule = verdicts.every((matched) => matched.length > 0) && first("allow");
  return allowRule ? decisionBy(allowRule) : { effect: "allow" };
}

/** A `verify` runs with nobody to ask, so the rules must allow any that a caller adds. */
export function whyNotVerify(grant: Grant, command: string): string | undefined {
  const { effect, rule, from } = decide(grant, { tool: "Bash", input: { command }, command });
  if (effect === "allow") return undefined;
  return `That verify is not allowed, because of the rule ${rule} in ${from}. Choose another command, or give none.`;
}

/** Whether every call of a tool would be denied, so that the model need not see it. */
export const deniedOutright = (grant: Grant, tool: string): boolean =>
  finalDenies(grant, tool).some((rule) => rule.specifier === undefined);

/** Whether a hook's `if` holds. It does for a command that cannot be read, so that a guard still runs. */
export function ruleMatches(text: string, call: ToolRequest): boolean {
  const rule = parseRule(text);
  const found = partsOf(call, [rule]);
  return found.unreadable !== undefined || found.parts.some(matcher(rule, "ask", call, found));
}

/** A call is judged in parts: each command of a script, each path of a file tool. */
interface Part {
  command?: Spellings;
  read?: string;
  write?: string;
}

interface Parts {
  parts: Part[];
  compounds: string[];
  unreadable?: string;
}

/** The fields that a specifier is about when it names none. */
const MAIN_FIELDS = ["command", "file_path", "notebook_path", "path", "url"];

const isCommandRule = (rule: PermissionRule, call: ToolRequest): boolean =>
  call.command !== undefined && rule.specifier !== undefined && concerns(rule, call.tool);

function partsOf(call: ToolRequest, rules: PermissionRule[]): Parts {
  const { commands, ...rest } = rules.some((rule) => isCommandRule(rule, call))
    ? readCommands(call.command ?? "")
    : { commands: [], compounds: [] };
  const parts: Part[] = [
    ...commands.map((command) => ({ command })),
    ...(call.reads ?? []).map((read) => ({ read })),
    ...(call.writes ?? []).map((write) => ({ write })),
  ];
  return { ...rest, parts: parts.length > 0 ? parts : [{}] };
}

/** A final ` *` or `:*` ends a word, and also matches the bare command. */
function fitsCommand(specifier: string, text: string): boolean {
  const pattern = specifier.replace(/\s+/g, " ").replace(/ ?:\*$/, " *");
  return wildcard(pattern, text) || (pattern.endsWith(" *") && wildcard(pattern.slice(0, -2), text));
}

function fitsField(specifier: string, { tool, input }: ToolRequest): boolean {
  const [, field = "", pattern = ""] = /^([\w-]+):\s*(.*)$/s.exec(specifier) ?? [];
  if (MAIN_FIELDS.includes(field) && !tool.startsWith("mcp__")) return false;
  const value = input[field];
  return ["string", "number", "boolean"].includes(typeof value) && wildcard(pattern, String(value));
}

function pathsFor(
  rule: PermissionRule,
  effect: Effect,
  call: ToolRequest,
  { read, write }: Part,
): (string | undefined)[] {
  // What may not be read may not be changed either.
  if (rule.tool === "Read") return effect === "deny" ? [read, write] : [read];
  if (rule.tool === "Edit") return [write];
  return concerns(rule, call.tool) ? [read, write] : [];
}

/** The test of one rule for the parts of a call. Deny and ask rules match more spellings than allow rules do. */
function matcher(
  rule: PermissionRule,
  effect: Effect,
  call: ToolRequest,
  { compounds }: Parts,
): (part: Part) => boolean {
  const { specifier } = rule;
  const concerned = concerns(rule, call.tool);
  const restricts = effect !== "allow";
  if (specifier === undefined) return () => concerned;
  if (concerned && restricts && fitsField(specifier, call)) return () => true;
  if (takesPath(rule.tool)) {
    const matches = pathMatcher(specifier);
    return (part) => pathsFor(rule, effect, call, part).some((path) => path !== undefined && matches(path));
  }
  if (!concerned) return () => false;

  const fits = (text: string) => fitsCommand(specifier, text);
  if (call.command !== undefined) {
    if (restricts && /[|;&]/.test(specifier) && compounds.some(fits)) return () => true;
    return ({ command }) => !!command && (command.written.some(fits) || (restricts && command.reduced.some(fits)));
  }
  const { url, name } = call;
  if (url !== undefined) return () => URL.canParse(url) && domainMatches(specifier, new URL(url).hostname);
  if (name === undefined) return () => false;
  if (call.tool === "Agent") return () => namesAgent(specifier, name);
  return () => fits(name) || fits(`${name} ${call.input.args ?? ""}`);
}

// The first gate: whether a call is tried. What it can reach is for the sandbox to decide.
import { Effect, type Grant } from "./limits.js";
import { type Call, isCommandRule, matcher, partsOf } from "./match.js";
import { firmDenies, type LayerRule, listedRules, orderedRules, parseRule } from "./rules.js";

export type { Call } from "./match.js";
export { holdsTool, ruleProblem } from "./rules.js";

export interface Decision {
  effect: Effect;
  rule?: string;
  from?: string;
  /** Why it is an ask although the rule did not match. */
  reason?: string;
}

const decisionBy = ({ effect, text, from }: LayerRule): Decision => ({ effect, rule: text, from });

/** Deny, then ask, then allow, whichever layer holds the rule. A call that no rule matches is allowed. */
export async function decide(grant: Grant, call: Call): Promise<Decision> {
  // In each list the last match speaks, so a rule that is not ordered is a list of its own.
  const lists = grant.flatMap((layer) => [
    ...Effect.options.flatMap((effect) => listedRules(layer, effect).map((rule) => [rule])),
    orderedRules(layer),
  ]);
  const rules = lists.flat();
  const found = await partsOf(call, rules);
  const tests = lists.map((list) => list.map((rule) => ({ rule, matches: matcher(rule, rule.effect, call, found) })));
  const verdicts = found.parts.map((part) =>
    tests.flatMap((list) => list.findLast(({ matches }) => matches(part))?.rule ?? []),
  );
  const first = (effect: Effect) => verdicts.flat().find((rule) => rule.effect === effect);

  const restriction = first("deny") ?? first("ask");
  if (restriction) return decisionBy(restriction);
  const guard = found.unreadable && rules.find((rule) => rule.effect !== "allow" && isCommandRule(rule, call));
  if (guard) {
    const reason = `The command cannot be checked against the rules: ${found.unreadable}.`;
    return { ...decisionBy(guard), effect: "ask", reason };
  }
  const allowance = verdicts.every((matched) => matched.length > 0) && first("allow");
  return allowance ? decisionBy(allowance) : { effect: "allow" };
}

/** A `verify` runs with nobody to ask, so one that a caller adds must be a command that the rules let through. */
export async function whyNotVerify(grant: Grant, command: string): Promise<string | undefined> {
  const { effect, rule, from } = await decide(grant, { tool: "Bash", input: { command }, command });
  if (effect === "allow") return undefined;
  return `That verify is not allowed, because of the rule ${rule} in ${from}. Choose another command, or give none.`;
}

/** Whether every call of a tool would be denied, so that the model need not see it. */
export const deniedOutright = (grant: Grant, tool: string): boolean =>
  firmDenies(grant, tool).some((rule) => rule.specifier === undefined);

/** Whether a hook's `if` holds. It does for a command that cannot be read, so that a guard still runs. */
export async function ruleMatches(text: string, call: Call): Promise<boolean> {
  const rule = parseRule(text);
  const found = await partsOf(call, [rule]);
  return found.unreadable !== undefined || found.parts.some(matcher(rule, "ask", call, found));
}

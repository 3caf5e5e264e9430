// Rules in Claude Code's syntax, with tool names and paths in the one form that the permission gate reads.

import { parseRule, ruleProblem, takesPath } from "../../../core/policy/rules.js";
import { Effect, type Permissions } from "../../../core/protocol/grant.js";
import type { Data } from "../read/data.js";
import type { Scope } from "../scope.js";
import { checkGlob, ruleGlobs } from "./paths.js";
import { isOurs, refusedTool, standIn, toolName } from "./tools.js";

export type RuleLists = Partial<Record<Effect, string[]>>;

/** Only the rules of `Read` and `Edit` hold against the shell, so those of their kin become theirs. */
const pathTool = (tool: string): string => (["Write", "NotebookEdit"].includes(tool) ? "Edit" : standIn(tool));

/** One rule may become several, or none. A faulty rule that restricts throws; one that allows is only dropped. */
export function readRule(scope: Scope, data: Data<string>, effect: Effect, anchor?: string): string[] {
  const restricts = effect !== "allow";
  const { tool: written, specifier } = parseRule(data.value);
  const name = restricts && written ? refusedTool(scope, data, written) : (toolName(written) ?? written);
  const onPath = specifier !== undefined && takesPath(pathTool(name)) && !/^[\w-]+:/.test(specifier);
  const tool = onPath ? pathTool(name) : name;
  if (toolName(written) && !isOurs(tool)) return [];

  const rule = specifier === undefined ? tool : `${tool}(${specifier})`;
  const problem = ruleProblem(written ? rule : data.value);
  if (problem && restricts) throw data.error(problem);
  if (problem) scope.note(data, problem);
  if (problem || !onPath) return problem ? [] : [rule];
  if (restricts) checkGlob(data, specifier);
  else if (specifier.length > 1000) return [];
  return ruleGlobs(scope, specifier, { restricts, anchor }).map((glob) => `${tool}(${glob})`);
}

export function readRules(scope: Scope, data: Data<RuleLists | undefined>, anchor?: string): Permissions {
  const rulesOf = (effect: Effect) =>
    data
      .at(effect)
      .items()
      .flatMap((rule) => readRule(scope, rule, effect, anchor));
  return joinPermissions(Object.fromEntries(Effect.options.map((effect) => [effect, rulesOf(effect)])));
}

/** Without repeats or empty lists. Later ordered rules overrule earlier ones. */
export function joinPermissions(...parts: (Permissions | undefined)[]): Permissions {
  const lists = Effect.options.map(
    (effect) => [effect, [...new Set(parts.flatMap((part) => part?.[effect] ?? []))]] as const,
  );
  const ordered = parts.flatMap((part) => part?.ordered ?? []);
  return Object.fromEntries([...lists, ["ordered", ordered] as const].filter(([, rules]) => rules.length > 0));
}

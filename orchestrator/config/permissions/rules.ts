// Permission rules in Claude Code's syntax, modes and sandbox limits, checked and normalised for a grant.

import type * as z from "zod";
import { hostProblem } from "../../../core/policy/hosts.js";
import { parseRule, ruleProblem, takesPath } from "../../../core/policy/rules.js";
import { Effect, type Layer, type Permissions, type SandboxLimits } from "../../../core/protocol/grant.js";
import { type Located, quoted } from "../read/located.js";
import { oneOf } from "../read/validate.js";
import type { Scope } from "../scope.js";
import { checkGlob, repositoryGlob, ruleGlobs } from "./paths.js";
import { equivalentTool, isCordonTool, restrictedTool, toolName } from "./tools.js";

type RuleLists = Partial<Record<Effect, string[]>>;

/** The shell enforces only `Read` and `Edit` rules, so path rules for related tools are converted to those. */
const pathTool = (tool: string): string => (["Write", "NotebookEdit"].includes(tool) ? "Edit" : equivalentTool(tool));

/** One rule may become several, or none. A faulty rule that restricts throws; one that allows is only dropped. */
export function readRule(scope: Scope, data: Located<string>, effect: Effect, anchor?: string): string[] {
  const restricts = effect !== "allow";
  const { tool: written, specifier } = parseRule(data.value);
  const name = restricts && written ? restrictedTool(scope, data, written) : (toolName(written) ?? written);
  const onPath = specifier !== undefined && takesPath(pathTool(name)) && !/^[\w-]+:/.test(specifier);
  const tool = onPath ? pathTool(name) : name;
  if (toolName(written) && !isCordonTool(tool)) return [];

  const rule = specifier === undefined ? tool : `${tool}(${specifier})`;
  const problem = ruleProblem(written ? rule : data.value);
  // Other products gain tools faster than this list does.
  if (problem && restricts && written && !toolName(written)) {
    scope.warn(data, `Cordon has no tool ${quoted(written)}, so ${quoted(data.value)} has no effect.`);
    return [];
  }
  if (problem && restricts) throw data.error(problem);
  if (problem) scope.note(data, problem);
  if (problem || !onPath) return problem ? [] : [rule];
  if (restricts) checkGlob(data, specifier);
  else if (specifier.length > 1000) return [];
  return ruleGlobs(scope, specifier, { restricts, anchor }).map((glob) => `${tool}(${glob})`);
}

export function readRules(scope: Scope, data: Located<RuleLists | undefined>, anchor?: string): Permissions {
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

export const Mode = oneOf(["default", "manual", "acceptEdits", "auto", "bypassPermissions", "dontAsk", "plan"]);
export type Mode = z.infer<typeof Mode>;

/** Sandboxed calls need no approval by default, so only `plan` and `dontAsk` have an effect. Both restrict. */
export function withMode(layer: Layer, mode: Mode | undefined): Layer {
  if (mode === "plan") return { ...layer, write: [] };
  if (mode !== "dontAsk" || !layer.permissions) return layer;
  const { ask, ordered, ...rest } = layer.permissions;
  const firm = ordered?.map(({ rule, effect }) => ({ rule, effect: effect === "ask" ? ("deny" as const) : effect }));
  return { ...layer, permissions: joinPermissions(rest, { deny: ask, ordered: firm }) };
}

export function readHost(data: Located<string>): string {
  const problem = hostProblem(data.value.trim());
  if (problem) throw data.error(`${problem}.`);
  return data.value.trim();
}

export function readVariable(data: Located<string>): string {
  if (/^[A-Za-z_]\w*$/.test(data.value)) return data.value;
  // What follows an equals sign may be a secret.
  const shown = quoted(data.value.replace(/=.*/s, "=…"));
  throw data.error(`${shown} is not a variable's name. List names alone: values come from the environment.`);
}

/** The four lists of `sandbox`, checked. An absent list stays absent. */
export function readSandbox(scope: Scope, data: Located<SandboxLimits | undefined>): SandboxLimits {
  const glob = (item: Located<string>) => repositoryGlob(scope, item);
  const readers = [
    ["write", glob],
    ["hide", glob],
    ["network", readHost],
    ["env", readVariable],
  ] as const;
  const present = readers.filter(([key]) => data.value?.[key]);
  return Object.fromEntries(present.map(([key, read]) => [key, data.at(key).items().map(read)]));
}

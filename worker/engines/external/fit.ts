// Whether an engine can run a task: with its model, and under its rules.

import {
  concerns,
  finalDenies,
  holdsTool,
  type LayerRule,
  listedRules,
  orderedRules,
} from "../../../core/policy/rules.js";
import { type ExternalEngine, engineName } from "../../../core/protocol/engines.js";
import type { Grant } from "../../../core/protocol/grant.js";
import type { Model } from "../../../core/protocol/models.js";
import { UsageError } from "../../../core/util/errors.js";
import type { TaskContext } from "../engine.js";
import type { Api } from "./wire.js";

/** The tools whose work an engine with a shell of its own can do unseen. */
const BYPASSED = ["Bash", "Read", "Grep", "Glob", "Edit", "Write", "WebFetch"];

const ONLY_API: Record<string, Api> = { "claude-code": "messages", codex: "responses" };
const MODELS_OF = {
  messages: "a Claude model",
  responses: "a model with `provider: openai-responses`, such as gpt-6.2-sol",
};

export function apiFor(engine: ExternalEngine, { provider, name }: Model): Api {
  const api = provider === "openai" ? undefined : provider === "openai-responses" ? "responses" : "messages";
  const only = typeof engine === "string" ? ONLY_API[engine] : undefined;
  if (api && (only ?? api) === api) return api;
  const fitting = only ? MODELS_OF[only] : Object.values(MODELS_OF).join(", or ");
  throw new UsageError(
    `The engine ${engineName(engine)} cannot use the model ${name}. Give it ${fitting}, with --model or its agent's \`model\`.`,
  );
}

/** A rule that holds only if Cordon sees each call. The sandbox itself enforces a denied path or host. */
export function unenforceableRule(grant: Grant): LayerRule | undefined {
  const bySandbox = ["Read", "Edit", "WebFetch"].flatMap((tool) =>
    finalDenies(grant, tool).filter(
      (rule) => rule.tool === tool && rule.specifier && (tool !== "WebFetch" || rule.specifier.startsWith("domain:")),
    ),
  );
  return grant
    .flatMap((layer) => [...listedRules(layer, "deny"), ...listedRules(layer, "ask"), ...orderedRules(layer)])
    .filter((rule) => rule.effect !== "allow" && BYPASSED.some((tool) => concerns(rule, tool)))
    .find(({ text, effect }) => effect === "ask" || !bySandbox.some((rule) => rule.text === text));
}

/** Throws a `UsageError` for an engine that keeps its own tools, if they would get around what binds the task. */
export function checkOwnTools({ grant, agent, hooks }: TaskContext, engine: ExternalEngine): void {
  if (typeof engine === "string") return;
  const rule = unenforceableRule(grant);
  const hooked = BYPASSED.find(hooks.watch);
  const bound = rule
    ? `the rule ${rule.text} (${rule.from})`
    : hooked
      ? `the hooks or extensions on ${hooked}`
      : !holdsTool(agent, "Bash") && `the tools of ${agent.file}, which leave out Bash`;
  if (bound)
    throw new UsageError(
      `The engine ${engineName(engine)} keeps its own tools, so Cordon cannot enforce ${bound}. Use claude-code, codex or opencode, whose tools it replaces.`,
    );
}

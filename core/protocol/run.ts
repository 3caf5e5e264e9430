// What the orchestrator hands to workers. They validate it, since anyone who can reach Redis can write it.
import * as z from "zod";
import { accessOf } from "../policy/access.js";
import { Budget, DEFAULTS, Grant, type Layer } from "../policy/limits.js";
import { narrow } from "../policy/narrow.js";
import { UsageError } from "../util/errors.js";
import { Local } from "../util/local.js";
import { Base } from "./base.js";
import { Oid } from "./checkpoint.js";
import { type Agent, Config } from "./config.js";
import { RunId, TaskId } from "./ids.js";
import { resolveModel } from "./models.js";

export const Approvals = z.enum(["ask", "deny", "wait"]);
export type Approvals = z.infer<typeof Approvals>;

/** All that is fixed about a task when it starts. */
export const Brief = z.object({
  id: TaskId,
  agent: z.string(),
  /** A few words, for people. */
  description: z.string(),
  prompt: z.string(),
  model: z.string(),
  grant: Grant,
  /** Its own limits. Those of the tasks above it hold too. */
  budget: Budget,
  /** Someone set a money limit on it or above it, so its model must have a price. */
  capped: z.boolean().optional(),
  /** Levels of delegation that are left below it. */
  depth: z.number().int(),
  /** The agents of the tasks above it, whose hooks bind it. */
  above: z.array(z.string()),
  /** Bash that its commands read first, from the SessionStart hooks of the task at the top. */
  prelude: z.string().optional(),
  verify: z.string().optional(),
  /** The blob of the checkpoint that it starts from. */
  checkpoint: Oid,
  /** The blob of a text that follows the prompt: a forked history, or the summaries of the tasks that it needs. */
  background: Oid.optional(),
  /** A JSON Schema for the `data` of its report. */
  output: z.record(z.string(), z.unknown()).optional(),
});
export type Brief = z.infer<typeof Brief>;

export const Run = z.object({
  version: z.literal(1),
  id: RunId,
  createdAt: z.number(),
  base: Base,
  /** Used only by a worker on the user's own machine. */
  local: Local.optional(),
  config: Config,
  approvals: Approvals,
  /** Its checkpoint is the user's uncommitted work. */
  root: Brief,
  /** The blob of a batch's plan. The root is then the merge queue. */
  plan: Oid.optional(),
  /** What was wrong with the config, for the report. */
  warnings: z.array(z.string()),
});
export type Run = z.infer<typeof Run>;

/** The lower of each limit. */
export function tightest(...budgets: (Budget | undefined)[]): Budget {
  const lowest: Budget = {};
  for (const key of Budget.keyof().options) {
    const values = budgets.flatMap((budget) => budget?.[key] ?? []);
    if (values.length > 0) lowest[key] = Math.min(...values);
  }
  return lowest;
}

/** What a delegating call, a batch entry or a command line asks for. */
export interface Assignment extends Pick<Brief, "id" | "description" | "prompt" | "checkpoint"> {
  agent: Agent;
  model?: string;
  layer?: Layer;
  budget?: Budget;
  verify?: string;
  background?: string;
  output?: Brief["output"];
}

/** What a task inherits. For a root it is the run's own grant and model, with a depth one above the run's. */
export type Parent = Pick<Brief, "grant" | "model" | "depth" | "above" | "prelude" | "capped">;

/** The one way to make a brief. Throws a `UsageError` if it sets a limit that cannot be kept. */
export function briefFor(parent: Parent, asked: Assignment, config: Config): { brief: Brief; warnings: string[] } {
  const { agent, layer, ...given } = asked;
  const byAgent = narrow(parent.grant, agent.layer);
  const byCall = layer ? narrow(byAgent.grant, layer) : { grant: byAgent.grant, warnings: [] };
  // A task with a glob that cannot be read could never be taken up.
  accessOf(byCall.grant);
  const budget = tightest(agent.budget, asked.budget);
  const model = asked.model ?? agent.model ?? parent.model;
  const capped = parent.capped || budget.usd !== undefined;
  if (capped && !resolveModel(model, config.models).priced) throw unpriced(model);
  const brief: Brief = {
    ...given,
    agent: agent.name,
    model,
    grant: byCall.grant,
    budget,
    capped,
    depth: Math.min(parent.depth - 1, budget.depth ?? Number.POSITIVE_INFINITY),
    above: parent.above,
    prelude: parent.prelude,
    verify: bothPass(agent.verify, asked.verify),
  };
  return { brief, warnings: [...byAgent.warnings, ...byCall.warnings] };
}

export const unpriced = (model: string): UsageError =>
  new UsageError(
    `A money limit cannot hold for ${model}, whose price is unknown. Set models.${model}.price in cordon.yaml, or drop the limit.`,
  );

/** A call may add a gate and cannot take one away. The first has its say before the second is read, whatever that holds. */
export const bothPass = (one?: string, other?: string): string | undefined =>
  one && other && one !== other ? `(${one}\n) || exit\n${other}` : one || other || undefined;

export const rootParent = (grant: Grant, model: string, budget: Budget): Parent => ({
  grant,
  model,
  depth: (budget.depth ?? DEFAULTS.depth) + 1,
  above: [],
});

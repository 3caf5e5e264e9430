// The children that a script's calls stand for: how each is started, carried on and merged.

import * as z from "zod";
import { whyNotVerify } from "../../../core/policy/decide.js";
import { limitsProblem, narrow } from "../../../core/policy/narrow.js";
import { Effort, findAgent } from "../../../core/protocol/config.js";
import { EngineChoice } from "../../../core/protocol/engines.js";
import { Budget, DEFAULTS, SandboxLimits } from "../../../core/protocol/grant.js";
import { childId } from "../../../core/protocol/ids.js";
import { messageOf, UsageError } from "../../../core/util/errors.js";
import { formatList, oneLine } from "../../../core/util/text.js";
import { type Child, hasUnmergedChanges } from "../../runtime/state/children.js";
import { schemaChecker } from "../../tools/time-limit.js";
import type { TaskContext } from "../engine.js";
import { drop, runRound, waitingChanges } from "../queue/round.js";
import type { Call } from "./script.js";
import { WorkflowState } from "./workflow-state.js";

const Options = z
  .strictObject({
    label: z.string(),
    phase: z.string(),
    schema: z.record(z.string(), z.unknown()),
    model: z.string(),
    effort: Effort,
    engine: EngineChoice,
    agentType: z.string(),
    // Every agent has files of its own anyway.
    isolation: z.string(),
    sandbox: SandboxLimits.strict(),
    budget: Budget.strict(),
    verify: z.string(),
  })
  .partial();

export const AgentCall = z.object({
  kind: z.enum(["agent", "attempt"]),
  prompt: z.string().trim().min(1).max(1_000_000),
  options: Options,
});
export type AgentCall = z.infer<typeof AgentCall>;

/** Throws a `UsageError` if the call asks for what cannot be had. */
export function startAgent(task: TaskContext, made: Call, call: AgentCall): void {
  const { key, phase, attached = task.brief.attached, files = task.state.files.checkpoint } = made;
  const { prompt, options } = call;
  const { label, schema: output, effort, agentType = DEFAULTS.childAgent, sandbox, budget, verify } = options;
  const model = options.model === "inherit" ? undefined : options.model;
  const problem = limitsProblem(sandbox) ?? (verify && commandProblem(task, verify)) ?? schemaProblem(output);
  if (problem) throw new UsageError(problem);
  const id = childId(task.id, freeName(task, label));
  const agent = agentNamed(task, agentType);
  const assignment = {
    ...{ id, prompt, model, effort, budget, verify, output, attached },
    agent,
    engine: options.engine ?? agent.engine ?? task.brief.engine,
    description: oneLine(label || prompt, 72),
    layer: { ...sandbox, kind: "call", from: `the call that started ${id}` } as const,
    folder: task.brief.folder,
    checkpoint: task.blobs.saveCheckpoint(files),
  };
  task.commit(...task.children.start(assignment, { planned: true }), {
    type: "workflow.called",
    key,
    child: id,
    phase,
  });
}

/** Whether the call, or its agent's file, left the child less than the run's whole grant. */
export function isNarrowed({ config, grant }: TaskContext, { agent }: Child, { input }: Call): boolean {
  const { layer } = findAgent(config, agent) ?? {};
  const asked = { ...AgentCall.parse(input).options.sandbox, kind: "call", from: "" } as const;
  return !layer || narrow(narrow(grant, layer).grant, asked).grant.length > grant.length;
}

/** The run's own `verify` is the user's. Any other command may be a model's words, and meets the run's rules. */
export const commandProblem = ({ brief, grant }: TaskContext, command: string): string | undefined =>
  command === brief.verify ? undefined : whyNotVerify(grant, command);

function schemaProblem(schema?: Record<string, unknown>): string | undefined {
  try {
    return void (schema && schemaChecker(schema));
  } catch (error) {
    return `The schema cannot be used: ${messageOf(error)}`;
  }
}

function agentNamed({ config, access }: TaskContext, name: string) {
  const agent = findAgent(config, name);
  const refusal = agent
    ? access.whyNotStart(agent.name)
    : Object.hasOwn(config.brokenAgents, name) && config.brokenAgents[name];
  if (agent && !refusal) return agent;
  const names = config.agents.map((one) => one.name).filter((one) => !access.whyNotStart(one));
  throw new UsageError(
    refusal || `There is no agent named ${oneLine(name, 80)}. Choose from ${formatList(names, 30)}.`,
  );
}

/** The label as a task's name, or else a number. */
function freeName({ state }: TaskContext, label = ""): string {
  const stem = label
    .toLowerCase()
    .match(/[a-z0-9]+/g)
    ?.join("-")
    .slice(0, 40);
  for (let number = stem ? 1 : state.own(WorkflowState).children.size + 1; ; number++) {
    const name = stem && number === 1 ? stem : [stem, number].filter(Boolean).join("-");
    if (!state.children.get(name)) return name;
  }
}

/** Carries on a child that an earlier turn cut short, and in a pass that retries, one that did not complete. */
export async function carryOn(task: TaskContext, child: Child): Promise<void> {
  const { outcome, dismissed, halted, interrupted, returnedAt = 0 } = child;
  if (!outcome || outcome.status === "completed") return;
  const { pass } = task.state.own(WorkflowState);
  const cutShort = outcome.stoppedBy === task.id || (dismissed && outcome.status === "cancelled");
  const due = cutShort ? halted || !interrupted : pass?.retry && returnedAt <= pass.at;
  if (due) task.commit(...(await task.children.resume(child)));
}

/** The child as the merge queue must see it, if it has a change that this pass has not merged. */
export function unlanded({ state }: TaskContext, child: Child): Child | undefined {
  const { authors, dropped, takenOut, merges } = state.own(WorkflowState);
  if (child.outcome?.status !== "completed" || dropped.has(child.id) || takenOut.has(child.id)) return undefined;
  if (authors.has(child.id)) return hasUnmergedChanges(child) ? child : undefined;
  const anew = { ...child, merged: undefined };
  return hasUnmergedChanges(anew) || merges.has(child.id) ? anew : undefined;
}

export const canLand = (task: TaskContext, child: Child): boolean => waitingChanges(task, [child]).length > 0;

/** Merges a child's change, or else sends it back or drops it. */
export async function land(task: TaskContext, child: Child): Promise<void> {
  const { outcome } = child;
  const { authors, merges } = task.state.own(WorkflowState);
  // An earlier pass merged these, and the child's last turn built on them.
  const earlier = authors.has(child.id)
    ? []
    : (merges.get(child.id) ?? []).filter(({ origin }) => origin !== outcome?.origin);
  let files = task.state.files.checkpoint;
  for (const change of earlier) {
    const { checkpoint, conflicts } = await task.children.tryMerge(
      { ...child, outcome: outcome && { ...outcome, ...change } },
      files,
    );
    if (conflicts.length > 0)
      return drop(task, child, "failed", "Its change no longer fits the files. Give its call a new label, and resume.");
    files = checkpoint;
  }
  if (earlier.length > 0) task.commit({ type: "files.changed", changes: files.since(task.state.files.checkpoint) });
  await runRound(task, [child]);
}

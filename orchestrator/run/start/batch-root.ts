// The root of a batch: the merge queue and its plan. Every task's brief is checked here, before money is spent.
import { resolve } from "node:path";
import { listFiles } from "../../../core/git/repo.js";
import { briefFor, joinVerify } from "../../../core/policy/narrow.js";
import { isExternal } from "../../../core/protocol/engines.js";
import type { Budget } from "../../../core/protocol/grant.js";
import { childId } from "../../../core/protocol/ids.js";
import { resolveModel } from "../../../core/protocol/models.js";
import { type Brief, MERGE_QUEUE, type Plan, type Planned } from "../../../core/protocol/run.js";
import { UsageError } from "../../../core/util/errors.js";
import { formatList, oneLine, plural } from "../../../core/util/text.js";
import type { BatchContext } from "../../config/batch/each.js";
import { type Expanded, expand, type Flags } from "../../config/batch/expand.js";
import { readBatch } from "../../config/batch/file.js";
import { type Pilot, pilotOf } from "../../config/batch/pilot.js";
import { Template } from "../../config/batch/template.js";
import { definedLimits } from "../steer.js";
import { agentNamed } from "./agent-root.js";
import { type Root, type RootInputs, typedVerify } from "./prepare.js";

const MOST_WARNINGS = 20;

export interface BatchJob extends Flags, Pilot, Pick<BatchContext, "runCommand"> {
  /** As the user gave it, so relative to `cwd`. */
  file: string;
  cwd: string;
  verify?: string;
  budget?: Budget;
  readOnly?: boolean;
}

export interface BatchRoot extends Root {
  tasks: { planned: Planned; brief: Brief }[];
}

export async function batchRoot(job: BatchJob, inputs: RootInputs): Promise<BatchRoot> {
  const { id, repo, config, parent, checkpoint } = inputs;
  const path = resolve(job.cwd, job.file);
  const batch = readBatch(path, job.file);
  let files: Promise<string[]> | undefined;
  const context = { root: repo.top, path, files: () => (files ??= listFiles(repo)), runCommand: job.runCommand };
  const whole = await expand(batch, job, context);
  const expanded = pilotOf(whole, job);
  const isPilot = expanded.length < whole.length;

  const budget = { ...inputs.budget, ...batch.value.budget, ...definedLimits(job.budget) };
  // The queue is no level of delegation, so its tasks have a root's whole depth.
  const depth = budget.depth === undefined ? parent.depth : budget.depth + 1;
  const briefed = expanded.map((one) => briefOf(one, { ...inputs, parent: { ...parent, depth }, budget }));
  const models = [...new Set(briefed.map(({ brief }) => brief.model))];
  const unpriced = models.filter((model) => !resolveModel(model, config.models).priced);
  const model = models.find((one) => !unpriced.includes(one)) ?? models[0] ?? parent.model;

  const written = (key: "verify" | "goal") => {
    const command = job.readOnly ? undefined : batch.value[key];
    return command && new Template(batch.with(command, key), []).with(() => "");
  };
  const keep = typedVerify(inputs.repo, job.verify) || written("verify") || inputs.verify;
  const goal = written("goal");
  const verify = joinVerify(keep, isPilot ? undefined : goal);
  // The root checks for this program before any task spends.
  const engine = briefed.map(({ brief }) => brief.engine).find(isExternal);
  const description = `${oneLine(job.file, 60)} (${plural(briefed.length, "task")})`;
  const root = { id, agent: MERGE_QUEUE, description, prompt: `batch ${description}` };
  const plan: Plan = { tasks: briefed.map(({ planned }) => planned), keep, goal: isPilot ? undefined : goal };
  const warnings = [...new Set(briefed.flatMap((one) => one.warnings))];
  const more = warnings.splice(MOST_WARNINGS).length;
  if (more > 0) warnings.push(`${job.file} asks for ${more} more things that its tasks cannot have.`);
  if (isPilot) {
    const pilot = `This is a pilot: it runs ${expanded.length} of the ${whole.length} tasks of ${job.file}`;
    warnings.push(goal ? `${pilot}, and does not check the goal.` : `${pilot}.`);
  }
  if (unpriced.length > 0 && unpriced.length < models.length) {
    warnings.push(`The money limit does not count tasks whose models have no known price: ${formatList(unpriced)}.`);
  }
  return {
    brief: { ...parent, ...root, model, engine, depth, budget, verify, checkpoint },
    plan: Buffer.from(JSON.stringify(plan)),
    warnings,
    tasks: briefed,
  };
}

function briefOf({ task, placeOf }: Expanded, { id, config, parent, budget, checkpoint }: RootInputs) {
  const at = <T>(key: "agent" | "model", work: () => T): T => {
    try {
      return work();
    } catch (error) {
      throw error instanceof UsageError ? placeOf(key).error(error.message) : error;
    }
  };
  const { name, entry, needs, ...asked } = task;
  const agent = at("agent", () => agentNamed(task.agent, config));
  const assignment = { ...asked, id: childId(id, name), agent, checkpoint };
  const { brief, warnings } = at("model", () => briefFor(parent, assignment, config));
  // A money limit on the batch also needs this task's model to have a price.
  if (budget.usd !== undefined) at("model", () => briefFor(parent, { ...assignment, budget }, config));
  return { planned: { ...task, agent: agent.name, model: brief.model }, brief, warnings };
}

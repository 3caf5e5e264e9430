// The root of a workflow: a script that starts agents.

import { resolve } from "node:path";
import { briefFor } from "../../../core/policy/narrow.js";
import { blobId } from "../../../core/protocol/checkpoint.js";
import { resolveModel } from "../../../core/protocol/models.js";
import { worstRates } from "../../../core/protocol/prices.js";
import type { Approvals, Run } from "../../../core/protocol/run.js";
import { WORKFLOW, Workflow } from "../../../core/protocol/workflow.js";
import { UsageError } from "../../../core/util/errors.js";
import { oneLine } from "../../../core/util/text.js";
import { relativeWithin } from "../../config/files.js";
import { openScopes } from "../../config/project.js";
import { realOrSame } from "../../config/state.js";
import { builtInWorkflow, isWorkflowPath, readWorkflow } from "../../config/workflows.js";
import type { Archive } from "../archive/archive.js";
import type { ProcessContext } from "../context.js";
import { type AgentJob, agentNamed, agentRoot } from "./agent-root.js";
import type { Root, RootInputs } from "./prepare.js";

const MOST_ATTEMPTS = 16;

export interface WorkflowChoice {
  /** A workflow's name, or the path of its script. The prompt may then be left out. */
  workflow?: string;
  /** The script's `args`: any JSON. */
  args?: unknown;
  /** A read-only agent writes a plan, and nothing changes until a person approves it. */
  plan?: boolean;
  /** So many independent tries, or one on each of these models. The best one lands. */
  attempts?: number | string[];
}

export type WorkflowJob = AgentJob & WorkflowChoice & { approvals?: Approvals; trust?: boolean };

export const choosesWorkflow = ({ workflow, plan, attempts }: WorkflowChoice): boolean =>
  workflow !== undefined || Boolean(plan) || attempts !== undefined;

/** The models that a choice names, which the run must list. */
export const modelsOf = ({ attempts }: WorkflowChoice): string[] => (Array.isArray(attempts) ? attempts : []);

export function workflowRoot({ cwd, env }: ProcessContext, job: WorkflowJob, inputs: RootInputs): Root {
  checkChoice(job);
  const { repo, config, parent, budget, verify } = inputs;
  const scopes = openScopes({ root: repo.top, cwd, env, trust: job.trust ?? false, hooks: false });
  const chosen = job.workflow && fromTop(repo.top, cwd, job.workflow);
  const scripts = chosen ? readWorkflow(scopes, chosen) : builtInWorkflow(scopes, job.plan ? "plan" : "attempts");
  const prompt = job.prompt || `workflow ${oneLine(job.workflow ?? "", 200)}`;
  // This checks the agent, the models and a /command as for any run, before money is spent.
  const { brief, ...root } = agentRoot({ ...job, prompt }, inputs);
  const agent = agentNamed(brief.agent, config);
  for (const model of modelsOf(job)) briefFor(parent, { ...brief, agent, model, budget }, config);

  const args = chosen ? job.args : { attempts: job.attempts };
  const usdPerToken = worstRates(resolveModel(brief.model, config.models), 0).output;
  const workflow: Workflow = {
    chosen,
    scripts,
    args,
    job: { prompt: job.prompt, agent: agent.name, model: job.model },
    budget: budget.usd !== undefined && usdPerToken > 0 ? { usd: budget.usd, usdPerToken } : undefined,
  };
  const { id, description, checkpoint, folder, attached } = brief;
  // A script is no level of delegation, so its agents have a root's whole depth.
  const own = { id, agent: WORKFLOW, description, prompt, budget, verify, checkpoint, folder, attached };
  const capped = budget.usd !== undefined;
  return {
    ...root,
    brief: { ...parent, ...own, capped, engine: job.engine },
    plan: Buffer.from(JSON.stringify(workflow)),
  };
}

function checkChoice({ workflow, plan, attempts, output, approvals = "deny", readOnly }: WorkflowJob): void {
  const count = Array.isArray(attempts) ? attempts.length : attempts;
  const problems = [
    workflow !== undefined &&
      (plan || attempts !== undefined) &&
      "--plan and --attempts are workflows themselves. Leave out --workflow.",
    workflow?.trim() === "" && "Name the workflow, or the file of its script.",
    count !== undefined &&
      !(Number.isInteger(count) && count >= 1 && count <= MOST_ATTEMPTS) &&
      `Ask for 1 to ${MOST_ATTEMPTS} attempts.`,
    output && "A workflow's data is what its script returns. Leave out the output schema.",
    plan &&
      readOnly &&
      "A read-only run has nothing to plan. Leave out --read-only, or ask for the plan in the prompt.",
    plan &&
      approvals === "deny" &&
      "A plan needs someone to approve it. Run this on a terminal, or add --approvals wait.",
  ];
  const problem = problems.find(Boolean);
  if (problem) throw new UsageError(problem);
}

/** A path in the repository is kept from its top, so that another checkout finds the script too. */
function fromTop(top: string, cwd: string, chosen: string): string {
  if (!isWorkflowPath(chosen)) return chosen;
  const path = resolve(realOrSame(cwd), chosen);
  const within = relativeWithin(realOrSame(top), path);
  return within === undefined ? path : `./${within}`;
}

/** A stored run's workflow with its scripts as they are now. Undefined if it has none, or if they are as they were. */
export function editedWorkflow({ env }: ProcessContext, top: string, archive: Archive, run: Run): Buffer | undefined {
  if (run.root.agent !== WORKFLOW || !run.plan) return undefined;
  const stored = Workflow.parse(JSON.parse(archive.blob(run.plan).toString()));
  if (!stored.chosen) return undefined;
  const scopes = openScopes({ root: top, cwd: resolve(top, run.root.folder ?? ""), env, trust: false, hooks: false });
  try {
    const blob = Buffer.from(JSON.stringify({ ...stored, scripts: readWorkflow(scopes, stored.chosen) }));
    return blobId(blob) === run.plan ? undefined : blob;
  } catch (error) {
    // A run carries its own scripts, so it can do without the files.
    if (error instanceof UsageError) return undefined;
    throw error;
  }
}

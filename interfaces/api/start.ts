// Starts a run or a batch that this process hosts, or only prepares one to show what it would be.

import * as z from "zod";
import { findRepo } from "../../core/git/repo.js";
import { explainGrant } from "../../core/policy/explain.js";
import { pipefailStatus } from "../../core/policy/shell/statements.js";
import { newRunId } from "../../core/protocol/ids.js";
import { MERGE_QUEUE } from "../../core/protocol/run.js";
import { handled } from "../../core/util/abort.js";
import { UsageError } from "../../core/util/errors.js";
import { clipMiddle } from "../../core/util/text.js";
import { withClaudeSetUp } from "../../orchestrator/config/models.js";
import { findRun, receiptIn, taskIn } from "../../orchestrator/run/archive/runs.js";
import { type ProcessContext, processContext } from "../../orchestrator/run/context.js";
import { agentRoot } from "../../orchestrator/run/start/agent-root.js";
import type { Attachment } from "../../orchestrator/run/start/attachments.js";
import { attachedBlocks, FETCHED_CHARACTERS } from "../../orchestrator/run/start/attachments.js";
import { type BatchJob, type BatchRoot, batchRoot } from "../../orchestrator/run/start/batch-root.js";
import { prepareFork } from "../../orchestrator/run/start/fork.js";
import { type Launched, launch } from "../../orchestrator/run/start/launch.js";
import {
  type PreparedRun,
  prepareRun,
  type Root,
  type RootInputs,
  readRepository,
} from "../../orchestrator/run/start/prepare.js";
import { choosesWorkflow, modelsOf, workflowRoot } from "../../orchestrator/run/start/workflow-root.js";
import { forgeOf } from "../../orchestrator/ship/remote.js";
import { openBackend } from "../../sandbox/backends/registry.js";
import { verifyScript } from "../../worker/proof/checker.js";
import { inTrialSandbox } from "../../worker/trial.js";
import { checkRunOptions, checkShape, checkText, defaultRedis, outputSchema } from "./options.js";
import { sandboxFor } from "./trial.js";
import type { BatchOptions, BatchPlan, ForkOptions, HostOptions, RunOptions, WorkflowOptions } from "./types.js";
import type { LocalWorkerOptions } from "./worker.js";
import { checkKey, checkKeyOf, startLocalWorker } from "./worker.js";

export async function startHere(context: ProcessContext, options: RunOptions | WorkflowOptions): Promise<Launched> {
  const { prompt = "" } = options;
  if (options.prompt !== undefined || options.workflow === undefined) checkText("prompt", options.prompt);
  if (options.args !== undefined && options.workflow === undefined)
    throw new UsageError("Only a workflow takes args. Name one with --workflow.");
  const attached = attachedBlocks([...(await issueOf(context, options.issue)), ...(options.attach ?? [])]);
  const job = { ...options, prompt, attached, output: outputSchema(options.output) };
  if (!choosesWorkflow(options)) return startWithRoot(context, options, (inputs) => agentRoot(job, inputs));
  return startWithRoot(context, { ...options, moreModels: modelsOf(options) }, (inputs) => {
    checkKeys(context, options, modelsOf(options), inputs);
    return workflowRoot(context, job, inputs);
  });
}

/** A shared Redis's workers have keys of their own. */
function checkKeys(context: ProcessContext, { redis }: HostOptions, models: string[], { config }: RootInputs): void {
  if ((redis ?? defaultRedis(context.env)) === undefined)
    for (const model of new Set(models)) checkKeyOf(context, model, config);
}

async function issueOf({ cwd, env, notify }: ProcessContext, number?: number): Promise<Attachment[]> {
  if (number === undefined) return [];
  if (!(Number.isInteger(number) && number > 0)) throw new UsageError("An issue is named by its number, such as 12.");
  const forge = await forgeOf(await findRepo(cwd, env), notify);
  return [{ name: `issue ${number}`, text: clipMiddle(await forge.issue(number), FETCHED_CHARACTERS) }];
}

/** Runs, workflows and batches start the same way, and differ only in their root. */
async function startWithRoot(
  context: ProcessContext,
  options: Omit<RunOptions, "prompt" | "agent" | "output"> & { moreModels?: string[] },
  makeRoot: (inputs: RootInputs) => Root | Promise<Root>,
): Promise<Launched> {
  checkRunOptions(options);
  const repository = readRepository(context, options);
  // If the config cannot be read, `prepareRun` reports it.
  const image = handled(repository.project.then(({ config }) => options.image ?? config.image));
  return launchHere(context, { ...options, image }, (id, remote) =>
    prepareRun(id, repository, { ...options, remote }, makeRoot),
  );
}

function launchHere(
  context: ProcessContext,
  options: LocalWorkerOptions,
  prepare: (id: string, remote: boolean) => Promise<PreparedRun>,
): Promise<Launched> {
  const redis = options.redis ?? defaultRedis(context.env);
  return launch(context, {
    async prepare(id) {
      const prepared = await prepare(id, redis !== undefined);
      if (redis === undefined) checkKey(context, prepared.run);
      return prepared;
    },
    where: redis === undefined ? { localWorker: () => startLocalWorker(context, options) } : { redis },
  });
}

export async function forkHere(
  context: ProcessContext,
  ref: string,
  text: string,
  options: ForkOptions,
): Promise<Launched> {
  checkText("message", text);
  checkRunOptions(options);
  const source = await findRun(context, ref);
  const { run } = source.record;
  const [task, receipt] = [taskIn(source.archive.view(run), ref), receiptIn(ref)];
  if (!receipt)
    throw new UsageError(
      `Name the receipt to go back to, as in ${task.id}@r3. \`cordon trace ${task.id}\` lists them.`,
    );
  const hosting = {
    ...options,
    sandbox: sandboxFor(source.record, options.sandbox),
    image: options.image ?? run.config.image,
  };
  return launchHere(context, hosting, (id) => prepareFork(context, source, id, { task, receipt, text }, options));
}

/** The run that these options would start, for trying its sandbox. It needs no Redis and no key. */
export async function prepareTrialRun(options: Omit<RunOptions, "prompt" | "output">): Promise<PreparedRun> {
  checkRunOptions(options);
  const job = { ...options, prompt: "A trial of the sandbox" };
  return prepareRun(newRunId(), readRepository(processContext(options), options), options, (inputs) =>
    agentRoot(job, inputs),
  );
}

const ITEMS_TIMEOUT_MS = 10 * 60_000;

const batchJob = (context: ProcessContext, options: BatchOptions): BatchJob => ({
  ...options,
  cwd: context.cwd,
  async runCommand(command) {
    const { home, env, notify } = context;
    const { run, blobs } = await prepareRun(newRunId(), readRepository(context, options), options, bareRoot);
    const backend = await openBackend(options.sandbox ?? "auto", { home, env, image: run.config.image, notify });
    return inTrialSandbox({ backend, home, env, modelEnv: withClaudeSetUp(env), run, blobs }, async (sandbox, mask) => {
      const ran = await sandbox.run(verifyScript(command), { timeoutMs: ITEMS_TIMEOUT_MS, separateStderr: true });
      return { exit: pipefailStatus(command, ran), stdout: mask(ran.output), stderr: mask(ran.stderr) };
    }).finally(() => backend.close());
  },
});

/** A root with the run's own grant, which no agent has narrowed. */
const bareRoot = ({ id, parent, budget, checkpoint }: RootInputs): Root => ({
  brief: { ...parent, id, agent: MERGE_QUEUE, description: "", prompt: "", budget, checkpoint },
  warnings: [],
});

function checkFile({ file, only, limit }: BatchOptions): void {
  checkShape("only", z.array(z.string()), only);
  checkShape("limit", z.number().int().positive(), limit);
  if (typeof file !== "string" || !file.trim()) throw new UsageError("Name the batch file, such as batch.yaml.");
}

export async function startBatchHere(context: ProcessContext, options: BatchOptions): Promise<Launched> {
  checkFile(options);
  return startWithRoot(context, options, async (inputs) => {
    const root = await batchRoot(batchJob(context, options), inputs);
    checkKeys(
      context,
      options,
      root.tasks.map(({ brief }) => brief.model),
      inputs,
    );
    return root;
  });
}

/** It prepares the real run, so what it shows cannot differ from what the tasks would get. */
export async function planBatchHere(context: ProcessContext, options: BatchOptions): Promise<BatchPlan> {
  checkFile(options);
  checkRunOptions(options);
  let briefed: BatchRoot["tasks"] = [];
  const { run } = await prepareRun(newRunId(), readRepository(context, options), options, async (inputs) => {
    const root = await batchRoot(batchJob(context, options), inputs);
    briefed = root.tasks;
    return root;
  });
  const tasks = briefed.map(({ planned: { name, entry, needs }, brief }) => {
    const { agent, model, description, prompt, budget, verify = null, grant } = brief;
    return { name, entry, needs, agent, model, description, prompt, budget, verify, grant: explainGrant(grant) };
  });
  return { verify: run.root.verify ?? null, budget: run.root.budget, warnings: run.warnings, tasks };
}

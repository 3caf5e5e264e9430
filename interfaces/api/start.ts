// Starts a run or a batch that this process hosts, or only prepares one to show what it would be.

import { findRepo } from "../../core/git/repo.js";
import { explainGrant } from "../../core/policy/explain.js";
import { newRunId } from "../../core/protocol/ids.js";
import { UsageError } from "../../core/util/errors.js";
import { clipMiddle } from "../../core/util/text.js";
import { findRun, receiptIn, taskIn } from "../../orchestrator/run/archive/runs.js";
import { type ProcessContext, processContext } from "../../orchestrator/run/context.js";
import { agentRoot } from "../../orchestrator/run/start/agent-root.js";
import type { Attachment } from "../../orchestrator/run/start/attachments.js";
import { attachedBlocks, FETCHED_CHARACTERS } from "../../orchestrator/run/start/attachments.js";
import { type BatchRoot, batchRoot } from "../../orchestrator/run/start/batch-root.js";
import { prepareFork } from "../../orchestrator/run/start/fork.js";
import { type Launched, launch } from "../../orchestrator/run/start/launch.js";
import {
  type PreparedRun,
  prepareRun,
  type Root,
  type RootInputs,
  readRepository,
} from "../../orchestrator/run/start/prepare.js";
import { forgeOf } from "../../orchestrator/ship/remote.js";
import { checkRunOptions, checkText, defaultRedis, outputSchema } from "./options.js";
import { sandboxFor } from "./trial.js";
import type { BatchOptions, BatchPlan, ForkOptions, RunOptions } from "./types.js";
import type { LocalWorkerOptions } from "./worker.js";
import { checkKey, checkKeyOf, startLocalWorker } from "./worker.js";

export async function startHere(context: ProcessContext, options: RunOptions): Promise<Launched> {
  checkText("prompt", options.prompt);
  const attached = attachedBlocks([...(await issueOf(context, options.issue)), ...(options.attach ?? [])]);
  const job = { ...options, attached, output: outputSchema(options.output) };
  return startWithRoot(context, options, (inputs) => agentRoot(job, inputs));
}

async function issueOf({ cwd, env, notify }: ProcessContext, number?: number): Promise<Attachment[]> {
  if (number === undefined) return [];
  if (!(Number.isInteger(number) && number > 0)) throw new UsageError("An issue is named by its number, such as 12.");
  const forge = await forgeOf(await findRepo(cwd, env), notify);
  return [{ name: `issue ${number}`, text: clipMiddle(await forge.issue(number), FETCHED_CHARACTERS) }];
}

/** Runs and batches start the same way, and differ only in their root. */
async function startWithRoot(
  context: ProcessContext,
  options: Omit<RunOptions, "prompt" | "agent" | "output">,
  makeRoot: (inputs: RootInputs) => Root | Promise<Root>,
): Promise<Launched> {
  checkRunOptions(options);
  const repository = readRepository(context, options);
  // If the config cannot be read, `prepareRun` reports it.
  const image = repository.project.then(({ config }) => options.image ?? config.image);
  image.catch(() => {});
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

function checkFile({ file }: BatchOptions): void {
  if (typeof file !== "string" || !file.trim()) throw new UsageError("Name the batch file, such as batch.yaml.");
}

export async function startBatchHere(context: ProcessContext, options: BatchOptions): Promise<Launched> {
  checkFile(options);
  return startWithRoot(context, options, async (inputs) => {
    const root = await batchRoot({ ...options, cwd: context.cwd }, inputs);
    if ((options.redis ?? defaultRedis(context.env)) !== undefined) return root;
    for (const model of new Set(root.tasks.map(({ brief }) => brief.model))) checkKeyOf(context, model, inputs.config);
    return root;
  });
}

/** It prepares the real run, so what it shows cannot differ from what the tasks would get. */
export async function planBatchHere(context: ProcessContext, options: BatchOptions): Promise<BatchPlan> {
  checkFile(options);
  checkRunOptions(options);
  let briefed: BatchRoot["tasks"] = [];
  const { run } = await prepareRun(newRunId(), readRepository(context, options), options, async (inputs) => {
    const root = await batchRoot({ ...options, cwd: context.cwd }, inputs);
    briefed = root.tasks;
    return root;
  });
  const tasks = briefed.map(({ planned: { name, entry, needs }, brief }) => {
    const { agent, model, description, prompt, budget, verify = null, grant } = brief;
    return { name, entry, needs, agent, model, description, prompt, budget, verify, grant: explainGrant(grant) };
  });
  return { verify: run.root.verify ?? null, budget: run.root.budget, warnings: run.warnings, tasks };
}

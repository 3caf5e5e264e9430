// Starts a run or a batch that this process hosts, or only prepares one to show what it would be.

import { explainGrant } from "../../core/policy/explain.js";
import { newRunId } from "../../core/protocol/ids.js";
import { UsageError } from "../../core/util/errors.js";
import { type ProcessContext, processContext } from "../../orchestrator/run/context.js";
import { agentRoot } from "../../orchestrator/run/start/agent-root.js";
import { type BatchRoot, batchRoot } from "../../orchestrator/run/start/batch-root.js";
import { type Launched, launch } from "../../orchestrator/run/start/launch.js";
import {
  type PreparedRun,
  prepareRun,
  type Root,
  type RootInputs,
  readRepository,
} from "../../orchestrator/run/start/prepare.js";
import { checkRunOptions, checkText, defaultRedis, outputSchema } from "./options.js";
import type { BatchOptions, BatchPlan, RunOptions } from "./types.js";
import { checkKey, checkKeyOf, startLocalWorker } from "./worker.js";

export async function startHere(context: ProcessContext, options: RunOptions): Promise<Launched> {
  checkText("prompt", options.prompt);
  const job = { ...options, output: outputSchema(options.output) };
  return startWithRoot(context, options, (inputs) => agentRoot(job, inputs));
}

/** Runs and batches start the same way, and differ only in their root. */
async function startWithRoot(
  context: ProcessContext,
  options: Omit<RunOptions, "prompt" | "agent" | "output">,
  makeRoot: (inputs: RootInputs) => Root | Promise<Root>,
): Promise<Launched> {
  checkRunOptions(options);
  const redis = options.redis ?? defaultRedis(context.env);
  const repository = readRepository(context, options);
  // If the config cannot be read, `prepareRun` reports it.
  const image = repository.project.then(({ config }) => options.image ?? config.image);
  image.catch(() => {});
  return launch(context, {
    async prepare(id) {
      const prepared = await prepareRun(id, repository, { ...options, remote: redis !== undefined }, makeRoot);
      if (redis === undefined) checkKey(context, prepared.run);
      return prepared;
    },
    where: redis === undefined ? { localWorker: () => startLocalWorker(context, { ...options, image }) } : { redis },
  });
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

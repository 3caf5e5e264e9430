// A sandbox on this machine with the files of a stored run's task.
import { posix } from "node:path";
import type { Checkpoint } from "../../core/protocol/checkpoint.js";
import type { Grant } from "../../core/protocol/grant.js";
import { withClaudeSetUp } from "../../orchestrator/config/models.js";
import type { RunRecord } from "../../orchestrator/run/archive/archive.js";
import { briefOf, checkpointOf, eventsOf, taskAtReceipt } from "../../orchestrator/run/archive/contents.js";
import type { ArchivedRun } from "../../orchestrator/run/archive/runs.js";
import { findRun, receiptIn, repoOf, taskIn } from "../../orchestrator/run/archive/runs.js";
import type { ProcessContext } from "../../orchestrator/run/context.js";
import { processContext } from "../../orchestrator/run/context.js";
import { relocated } from "../../orchestrator/run/start/adopt.js";
import { openBackend } from "../../sandbox/backends/registry.js";
import type { Sandbox } from "../../sandbox/sandbox.js";
import { inTrialSandbox, type Trial } from "../../worker/trial.js";
import type { HostOptions, SandboxChoice } from "./types.js";

/** Nothing that happens in it is kept. */
export async function withTrial<T>(
  context: ProcessContext,
  archived: ArchivedRun,
  { grant, files, ...options }: Pick<HostOptions, "sandbox" | "image"> & { grant: Grant; files: Checkpoint },
  use: (trial: Trial) => Promise<T>,
): Promise<T> {
  const { home, env, notify } = context;
  const { archive, record } = archived;
  archive.checkNotDiscarded(files.changes.flatMap(({ after }) => after?.oid ?? []));
  const run = await relocated(context, await repoOf(context, archived), record.run);
  const image = options.image ?? run.config.image;
  const backend = await openBackend(sandboxFor(record, options.sandbox), { home, env, image, notify });
  const blobs = { get: (id: string) => (id === files.id ? files.toBlob() : archive.findBlob(id)) };
  const machine = { backend, home, env, modelEnv: withClaudeSetUp(env) };
  const task = { grant, checkpoint: files.id };
  return use({ ...machine, run: { ...run, config: { ...run.config, image } }, blobs, task }).finally(() =>
    backend.close(),
  );
}

/** A run goes on in the kind of sandbox that it had, unless the user chooses another. */
export const sandboxFor = ({ sandbox }: RunRecord, chosen: SandboxChoice = "auto"): SandboxChoice =>
  chosen === "auto" && sandbox === "docker" ? "docker" : chosen;

export interface OpenedSandbox {
  sandbox: Sandbox;
  /** Where the task's shell starts. */
  cwd: string;
}

/** `ref` is a task, with `@` and a receipt for its files as they were after that call. It has the task's grant. */
export async function inTaskSandbox<T>(
  ref: string,
  options: HostOptions,
  use: (opened: OpenedSandbox) => Promise<T>,
): Promise<T> {
  const context = processContext(options);
  const archived = await findRun(context, ref);
  const { archive, record } = archived;
  const [task, receipt] = [taskIn(archive.view(record.run), ref), receiptIn(ref)];
  const events = eventsOf(archive, task.id);
  const files = receipt ? taskAtReceipt(archive, task, receipt, events).files : checkpointOf(archive, task);
  const { grant, folder = "" } = briefOf(record.run, task, events);
  return withTrial(context, archived, { ...options, grant, files }, (trial) =>
    inTrialSandbox(trial, (sandbox) => use({ sandbox, cwd: posix.join(sandbox.root, folder) })),
  );
}

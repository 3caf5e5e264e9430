// Cordon as a library. The command line is built on it.

import { UsageError } from "../../core/util/errors.js";
import { findRun } from "../../orchestrator/run/archive/runs.js";
import { type ProcessContext, processContext } from "../../orchestrator/run/context.js";
import { removeGarbage } from "../../orchestrator/run/gc.js";
import { listArchivedRuns } from "../../orchestrator/run/list.js";
import type { Launched } from "../../orchestrator/run/start/launch.js";
import type { Stats } from "../../orchestrator/run/stats.js";
import { GROUPINGS, gatherStats } from "../../orchestrator/run/stats.js";
import { detach } from "./detach.js";
import { Handle } from "./handle.js";
import { checkHosting, checkOneOf, outputSchema } from "./options.js";
import { forkHere, planBatchHere, startBatchHere, startHere } from "./start.js";
import { Steering } from "./steering.js";
import type {
  BatchOptions,
  BatchPlan,
  ForkOptions,
  GcOptions,
  GcResult,
  HostOptions,
  ListOptions,
  ResumeOptions,
  RunHandle,
  RunListing,
  RunOptions,
  StatsOptions,
  WorkerHandle,
  WorkerOptions,
  WorkflowOptions,
} from "./types.js";
import { startSharedWorker } from "./worker.js";

export type { Event } from "../../core/protocol/events.js";
export type { Budget } from "../../core/protocol/grant.js";
export type { Answer } from "../../core/protocol/mail.js";
export type {
  Claim,
  Denial,
  Proof,
  Question,
  Report,
  RunStatus,
  Status,
  TaskReport,
  Usage,
  Verdict,
} from "../../core/protocol/report.js";
export { EXIT_CODES } from "../../core/protocol/report.js";
export type { Approvals } from "../../core/protocol/run.js";
export { UsageError } from "../../core/util/errors.js";
export type { RunView, TaskState, TaskView } from "../../orchestrator/run/view/run.js";
export type * from "../../worker/tools/extensions/api.js";
export { defineExtension } from "../../worker/tools/extensions/api.js";
export { fetchRun, listFleetRuns, openFleetRun, readFleet } from "./fleet.js";
export type * from "./types.js";

const hostedHere = <Data>(context: ProcessContext, { archived, host }: Launched, options: HostOptions) =>
  new Handle<Data>(context, archived, new Steering(context, archived, options, host));

/** Resolves once the run is under way. Rejects with a `UsageError`, and leaves nothing behind, if it cannot start. */
export async function startRun<Data = unknown>(
  given: RunOptions<Data> | WorkflowOptions<Data>,
): Promise<RunHandle<Data>> {
  const context = processContext(given);
  const options = { ...given, output: outputSchema(given.output) };
  if (options.detach) return openRun(await detach(context, { kind: "start", options }), options);
  return hostedHere(context, await startHere(context, options), options);
}

/** Like `startRun`, for the tasks of a batch file. */
export async function startBatch(options: BatchOptions): Promise<RunHandle> {
  const context = processContext(options);
  if (options.detach) return openRun(await detach(context, { kind: "batch", options }), options);
  return hostedHere(context, await startBatchHere(context, options), options);
}

/** Like `startRun`, for a new run that has the files and the history of `TASK@RECEIPT`, and then gets `text`. */
export async function forkRun<Data = unknown>(
  ref: string,
  text: string,
  options: ForkOptions = {},
): Promise<RunHandle<Data>> {
  const context = processContext(options);
  if (options.detach) return openRun(await detach(context, { kind: "fork", ref, text, options }), options);
  return hostedHere(context, await forkHere(context, ref, text, options), options);
}

/** What `startBatch` would start. It needs no key or Redis, and a sandbox only for items from a command. */
export async function planBatch(options: BatchOptions): Promise<BatchPlan> {
  return planBatchHere(processContext(options), options);
}

/** `ref` is a run's id, a unique prefix or `last`, or the id of one of its tasks or questions. Opening changes nothing. */
export async function openRun<Data = unknown>(ref: string, options: HostOptions = {}): Promise<RunHandle<Data>> {
  checkHosting(options);
  const context = processContext(options);
  const archived = await findRun(context, ref);
  return new Handle(context, archived, new Steering(context, archived, options));
}

/** Opens a run and resumes it. */
export async function resumeRun<Data = unknown>(
  ref: string,
  { budget, allowHosts, allowEnv, allowWrites, trust, ...options }: HostOptions & ResumeOptions = {},
): Promise<RunHandle<Data>> {
  const run = await openRun<Data>(ref, options);
  await run.resume({ budget, allowHosts, allowEnv, allowWrites, trust });
  return run;
}

/** Newest first. */
export async function listRuns(options: ListOptions = {}): Promise<RunListing[]> {
  return listArchivedRuns(processContext(options), options);
}

/** Totals of this repository's runs, those that `collectGarbage` has removed included. */
export async function readStats(options: StatsOptions = {}): Promise<Stats> {
  checkOneOf("The grouping", options.by, GROUPINGS);
  return gatherStats(processContext(options), options);
}

/** Serves the runs of a shared Redis until it is drained or closed. */
export async function startWorker(options: WorkerOptions = {}): Promise<WorkerHandle> {
  return startSharedWorker(options);
}

/** Removes old archives and caches. It never removes work that is on no branch. */
export async function collectGarbage(options: GcOptions = {}): Promise<GcResult> {
  if (!((options.days ?? 0) >= 0)) throw new UsageError("The number of days must be 0 or more.");
  return removeGarbage(processContext(options), options);
}

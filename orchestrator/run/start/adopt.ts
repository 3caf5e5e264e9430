// Makes this process the host of a run that has none: one that ended, whose host died, or whose archive came from elsewhere.

import { existsSync } from "node:fs";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import type { Repo } from "../../../core/git/repo.js";
import { restoreBase } from "../../../core/git/snapshot.js";
import { blobId } from "../../../core/protocol/checkpoint.js";
import type { Run } from "../../../core/protocol/run.js";
import { Rewound, type Store, StoreDamaged } from "../../../core/store/store.js";
import { UsageError } from "../../../core/util/errors.js";
import type { Archive, RunRecord } from "../archive/archive.js";
import { formerHost, HostLock } from "../archive/host-lock.js";
import { type ArchivedRun, repoOf } from "../archive/runs.js";
import type { ProcessContext } from "../context.js";
import { describeFailure, isOutOfSpace } from "../host/failure.js";
import { Host, type HostResources, type LocalWorker, saveNotes } from "../host/host.js";
import { Recorder } from "../host/recorder.js";
import { openRunRedis, type RunRedis, sendPacks } from "../redis/connection.js";
import { type Action, asksForWork, CANCELLED_ON_REQUEST, performAction, setsLimits } from "../steer.js";
import type { RunView } from "../view/run.js";
import { amended } from "./amend.js";
import { dropMail } from "./drop.js";
import { refreshMail, type StoppedRun } from "./refresh.js";
import { editedWorkflow } from "./workflow-root.js";

export interface AdoptOptions {
  /** The shared Redis that the user named for this command, and the one of their environment. */
  redis?: string;
  defaultRedis?: string;
  localWorker(run: Run): Promise<LocalWorker>;
}

/** Undefined if another process got there first. */
export async function adoptRun(
  context: ProcessContext,
  archived: ArchivedRun,
  asked: Action,
  options: AdoptOptions,
): Promise<Host | undefined> {
  const { archive, record } = archived;
  archive.prepare();
  const lock = await HostLock.take(archive);
  if (!lock) return undefined;
  let [redis, localWorker]: [RunRedis?, LocalWorker?] = [];
  let published = false;
  try {
    const repo = await repoOf(context, archived);
    const stored = await relocated(context, repo, record.run);
    const goesOn = asked.kind === "send" || asked.kind === "resume";
    const widened = goesOn ? await amended(context, repo, stored, asked.widening) : stored;
    const run = asked.kind === "resume" ? await withEditedScript(context, repo, archive, widened) : widened;
    // Redis no longer has a finished run, so nothing could make up for damage to its journal.
    if (archive.finished) archive.view(run);
    let recorder = new Recorder(archive, run);
    const action: Action = needsOnlyLanding(archive, recorder.view, asked) ? { kind: "adopt" } : asked;
    const first = await mailBefore(context, { archive, repo, run, view: recorder.view }, action, record);
    const address = addressFor(context, archive, action, options);
    if (address === undefined && asksForWork(action)) localWorker = await options.localWorker(run);
    redis = await openRunRedis(context, archive, address);

    recorder = await reconcile({ context, archive, repo, run, redis, recorder }, action);
    const sandbox = redis.shared ? "remote" : (localWorker?.sandbox ?? record.sandbox);
    archived.record = archive.saveRecord({ repository: { top: repo.top, commonDir: repo.commonDir }, sandbox, run });
    if (asksForWork(action)) archive.cancelled = false;
    archive.saveReport(undefined);
    lock.publish({ address: redis.address, shared: redis.shared });
    published = true;
    if (first) await redis.store.post({ to: run.id, mail: first });
    await restartTasks(action, redis.store, archive, recorder.view);
    await localWorker?.serve(redis.store);
    return new Host({ context, archive, lock, repo, run, recorder, redis, localWorker });
  } catch (error) {
    await localWorker?.close().catch(() => {});
    await redis?.close({ erase: false }).catch(() => {});
    if (published) lock.leave(describeFailure(error, context.home));
    else lock.release();
    throw isOutOfSpace(error) ? new UsageError(describeFailure(error, context.home)) : error;
  }
}

async function withEditedScript(context: ProcessContext, { top }: Repo, archive: Archive, run: Run): Promise<Run> {
  const workflow = editedWorkflow(context, top, archive, run);
  if (!workflow) return run;
  const plan = blobId(workflow);
  await archive.keepBlobs(new Map([[plan, workflow]]));
  context.notify("The script has changed, so it runs from its top. Calls that are as they were keep their results.");
  return { ...run, plan };
}

/** What the root has to read first. It is made before the run goes back to Redis, which then gets its blobs too. */
async function mailBefore(context: ProcessContext, stopped: StoppedRun, action: Action, { repository }: RunRecord) {
  const { archive, repo, run, view } = stopped;
  if (action.kind === "drop") return dropMail(stopped, action.task);
  // A merge of the user's work would not leave whole a batch's commit for each task, or the files of a workflow's next pass.
  const isFollowUp = action.kind === "send" && archive.finished && view.over && !run.plan;
  return isFollowUp ? refreshMail(context, stopped, repository.top === repo.top) : undefined;
}

/** Whether a run that is asked to resume has ended and left Redis, but its host died before landing it. */
function needsOnlyLanding(archive: Archive, view: RunView, action: Action): boolean {
  if (action.kind !== "resume" || setsLimits(action.budget) || archive.finished || !view.over) return false;
  return !existsSync(archive.serverFolder) && !formerHost(archive)?.reach?.shared;
}

/** A run stays in the Redis that it is in, which may hold steps that the archive lacks. Undefined: a private one. */
function addressFor(
  { notify }: ProcessContext,
  archive: Archive,
  action: Action,
  options: AdoptOptions,
): string | undefined {
  if (existsSync(archive.serverFolder)) {
    if (options.redis) notify("This run was interrupted in its private Redis, so it continues there.");
    return undefined;
  }
  const reach = formerHost(archive)?.reach;
  return options.redis ?? (reach?.shared ? reach.address : asksForWork(action) ? options.defaultRedis : undefined);
}

async function restartTasks(action: Action, store: Store, archive: Archive, view: RunView): Promise<void> {
  if (archive.cancelled) await store.cancel(archive.id, CANCELLED_ON_REQUEST);
  else if (asksForWork(action)) await store.clearCancellation(archive.id);
  await performAction(action, store, archive, view);
  await Promise.all(view.unfinished().map(({ id }) => store.wake(id)));
}

/** The run with its paths and base adjusted to this machine and checkout. */
export async function relocated({ home }: ProcessContext, repo: Repo, run: Run): Promise<Run> {
  const local = run.local && {
    ...run.local,
    // Another checkout has an environment of its own.
    ...(run.local.checkout !== repo.top && { outside: [], venv: undefined }),
    checkout: repo.top,
    carried: run.local.carried.filter((path) => existsSync(join(repo.top, path))),
    mounts: run.local.mounts.filter((path) => existsSync(path)),
  };
  return { ...run, base: await restoreBase(repo, home, run.base), local };
}

type Records = Omit<HostResources, "lock">;

/** Leaves Redis and the archive with one history of the run, the longer one. Gives the recorder of that history. */
async function reconcile(records: Records, action: Action): Promise<Recorder> {
  const { context, archive, run, redis } = records;
  const { store, shared } = redis;
  const { recorder, stored } = await archiveFromRedis(records).catch((error: unknown) => {
    if (!(error instanceof Rewound || error instanceof StoreDamaged)) throw error;
    if (!archive.finished) context.notify(`${error.message} The run carries on from its archive.`);
    return { recorder: records.recorder, stored: undefined };
  });
  recorder.checkNotCut();
  if (!stored && !(action.kind === "cancel" && action.task === run.id)) await recorder.checkNotFetched(store);
  if (shared) await sendPacks(context, store, run);
  else await store.reclaim();
  // Remote workers use nothing that moves with a checkout.
  const partsOf = ({ root, config, plan, base, local }: Run) =>
    JSON.parse(JSON.stringify([root, config, plan, ...(shared ? [] : [base, local])]));
  if (!stored || !isDeepStrictEqual(partsOf(stored), partsOf(run))) await recorder.restoreToRedis(store);
  return recorder;
}

/** Archives what Redis has beyond the archive, and gives the run as Redis has it. */
async function archiveFromRedis(records: Records): Promise<{ recorder: Recorder; stored?: Run }> {
  const { context, archive, repo, run, redis, recorder } = records;
  const stored = await redis.store.run(run.id);
  if (!stored) return { recorder };
  try {
    await saveNotes(context, repo, run, await recorder.catchUp(redis.store));
    return { recorder, stored };
  } catch (error) {
    // If Redis was rewound while the run had no host, its workers may since have got further than the archive.
    const longer = error instanceof Rewound && !archive.finished && (await recorder.switchToLonger(redis.store));
    if (!longer) throw error;
    return { recorder: longer, stored };
  }
}

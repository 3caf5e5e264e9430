// Starts a new run. Redis, the run and the worker are prepared in parallel, and a failure of any leaves nothing behind.

import { checkTravelSize } from "../../../core/git/snapshot.js";
import { newRunId } from "../../../core/protocol/ids.js";
import { codeOf, UsageError } from "../../../core/util/errors.js";
import { Archive } from "../archive/archive.js";
import { HostLock } from "../archive/host-lock.js";
import type { ArchivedRun } from "../archive/runs.js";
import type { ProcessContext } from "../context.js";
import { describeFailure, isOutOfSpace } from "../host/failure.js";
import { Host, type LocalWorker } from "../host/host.js";
import { Recorder } from "../host/recorder.js";
import { openRunRedis, sendPacks } from "../redis/connection.js";
import type { PreparedRun } from "./prepare.js";

export interface Launched {
  archived: ArchivedRun;
  host: Host;
}

export interface LaunchOptions {
  prepare(id: string): Promise<PreparedRun>;
  /** A shared Redis, or else the worker that serves a private one. */
  where: { redis: string } | { localWorker(): Promise<LocalWorker> };
}

export async function launch(context: ProcessContext, { prepare, where }: LaunchOptions): Promise<Launched> {
  const archive = new Archive(context.home, newRunId());
  const lock = await lockNew(archive);
  const opening = openRunRedis(context, archive, "redis" in where ? where.redis : undefined);
  const preparing = prepare(archive.id);
  const startingWorker = "localWorker" in where ? where.localWorker() : undefined;
  const [, started, opened] = await Promise.allSettled([preparing, startingWorker, opening]);
  try {
    // Awaited in this order, so that the error shown is the one closest to what the user typed.
    const [{ repo, run, blobs }, localWorker, redis] = [await preparing, await startingWorker, await opening];
    if (redis.shared) {
      checkTravelSize({ base: run.base, uncommitted: { changes: [], blobs } });
      await sendPacks(context, redis.store, run);
    }
    await archive.keepBlobs(blobs);
    const recorder = new Recorder(archive, run);
    const repository = { top: repo.top, commonDir: repo.commonDir };
    lock.publish({ address: redis.address, shared: redis.shared });
    const record = archive.saveRecord({ repository, sandbox: localWorker?.sandbox ?? "remote", run });
    await Promise.all([redis.store.create(run, blobs), localWorker?.serve(redis.store)]);
    const host = new Host({ context, archive, lock, repo, run, recorder, redis, localWorker });
    host.discardOnSetupError = true;
    return { archived: { archive, record }, host };
  } catch (error) {
    if (started.status === "fulfilled") await started.value?.close().catch(() => {});
    if (opened.status === "fulfilled") {
      await opened.value.store.remove(archive.id, Number.MAX_SAFE_INTEGER).catch(() => {});
      await opened.value.close({ erase: true }).catch(() => {});
    }
    await archive.remove().finally(() => lock.release());
    throw isOutOfSpace(error) ? new UsageError(describeFailure(error, context.home)) : error;
  }
}

async function lockNew(archive: Archive): Promise<HostLock> {
  try {
    archive.prepare();
    const lock = await HostLock.take(archive);
    if (lock) return lock;
    throw new Error(`Run ${archive.id} exists already.`);
  } catch (error) {
    if (!codeOf(error)) throw error;
    const cure = `Cordon cannot write to ${archive.home} (${codeOf(error)}). Set CORDON_HOME to a folder that it can.`;
    throw new UsageError(isOutOfSpace(error) ? describeFailure(error, archive.home) : cure);
  }
}

// A run's one host: it archives the log, lands the work and removes the run from Redis.

import { setTimeout as sleep } from "node:timers/promises";
import type { Repo } from "../../../core/git/repo.js";
import { findAgent } from "../../../core/protocol/config.js";
import type { LogEntry } from "../../../core/protocol/events.js";
import type { Report } from "../../../core/protocol/report.js";
import type { Run } from "../../../core/protocol/run.js";
import { Rewound, type Store } from "../../../core/store/store.js";
import { unlessAborted } from "../../../core/util/abort.js";
import { messageOf, UsageError } from "../../../core/util/errors.js";
import type { BackendName } from "../../../sandbox/sandbox.js";
import { updateMemory } from "../../config/memory.js";
import { traceRun } from "../../telemetry/trace.js";
import type { Archive } from "../archive/archive.js";
import type { HostLock } from "../archive/host-lock.js";
import type { ProcessContext } from "../context.js";
import { type RunRedis, sendPacks } from "../redis/connection.js";
import { type Action, CANCELLED_ON_REQUEST, performAction } from "../steer.js";
import { ABANDONED, interrupted, reportOf } from "../view/report.js";
import type { RunView } from "../view/run.js";
import { describeFailure } from "./failure.js";
import { landRun } from "./landing.js";
import type { Recorder } from "./recorder.js";
import { Watchdog, watchRedis } from "./watchdog.js";

/** How often the watchdog runs while the log is quiet. */
const TICK_MS = 200;
const WORKER_CLOSE_MS = 3000;
/** How long a run that has ended stays in a shared Redis for those who watch it to read its end. */
const WATCHERS_MS = 2000;

/** A worker in this process, with its sandboxes. The library supplies it. */
export interface LocalWorker {
  readonly sandbox: BackendName;
  serve(store: Store): Promise<void>;
  close(): Promise<void>;
}

/** The host owns all of these, and closes them. */
export interface HostResources {
  context: ProcessContext;
  archive: Archive;
  lock: HostLock;
  repo: Repo;
  run: Run;
  recorder: Recorder;
  redis: RunRedis;
  localWorker?: LocalWorker;
}

/** Saves the notes that agents wrote among these entries. */
export async function saveNotes({ home }: ProcessContext, repo: Repo, run: Run, entries: LogEntry[]): Promise<void> {
  for (const entry of entries) {
    // A worker is not trusted to say which agents keep notes.
    if (entry.type !== "memory.written" || findAgent(run.config, entry.agent)?.memory === undefined) continue;
    await updateMemory(home, repo.top, entry);
  }
}

export class Host {
  /** Settles once nothing of the run is left running here. It rejects only under `discardOnSetupError`. */
  readonly ended: Promise<Report>;
  /** Set while the caller still waits: a faulty set-up is then thrown to them, and the run is removed. */
  discardOnSetupError = false;
  /** Aborts when it has ended. */
  readonly gone: AbortSignal;

  readonly #stop = new AbortController();
  readonly #answered = new Set<string>();
  #wakeUp = new AbortController();
  /** Set from a rewind of Redis until the run is back in it. */
  #rewound = false;

  constructor(private readonly resources: HostResources) {
    const gone = new AbortController();
    this.gone = gone.signal;
    const trace = traceRun(resources.context, resources.archive, resources.run);
    this.ended = this.#host()
      .finally(() => trace?.close())
      .finally(() => gone.abort());
    this.ended.catch(() => {});
  }

  get view(): RunView {
    return this.resources.recorder.view;
  }

  /** False if it came too late. */
  async steer(action: Action): Promise<boolean> {
    if (this.#stop.signal.aborted) return false;
    const { redis, archive } = this.resources;
    return performAction(action, redis.store, archive, this.view).catch((error: unknown) => {
      if (this.#stop.signal.aborted) return false;
      throw error;
    });
  }

  /** Stops at once, and leaves the run to be resumed. */
  async close(): Promise<void> {
    this.#stop.abort(new Error("The process that hosted it was stopped."));
    await this.ended.catch(() => {});
  }

  async #host(): Promise<Report> {
    const { archive, lock, recorder, redis } = this.resources;
    try {
      await this.#waitForEnd();
    } catch (error) {
      if (redis.shared) await unlessAborted(recorder.release(redis.store), AbortSignal.timeout(500)).catch(() => {});
      await Promise.all([this.#shutDown({ erase: false }), recorder.seal().catch(() => {})]);
      return this.#giveUp(error);
    }
    const { root, usage } = this.view;
    if (this.discardOnSetupError && root.outcome?.setup && usage.usd + usage.inputTokens + usage.outputTokens === 0) {
      await this.#shutDown({ erase: true });
      await archive.remove().finally(() => lock.release());
      throw new UsageError(root.outcome.reason);
    }
    const shuttingDown = this.#shutDown({ erase: true });
    try {
      const report = await this.#land().finally(() => shuttingDown);
      archive.saveReport(report);
      lock.release();
      return report;
    } catch (error) {
      return this.#giveUp(error);
    }
  }

  /** Resolves once the run is over, fully archived and removed from Redis. */
  async #waitForEnd(): Promise<void> {
    const { archive, recorder, redis, context } = this.resources;
    const { signal } = this.#stop;
    const fail = (error: unknown) => this.#stop.abort(error);
    const unsubscribe = watchRedis(redis, archive.id, fail);
    if (redis.shared) redis.store.announceHost(archive.id);
    let recording = this.#record().catch(fail);
    const watchdog = new Watchdog(this.resources, context.notify);
    try {
      for (;;) {
        this.#wakeUp = new AbortController();
        if (this.#rewound) {
          await unlessAborted(this.#undoRewind(), signal);
          recording = this.#record().catch(fail);
        }
        const done = this.view.over || (await unlessAborted(watchdog.isAbandoned(), signal));
        if (done && redis.shared) await unlessAborted(this.#waitForWatchers(), signal);
        if (done && (await unlessAborted(recorder.removeFromRedis(redis.store), signal))) return;
        await unlessAborted(
          sleep(TICK_MS, undefined, { signal: this.#wakeUp.signal }).catch(() => {}),
          signal,
        );
      }
    } finally {
      this.#stop.abort();
      this.#wakeUp.abort();
      unsubscribe();
      await recording;
    }
  }

  async #waitForWatchers(): Promise<void> {
    const { archive, redis } = this.resources;
    const until = Date.now() + WATCHERS_MS;
    while (Date.now() < until && (await redis.store.followers(archive.id)).count > 1) await sleep(TICK_MS / 4);
  }

  /** Ends with the host, or at a rewind. */
  async #record(): Promise<void> {
    const { recorder, redis } = this.resources;
    const { signal } = this.#stop;
    try {
      for await (const entries of recorder.follow(redis.store, signal)) {
        await unlessAborted(this.#react(entries), signal);
        if (this.view.over) this.#wakeUp.abort();
      }
    } catch (error) {
      if (!(error instanceof Rewound)) throw error;
      this.#rewound = true;
      this.#wakeUp.abort();
    }
  }

  /** The archive has followed the run up to the rewind, so it is the better record. */
  async #undoRewind(): Promise<void> {
    const { archive, context, recorder, redis, run } = this.resources;
    await recorder.checkNotFetched(redis.store);
    context.notify("Redis has lost the run's latest steps. The run carries on from its archive.");
    if (redis.shared) await sendPacks(context, redis.store, run);
    const unfinished = this.view.unfinished().map(({ id }) => id);
    try {
      await recorder.restoreToRedis(redis.store, unfinished);
    } catch (error) {
      if (error instanceof Rewound) return this.#undoRewind();
      throw error;
    }
    if (archive.cancelled) await redis.store.cancel(run.id, CANCELLED_ON_REQUEST);
    this.#answered.clear();
    this.#rewound = false;
  }

  async #react(entries: LogEntry[]): Promise<void> {
    const { context, repo, run } = this.resources;
    await saveNotes(context, repo, run, entries);
    for (const { id, key } of [...this.view.questions.values()]) {
      if (!this.view.always.has(key) || this.#answered.has(id)) continue;
      this.#answered.add(id);
      await this.steer({ kind: "answer", question: id, answer: "always" });
    }
  }

  async #land(): Promise<Report> {
    const { archive, repo, run, lock } = this.resources;
    lock.publish(undefined);
    const landing = await landRun(archive, repo, run, this.view);
    return reportOf(this.view, this.view.over ? undefined : ABANDONED, landing);
  }

  /** A failure here takes nothing from the run's result, so it is only reported. */
  async #shutDown(options: { erase: boolean }): Promise<void> {
    const { localWorker, redis, context } = this.resources;
    const report = (error: unknown) => context.notify(`Cleaning up after the run failed: ${messageOf(error)}`);
    const workerClosed = localWorker?.close().catch(report) ?? Promise.resolve();
    // A worker whose Redis is gone stops only once the store is closed.
    await unlessAborted(workerClosed, AbortSignal.timeout(WORKER_CLOSE_MS)).catch(() => {});
    await redis.close(options).catch(report);
    await workerClosed;
  }

  #giveUp(error: unknown): Report {
    const { archive, lock } = this.resources;
    const cause = describeFailure(error, archive.home);
    lock.leave(cause);
    return reportOf(this.view, interrupted(archive.id, cause));
  }
}

// Detects what a run's log cannot show: that no worker is listening or free, or that Redis is full, gone or has lost the run.

import { unlessAborted } from "../../../core/util/abort.js";
import { plural } from "../../../core/util/text.js";
import type { Archive } from "../archive/archive.js";
import type { RunRedis } from "../redis/connection.js";
import { CANCELLED_ON_REQUEST } from "../steer.js";
import type { Recorder } from "./recorder.js";

const CHECK_EVERY_MS = 1000;
/** A worker that has not stopped a cancelled task after this long is frozen or cut off. */
const CANCEL_GRACE_MS = 10_000;

export class Watchdog {
  #length: number;
  #quietSince = Date.now();
  #checkedAt = 0;
  #cancelledAt?: number;
  #noWorkers = false;
  /** What the user was last told of the run's place in the queue, until a task of it runs. */
  #place?: string;

  constructor(
    private readonly resources: { archive: Archive; recorder: Recorder; redis: RunRedis; localWorker?: object },
    private readonly notify: (text: string) => void,
  ) {
    this.#length = resources.recorder.view.length;
  }

  /** Whether the run was cancelled and no worker is going to stop its tasks. Rejects if the run is gone from Redis. */
  async isAbandoned(): Promise<boolean> {
    const { archive, recorder, redis, localWorker } = this.resources;
    const now = Date.now();
    if (recorder.view.length !== this.#length) [this.#length, this.#quietSince] = [recorder.view.length, now];
    if (this.#cancelledAt === undefined && archive.cancelled) {
      this.#cancelledAt = now;
      // Whoever asked may have died before they told Redis, or have told it before the run was there.
      await redis.store.cancel(archive.id, CANCELLED_ON_REQUEST);
    }
    if (now - this.#checkedAt >= CHECK_EVERY_MS) await this.#checkRedis(now);
    if (this.#cancelledAt === undefined) return false;
    const nobody = redis.shared ? this.#noWorkers : !localWorker;
    return nobody || now - Math.max(this.#cancelledAt, this.#quietSince) > CANCEL_GRACE_MS;
  }

  async #checkRedis(now: number): Promise<void> {
    const { store, shared } = this.resources.redis;
    this.#checkedAt = now;
    const quiet = now - this.#quietSince >= CHECK_EVERY_MS;
    // While Redis restarts there is no answer, and the next check asks again.
    const seen = await Promise.all([store.workers(), !quiet || store.run(this.resources.archive.id)]).catch(() => {});
    if (!seen) return;
    const [workers, present] = seen;
    if (!present) throw new Error("Redis no longer has the run, as after a restart without persistence.");
    if (shared && workers > 0) await this.#tellPlace(quiet).catch(() => {});
    if (!shared || this.#noWorkers === (workers === 0)) return;
    this.#noWorkers = workers === 0;
    if (this.#cancelledAt !== undefined) return;
    this.notify(
      this.#noWorkers
        ? "No worker is listening. Start one with `cordon worker --redis URL`; the run waits."
        : "A worker is listening.",
    );
  }

  async #tellPlace(quiet: boolean): Promise<void> {
    const { archive, recorder, redis } = this.resources;
    if (recorder.view.counts.running) this.#place = undefined;
    if (recorder.view.counts.running || !quiet) return;
    const { workers, shareOf } = await redis.store.fleet();
    const { slots, ahead } = shareOf(archive.id);
    if (slots > 0 || ahead === undefined) return;
    const busy = workers.reduce((sum, worker) => sum + worker.busy, 0);
    const place = ahead === 0 ? "This run is next" : `This run is behind ${plural(ahead, "other run")}`;
    if (place !== this.#place) this.notify(`Waiting for a slot, with ${plural(busy, "slot")} in use. ${place}.`);
    this.#place = place;
  }
}

const PROBE_MS = 1000;
/** A Redis that is nearly full takes a small write and goes on refusing a worker's larger one. */
const REPEATS = { most: 3, withinMs: 120_000 };

/** Calls `fail` when Redis can no longer hold the run. Returns a function that stops watching. */
export function watchRedis({ store, failed }: RunRedis, run: string, fail: (error: Error) => void): () => void {
  void failed?.then((message) => fail(new Error(message)));
  let times: number[] = [];
  return store.onAlert(run, (message) => {
    const now = Date.now();
    if (now - (times.at(-1) ?? 0) < PROBE_MS) return;
    times = [...times.filter((time) => now - time < REPEATS.withinMs), now];
    if (times.length >= REPEATS.most) return fail(new Error(message));
    // A worker's alert may arrive after space was freed, so a harmless write checks that it is still true.
    unlessAborted(store.wake(run), AbortSignal.timeout(PROBE_MS)).catch(() => fail(new Error(message)));
  });
}

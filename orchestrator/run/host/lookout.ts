// Watches for what the log cannot tell: that no worker is listening, or that Redis has lost the run.

import { ON_REQUEST } from "../steer.js";
import type { Hosting } from "./host.js";

const LOOK_EVERY_MS = 1000;
/** A worker that has not stopped a cancelled task after this long is frozen or cut off. */
const CANCEL_GRACE_MS = 10_000;

export class Lookout {
  #length: number;
  #quietSince = Date.now();
  #lookedAt = 0;
  #cancelledAt?: number;
  #alone = false;

  constructor(
    private readonly hosting: Pick<Hosting, "archive" | "recorder" | "venue" | "crew">,
    private readonly notify: (text: string) => void,
  ) {
    this.#length = hosting.recorder.view.length;
  }

  /** Whether the run was cancelled and no worker is going to stop its tasks. Rejects if the run is gone from Redis. */
  async isAbandoned(): Promise<boolean> {
    const { archive, recorder, venue, crew } = this.hosting;
    const now = Date.now();
    if (recorder.view.length !== this.#length) [this.#length, this.#quietSince] = [recorder.view.length, now];
    if (this.#cancelledAt === undefined && archive.cancelled) {
      this.#cancelledAt = now;
      // Whoever asked may have died before they told Redis, or have told it before the run was there.
      await venue.store.cancel(archive.id, ON_REQUEST);
    }
    if (venue.shared && now - this.#lookedAt >= LOOK_EVERY_MS) await this.#look(now);
    if (this.#cancelledAt === undefined) return false;
    const nobody = venue.shared ? this.#alone : !crew;
    return nobody || now - Math.max(this.#cancelledAt, this.#quietSince) > CANCEL_GRACE_MS;
  }

  async #look(now: number): Promise<void> {
    const { store } = this.hosting.venue;
    this.#lookedAt = now;
    const quiet = now - this.#quietSince >= LOOK_EVERY_MS;
    // While Redis restarts there is no answer, and the next look asks again.
    const seen = await Promise.all([store.workers(), !quiet || store.run(this.hosting.archive.id)]).catch(() => {});
    if (!seen) return;
    const [workers, present] = seen;
    if (!present) throw new Error("Redis no longer has the run, as after a restart without persistence.");
    if (this.#alone === (workers === 0)) return;
    this.#alone = workers === 0;
    if (this.#cancelledAt !== undefined) return;
    this.notify(
      this.#alone
        ? "No worker is listening. Start one with `cordon worker --redis URL`; the run waits."
        : "A worker is listening.",
    );
  }
}

import { setTimeout as sleep } from "node:timers/promises";
import { LRUCache } from "lru-cache";
import { unlessAborted } from "../../core/util/abort.js";

/** A little under the provider's five minutes. */
const CACHE_LIFE_MS = 4 * 60_000;
/** Well over a model's usual time to its first token, since a wait that ends before that has saved nothing. */
const LONGEST_WAIT_MS = 5000;

/** Siblings that start together would each pay to write one prompt to the cache. So the others wait until the first has written it. */
export class CacheLeaders {
  readonly #written = new LRUCache<string, Promise<unknown>>({ max: 256, ttl: CACHE_LIFE_MS });

  /** Resolves when it is this caller's turn, with what to call once its reply has begun. */
  async lineUp(prefix: string, signal: AbortSignal): Promise<() => void> {
    let done = () => {};
    const written = this.#written.get(prefix);
    if (written) await unlessAborted(written, signal);
    else {
      const begun = new Promise<void>((resolve) => (done = resolve));
      this.#written.set(prefix, Promise.race([begun, sleep(LONGEST_WAIT_MS, undefined, { ref: false })]));
    }
    return done;
  }
}

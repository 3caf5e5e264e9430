import { setTimeout as sleep } from "node:timers/promises";
import { LRUCache } from "lru-cache";

/** A little under the provider's five minutes. */
const CACHE_LIFE_MS = 4 * 60_000;
const LONGEST_WAIT_MS = 1000;

/** Siblings that start together would each pay to write one prompt to the cache. So the others wait until the first has written it. */
export class CacheLeaders {
  readonly #written = new LRUCache<string, Promise<unknown>>({ max: 256, ttl: CACHE_LIFE_MS });

  /** Resolves when it is this caller's turn, with what to call once its reply has begun. */
  async lineUp(prefix: string): Promise<() => void> {
    let done = () => {};
    const written = this.#written.get(prefix);
    if (written) await written;
    else {
      const begun = new Promise<void>((resolve) => (done = resolve));
      this.#written.set(prefix, Promise.race([begun, sleep(LONGEST_WAIT_MS, undefined, { ref: false })]));
    }
    return done;
  }
}

import { LRUCache } from "lru-cache";
import type { Box } from "./box.js";
import type { State } from "./state.js";

const MOST_TASKS = 64;
const LONGEST_MS = 30 * 60_000;

export interface Warm {
  state: State;
  box: Box;
  /** The copy of the run in Redis that the state was read from. */
  copy: string;
}

/** Parked tasks' state and sandboxes, kept in the hope that they wake here. */
export class Parked {
  readonly #closing = new Set<Promise<void>>();
  readonly #tasks = new LRUCache<string, Warm>({
    max: MOST_TASKS,
    ttl: LONGEST_MS,
    ttlAutopurge: true,
    dispose: ({ box }, _task, reason) => reason === "delete" || this.discard(box),
  });

  put(task: string, warm: Warm): void {
    this.#tasks.set(task, warm);
  }

  take(task: string): Warm | undefined {
    const warm = this.#tasks.get(task);
    this.#tasks.delete(task);
    return warm;
  }

  /** Closes a sandbox without holding up a slot. */
  discard(box: Box): void {
    const closed = box.close().finally(() => this.#closing.delete(closed));
    this.#closing.add(closed);
  }

  async close(): Promise<void> {
    for (const { box } of this.#tasks.values()) this.discard(box);
    this.#tasks.clear();
    await Promise.all(this.#closing);
  }
}

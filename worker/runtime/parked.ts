import { LRUCache } from "lru-cache";
import type { TaskState } from "./state/task-state.js";
import type { TaskSandbox } from "./task-sandbox.js";

const MOST_TASKS = 64;
const LONGEST_MS = 30 * 60_000;

export interface ParkedTask {
  state: TaskState;
  sandbox: TaskSandbox;
  /** The copy of the run in Redis that the state was read from. */
  copy: string;
}

/** Parked tasks' state and sandboxes, kept in the hope that they wake here. */
export class ParkedTasks {
  readonly #closing = new Set<Promise<void>>();
  readonly #tasks = new LRUCache<string, ParkedTask>({
    max: MOST_TASKS,
    ttl: LONGEST_MS,
    ttlAutopurge: true,
    dispose: ({ sandbox }, _task, reason) => reason === "delete" || this.discard(sandbox),
  });

  put(task: string, parked: ParkedTask): void {
    this.#tasks.set(task, parked);
  }

  take(task: string): ParkedTask | undefined {
    const parked = this.#tasks.get(task);
    this.#tasks.delete(task);
    return parked;
  }

  /** Closes a sandbox without holding up a slot. */
  discard(sandbox: TaskSandbox): void {
    const closed = sandbox.close().finally(() => this.#closing.delete(closed));
    this.#closing.add(closed);
  }

  async close(): Promise<void> {
    for (const { sandbox } of this.#tasks.values()) this.discard(sandbox);
    this.#tasks.clear();
    await Promise.all(this.#closing);
  }
}

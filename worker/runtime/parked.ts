import { LRUCache } from "lru-cache";
import type { Store } from "../../core/store/store.js";
import type { TaskState } from "./state/task-state.js";
import type { TaskSandbox } from "./task-sandbox.js";

const MOST_TASKS = 64;
const LONGEST_MS = 30 * 60_000;
const SWEEP_MS = 2000;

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

  readonly #timer = setTimeout(() => void this.#sweep(), SWEEP_MS).unref();

  constructor(private readonly store: Pick<Store, "journalLength">) {}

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

  /** A task that went on or was cancelled on another worker never wakes here, and nor does one whose run is over. */
  async #sweep(): Promise<void> {
    const checks = [...this.#tasks.entries()].map(async ([task, parked]) => {
      const length = await this.store.journalLength(task);
      if (this.#tasks.peek(task) !== parked || length === parked.state.events) return;
      this.#tasks.delete(task);
      this.discard(parked.sandbox);
    });
    await Promise.allSettled(checks);
    this.#timer.refresh();
  }

  async close(): Promise<void> {
    clearTimeout(this.#timer);
    for (const { sandbox } of this.#tasks.values()) this.discard(sandbox);
    this.#tasks.clear();
    await Promise.all(this.#closing);
  }
}

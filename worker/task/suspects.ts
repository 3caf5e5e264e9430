import { EventEmitter, once } from "node:events";
import type { Task } from "./task.js";

/** How many deaths in a row make a task a suspect. */
const SUSPICIOUS = 2;

/**
 * When a worker dies, every task on it counts a death. Those that keep doing so go on one at a time until they finish
 * something, so that the one to blame is not joined by its neighbours when it is given up.
 */
export class Suspects {
  readonly #changes = new EventEmitter().setMaxListeners(0);
  #running?: Task;

  /** Waits for a suspect's turn. A task that is interrupted goes ahead, as all it will do is stop. */
  async admit(task: Task, deaths: number): Promise<void> {
    const { signal } = task;
    if (deaths < SUSPICIOUS) return;
    while (this.#running && !signal.aborted) await once(this.#changes, "clear", { signal }).catch(() => {});
    this.#running ??= task;
  }

  clear(task: Task): void {
    if (this.#running !== task) return;
    this.#running = undefined;
    this.#changes.emit("clear");
  }
}

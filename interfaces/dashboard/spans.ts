import type { Event } from "../../core/protocol/events.js";
import type { Span } from "./data.js";

/** When a task ran, on which worker, and what it waited for in between. */
export class Spans {
  readonly all: Span[] = [];
  #worker = 0;
  #stopped = false;
  #last: number;

  /** `workers` is shared by the run's tasks, and grows. */
  constructor(
    private readonly workers: string[],
    createdAt: number,
  ) {
    this.#last = createdAt;
    this.all.push({ from: createdAt, waitsFor: "worker" });
  }

  add(event: Event, time: number): void {
    if (event.type === "task.activated") {
      if (!this.workers.includes(event.worker)) this.workers.push(event.worker);
      this.#worker = this.workers.indexOf(event.worker);
      const open = this.all.at(-1);
      // A worker that dies writes no event, so its span ends at the task's last event.
      if (event.crashes > 0 && open && "worker" in open && open.to === undefined) {
        open.lost = true;
        this.#enter(this.#last, { from: this.#last, waitsFor: "worker" });
      }
      if (!this.#stopped) this.#enter(time, { from: time, worker: this.#worker });
    } else if (event.type === "turn.started" && this.#stopped) {
      this.#stopped = false;
      this.#enter(time, { from: time, worker: this.#worker });
    } else if (event.type === "task.parked" && !this.#stopped) {
      this.#enter(time, { from: time, waitsFor: event.waitsFor });
    } else if (event.type === "turn.stopped") {
      this.#stopped = true;
      this.#enter(time);
    }
    this.#last = time;
  }

  #enter(time: number, next?: Span): void {
    const open = this.all.at(-1);
    if (open) open.to ??= time;
    if (next) this.all.push(next);
  }
}

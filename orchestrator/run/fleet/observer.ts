// Follows a run in a shared Redis without hosting it. It keeps no archive, and takes nothing out of Redis.

import { EventEmitter, once } from "node:events";
import type { Event } from "../../../core/protocol/events.js";
import type { Run } from "../../../core/protocol/run.js";
import { Rewound, type Store } from "../../../core/store/store.js";
import { RunView } from "../view/run.js";

/** A run's removal is not announced. */
const PRESENCE_MS = 2000;

export class Observer {
  /** After a rewind of Redis it is a new one. */
  view: RunView;
  #events: Event[] = [];
  #failure?: unknown;
  readonly #changes = new EventEmitter();
  readonly #stop = new AbortController();
  readonly #timer = setInterval(() => this.#checkPresence(), PRESENCE_MS).unref();

  private constructor(
    private readonly store: Store,
    private readonly run: Run,
  ) {
    this.view = new RunView(run);
    this.#follow().catch((error: unknown) => this.stop(error));
  }

  /** Resolves once the view is up to date. */
  static async start(store: Store, run: Run): Promise<Observer> {
    const observer = new Observer(store, run);
    await once(observer.#changes, "change");
    if (observer.#failure) throw observer.#failure;
    return observer;
  }

  /** The events that it has not given yet, in batches, until the run is over or has left Redis. */
  async *batches(signal?: AbortSignal): AsyncGenerator<Event[]> {
    while (!signal?.aborted) {
      yield this.#events.splice(0);
      if (this.#failure) throw this.#failure;
      if (this.#events.length > 0) continue;
      if (this.#stop.signal.aborted) return;
      await once(this.#changes, "change", { signal }).catch(() => {});
    }
  }

  stop(failure?: unknown): void {
    this.#failure ??= failure;
    clearInterval(this.#timer);
    this.#stop.abort();
    this.#changes.emit("change");
  }

  /** Events up to the time `known` were given before a rewind. */
  async #follow(known = 0): Promise<void> {
    try {
      for await (const { entries } of this.store.follow(this.run.id, 0, this.#stop.signal)) {
        for (const entry of entries) {
          this.view.add(entry);
          if (entry.type !== "letter" && entry.at > known) this.#events.push(entry);
        }
        if (this.view.over) this.stop();
        else this.#changes.emit("change");
      }
    } catch (error) {
      if (!(error instanceof Rewound)) throw error;
      const { updatedAt } = this.view;
      this.view = new RunView(this.run);
      await this.#follow(updatedAt);
    }
  }

  #checkPresence(): void {
    this.store.run(this.run.id).then(
      (run) => run || this.stop(),
      (error: unknown) => this.#stop.signal.aborted || this.stop(error),
    );
  }
}

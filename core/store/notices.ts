// Publish and subscribe, on one connection that opens when first needed.
import type { Redis } from "ioredis";
import type { Link } from "./link.js";

/** Called without a message whenever one may have been missed, so that the listener can look for itself. */
export type Listener = (message?: string) => void;

export interface Subscription {
  /** Resolves once it stands. */
  ready: Promise<void>;
  stop(): void;
}

/** A connection can die without a sign, so listeners are also told to look this often. */
const LOOK_MS = 5000;

export class Notices {
  readonly #link: Link;
  readonly #listeners = new Map<string, Set<Listener>>();
  #redis?: Redis;
  #timer?: NodeJS.Timeout;

  constructor(link: Link) {
    this.#link = link;
  }

  listen(channel: string, listener: Listener): Subscription {
    const listeners = this.#listeners.get(channel) ?? new Set();
    this.#listeners.set(channel, listeners.add(listener));
    const stop = () => {
      if (!listeners.delete(listener) || listeners.size > 0) return;
      this.#listeners.delete(channel);
      this.#redis?.unsubscribe(channel).catch(() => {});
    };
    const ready = this.#subscribe([channel]);
    ready.catch(() => {});
    return { ready, stop };
  }

  close(): void {
    clearInterval(this.#timer);
    this.#redis?.disconnect();
    this.#ring([...this.#listeners.keys()]);
  }

  async #subscribe(channels: string[]): Promise<void> {
    await this.#link.call(() => this.#connection().subscribe(...channels));
    this.#ring(channels);
  }

  #connection(): Redis {
    if (this.#redis) return this.#redis;
    const redis = this.#link.redis.duplicate({ lazyConnect: false, autoResubscribe: false });
    redis.on("error", () => {});
    redis.on("message", (channel, message) => this.#ring([channel], message));
    redis.on("ready", () => {
      if (this.#listeners.size > 0) this.#subscribe([...this.#listeners.keys()]).catch(() => {});
    });
    this.#timer = setInterval(() => this.#ring([...this.#listeners.keys()]), LOOK_MS).unref();
    this.#redis = redis;
    return redis;
  }

  #ring(channels: string[], message?: string): void {
    for (const channel of channels) for (const listener of this.#listeners.get(channel) ?? []) listener(message);
  }
}

/** Lets a loop sleep until there is reason to look again. A ring that comes while it is looking is kept. */
export class Bell {
  #rung = false;
  readonly #sleepers = new Set<() => void>();

  readonly ring = (): void => {
    this.#rung = true;
    for (const wake of this.#sleepers) wake();
  };

  /** Resolves on a ring or an abort. */
  async wait(signal: AbortSignal): Promise<void> {
    if (!this.#rung && !signal.aborted) {
      await new Promise<void>((resolve) => {
        const wake = () => {
          this.#sleepers.delete(wake);
          signal.removeEventListener("abort", wake);
          resolve();
        };
        this.#sleepers.add(wake);
        signal.addEventListener("abort", wake);
      });
    }
    this.#rung = false;
  }
}

// Publish and subscribe, on one connection that opens when first needed.
import type { Redis } from "ioredis";
import type { Connection } from "./connection.js";

/** Called without a message whenever one may have been missed, so that the listener can check Redis itself. */
export type Listener = (message?: string) => void;

export interface Subscription {
  /** Resolves once Redis has confirmed it. */
  ready: Promise<void>;
  stop(): void;
}

/** A connection can die silently, so it is pinged and listeners are called this often. */
const RECHECK_MS = 5000;

export class PubSub {
  readonly #connection: Connection;
  readonly #listeners = new Map<string, Set<Listener>>();
  #redis?: Redis;
  #timer?: NodeJS.Timeout;

  constructor(connection: Connection) {
    this.#connection = connection;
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
    this.#notify([...this.#listeners.keys()]);
  }

  async #subscribe(channels: string[]): Promise<void> {
    await this.#connection.call(() => this.#subscriber().subscribe(...channels));
    this.#notify(channels);
  }

  #subscriber(): Redis {
    if (this.#redis) return this.#redis;
    const redis = this.#connection.redis.duplicate({ lazyConnect: false, autoResubscribe: false });
    redis.on("error", () => {});
    redis.on("message", (channel, message) => this.#notify([channel], message));
    redis.on("ready", () => {
      if (this.#listeners.size > 0) this.#subscribe([...this.#listeners.keys()]).catch(() => {});
    });
    // After a failover this one gets no error, and would stay with the server that has become a replica.
    this.#connection.redis.on("close", () => redis.status === "ready" && redis.stream.destroy());
    this.#timer = setInterval(() => {
      if (redis.status === "ready") redis.ping().catch(() => {});
      this.#notify([...this.#listeners.keys()]);
    }, RECHECK_MS).unref();
    this.#redis = redis;
    return redis;
  }

  #notify(channels: string[], message?: string): void {
    for (const channel of channels) for (const listener of this.#listeners.get(channel) ?? []) listener(message);
  }
}

/** Lets a loop sleep until it is notified. A notification that comes while the loop is awake is kept for its next wait. */
export class Wakeup {
  #notified = false;
  readonly #sleepers = new Set<() => void>();

  readonly notify = (): void => {
    this.#notified = true;
    for (const wake of this.#sleepers) wake();
  };

  /** Resolves on `notify` or an abort. */
  async wait(signal: AbortSignal): Promise<void> {
    if (!this.#notified && !signal.aborted) {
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
    this.#notified = false;
  }
}

/** Calls back when a worker finds Redis full, and when Redis stays down: one whose disk is full may simply exit. */
export function watchAlerts(connection: Connection, pubSub: PubSub, run: string, listener: (message: string) => void) {
  const subscription = pubSub.listen(connection.channels.alerts, (message) => {
    const [, about, text] = /^(\S+) (.*)$/s.exec(message ?? "") ?? [];
    if (text && (about === run || about === "*")) listener(text);
  });
  connection.heartbeat.on("outage", listener);
  return (): void => {
    subscription.stop();
    connection.heartbeat.off("outage", listener);
  };
}

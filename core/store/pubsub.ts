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

/** A connection can die silently, so listeners are also called this often. */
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
    this.#timer = setInterval(() => this.#notify([...this.#listeners.keys()]), RECHECK_MS).unref();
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

/** How long Redis may be down before that is an alert. A server on this machine restarts sooner. */
const OUTAGE_SECONDS = { socket: 10, network: 60 };

/** Calls back when a worker finds Redis full, and when Redis stays down: one whose disk is full may simply exit. */
export function watchAlerts(connection: Connection, pubSub: PubSub, run: string, listener: (message: string) => void) {
  const subscription = pubSub.listen(connection.channels.alerts, (message) => {
    const [, about, text] = /^(\S+) (.*)$/s.exec(message ?? "") ?? [];
    if (text && (about === run || about === "*")) listener(text);
  });

  const { shown, options } = connection.address;
  const seconds = options.path ? OUTAGE_SECONDS.socket : OUTAGE_SECONDS.network;
  const message = `Redis at ${shown} has not answered for ${seconds} seconds. Check that it is running and that its disk is not full.`;
  let timer: NodeJS.Timeout | undefined;
  const down = () => {
    timer ??= setTimeout(() => connection.closed || listener(message), seconds * 1000).unref();
  };
  const up = () => {
    clearTimeout(timer);
    timer = undefined;
  };
  connection.redis.on("close", down).on("ready", up);

  return (): void => {
    subscription.stop();
    connection.redis.off("close", down).off("ready", up);
    up();
  };
}

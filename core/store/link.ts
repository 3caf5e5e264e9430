// The one connection that carries all commands, and what its failures mean.
import { createHash } from "node:crypto";
import type { Redis } from "ioredis";
import { messageOf } from "../util/errors.js";
import type { Address } from "./address.js";
import { type Channels, channelsOf } from "./keys.js";
import { LeaseLost, StoreFull } from "./store.js";

export type Argument = string | number | Buffer;

/** A Lua script. `Reply` is what it returns. */
export interface Script<Reply> {
  lua: string;
  sha: string;
  reply?: Reply;
}

export const script = <Reply>(lua: string): Script<Reply> => ({
  lua,
  sha: createHash("sha1").update(lua).digest("hex"),
});

export class Link {
  readonly redis: Redis;
  readonly address: Address;
  readonly channels: Channels;
  readonly #waiting = new Set<(error: Error) => void>();
  readonly #loaded = new Set<string>();
  #closed = false;

  constructor(redis: Redis, address: Address) {
    this.redis = redis;
    this.address = address;
    this.channels = channelsOf(address.options.db ?? 0);
    redis.setMaxListeners(100).on("close", () => this.#loaded.clear());
  }

  get closed(): boolean {
    return this.#closed;
  }

  /** Gives a command's failure in our terms, and fails it on `close`: ioredis would hold it for a Redis that is gone. */
  call<T>(command: (redis: Redis) => Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      if (this.#closed) return reject(closedError());
      this.#gather();
      const sent = command(this.redis);
      this.#waiting.add(reject);
      sent.then(resolve, (error) => reject(this.explain(error))).finally(() => this.#waiting.delete(reject));
    });
  }

  /** The commands of one turn of the event loop leave together, so Redis syncs its file once for all of them. */
  #gather(): void {
    const { stream } = this.redis;
    if (!stream || stream.writableCorked) return;
    stream.cork();
    setImmediate(() => stream.uncork());
  }

  /** Scripts get no KEYS, as they work out their own. Their first argument is the news channel, their second the log's. */
  run<Reply>({ lua, sha }: Script<Reply>, args: Argument[]): Promise<Reply> {
    const rest = [0, this.channels.news, this.channels.log, ...args];
    const whole = () => this.redis.call("eval", [lua, ...rest]);
    return this.call(async (redis) => {
      if (!this.#loaded.has(sha)) {
        this.#loaded.add(sha);
        return whole();
      }
      return redis.call("evalsha", [sha, ...rest]).catch((error) => {
        if (!messageOf(error).includes("NOSCRIPT")) throw error;
        return whole();
      });
    }) as Promise<Reply>;
  }

  /** Waits for `work`, but only as long as Redis is there. */
  whileConnected(work: Promise<unknown>): Promise<void> {
    return new Promise((resolve) => {
      const done = () => {
        this.redis.off("close", done);
        resolve();
      };
      this.redis.on("close", done);
      if (this.redis.status === "ready") work.then(done, done);
      else done();
    });
  }

  explain(error: unknown): Error {
    const message = messageOf(error);
    const redis = `Redis at ${this.address.shown}`;
    if (message.includes("LEASELOST")) return new LeaseLost("The task has moved on, or its run has left Redis.");
    if (message.includes("OOM command not allowed")) {
      return new StoreFull(`${redis} is out of memory. Raise its maxmemory or free some.`);
    }
    if (message.includes("MISCONF")) {
      return new StoreFull(`${redis} cannot write to its disk, which is probably full. Free some space there.`);
    }
    // A new error, since ioredis hangs the command's arguments on its own.
    return error instanceof Error && error.name !== "ReplyError" ? error : new Error(message);
  }

  /** Tells the followers of a run, or with `*` of all runs, if `error` means that Redis takes no writes. */
  report(run: string, error: unknown): void {
    if (error instanceof StoreFull) this.alert(run, error.message);
  }

  /** Tells them that it cannot go on. */
  alert(run: string, message: string): void {
    this.call((redis) => redis.publish(this.channels.trouble, `${run} ${message}`)).catch(() => {});
  }

  close(): void {
    this.#closed = true;
    for (const reject of this.#waiting) reject(closedError());
    this.redis.disconnect();
  }
}

const closedError = () => new Error("The connection to Redis is closed.");

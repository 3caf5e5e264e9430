// The one connection that carries all commands, and what its failures mean.
import type { Redis } from "ioredis";
import { messageOf, UsageError } from "../util/errors.js";
import type { Address } from "./address.js";
import { Heartbeat } from "./heartbeat.js";
import { type Channels, channelsOf } from "./keys.js";
import { LeaseLost, Rewound, StoreFull } from "./store.js";

export type Argument = string | number | Buffer;

/** A Lua script. `Reply` is the type of what it returns. */
export interface Script<Reply> {
  /** The name of its ioredis command. */
  name: string;
  lua: string;
  reply?: Reply;
}

let scripts = 0;

export const script = <Reply>(lua: string): Script<Reply> => ({ name: `cordonScript${scripts++}`, lua });

/** The rules of a Redis user that may do all that Cordon does. */
export const ACL =
  "~cordon:* &cordon:* +@read +@write +@scripting +@pubsub +@connection +@transaction -@dangerous +info";

/** Inside a script, each version of Redis words this differently. */
export const isForbidden = (error: unknown): boolean =>
  /NOPERM|ACL failure|user executing the script/.test(messageOf(error));

export const forbidden = ({ shown }: Address): UsageError =>
  new UsageError(`Redis at ${shown} denies this user something that Cordon needs. Give it the ACL rules ${ACL}`);

export class Connection {
  readonly redis: Redis;
  readonly address: Address;
  readonly channels: Channels;
  readonly heartbeat: Heartbeat;
  /** A worker's calls wait for Redis however long it is away. Any other's are rejected in an outage. */
  outlastsOutages = false;
  readonly #waiting = new Set<(error: Error) => void>();
  #closed = false;

  constructor(redis: Redis, address: Address) {
    this.redis = redis;
    this.address = address;
    this.channels = channelsOf(address.options.db ?? 0);
    redis.setMaxListeners(100);
    this.heartbeat = new Heartbeat(redis, address).on("outage", (message) => {
      if (!this.outlastsOutages) for (const reject of this.#waiting) reject(new UsageError(message));
    });
  }

  get closed(): boolean {
    return this.#closed;
  }

  /** Runs a command and translates its error. `close` rejects it, which ioredis would not while Redis is down. */
  call<T>(command: (redis: Redis) => Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      if (this.#closed) return reject(closedError());
      const sent = command(this.redis);
      this.#waiting.add(reject);
      sent.then(resolve, (error) => reject(this.explain(error))).finally(() => this.#waiting.delete(reject));
    });
  }

  /** Scripts declare no KEYS, as they derive their own. Their first two arguments are the channels that they publish on. */
  run<Reply>({ name, lua }: Script<Reply>, args: Argument[]): Promise<Reply> {
    return this.call((redis) => {
      if (!(name in redis)) redis.defineCommand(name, { lua, numberOfKeys: 0 });
      const command: (args: Argument[]) => Promise<Reply> = Reflect.get(redis, name);
      return command.call(redis, [this.channels.tasks, this.channels.log, ...args]);
    });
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
    if (message.includes("REWOUND")) return new Rewound();
    if (isForbidden(error)) return forbidden(this.address);
    if (message.includes("OOM command not allowed")) {
      return new StoreFull(`${redis} is out of memory. Raise its maxmemory or free some.`);
    }
    if (message.includes("MISCONF")) {
      return new StoreFull(`${redis} cannot write to its disk, which is probably full. Free some space there.`);
    }
    // A new error, since the one from ioredis carries the command's arguments.
    return error instanceof Error && error.name !== "ReplyError" ? error : new Error(message);
  }

  /** Tells the followers of a run, or with `*` of all runs, if `error` means that Redis takes no writes. */
  alertIfFull(run: string, error: unknown): void {
    if (error instanceof StoreFull) this.alert(run, error.message);
  }

  /** Tells a run's followers that it cannot continue. */
  alert(run: string, message: string): void {
    this.call((redis) => redis.publish(this.channels.alerts, `${run} ${message}`)).catch(() => {});
  }

  close(): void {
    this.#closed = true;
    this.heartbeat.stop();
    for (const reject of this.#waiting) reject(closedError());
    this.redis.disconnect();
  }
}

/** One field of a server's INFO. */
export const infoField = (info: string, name: string): string | undefined =>
  new RegExp(`^${name}:(.*?)\\r?$`, "m").exec(info)?.[1];

const closedError = () => new Error("The connection to Redis is closed.");

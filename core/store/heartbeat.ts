// Notices a Redis that takes no writes, whether it is away, frozen, cut off in silence or a replica.
import { EventEmitter } from "node:events";
import type { Redis } from "ioredis";
import { messageOf } from "../util/errors.js";
import type { Address } from "./address.js";
import { PROBE } from "./keys.js";

/** A connection that owes an answer for this long is replaced. A large write gets more time, as for a slow link. */
const SILENCE = { seconds: 10, bytesPerSecond: 100_000 };

/** A connection that has owed an answer for this long no longer counts as healthy. */
const SLOW_SECONDS = 2;

/** How long Redis may then be out of reach before that is an outage. A server on this machine restarts sooner. */
const OUTAGE_SECONDS = { socket: 10, network: 60 };

/** What a primary that has become a replica answers. After a failover, a new connection reaches its successor. */
export const isDemoted = (error: unknown): boolean => /\b(READONLY|UNBLOCKED|MASTERDOWN)\b/.test(messageOf(error));

/**
 * Emits `outage`, with its cause and cure, in every second of one. It counts its own beats and not the clock, so that
 * time for which this process was suspended is not held against Redis.
 */
export class Heartbeat extends EventEmitter<{ outage: [message: string] }> {
  readonly #redis: Redis;
  readonly #address: Address;
  readonly #timer = setInterval(() => this.#beat(), 1000).unref();
  #probing = false;
  #bytesRead = 0;
  #silentSeconds = 0;
  /** Present from a lost connection or a refused probe until a probe succeeds. */
  #trouble?: { seconds: number; refusal?: unknown };

  constructor(redis: Redis, address: Address) {
    super();
    this.#redis = redis;
    this.#address = address;
    redis.on("close", () => this.#noteTrouble());
    redis.on("error", (error) => error.name === "ReplyError" && this.#noteTrouble(error));
  }

  get healthy(): boolean {
    return !this.#trouble && this.#silentSeconds < SLOW_SECONDS;
  }

  stop(): void {
    clearInterval(this.#timer);
  }

  #beat(): void {
    this.#dropIfSilent();
    if (!this.#probing) void this.#probe();
    const seconds = this.#address.options.path ? OUTAGE_SECONDS.socket : OUTAGE_SECONDS.network;
    if (this.#trouble && ++this.#trouble.seconds >= seconds) {
      this.emit("outage", `Redis at ${this.#address.shown} ${describeOutage(seconds, this.#trouble.refusal)}`);
    }
  }

  /** Deleting a key that does not exist changes nothing and needs no memory, yet only a primary accepts it. */
  async #probe(): Promise<void> {
    this.#probing = true;
    try {
      await this.#redis.del(PROBE);
      this.#trouble = undefined;
    } catch (error) {
      this.#noteTrouble(error);
    }
    this.#probing = false;
  }

  #dropIfSilent(): void {
    const { stream } = this.#redis;
    const silent = this.#probing && !stream.destroyed && stream.bytesRead === this.#bytesRead;
    this.#bytesRead = stream.bytesRead;
    this.#silentSeconds = silent ? this.#silentSeconds + 1 : 0;
    if (this.#silentSeconds >= SILENCE.seconds + stream.writableLength / SILENCE.bytesPerSecond) stream.destroy();
  }

  #noteTrouble(refusal = this.#trouble?.refusal): void {
    this.#trouble = { seconds: this.#trouble?.seconds ?? 0, refusal };
  }
}

function describeOutage(seconds: number, refusal: unknown): string {
  if (!refusal) {
    return `has not answered for ${seconds} seconds. Check that it is running, that it can be reached and that its disk is not full.`;
  }
  return isDemoted(refusal)
    ? `has been a read-only replica for ${seconds} seconds. Point its address at the primary, or resume with --redis and the primary's address.`
    : `has refused every write for ${seconds} seconds (${messageOf(refusal).split(" ", 1)[0]}). See its log.`;
}

import { Redis } from "ioredis";
import { codeOf, messageOf, UsageError } from "../util/errors.js";
import { type Address, parseAddress } from "./address.js";
import { Connection, forbidden, infoField, isForbidden } from "./connection.js";
import { isDemoted } from "./heartbeat.js";
import { channelsOf, PROBE } from "./keys.js";
import { RedisStore } from "./redis-store.js";
import type { Store } from "./store.js";

const CONNECT_MS = 10_000;
const RECONNECT_MS = { step: 50, toReplica: 250, longest: 1000 };

/** What `reconnectOnError` returns to have the command sent again on the new connection. */
const RESEND = 2;

/** Longer than BullMQ ever blocks for a job. */
const DUPLICATE_SILENCE_MS = 12_000;

/** Takes `redis://`, `rediss://` (with `?ca=FILE` for a private authority) or the path of a Unix socket. */
export async function connectStore(address: string): Promise<Store> {
  const parsed = parseAddress(address);
  let connected = false;
  let demotedAt = 0;
  const redis: Redis = new Redis({
    ...parsed.options,
    lazyConnect: true,
    connectTimeout: CONNECT_MS,
    disconnectTimeout: 0,
    disableClientInfo: true,
    // Only a hosted Redis announces maintenance.
    ...(parsed.options.path && { maintNotifications: "disabled" as const }),
    keepAlive: 10_000,
    maxLoadingRetryTime: 250,
    // The first connection fails at once. After that, commands wait for Redis to come back.
    maxRetriesPerRequest: null,
    retryStrategy(tries) {
      const least = Date.now() - demotedAt < RECONNECT_MS.longest ? RECONNECT_MS.toReplica : 0;
      return connected ? Math.min(least + tries * RECONNECT_MS.step, RECONNECT_MS.longest) : null;
    },
    reconnectOnError(error) {
      if (!connected || !isDemoted(error)) return false;
      demotedAt = Date.now();
      // The heartbeat gives this as the cause, if the address stays with the replica.
      redis.emit("error", error);
      return RESEND;
    },
  });
  // The subscriber and BullMQ's blocking connection send nothing large, so a fixed time limit suits them.
  const duplicate = redis.duplicate.bind(redis);
  redis.duplicate = (options) => duplicate({ socketTimeout: DUPLICATE_SILENCE_MS, ...options });
  try {
    checkServer(await greet(redis), parsed);
  } catch (error) {
    redis.disconnect();
    if (isForbidden(error)) throw forbidden(parsed);
    throw error instanceof UsageError ? error : new UsageError(describeConnectError(error, parsed));
  }
  connected = true;
  return new RedisStore(new Connection(redis, parsed));
}

/** Resolves with the server's INFO. ioredis gives the true cause of a failure only as an event. */
function greet(redis: Redis): Promise<string> {
  let timer: NodeJS.Timeout;
  return new Promise<string>((resolve, reject) => {
    timer = setTimeout(() => reject(new Error("no answer")), CONNECT_MS);
    redis.on("error", reject);
    redis
      .connect()
      .then(() => Promise.all([redis.info(), checkRights(redis)]))
      .then(([info]) => resolve(info), reject);
  }).finally(() => clearTimeout(timer));
}

/** A script that is denied a command stops half way, so each kind of right is tried before any is needed. */
async function checkRights(redis: Redis): Promise<void> {
  const lua = "redis.call('EXISTS', KEYS[1]) redis.call('PUBLISH', ARGV[1], '') redis.call('DEL', KEYS[1])";
  await redis.eval(lua, 1, PROBE, channelsOf(redis.options.db ?? 0).workers).catch((error: unknown) => {
    if (isForbidden(error)) throw error;
  });
}

function checkServer(info: string, { shown }: Address): void {
  const field = (name: string) => infoField(info, name);
  const version = field("redis_version");
  const policy = field("maxmemory_policy");
  const [major = 0, minor = 0] = version?.split(".").map(Number) ?? [];
  if (version && (major < 6 || (major === 6 && minor < 2))) {
    throw new UsageError(`Redis at ${shown} is version ${version}. Use Redis 6.2 or newer, or Valkey.`);
  }
  if (field("cluster_enabled") === "1") {
    throw new UsageError(`Redis at ${shown} is part of a cluster. Give the address of a single server.`);
  }
  if (field("role") === "slave") {
    throw new UsageError(`Redis at ${shown} is a replica. Give the address of its primary.`);
  }
  // The volatile policies take only keys that expire: locks and idle packs, whose loss costs time and no work.
  if (policy?.startsWith("allkeys") && field("maxmemory") !== "0") {
    throw new UsageError(
      `Redis at ${shown} drops keys when it is full (maxmemory-policy ${policy}), which would lose work. Set maxmemory-policy to noeviction.`,
    );
  }
}

function describeConnectError(error: unknown, { shown, options }: Address): string {
  const message = messageOf(error).split("\n", 1)[0] ?? "";
  const cause = codeOf(error) ?? message;
  if (/WRONGPASS|invalid (username-)?password/i.test(message)) {
    return `Redis at ${shown} refused the password. Check the user and password in its address.`;
  }
  if (/NOAUTH/.test(message)) return `Redis at ${shown} needs a password. Give it as redis://:PASSWORD@${shown}.`;
  if (/DB index/.test(message)) return `Redis at ${shown} has no database ${options.db}. Choose a lower number.`;
  if (/SELF_SIGNED|UNABLE_TO_(VERIFY|GET)|CERT_/.test(cause)) {
    return `The certificate of Redis at ${shown} is not trusted (${cause}). Use the host name that it was made for, and add ?ca=FILE to the address for a private authority.`;
  }
  // A server's own words may repeat the command that it refused, password and all.
  const safe = options.password ? cause.replaceAll(options.password, "***") : cause;
  const listening = !/ECONNREFUSED|ENOENT|ENOTFOUND|EAI_AGAIN|EACCES/.test(cause) && !options.path;
  const cure = listening
    ? `Check the address, and whether it needs ${options.tls ? "redis:// (no TLS)" : "rediss:// (TLS)"}.`
    : "Check the address, and that the server is running.";
  return `Cannot reach Redis at ${shown} (${safe}). ${cure}`;
}

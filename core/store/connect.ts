import { Redis } from "ioredis";
import { codeOf, messageOf, UsageError } from "../util/errors.js";
import { type Address, parseAddress } from "./address.js";
import { Connection } from "./connection.js";
import { RedisStore } from "./redis-store.js";
import type { Store } from "./store.js";

const CONNECT_MS = 10_000;

/** Takes `redis://`, `rediss://` (with `?ca=FILE` for a private authority) or the path of a Unix socket. */
export async function connectStore(address: string): Promise<Store> {
  const parsed = parseAddress(address);
  let connected = false;
  const redis = new Redis({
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
    retryStrategy: (tries) => (connected ? Math.min(tries * 50, 1000) : null),
  });
  try {
    checkServer(await fetchInfo(redis), parsed);
  } catch (error) {
    redis.disconnect();
    throw error instanceof UsageError ? error : new UsageError(describeConnectError(error, parsed));
  }
  connected = true;
  return new RedisStore(new Connection(redis, parsed));
}

/** Resolves with the server's INFO. ioredis gives the true cause of a failure only as an event. */
function fetchInfo(redis: Redis): Promise<string> {
  let timer: NodeJS.Timeout;
  return new Promise<string>((resolve, reject) => {
    timer = setTimeout(() => reject(new Error("no answer")), CONNECT_MS);
    redis.on("error", reject);
    redis
      .connect()
      .then(() => redis.info())
      .then(resolve, reject);
  }).finally(() => clearTimeout(timer));
}

function checkServer(info: string, { shown }: Address): void {
  const field = (name: string) => new RegExp(`^${name}:(.*?)\\r?$`, "m").exec(info)?.[1];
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

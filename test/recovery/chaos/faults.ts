// Which faults strike, and when. They fall at counts of model requests, so a slow machine meets as many as a fast one.
import { existsSync, readdirSync, rmSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import fc from "fast-check";
import { brokenStream, endedStream, httpError, overloadedStream } from "../../support/world.js";

export const LEASE_MS = Number(process.env.CHAOS_LEASE_MS ?? 1000);

/** Each is given the reply that it replaces. */
export const MODEL_FAULTS = {
  "rate limit": () => httpError(429, "rate_limit_error", { "retry-after": "1" }),
  overload: () => httpError(529, "overloaded_error"),
  "server error": () => httpError(500),
  "broken stream": brokenStream,
  "short stream": endedStream,
  "error in stream": overloadedStream,
};

/**
 * Each is given a seat in the fleet, and a number from 0 to 1 for its length. Some outlast the lease, and some do not.
 * A new worker is left alone for one lease, or the tasks that it takes over would look like the cause of its death.
 */
export const WORKER_FAULTS = {
  async kill({ seat }) {
    await seat.replace("SIGKILL");
    await sleep(LEASE_MS);
  },
  async drain({ seat }) {
    await seat.replace("SIGTERM");
    await sleep(LEASE_MS);
  },
  async freeze({ seat, length, onThaw }) {
    const since = Date.now();
    seat.worker.kill("SIGSTOP");
    await sleep(LEASE_MS * (0.5 + 3 * length));
    seat.worker.kill("SIGCONT");
    onThaw(since);
  },
  "cache deleted": ({ seat }) => atOnce(seat, () => remove(seat.cache)),
  "cache damaged": ({ seat }) =>
    atOnce(seat, () => {
      const checkouts = join(seat.cache, "checkouts");
      const built = existsSync(checkouts) ? readdirSync(checkouts).filter((name) => !name.startsWith("tmp-")) : [];
      for (const files of built.map((name) => join(checkouts, name, "files"))) {
        for (const name of readdirSync(files)) if (name.endsWith(".txt")) truncateSync(join(files, name));
      }
    }),
};

/** The worker stands still meanwhile, so that it cannot pull files from under the fault itself. */
function atOnce({ worker }, change) {
  worker.kill("SIGSTOP");
  try {
    change();
  } finally {
    worker.kill("SIGCONT");
  }
}

/** A git that the worker started goes on writing for a moment. */
function remove(folder) {
  try {
    rmSync(folder, { recursive: true, force: true });
  } catch (error) {
    if (error.code !== "ENOTEMPTY") throw error;
    remove(folder);
  }
}

export const REDIS_FAULTS = {
  async "Redis restart"({ redis, length }) {
    await redis.pair.primary.kill();
    await sleep(LEASE_MS * 1.5 * length ** 2);
    await redis.pair.primary.start();
  },
  async "Redis freeze"({ redis, length }) {
    redis.pair.primary.signal("SIGSTOP");
    await sleep(LEASE_MS * (0.2 + 2 * length ** 2));
    redis.pair.primary.signal("SIGCONT");
  },
  async "Redis rewind"({ redis, length, untilRecovered }) {
    await untilRecovered(async () => {
      const rewind = redis.pair.primary.snapshot();
      await sleep(LEASE_MS * (0.2 + length));
      await rewind();
    });
  },
  async "Redis failover"({ redis }) {
    await redis.failOver();
  },
};

const KINDS = [...[MODEL_FAULTS, WORKER_FAULTS, REDIS_FAULTS].flatMap(Object.keys), "kill", "freeze"];

/** One fault in each equal stretch of a job's requests but the last tenth, with every kind in turn. */
export function planFaults({ seed, faults = KINDS.length, steps, workers }) {
  const retries = (faults * Object.keys(MODEL_FAULTS).length) / KINDS.length;
  const requests = (steps + retries) * 0.9;
  const stretch = Math.floor(requests / faults);
  const rounds = fc.sample(fc.noBias(fc.shuffledSubarray(KINDS, { minLength: KINDS.length })), {
    seed,
    numRuns: Math.ceil(faults / KINDS.length),
  });
  const details = fc.noBias(fc.tuple(fc.nat(stretch - 1), fc.nat(workers - 1), fc.nat(100), fc.nat(300)));
  return new Map(
    fc
      .sample(details, { seed, numRuns: faults })
      .map(([offset, seat, percent, delayMs], index) => [
        index * stretch + offset,
        { kind: rounds.flat()[index], seat, length: percent / 100, delayMs },
      ]),
  );
}

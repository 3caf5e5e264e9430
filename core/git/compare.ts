// Compares small contents here and large ones on another thread, so that a worker goes on renewing its leases.
import { pathToFileURL } from "node:url";
import type { Piscina } from "piscina";
import { packagePath } from "../util/places.js";
import type { Comparisons, Job } from "./comparisons.js";

/** Below this, the work takes less time than starting a thread. */
const LARGE_BYTES = 512 * 1024;
const IDLE_MS = 10_000;

let pool: Promise<Piscina<Job>> | undefined;

export async function compare<Name extends keyof Comparisons>(
  name: Name,
  ...[contents, options]: Parameters<Comparisons[Name]>
): Promise<ReturnType<Comparisons[Name]>> {
  const job = { name, contents, options };
  const isLarge = contents.reduce((bytes, { length }) => bytes + length, 0) >= LARGE_BYTES;
  const result = isLarge ? await inPool(job) : (await import("./comparisons.js")).default(job);
  return result as ReturnType<Comparisons[Name]>;
}

/** An idle pool keeps no process alive, so nobody has to close it. */
async function inPool(job: Job): Promise<unknown> {
  const filename = pathToFileURL(packagePath("dist", "comparison-thread.js")).href;
  pool ??= import("piscina").then(
    ({ Piscina }) => new Piscina({ filename, minThreads: 0, maxThreads: 2, idleTimeout: IDLE_MS, execArgv: [] }),
  );
  return (await pool).run(job);
}

import { connectStore } from "../../core/store/connect.js";
import { UsageError } from "../../core/util/errors.js";
import { siteOf } from "../../orchestrator/run/site.js";
import { openBackend } from "../../sandbox/backends/registry.js";
import { allowanceProblem } from "../../worker/models/fleet.js";
import { startWorker as serve } from "../../worker/worker.js";
import { checkGrants, checkHosting, checkResources, DEFAULT_CONCURRENCY, usualRedis } from "./options.js";
import type { WorkerHandle, WorkerOptions } from "./types.js";

const LEASE_MS = { usual: 15_000, least: 500 };

export async function startWorker(options: WorkerOptions): Promise<WorkerHandle> {
  const { home, env, notify } = siteOf(options);
  const { redis = usualRedis(env), sandbox = "auto", image } = options;
  const { concurrency = DEFAULT_CONCURRENCY, leaseMs = LEASE_MS.usual } = options;
  if (!redis) throw new UsageError("A worker needs a Redis. Give --redis URL, or set CORDON_REDIS_URL.");
  if (!(leaseMs >= LEASE_MS.least && Number.isFinite(leaseMs))) {
    throw new UsageError(`The lease must be at least ${LEASE_MS.least} ms.`);
  }
  checkHosting(options);
  checkGrants(options);
  const problem = options.allowEndpoints?.map(allowanceProblem).find(Boolean);
  if (problem) throw new UsageError(problem);
  checkResources(options.resources);
  const fleet = {
    hosts: options.allowHosts ?? [],
    variables: options.allowEnv ?? [],
    endpoints: options.allowEndpoints ?? [],
    extensions: options.allowExtensions ?? false,
    image,
    resources: options.resources,
  };

  const opening = [openBackend(sandbox, { home, env, image, notify }), connectStore(redis)] as const;
  const opened = await Promise.allSettled(opening);
  let released: Promise<unknown> | undefined;
  const release = async () => {
    released ??= Promise.all(opened.map((part) => part.status === "fulfilled" && part.value.close()));
    await released;
  };
  try {
    const [backend, store] = await Promise.all(opening);
    const worker = await serve({ store, backend, home, env, concurrency, leaseMs, fleet, log: notify });
    return {
      sandbox: backend.name,
      drain: () => worker.drain().finally(release),
      close: () => worker.close().finally(release),
    };
  } catch (error) {
    await release();
    throw error;
  }
}

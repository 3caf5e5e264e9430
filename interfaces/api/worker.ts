// Starts workers: one inside a host for its private Redis, or one that serves a shared Redis.
import { MoneyCeilings } from "../../core/protocol/fleet.js";
import { resolveModel } from "../../core/protocol/models.js";
import type { Run } from "../../core/protocol/run.js";
import type { Store } from "../../core/store/store.js";
import { unlessAborted } from "../../core/util/abort.js";
import { UsageError } from "../../core/util/errors.js";
import { withClaudeSetUp } from "../../orchestrator/config/models.js";
import { type ProcessContext, processContext } from "../../orchestrator/run/context.js";
import type { LocalWorker } from "../../orchestrator/run/host/host.js";
import { connect } from "../../orchestrator/run/redis/connection.js";
import { type OpenBackendOptions, openBackend } from "../../sandbox/backends/registry.js";
import { keyProblem } from "../../worker/models/endpoint.js";
import { allowanceProblem } from "../../worker/models/fleet.js";
import type { RunningWorker } from "../../worker/worker.js";
import { type Health, serveHealth } from "./health.js";
import { Metrics } from "./metrics.js";
import { checkGrants, checkHosting, checkResources, checkShape, DEFAULT_CONCURRENCY, defaultRedis } from "./options.js";
import type { HostOptions, WorkerHandle, WorkerOptions } from "./types.js";

/** A local worker's lease can be long: no other worker takes over, and a new host frees a dead one's jobs at once. */
const LEASE_MS = { local: 120_000, usual: 7000, least: 500 };

/** The worker is most of Cordon's code. It loads while a sandbox is tried, and never for a command that only reads. */
const loadWorker = async () => (await import("../../worker/worker.js")).startWorker;

export const checkKey = (context: ProcessContext, { root, config }: Run): void =>
  checkKeyOf(context, root.model, config);

export function checkKeyOf({ env }: ProcessContext, model: string, config: Run["config"]): void {
  const modelEnv = withClaudeSetUp(env);
  const problem = keyProblem(resolveModel(model, config.models, modelEnv), modelEnv);
  if (problem) throw new UsageError(problem);
}

export type LocalWorkerOptions = Omit<HostOptions, "image"> & Pick<OpenBackendOptions, "image">;

export async function startLocalWorker(
  { home, env, notify }: ProcessContext,
  options: LocalWorkerOptions,
): Promise<LocalWorker> {
  const { sandbox = "auto", image, concurrency = DEFAULT_CONCURRENCY } = options;
  const [backend, startWorker] = await Promise.all([openBackend(sandbox, { home, env, image, notify }), loadWorker()]);
  let worker: Promise<{ close(): Promise<void> }> | undefined;
  return {
    sandbox: backend.name,
    async serve(store) {
      worker = startWorker({
        store,
        backend,
        home,
        env,
        modelEnv: withClaudeSetUp(env),
        concurrency,
        leaseMs: LEASE_MS.local,
        log: notify,
      });
      await worker;
    },
    async close() {
      try {
        await (await worker)?.close();
      } finally {
        await backend.close();
      }
    },
  };
}

export async function startSharedWorker(options: WorkerOptions): Promise<WorkerHandle> {
  const { home, env, notify } = processContext(options);
  const { redis = defaultRedis(env), sandbox = "auto", image } = options;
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
  const maxUsd = { perRun: options.maxUsdPerRun, perDay: options.maxUsdPerDay };
  checkShape("maxUsdPerRun", MoneyCeilings.shape.perRun, maxUsd.perRun);
  checkShape("maxUsdPerDay", MoneyCeilings.shape.perDay, maxUsd.perDay);
  const fleet = {
    maxUsd,
    hosts: options.allowHosts ?? [],
    variables: options.allowEnv ?? [],
    endpoints: options.allowEndpoints ?? [],
    extensions: options.allowExtensions ?? false,
    image,
    resources: options.resources,
  };

  const metrics = new Metrics();
  let serving: ServingWorker | undefined;
  // It listens first, so that a worker that cannot has taken no task.
  const health = healthOf(() => serving, metrics, concurrency);
  const server = options.listen === undefined ? undefined : await serveHealth(options.listen, health);
  const opening = [openBackend(sandbox, { home, env, image, notify }), connect(redis)] as const;
  const opened = await Promise.allSettled(opening);
  let released: Promise<unknown> | undefined;
  const release = async () => {
    released ??= Promise.all(opened.map((part) => part.status === "fulfilled" && part.value.close()));
    await released.finally(() => server?.close());
  };
  try {
    const [backend, store, startWorker] = await Promise.all([...opening, loadWorker()]);
    const worker = await startWorker({
      store,
      backend,
      home,
      env,
      modelEnv: withClaudeSetUp(env),
      concurrency,
      leaseMs,
      fleet,
      log: notify,
      onActivation(record) {
        metrics.count(record);
        options.onActivation?.(record);
      },
    });
    serving = { worker, store };
    return {
      name: worker.name,
      url: server?.url,
      sandbox: backend.name,
      drain: () => worker.drain().finally(release),
      close: () => worker.close().finally(release),
    };
  } catch (error) {
    await release();
    throw error;
  }
}

interface ServingWorker {
  worker: RunningWorker;
  store: Store;
}

/** A scrape does not wait longer than this for Redis. */
const SCRAPE_MS = 1000;

/** `current` gives nothing until the worker has started. */
function healthOf(current: () => ServingWorker | undefined, metrics: Metrics, slots: number): Health {
  function whyNotReady() {
    const serving = current();
    if (!serving) return "It is starting.";
    if (serving.worker.draining) return "It is draining.";
    return serving.store.reachable ? undefined : "Redis is out of reach.";
  }
  return {
    whyNotReady,
    async metrics() {
      const { worker, store } = current() ?? {};
      const fleet = store?.reachable
        ? await unlessAborted(store.fleet(), AbortSignal.timeout(SCRAPE_MS)).catch(() => undefined)
        : undefined;
      return metrics.render({ ready: !whyNotReady(), slots, busy: worker?.busy ?? 0 }, fleet);
    },
  };
}

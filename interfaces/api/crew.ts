// The worker that serves a private server from inside the hosting process.
import { setImmediate as breathe } from "node:timers/promises";
import { resolveModel } from "../../core/protocol/models.js";
import type { Run } from "../../core/protocol/run.js";
import { UsageError } from "../../core/util/errors.js";
import type { Crew } from "../../orchestrator/run/host/venue.js";
import type { Site } from "../../orchestrator/run/site.js";
import { type OpenBackendOptions, openBackend } from "../../sandbox/backends/registry.js";
import { keyProblem } from "../../worker/models/endpoint.js";
import { DEFAULT_CONCURRENCY } from "./options.js";
import type { HostOptions } from "./types.js";

/** No other worker can take over here, and a host that dies is replaced without waiting. So the lease can be long. */
const LEASE_MS = 120_000;

export const checkKey = (site: Site, { root, config }: Run): void => checkKeyOf(site, root.model, config);

export function checkKeyOf({ env }: Site, model: string, config: Run["config"]): void {
  const problem = keyProblem(resolveModel(model, config.models), env);
  if (problem) throw new UsageError(problem);
}

/** In pieces, so that git and the trial sandbox are answered in between and run meanwhile. */
async function loadWorker() {
  await breathe();
  const { startWorker } = await import("../../worker/worker.js");
  await breathe();
  await (await import("../../worker/models/providers.js")).preload();
  return startWorker;
}

type CrewOptions = Omit<HostOptions, "image"> & Pick<OpenBackendOptions, "image">;

export async function hireCrew({ home, env, notify }: Site, options: CrewOptions): Promise<Crew> {
  const { sandbox = "auto", image, concurrency = DEFAULT_CONCURRENCY } = options;
  const [backend, startWorker] = await Promise.all([openBackend(sandbox, { home, env, image, notify }), loadWorker()]);
  let worker: Promise<{ close(): Promise<void> }> | undefined;
  return {
    sandbox: backend.name,
    async serve(store) {
      worker = startWorker({ store, backend, home, env, concurrency, leaseMs: LEASE_MS, log: notify });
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

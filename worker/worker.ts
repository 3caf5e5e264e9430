// A worker: it takes jobs from the queue, and runs an activation for each.

import { setMaxListeners } from "node:events";
import { hostname } from "node:os";
import { LRUCache } from "lru-cache";
import { nanoid } from "nanoid";
import { Checkouts } from "../core/git/checkouts.js";
import { LeaseLost, type Store } from "../core/store/store.js";
import { messageOf } from "../core/util/errors.js";
import { packageVersion } from "../core/util/places.js";
import type { ActivationRecord, OpenRun, Worker } from "./activation.js";
import { activate } from "./activation.js";
import { CacheLeaders } from "./models/cache-leaders.js";
import { Providers } from "./models/providers.js";
import type { Machine } from "./runtime/machine.js";
import { ParkedTasks } from "./runtime/parked.js";
import { CrashLoopGuard } from "./runtime/recovery.js";
import { RunFiles } from "./runtime/run-files.js";

export interface WorkerOptions extends Machine {
  store: Store;
  concurrency: number;
  leaseMs: number;
  log?(line: string): void;
  onActivation?(record: ActivationRecord): void;
}

export interface RunningWorker {
  readonly name: string;
  /** How many of its slots are in use. */
  readonly busy: number;
  readonly draining: boolean;
  /** Hands each task back at its next step, and then stops. */
  drain(): Promise<void>;
  /** Stops at once. Its tasks recover as after a crash. */
  close(): Promise<void>;
}

export async function startWorker(options: WorkerOptions): Promise<RunningWorker> {
  const { store, home, env, concurrency, leaseMs, log, fleet } = options;
  const [draining, closing] = [new AbortController(), new AbortController()];
  const checkouts = new Checkouts(home, env, (name, file) => store.fetchPack(name, file));
  const parked = new ParkedTasks(store);
  const closers: (() => unknown)[] = [() => parked.close()];
  const runs = new LRUCache<string, OpenRun, string>({
    max: 16,
    ignoreFetchAbort: true,
    async fetchMethod(_copy, _stale, { context: id }) {
      const run = await store.run(id);
      return run && { run, files: new RunFiles(run, store, checkouts) };
    },
  });
  const worker: Worker = {
    ...options,
    // A container that restarts keeps its host name and its process id.
    name: `${hostname()}:${process.pid}:${nanoid(4)}`,
    providers: new Providers(options.modelEnv ?? env),
    cacheLeaders: new CacheLeaders(),
    parked,
    crashLoops: new CrashLoopGuard(),
    openRun: (id, copy) => runs.fetch(copy, { context: id }),
    draining: draining.signal,
    closing: closing.signal,
    onClose: (closer) => void closers.push(closer),
  };
  // Every activation listens to these.
  setMaxListeners(0, worker.draining, worker.closing);

  const onError = (error: Error) => log?.(messageOf(error));
  const profile = fleet && { version: packageVersion(), sandbox: (await options.backend).name, maxUsd: fleet.maxUsd };
  let busy = 0;
  const serving = await store.serve({ name: worker.name, ...profile, concurrency, leaseMs, onError }, (lease) => {
    busy++;
    return activate(worker, lease).finally(() => busy--);
  });

  let stopped: Promise<void> | undefined;
  async function stop(): Promise<void> {
    draining.abort();
    await serving.close();
    await Promise.allSettled(closers.map(async (closer) => closer()));
    await checkouts.close();
  }
  const drain = () => (stopped ??= stop());
  return {
    name: worker.name,
    get busy() {
      return busy;
    },
    get draining() {
      return draining.signal.aborted;
    },
    drain,
    close() {
      closing.abort(new LeaseLost("The worker is closing."));
      return drain();
    },
  };
}

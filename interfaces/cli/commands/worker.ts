// The command that serves a shared Redis, and its log.

import type { Command } from "commander";
import { dollars, oneLine } from "../../../core/util/text.js";
import { dotted } from "../../../orchestrator/run/view/format.js";
import { type ActivationRecord, startWorker } from "../../api/index.js";
import {
  type AccessFlags,
  aboveZero,
  accessFlags,
  duration,
  type HostFlags,
  hostFlags,
  list,
  memorySize,
  money,
  nonEmpty,
  wholeNumber,
  withDescriptions,
} from "../flags.js";
import { note, print, toJson } from "../output.js";
import { onStop } from "../terminal.js";

interface WorkerFlags extends HostFlags, AccessFlags {
  lease?: number;
  allowEndpoint?: string[];
  allowExtensions?: boolean;
  memory?: number;
  disk?: number;
  cpus?: number;
  processes?: number;
  maxUsdPerRun?: number;
  maxUsdPerDay?: number;
  listen?: string;
}

const WORKER_DESCRIPTIONS = {
  "--redis": "the shared Redis to serve (default: CORDON_REDIS_URL)",
  "--image": "the only Docker image that runs may have (default: any)",
  "--allow-host": "let runs ask for host, *.host or host:port (repeatable)",
  "--env": "let runs ask for this variable of the worker (repeatable)",
};

export const workerCommand = (command: Command) =>
  withDescriptions(accessFlags(hostFlags(command)), WORKER_DESCRIPTIONS)
    .option(
      "--allow-endpoint <url>",
      "let runs use this model endpoint; KEY_VARIABLE=URL adds a key (repeatable)",
      list,
    )
    .option("--allow-extensions", "let runs bring extensions, which run outside the sandbox")
    .option("--memory <size>", "the most memory for one task (default: 8g)", memorySize)
    .option("--cpus <n>", "the most processors for one task (default: all)", aboveZero)
    .option("--processes <n>", "the most processes in one task (default: 4096)", wholeNumber)
    .option("--disk <size>", "the most disk space for one task's files (default: 32g)", memorySize)
    .option("--max-usd-per-run <dollars>", "the most that a run may cost, on all workers together", money)
    .option("--max-usd-per-day <dollars>", "the most that all runs may cost in a day (UTC), on all workers", money)
    .option("--listen <host:port>", "serve /healthz, /readyz and /metrics there", nonEmpty)
    .option("--lease <time>", "how long a silent worker keeps its tasks (default: 7s)", duration)
    .action(async ({ lease, allowHost, env, allowEndpoint, memory, cpus, processes, disk, ...flags }: WorkerFlags) => {
      const resources = { memoryMb: memory, cpus, processes, diskMb: disk };
      const ceiling = { allowHosts: allowHost, allowEnv: env, allowEndpoints: allowEndpoint, resources };
      const logs = { onNotice: (text: string) => log("notice", text), onActivation: logActivation };
      const worker = await startWorker({ ...flags, ...ceiling, ...logs, leaseMs: lease });
      const { name, sandbox, url } = worker;
      await new Promise<void>((resolve, reject) => {
        const drain = () => {
          log("draining", "Draining: tasks go back to the queue as their steps end. A second signal stops at once.");
          worker.drain().then(resolve, reject);
        };
        onStop(drain, () => worker.close().then(resolve, reject));
        const listening = url ? ` It listens on ${url}.` : "";
        log("ready", `Worker ready: sandbox ${sandbox}, waiting for tasks.${listening}`, { worker: name, url });
      });
      log("stopped", "Worker stopped.");
    });

/** A line of JSON for a log collector, or its message alone for a person at a terminal. */
function log(event: string, message: string, fields?: object): void {
  if (process.stderr.isTTY) note(message);
  else print([toJson({ time: new Date().toISOString(), event, message, ...fields })], process.stderr);
}

function logActivation(record: ActivationRecord): void {
  const { task, outcome, owner, usd } = record;
  // A batch's root parks each time that a child returns.
  if (outcome === "parked" && usd === 0) return;
  log("activation", dotted(`${task} ${outcome}`, owner && oneLine(owner), dollars(usd)), record);
}

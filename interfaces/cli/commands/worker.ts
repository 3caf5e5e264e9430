import type { Command } from "commander";
import { startWorker } from "../../api/index.js";
import { type HostFlags, hostFlags, type ReachFlags, reachFlags, reworded } from "../flags.js";
import { note } from "../output.js";
import { onStop } from "../terminal/signals.js";
import { aboveZero, duration, list, memorySize, wholeNumber } from "../values.js";

interface Flags extends HostFlags, ReachFlags {
  lease?: number;
  allowEndpoint?: string[];
  allowExtensions?: boolean;
  memory?: number;
  cpus?: number;
  processes?: number;
}

const WORDING = {
  "--redis": "the shared Redis to serve (default: CORDON_REDIS_URL)",
  "--image": "the only Docker image that runs may have (default: any)",
  "--allow-host": "let runs ask for host, *.host or host:port (repeatable)",
  "--env": "let runs ask for this variable of the worker (repeatable)",
};

export default (command: Command) =>
  reworded(reachFlags(hostFlags(command)), WORDING)
    .option(
      "--allow-endpoint <url>",
      "let runs use this model endpoint; KEY_VARIABLE=URL adds a key (repeatable)",
      list,
    )
    .option("--allow-extensions", "let runs bring extensions, which run outside the sandbox")
    .option("--memory <size>", "the most memory for one task (default: 8g)", memorySize)
    .option("--cpus <n>", "the most processors for one task on Docker (default: all)", aboveZero)
    .option("--processes <n>", "the most processes in one task (default: 4096)", wholeNumber)
    .option("--lease <time>", "how long a silent worker keeps its tasks (default: 15s)", duration)
    .action(async ({ lease, allowHost, env, allowEndpoint, memory, cpus, processes, ...flags }: Flags) => {
      const resources = { memoryMb: memory, cpus, processes };
      const ceiling = { allowHosts: allowHost, allowEnv: env, allowEndpoints: allowEndpoint, resources };
      const worker = await startWorker({ ...flags, ...ceiling, leaseMs: lease, onNotice: note });
      await new Promise<void>((resolve, reject) => {
        const drain = () => {
          note("Draining: tasks go back to the queue as their steps end. A second signal stops at once.");
          worker.drain().then(resolve, reject);
        };
        onStop(drain, () => worker.close().then(resolve, reject));
        note(`Worker ready: sandbox ${worker.sandbox}, waiting for tasks.`);
      });
      note("Worker stopped.");
    });

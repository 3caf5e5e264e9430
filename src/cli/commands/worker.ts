import type { Command } from "commander";
import { startWorker } from "../../library/index.js";
import { type HostFlags, hostFlags, type ReachFlags, reachFlags } from "../flags.js";
import { note } from "../output.js";
import { onStop } from "../terminal/signals.js";
import { duration, list } from "../values.js";

interface Flags extends HostFlags, ReachFlags {
  lease?: number;
  allowEndpoint?: string[];
  allowExtensions?: boolean;
}

export default (command: Command) =>
  reachFlags(hostFlags(command))
    .option("--allow-endpoint <url>", "let runs use this model endpoint (repeatable)", list)
    .option("--allow-extensions", "let runs bring extensions, which run outside the sandbox")
    .option("--lease <time>", "how long a silent worker keeps its tasks (default: 15s)", duration)
    .action(async ({ lease, allowHost, env, allowEndpoint, ...flags }: Flags) => {
      const ceiling = { allowHosts: allowHost, allowEnv: env, allowEndpoints: allowEndpoint };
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

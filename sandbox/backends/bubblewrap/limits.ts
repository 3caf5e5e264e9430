// What limits a sandbox's memory, processors and processes: its cgroup, or else the kernel's limits for each process.
import { availableParallelism, release } from "node:os";
import type { Resources } from "../../../core/protocol/config.js";
import { plural } from "../../../core/util/text.js";
import { DEFAULT_RESOURCES } from "../../defaults.js";
import type { Controller } from "./cgroups.js";

export interface LimitReport {
  name: "memory" | "processes" | "cpus";
  holds: boolean;
  /** How far it holds, or why it does not. */
  detail: string;
}

const CURE = "start Cordon with `systemd-run --user --scope -p Delegate=yes`, or use --sandbox docker";

/** Root is exempt, and before Linux 5.14 the count includes all of the user's processes outside the sandbox. */
function processLimitObstacle(): string | undefined {
  if (process.getuid?.() === 0) return "the kernel exempts root; run as an ordinary user, or use --sandbox docker";
  const [major = 0, minor = 0] = release().split(".").map(Number);
  return major * 100 + minor < 514 ? "it needs Linux 5.14 or newer, or --sandbox docker" : undefined;
}

/** Which limits apply to a sandbox whose cgroup has these controllers. For `doctor`. */
export function bubblewrapLimits(resources: Resources, controllers: readonly Controller[]): LimitReport[] {
  const { memoryMb = DEFAULT_RESOURCES.memoryMb, processes = DEFAULT_RESOURCES.processes } = resources;
  const cores = plural(Math.min(resources.cpus ?? Number.POSITIVE_INFINITY, availableParallelism()), "core");
  const each = controllers.includes("memory") ? "task" : "process, not for their sum";
  const obstacle = controllers.includes("pids") ? undefined : processLimitObstacle();
  const cpu = controllers.includes("cpu");
  const noCpu =
    controllers.length > 0 ? "systemd does not delegate the cpu controller" : `no cgroup is delegated; ${CURE}`;
  return [
    { name: "memory", holds: true, detail: `${memoryMb} MB for each ${each}` },
    { name: "processes", holds: !obstacle, detail: obstacle ?? `${processes} processes and threads for each task` },
    { name: "cpus", holds: cpu, detail: cpu ? `${cores} for each task` : noCpu },
  ];
}

/** Bash that sets the limits that these controllers leave open. It can fail only where the worker's own are lower already. */
export function limitCommands(resources: Resources, controllers: readonly Controller[]): string {
  const { memoryMb, processes = DEFAULT_RESOURCES.processes } = resources;
  const commands = ["ulimit -c 0"];
  if (!controllers.includes("memory")) {
    // Sanitizers reserve terabytes that they never touch, so a command may lift the default. A configured limit is final.
    commands.push(`ulimit ${memoryMb ? "" : "-S "}-d ${Math.ceil((memoryMb ?? DEFAULT_RESOURCES.memoryMb) * 1024)}`);
  }
  if (!controllers.includes("pids") && !processLimitObstacle()) commands.push(`ulimit -u ${processes}`);
  return commands.join("\n");
}

// Memory and process limits. They are the kernel's per-process ones, which need no set-up and cost nothing.
import { release } from "node:os";
import type { Resources } from "../../../core/protocol/config.js";
import { DEFAULT_RESOURCES } from "../../defaults.js";

export interface LimitReport {
  name: "memory" | "processes" | "cpus";
  holds: boolean;
  /** How far it holds, or why it does not. */
  detail: string;
}

/** Root is exempt, and before Linux 5.14 the count includes all of the user's processes outside the sandbox. */
function processLimitObstacle(): string | undefined {
  if (process.getuid?.() === 0) return "the kernel exempts root; run as an ordinary user, or use --sandbox docker";
  const [major = 0, minor = 0] = release().split(".").map(Number);
  return major * 100 + minor < 514 ? "it needs Linux 5.14 or newer, or --sandbox docker" : undefined;
}

/** Which limits apply to a bubblewrap sandbox on this machine. For `doctor`. */
export function bubblewrapLimits(resources: Resources = {}): LimitReport[] {
  const { memoryMb = DEFAULT_RESOURCES.memoryMb, processes = DEFAULT_RESOURCES.processes } = resources;
  const obstacle = processLimitObstacle();
  return [
    { name: "memory", holds: true, detail: `${memoryMb} MB for each process, not for their sum` },
    { name: "processes", holds: !obstacle, detail: obstacle ?? `${processes} processes and threads for each task` },
    { name: "cpus", holds: false, detail: "only --sandbox docker limits them" },
  ];
}

/** Bash that sets the limits. It can fail only where the worker's own are lower already. */
export function limitCommands({ memoryMb, processes = DEFAULT_RESOURCES.processes }: Resources): string {
  // Sanitizers reserve terabytes that they never touch, so a command may lift the default. A configured limit is final.
  const memory = `ulimit ${memoryMb ? "" : "-S "}-d ${Math.ceil((memoryMb ?? DEFAULT_RESOURCES.memoryMb) * 1024)}`;
  return ["ulimit -c 0", memory, ...(processLimitObstacle() ? [] : [`ulimit -u ${processes}`])].join("\n");
}

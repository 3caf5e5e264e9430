// A cgroup for each sandbox, inside the one that systemd has delegated to this process. No other is ever written.
//
//   UNIT/                  delegated. The kernel shares out a cgroup's resources only once it holds no process itself
//     cordon-worker/       so its processes move here
//     cordon-task-ID/      has one sandbox's limits
//       sandbox/           has its processes, which thus cannot reach those limits even by mounting their own cgroup
import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, rmdirSync, writeFileSync } from "node:fs";
import { availableParallelism } from "node:os";
import { basename, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import type { Resources } from "../../../core/protocol/config.js";
import { codeOf } from "../../../core/util/errors.js";
import { attempt, SYSTEM_PATH } from "../../../core/util/paths.js";
import type { Env } from "../../../core/util/places.js";
import { DEFAULT_RESOURCES, LEAST_CPUS, memoryBytes } from "../../defaults.js";

const TOP = "/sys/fs/cgroup";
const WORKER = "cordon-worker";
const CONTROLLERS = ["memory", "cpu", "pids"] as const;
const CPU_PERIOD_US = 100_000;
/** The largest `pids.max` that the kernel takes. */
const MOST_PROCESSES = 2 ** 22;
const REMOVAL = { tries: 500, pauseMs: 10 };

export type Controller = (typeof CONTROLLERS)[number];

export interface Cgroup {
  /** Put before a command line, this runs it in the cgroup. */
  prefix: string[];
  /** Call this once its processes have ended. What is left goes with the unit. */
  remove(): Promise<void>;
}

export class Cgroups {
  /** A unit may be given only some. */
  readonly controllers: readonly Controller[];
  readonly #unit: string;

  /** Undefined unless this process runs in a unit that has `Delegate=yes`, on cgroup v2. */
  static async open(env: Env): Promise<Cgroups | undefined> {
    const own = attempt(() => /^0::(.*)\n$/.exec(readFileSync("/proc/self/cgroup", "utf8"))?.[1]);
    const path = own?.replace(new RegExp(`/${WORKER}$`), "");
    if (!path || !(await isDelegated(path, env))) return undefined;
    // A unit's settings may still make the folder read-only. `doctor` then reports the limits that are left.
    return attempt(() => new Cgroups(join(TOP, path)));
  }

  private constructor(unit: string) {
    this.#unit = unit;
    const offered = wordsIn(join(unit, "cgroup.controllers"));
    this.controllers = CONTROLLERS.filter((name) => offered.includes(name));
    moveProcesses(unit, join(unit, WORKER));
    writeFileSync(join(unit, "cgroup.subtree_control"), this.controllers.map((name) => `+${name}`).join(" "));
  }

  create(resources: Resources): Cgroup {
    const limited = join(this.#unit, `cordon-task-${randomUUID()}`);
    const inner = join(limited, "sandbox");
    const remove = async () => {
      // A process that ends closes its files a moment before it leaves its cgroup, which is busy until then.
      for (let tries = 0; tries < REMOVAL.tries; tries++) {
        for (const folder of [inner, limited]) attempt(() => rmdirSync(folder));
        if (!existsSync(limited)) return;
        await sleep(REMOVAL.pauseMs);
      }
    };
    mkdirSync(inner, { recursive: true });
    try {
      const limits = limitsOf(resources);
      const settings = Object.assign({ "cgroup.max.depth": 1 }, ...this.controllers.map((name) => limits[name]));
      // A kernel that does not count swap has no such file.
      if (!existsSync(join(limited, "memory.swap.max"))) delete settings["memory.swap.max"];
      for (const [name, value] of Object.entries(settings)) writeFileSync(join(limited, name), String(value));
    } catch (error) {
      void remove();
      throw error;
    }
    return { prefix: ["/bin/sh", "-c", 'echo 0 >"$0" && exec "$@"', join(inner, "cgroup.procs")], remove };
  }
}

function limitsOf(resources: Resources): Record<Controller, Record<string, string | number>> {
  const { cpus, processes = DEFAULT_RESOURCES.processes } = resources;
  const quota = cpus && Math.round(Math.min(Math.max(cpus, LEAST_CPUS), availableParallelism()) * CPU_PERIOD_US);
  return {
    memory: { "memory.max": memoryBytes(resources), "memory.swap.max": 0 },
    cpu: { "cpu.max": `${quota ?? "max"} ${CPU_PERIOD_US}` },
    pids: { "pids.max": Math.min(processes, MOST_PROCESSES) },
  };
}

/** That the folder can be written shows nothing: root can write them all, and a user all those of their session. */
async function isDelegated(path: string, { XDG_RUNTIME_DIR }: Env): Promise<boolean> {
  if (!/\.(service|scope)$/.test(path)) return false;
  const manager = /\/user@\d+\.service\//.test(path) ? "--user" : "--system";
  const args = [manager, "show", "--property=Delegate,ControlGroup", "--", basename(path)];
  // systemctl's own timeout is the only one. A shorter one would drop the limits just when the machine is busy.
  const options = { env: { PATH: SYSTEM_PATH.join(":"), XDG_RUNTIME_DIR } };
  const answer = await promisify(execFile)("systemctl", args, options).catch(() => undefined);
  const lines = answer?.stdout.split("\n") ?? [];
  return lines.includes("Delegate=yes") && lines.includes(`ControlGroup=${path}`);
}

/** It takes several rounds if one of them forks meanwhile. */
function moveProcesses(from: string, to: string): void {
  mkdirSync(to, { recursive: true });
  for (let round = 0; round < 10; round++) {
    for (const pid of wordsIn(join(from, "cgroup.procs"))) {
      try {
        writeFileSync(join(to, "cgroup.procs"), pid);
      } catch (error) {
        if (codeOf(error) !== "ESRCH") throw error;
      }
    }
  }
}

const wordsIn = (file: string): string[] => readFileSync(file, "utf8").match(/\S+/g) ?? [];

// One running bubblewrap, and the lanes into it.
import { type ChildProcess, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { closeSync, constants, openSync, rmSync } from "node:fs";
import { Socket } from "node:net";
import { join } from "node:path";
import { Duplex, type Readable } from "node:stream";
import type { Resources } from "../../../core/protocol/config.js";
import { oneLine } from "../../../core/util/text.js";
import { SandboxDied } from "../../sandbox.js";
import { laneArgv } from "../../shell/scripts.js";
import { limitCommands } from "./limits.js";
import { type Machine, TOOLS } from "./machine.js";
import { type Mount, mountArguments, readOnly } from "./mounts.js";
import { SYSTEM_PATH } from "./paths.js";
import { premounted } from "./premount.js";
import { HOSTNAME, userInside } from "./system.js";

/** A folder that the worker writes and the sandbox cannot even list. It holds lanes' pipes and the proxy's socket. */
export const DOOR = "/run/cordon/door";

export interface CellPlan {
  mounts: Mount[];
  /** Overlays are mounted before bubblewrap starts. */
  premount: boolean;
  /** The folder of this machine that appears at `DOOR`. */
  door: string;
  resources: Resources;
}

/**
 * The sandbox's first process. It closes whatever the worker itself inherited, which could lead outside.
 * The first lane gets descriptor 6, and each name that arrives on
 * descriptor 3 starts one more. When that descriptor closes it exits, and the kernel ends every other process.
 */
const WARDEN = `for fd in /proc/self/fd/*; do fd=\${fd##*/}; ((fd <= 6)) || exec {fd}<&-; done
set -m
"$@" <&6 >&6 3<&- 6<&- &
echo >&3
exec 6<&- 2>/dev/null
while read -r name <&3; do { echo; exec "$@"; } <"${DOOR}/$name.in" >"${DOOR}/$name.out" 3<&- & done`;

/** The lane is not on standard output, which bubblewrap itself holds open: its end would go unnoticed. */
const [CONTROL, INFO, FILTER, LANE] = [3, 4, 5, 6];
const EXIT_GRACE_MS = 5000;

export class Cell {
  /** Settles when no process of the sandbox is left. */
  readonly ended: Promise<void>;
  readonly #machine: Machine;
  readonly #door: string;
  readonly #child: ChildProcess;
  readonly #control: Duplex;
  readonly #over = new AbortController();
  #firstLane?: Duplex;
  #complaint = "";

  /** Resolves once the sandbox runs, with the id of its first process. Rejects with bubblewrap's complaint. */
  static async start(machine: Machine, plan: CellPlan): Promise<{ cell: Cell; pid: number }> {
    const cell = new Cell(machine, plan);
    const info = cell.#child.stdio[INFO] as Readable;
    const pid = info.toArray().then((chunks) => Number(/"child-pid": *(\d+)/.exec(chunks.join(""))?.[1]));
    const ready = new Promise((resolve) => cell.#control.once("data", () => resolve(true)));
    const failed = once(cell.#child, "close").then(() => false);
    if (await Promise.race([ready, failed])) return { cell, pid: await pid };
    throw new SandboxDied(oneLine(cell.#complaint, 300) || "bubblewrap ended without a word");
  }

  private constructor(machine: Machine, plan: CellPlan) {
    this.#machine = machine;
    this.#door = plan.door;
    const filter = machine.filter ? openSync(machine.filter, "r") : "ignore";
    try {
      // In a group of its own, it is spared the Ctrl-C that asks the worker to finish in good order.
      this.#child = spawn(machine.bwrap, bwrapArguments(machine, plan), {
        stdio: ["ignore", "ignore", "pipe", "pipe", "pipe", filter, "pipe"],
        env: { PATH: SYSTEM_PATH.join(":") },
        cwd: "/",
        detached: true,
      });
    } finally {
      if (filter !== "ignore") closeSync(filter);
    }
    const { stderr, stdio } = this.#child;
    if (!stderr) {
      this.#child.on("error", () => {});
      throw new Error("The worker has too many files open to start a sandbox. Raise `ulimit -n`.");
    }
    this.#firstLane = (stdio.at(LANE) as Duplex).on("error", () => {});
    this.#control = (stdio[CONTROL] as Duplex).on("error", () => {});
    stderr.on("data", (chunk) => {
      this.#complaint = (this.#complaint + chunk).slice(0, 2000);
    });
    this.ended = new Promise<void>((resolve) => this.#child.once("exit", () => resolve()).on("error", () => resolve()));
    this.ended.then(() => this.#over.abort());
  }

  async openLane(): Promise<Duplex> {
    const first = this.#firstLane;
    this.#firstLane = undefined;
    if (first) return first;

    const name = randomUUID();
    const pipes = [join(this.#door, `${name}.in`), join(this.#door, `${name}.out`)] as const;
    const sockets: Socket[] = [];
    try {
      await this.#machine.run("mkfifo", "-m", "600", ...pipes);
      // With these flags, neither call waits for the other end.
      const input = new Socket({ fd: openSync(pipes[0], constants.O_RDWR), readable: false });
      sockets.push(input);
      const fd = openSync(pipes[1], constants.O_RDONLY | constants.O_NONBLOCK);
      const output = new Socket({ fd, writable: false });
      sockets.push(output);
      this.#control.write(`${name}\n`);
      await once(output, "data", { signal: this.#over.signal });
      this.ended.then(() => input.destroy());
      return joined(output, input);
    } catch (error) {
      for (const socket of sockets) socket.destroy();
      throw this.#over.signal.aborted ? new SandboxDied("The sandbox ended while it was in use.") : error;
    } finally {
      for (const pipe of pipes) rmSync(pipe, { force: true });
    }
  }

  async stop(): Promise<void> {
    this.#control.destroy();
    const timer = setTimeout(() => this.#child.kill("SIGKILL"), EXIT_GRACE_MS);
    await this.ended;
    clearTimeout(timer);
  }
}

/** One stream of two. Destroying it is no error, as it would be with `Duplex.from`. */
function joined(output: Socket, input: Socket): Duplex {
  const lane = new Duplex({
    allowHalfOpen: false,
    read: () => void output.resume(),
    write: (chunk, _, done) => void input.write(chunk, () => done()),
    final: (done) => void input.end(() => done()),
    destroy(error, done) {
      input.destroy();
      output.destroy();
      done(error);
    },
  });
  input.on("error", () => {});
  output.on("error", () => {}).once("close", () => lane.push(null));
  output.on("data", (chunk) => lane.push(chunk) || output.pause());
  return lane;
}

function bwrapArguments(machine: Machine, { mounts, premount, door, resources }: CellPlan): string[] {
  const { uid, gid } = userInside();
  const bash = `${TOOLS}/bash`;
  const build = (all: Mount[]) => [
    ...["--unshare-all", "--unshare-user", "--uid", `${uid}`, "--gid", `${gid}`, "--hostname", HOSTNAME],
    ...["--cap-drop", "ALL", "--new-session", "--die-with-parent", "--as-pid-1", "--info-fd", `${INFO}`],
    ...(machine.filter ? ["--seccomp", `${FILTER}`] : []),
    ...["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/dev/shm", "--dir", "/var", "--symlink", "/tmp", "/var/tmp"],
    ...mountArguments([...all, readOnly(door, DOOR)]),
    // A task could otherwise swap the lanes' own programs, and under root, change the kernel's settings.
    ...["--remount-ro", "/", "--remount-ro", "/dev", "--remount-ro", "/proc", "--chdir", "/"],
    ...[bash, "--norc", "--noprofile", "-c", `${limitCommands(resources)}\n${WARDEN}`, "cordon", ...laneArgv(bash)],
  ];
  return premount ? premounted(machine, mounts, build) : build(mounts);
}

// One running bubblewrap, and the streams to the shells in it.
import { type ChildProcess, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { closeSync, constants, openSync, rmSync } from "node:fs";
import { Socket } from "node:net";
import { join } from "node:path";
import { Duplex, type Readable } from "node:stream";
import type { Resources } from "../../../core/protocol/config.js";
import { SYSTEM_PATH } from "../../../core/util/paths.js";
import { oneLine } from "../../../core/util/text.js";
import { SandboxDied } from "../../sandbox.js";
import { shellArgv } from "../../shell/protocol.js";
import type { Cgroup } from "./cgroups.js";
import { limitCommands } from "./limits.js";
import { type Machine, TOOLS } from "./machine.js";
import { type Mount, mountArguments, premounted, readOnly } from "./mounts.js";
import { HOSTNAME, userInside } from "./system.js";

/** A folder that the worker writes and the sandbox cannot even list. It holds shells' pipes and the proxy's socket. */
export const CHANNELS = "/run/cordon/channels";

interface BwrapPlan {
  mounts: Mount[];
  /** Overlays are mounted before bubblewrap starts. */
  premount: boolean;
  /** The folder of this machine that appears at `CHANNELS`. */
  channels: string;
  resources: Resources;
  cgroup?: Cgroup;
}

/**
 * The sandbox's first process. It closes whatever the worker itself inherited, which could lead outside.
 * The first shell talks over descriptor 6. Each name that arrives on descriptor 3 starts one more, which talks over the
 * named pipes of that name. When descriptor 3 closes this process exits, and the kernel ends all the others.
 */
const INIT = `for fd in /proc/self/fd/*; do fd=\${fd##*/}; ((fd <= 6)) || exec {fd}<&-; done
set -m
"$@" <&6 >&6 3<&- 6<&- &
echo >&3
exec 6<&- 2>/dev/null
while read -r name <&3; do { echo; exec "$@"; } <"${CHANNELS}/$name.in" >"${CHANNELS}/$name.out" 3<&- & done`;

/** bubblewrap's descriptors. The first shell avoids standard output: bubblewrap holds that open, which would hide its exit. */
const [CONTROL, INFO, FILTER, FIRST_SHELL] = [3, 4, 5, 6];
const EXIT_GRACE_MS = 5000;

export class BwrapProcess {
  /** Settles when no process of the sandbox is left. */
  readonly ended: Promise<void>;
  readonly #machine: Machine;
  readonly #channels: string;
  readonly #child: ChildProcess;
  readonly #control: Duplex;
  readonly #exited = new AbortController();
  #firstShell?: Duplex;
  #stderr = "";

  /** Resolves once the sandbox runs, with the id of its first process. Rejects with bubblewrap's error message. */
  static async start(machine: Machine, plan: BwrapPlan): Promise<{ bwrap: BwrapProcess; pid: number }> {
    const bwrap = new BwrapProcess(machine, plan);
    const info = bwrap.#child.stdio[INFO] as Readable;
    const pid = info.toArray().then((chunks) => Number(/"child-pid": *(\d+)/.exec(chunks.join(""))?.[1]));
    const ready = new Promise((resolve) => bwrap.#control.once("data", () => resolve(true)));
    const failed = once(bwrap.#child, "close").then(() => false);
    if (await Promise.race([ready, failed])) return { bwrap, pid: await pid };
    throw new SandboxDied(oneLine(bwrap.#stderr, 300) || "bubblewrap exited with no error message");
  }

  private constructor(machine: Machine, plan: BwrapPlan) {
    this.#machine = machine;
    this.#channels = plan.channels;
    const [program = machine.bwrap, ...args] = [...(plan.cgroup?.prefix ?? []), machine.bwrap];
    const filter = machine.filter ? openSync(machine.filter, "r") : "ignore";
    try {
      // A process group of its own keeps it from the Ctrl-C that asks the worker to shut down gracefully.
      this.#child = spawn(program, [...args, ...bwrapArguments(machine, plan)], {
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
    this.#firstShell = (stdio.at(FIRST_SHELL) as Duplex).on("error", () => {});
    this.#control = (stdio[CONTROL] as Duplex).on("error", () => {});
    stderr.on("data", (chunk) => {
      this.#stderr = (this.#stderr + chunk).slice(0, 2000);
    });
    this.ended = new Promise<void>((resolve) => this.#child.once("exit", () => resolve()).on("error", () => resolve()));
    this.ended.then(() => this.#exited.abort());
  }

  async openShell(): Promise<Duplex> {
    const first = this.#firstShell;
    this.#firstShell = undefined;
    if (first) return first;

    const name = randomUUID();
    const pipes = [join(this.#channels, `${name}.in`), join(this.#channels, `${name}.out`)] as const;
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
      await once(output, "data", { signal: this.#exited.signal });
      this.ended.then(() => input.destroy());
      return toDuplex(output, input);
    } catch (error) {
      for (const socket of sockets) socket.destroy();
      throw this.#exited.signal.aborted ? new SandboxDied("The sandbox ended while it was in use.") : error;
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

/** Not `Duplex.from`, which reports an error when the stream is destroyed. */
function toDuplex(output: Socket, input: Socket): Duplex {
  const stream = new Duplex({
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
  output.on("error", () => {}).once("close", () => stream.push(null));
  output.on("data", (chunk) => stream.push(chunk) || output.pause());
  return stream;
}

function bwrapArguments(machine: Machine, { mounts, premount, channels, resources }: BwrapPlan): string[] {
  const { uid, gid } = userInside();
  const bash = `${TOOLS}/bash`;
  const limits = limitCommands(resources, machine.cgroups?.controllers ?? []);
  const build = (all: Mount[]) => [
    ...["--unshare-all", "--unshare-user", "--uid", `${uid}`, "--gid", `${gid}`, "--hostname", HOSTNAME],
    ...["--cap-drop", "ALL", "--new-session", "--die-with-parent", "--as-pid-1", "--info-fd", `${INFO}`],
    ...(machine.filter ? ["--seccomp", `${FILTER}`] : []),
    ...["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/dev/shm", "--dir", "/var", "--symlink", "/tmp", "/var/tmp"],
    ...mountArguments([...all, readOnly(channels, CHANNELS)]),
    // A task could otherwise swap the shells' own programs, and under root, change the kernel's settings.
    ...["--remount-ro", "/", "--remount-ro", "/dev", "--remount-ro", "/proc", "--chdir", "/"],
    ...[bash, "--norc", "--noprofile", "-c", `${limits}\n${INIT}`, "cordon", ...shellArgv(bash)],
  ];
  return premount ? premounted(machine.bwrap, machine.program("mount"), mounts, build) : build(mounts);
}

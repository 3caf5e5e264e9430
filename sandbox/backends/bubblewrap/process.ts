// One running bubblewrap, and the streams to the shells in it.
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { constants, openSync, readFileSync, rmSync } from "node:fs";
import { Socket } from "node:net";
import { join } from "node:path";
import { Duplex } from "node:stream";
import type { Resources } from "../../../core/protocol/config.js";
import { shellWord } from "../../../core/protocol/names.js";
import { codeOf } from "../../../core/util/errors.js";
import { attempt } from "../../../core/util/paths.js";
import { oneLine } from "../../../core/util/text.js";
import { SandboxDied } from "../../sandbox.js";
import { shellArgv } from "../../shell/protocol.js";
import { words } from "../../shell/words.js";
import type { Cgroup } from "./cgroups.js";
import { tooManyFiles } from "./launcher.js";
import { limitCommands } from "./limits.js";
import { type Machine, TOOLS } from "./machine.js";
import { type Mount, mountArguments, premounted, readOnly } from "./mounts.js";
import { HOSTNAME, userInside } from "./system.js";

/** A folder that the worker writes and the sandbox cannot even list. It holds shells' pipes and the proxy's socket. */
export const CHANNELS = "/run/cordon/channels";

interface BwrapPlan {
  /** The sandbox's own folder on this machine, which it cannot see. */
  folder: string;
  mounts: Mount[];
  /** Overlays are mounted before bubblewrap starts. */
  premount: boolean;
  /** The folder of this machine that appears at `CHANNELS`. */
  channels: string;
  resources: Resources;
  cgroup?: Cgroup;
}

/**
 * The sandbox's first process. It closes whatever the worker itself inherited, which could lead outside. Each name that
 * arrives on its input starts a shell, which talks over the named pipes of that name. When its input closes it exits,
 * and the kernel ends all the others.
 */
const INIT = `for fd in /proc/self/fd/*; do fd=\${fd##*/}; ((fd <= 2)) || exec {fd}<&-; done
set -m
exec >/dev/null 2>&1
while read -r name; do { echo; exec "$@"; } <"${CHANNELS}/$name.in" >"${CHANNELS}/$name.out" & done`;

/** bubblewrap's descriptors. */
const [INFO, FILTER] = [4, 5];
const EXIT_GRACE_MS = 5000;

export class BwrapProcess {
  /** The id of the sandbox's first process. */
  pid = 0;
  /** Settles when no process of the sandbox is left. */
  readonly #ended: Promise<void>;
  readonly #machine: Machine;
  readonly #channels: string;
  readonly #control: Socket;
  readonly #log: Socket;
  readonly #exited = new AbortController();
  #firstShell?: Duplex;
  #printed = "";

  /** Resolves once the sandbox runs. Rejects with bubblewrap's error message. */
  static async start(machine: Machine, plan: BwrapPlan): Promise<BwrapProcess> {
    const [control, log, info] = [join(plan.folder, "control"), join(plan.folder, "log"), join(plan.folder, "info")];
    const name = randomUUID();
    await makePipes(machine, [control, log, ...pipesOf(plan.channels, name)]);
    const bwrap = new BwrapProcess(machine, plan.channels, control, log);
    const argv = [...(plan.cgroup?.prefix ?? []), machine.bwrap, ...bwrapArguments(machine, plan)];
    // A pipe that is open at both ends cannot block the launcher, even if the worker has died by then.
    const pipes = `3<>${shellWord(control)} <${shellWord(control)} 3>&- 1<>${shellWord(log)} 2>&1`;
    const files = `${INFO}>${shellWord(info)} ${FILTER}<${shellWord(machine.filter ?? "/dev/null")}`;
    try {
      await machine.launcher.run(`{ ${words(argv)} & disown -a; } ${files} ${pipes}`);
      bwrap.#firstShell = await bwrap.#startShell(name);
      bwrap.pid = JSON.parse(readFileSync(info, "utf8"))["child-pid"];
      return bwrap;
    } catch (error) {
      bwrap.#control.destroy();
      bwrap.#log.destroy();
      if (!bwrap.#exited.signal.aborted) throw error;
      throw new SandboxDied(oneLine(bwrap.#printed, 300) || "bubblewrap exited with no error message");
    }
  }

  private constructor(machine: Machine, channels: string, control: string, log: string) {
    this.#machine = machine;
    this.#channels = channels;
    [this.#control, this.#log] = openPipes(control, log);
    this.#log.on("data", (chunk) => {
      this.#printed = (this.#printed + chunk).slice(0, 2000);
    });
    // Once the sandbox runs, only bubblewrap itself holds the log, and it outlasts all that is inside.
    this.#ended = new Promise((resolve) => this.#log.once("close", resolve));
    this.#ended.then(() => this.#exited.abort());
  }

  async openShell(): Promise<Duplex> {
    const first = this.#firstShell;
    this.#firstShell = undefined;
    if (first) return first;
    const name = randomUUID();
    try {
      await makePipes(this.#machine, pipesOf(this.#channels, name));
      return await this.#startShell(name);
    } catch (error) {
      throw this.#exited.signal.aborted ? new SandboxDied("The sandbox ended while it was in use.") : error;
    }
  }

  async stop(): Promise<void> {
    this.#control.destroy();
    this.#firstShell?.destroy();
    const timer = setTimeout(() => attempt(() => process.kill(this.pid, "SIGKILL")), EXIT_GRACE_MS);
    await this.#ended;
    clearTimeout(timer);
  }

  async #startShell(name: string): Promise<Duplex> {
    const pipes = pipesOf(this.#channels, name);
    const [input, output] = openPipes(...pipes);
    try {
      this.#control.write(`${name}\n`);
      await once(output, "data", { signal: this.#exited.signal });
      this.#ended.then(() => input.destroy());
      return toDuplex(output, input);
    } catch (error) {
      input.destroy();
      output.destroy();
      throw error;
    } finally {
      for (const pipe of pipes) rmSync(pipe, { force: true });
    }
  }
}

const pipesOf = (channels: string, name: string) =>
  [join(channels, `${name}.in`), join(channels, `${name}.out`)] as const;

const makePipes = (machine: Machine, paths: readonly string[]): Promise<void> =>
  machine.launcher.run(words([machine.program("mkfifo"), "-m", "600", ...paths]));

/** One to write and one to read. With these flags, neither call waits for the other end. */
function openPipes(input: string, output: string): [Socket, Socket] {
  let writer: Socket | undefined;
  try {
    writer = new Socket({ fd: openSync(input, constants.O_RDWR), readable: false }).on("error", () => {});
    const fd = openSync(output, constants.O_RDONLY | constants.O_NONBLOCK);
    return [writer, new Socket({ fd, writable: false }).on("error", () => {})];
  } catch (error) {
    writer?.destroy();
    throw codeOf(error) === "EMFILE" ? tooManyFiles() : error;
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
  output.once("close", () => stream.push(null));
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

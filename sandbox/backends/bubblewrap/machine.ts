// What all of a worker's sandboxes share.
import { execFile, spawn } from "node:child_process";
import { chmodSync, copyFileSync, existsSync, linkSync, mkdirSync, writeFileSync } from "node:fs";
import type { Socket } from "node:net";
import { isAbsolute, join } from "node:path";
import { promisify } from "node:util";
import { UsageError } from "../../../core/util/errors.js";
import { attempt, realPath, SYSTEM_PATH } from "../../../core/util/paths.js";
import { type Env, userHome } from "../../../core/util/places.js";
import { findProgram, searchPath } from "../../../core/util/programs.js";
import { findMirrors, type HostTest, type Mirrors } from "../../environment/mirrors.js";
import type { Cgroups } from "./cgroups.js";
import { Launcher } from "./launcher.js";
import { type Mount, readOnly } from "./mounts.js";
import type { Scratch } from "./scratch.js";
import { seccompFilter } from "./seccomp.js";
import { isSystem, systemMounts } from "./system.js";
import { findToolchains, type Project, type Toolchains } from "./toolchains.js";

/** Cordon's own programs, inside. */
export const TOOLS = "/run/cordon/tools";

const DEVICES = ["null", "zero", "full", "random", "urandom", "tty"].map((name) => `/dev/${name}`);

export class Machine {
  readonly bwrap: string;
  readonly scratch: Scratch;
  /** Cordon's state and the user's home, which no folder that is shown may reveal. */
  readonly stateHome: string;
  readonly userHome: string;
  /** The file that holds the system call filter. */
  readonly filter?: string;
  readonly cgroups?: Cgroups;
  readonly #env: Env;
  readonly #tools: string;
  readonly #systems = new Map<string, Mount[]>();
  readonly #toolchains = new Map<string, Toolchains>();
  readonly #stopReaper: () => Promise<void>;
  #devices: Mount[] = [];
  #nodeLibraries?: string[];
  #launcher?: Launcher;

  constructor(bwrap: string, scratch: Scratch, { home, env }: { home: string; env: Env }, cgroups?: Cgroups) {
    this.cgroups = cgroups;
    this.bwrap = bwrap;
    this.scratch = scratch;
    this.stateHome = realPath(home) ?? home;
    this.userHome = realPath(userHome(env)) ?? userHome(env);
    this.#env = env;
    this.#tools = join(scratch.folder, "tools");
    mkdirSync(join(this.#tools, "bin"), { recursive: true });
    // Mode 111 keeps a task out of these programs' memory and descriptors. See `shellArgv`.
    for (const name of ["bash", "cat"]) {
      copyFileSync(this.program(name), join(this.#tools, name));
      chmodSync(join(this.#tools, name), 0o111);
    }
    const filter = seccompFilter();
    if (filter) {
      this.filter = join(scratch.folder, "seccomp");
      writeFileSync(this.filter, filter);
    }
    // This folder is an argument of each of this worker's bubblewraps, and of no other process.
    this.#stopReaper = startReaper(this.#tools);
  }

  /** Call this only after its sandboxes have ended. */
  async close(): Promise<void> {
    await Promise.all([this.#stopReaper(), this.#launcher?.close(), this.scratch.close()]);
  }

  get launcher(): Launcher {
    if (!this.#launcher || this.#launcher.hasEnded) this.#launcher = new Launcher(this.program("bash"));
    return this.#launcher;
  }

  /** The import throws on a platform for which the package has no program. The file tools then do without it. */
  async addRipgrep(): Promise<void> {
    const source = (await import("@vscode/ripgrep").catch(() => undefined))?.rgPath;
    const target = join(this.#tools, "bin", "rg");
    if (source && !attempt(() => linkSync(source, target) ?? true)) attempt(() => copyFileSync(source, target));
  }

  /** The machine's own devices belong to root, so a sandbox that root started could `chmod` them. It gets copies. */
  async copyDevices(): Promise<void> {
    if (process.getuid?.() !== 0) return;
    const folder = join(this.scratch.folder, "dev");
    mkdirSync(folder);
    try {
      await this.run("cp", "-a", ...DEVICES, folder);
      writeFileSync(join(folder, "null"), "", { flag: "r+" });
    } catch {
      // Either this root owns no devices, as in a user namespace, or the folder is mounted `nodev`.
      return;
    }
    this.#devices = DEVICES.map((at) => ({ kind: "device", source: join(this.scratch.folder, at), at }));
  }

  /** Only a socat in the system's folders is sure to run inside. */
  get socat(): string | undefined {
    return findProgram("socat", searchPath(this.#env).filter(isSystem));
  }

  /** The shared libraries that this Node needs. A new process is asked, since a report here would look up each socket's peer. */
  async nodeLibraries(): Promise<string[]> {
    if (!this.#nodeLibraries) {
      const args = ["-p", 'process.report.getReport().sharedObjects.join("\\n")'];
      const { stdout } = await promisify(execFile)(process.execPath, args, { env: {} });
      this.#nodeLibraries = stdout.split("\n").filter(isAbsolute);
    }
    return this.#nodeLibraries;
  }

  get ripgrep(): string | undefined {
    return existsSync(join(this.#tools, "bin", "rg")) ? `${TOOLS}/bin/rg` : undefined;
  }

  program(name: string): string {
    const file = findProgram(name, [...SYSTEM_PATH, ...searchPath(this.#env)]);
    if (!file) throw new UsageError(`The sandbox needs ${name}, which is not installed. Install it and try again.`);
    return file;
  }

  /** Gives the program's output. */
  async run(name: string, ...args: string[]): Promise<string> {
    const env = { PATH: SYSTEM_PATH.join(":") };
    return (await promisify(execFile)(this.program(name), args, { env })).stdout;
  }

  system(home: string): Mount[] {
    const etc = join(this.scratch.folder, `etc-${this.#systems.size}`);
    const mounts = this.#systems.get(home) ?? [...systemMounts(etc, home), readOnly(this.#tools, TOOLS)];
    this.#systems.set(home, mounts);
    return [...mounts, ...this.#devices];
  }

  mirrors(cargoHome: string, keeps?: HostTest): Mirrors {
    return findMirrors(this.#env, cargoHome, keeps);
  }

  toolchains(project: Project): Toolchains {
    const key = JSON.stringify(project);
    const found = this.#toolchains.get(key) ?? findToolchains(this.#env, project);
    this.#toolchains.set(key, found);
    return found;
  }
}

/**
 * Waits on standard input. A line means that the worker closed normally; the end of input means that it died. The search
 * is repeated, because one pass can miss a process that is forking or starting another program.
 */
const REAP = `read -r _ && exit
for pause in 0.05 0.2 0.5 0; do
  for file in $(printf %s "$MARK" | grep -lszxFf - /proc/[0-9]*/cmdline); do file=\${file#/proc/}; kill -9 "\${file%/*}"; done
  sleep "$pause"
done`;

/**
 * The kernel ends a dead worker's running sandboxes, but a bubblewrap whose parent dies during its start hangs for ever.
 * So if this process dies, the reaper kills each process that has `mark` as a whole argument. Returns its stop function.
 */
function startReaper(mark: string): () => Promise<void> {
  const env = { PATH: SYSTEM_PATH.join(":"), MARK: mark };
  const child = spawn("/bin/sh", ["-c", REAP], { env, cwd: "/", detached: true, stdio: ["pipe", "ignore", "ignore"] });
  const ended = new Promise<void>((resolve) => child.once("exit", () => resolve()).on("error", () => resolve()));
  const input = child.stdin as Socket | undefined;
  input?.on("error", () => {}).unref();
  child.unref();
  return () => {
    child.ref();
    input?.end("\n");
    return ended;
  };
}

// What all of a worker's sandboxes share.

import { execFile } from "node:child_process";
import { chmodSync, copyFileSync, existsSync, linkSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { UsageError } from "../../../core/util/errors.js";
import { type Env, userHome } from "../../../core/util/places.js";
import { findProgram, searchPath } from "../../../core/util/programs.js";
import { type Mount, readOnly } from "./mounts.js";
import { attempt, realPath, SYSTEM_PATH } from "./paths.js";
import { startReaper } from "./reaper.js";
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
  readonly #env: Env;
  readonly #tools: string;
  readonly #systems = new Map<string, Mount[]>();
  readonly #toolchains = new Map<string, Toolchains>();
  readonly #dismissReaper: () => Promise<void>;
  #devices: Mount[] = [];

  constructor(bwrap: string, scratch: Scratch, { home, env }: { home: string; env: Env }) {
    this.bwrap = bwrap;
    this.scratch = scratch;
    this.stateHome = realPath(home) ?? home;
    this.userHome = realPath(userHome(env)) ?? userHome(env);
    this.#env = env;
    this.#tools = join(scratch.folder, "tools");
    mkdirSync(join(this.#tools, "bin"), { recursive: true });
    // A process that runs a program which its user cannot read is closed to that user's other processes.
    for (const name of ["bash", "cat"]) {
      copyFileSync(this.program(name), join(this.#tools, name));
      chmodSync(join(this.#tools, name), 0o111);
    }
    const filter = seccompFilter();
    if (filter) {
      this.filter = join(scratch.folder, "seccomp");
      writeFileSync(this.filter, filter);
    }
    // Every sandbox of this worker, and no other process, names this folder.
    this.#dismissReaper = startReaper(this.#tools);
  }

  /** For when its sandboxes have ended. */
  async close(): Promise<void> {
    await Promise.all([this.#dismissReaper(), this.scratch.close()]);
  }

  /** Ripgrep is an optional package, and the file tools do without it. */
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

  /** Only one among the system's folders is sure to run inside. */
  get socat(): string | undefined {
    return findProgram("socat", searchPath(this.#env).filter(isSystem));
  }

  get ripgrep(): string | undefined {
    return existsSync(join(this.#tools, "bin", "rg")) ? `${TOOLS}/bin/rg` : undefined;
  }

  program(name: string): string {
    const file = findProgram(name, [...SYSTEM_PATH, ...searchPath(this.#env)]);
    if (!file) throw new UsageError(`The sandbox needs ${name}, which is not installed. Install it and try again.`);
    return file;
  }

  async run(name: string, ...args: string[]): Promise<void> {
    await promisify(execFile)(this.program(name), args, { env: {} });
  }

  system(home: string): Mount[] {
    const etc = join(this.scratch.folder, `etc-${this.#systems.size}`);
    const mounts = this.#systems.get(home) ?? [...systemMounts(etc, home), readOnly(this.#tools, TOOLS)];
    this.#systems.set(home, mounts);
    return [...mounts, ...this.#devices];
  }

  toolchains(project: Project): Toolchains {
    const key = JSON.stringify(project);
    const found = this.#toolchains.get(key) ?? findToolchains(this.#env, project);
    this.#toolchains.set(key, found);
    return found;
  }
}

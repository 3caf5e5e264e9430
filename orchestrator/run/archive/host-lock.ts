// Which process hosts a run, and how to reach it. The host locks the archive's folder, and describes itself in a file.

import { readFileSync, renameSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import * as z from "zod";
import { isHeld, type Lock, lockFolder } from "../../../core/util/lock.js";
import { isRunning } from "../../../core/util/programs.js";
import type { Archive } from "./archive.js";
import { ifPresent, namesIn, writeJson } from "./files.js";

const Reach = z.object({
  /** It may hold a password, which is why the file is for its owner alone. */
  address: z.string(),
  /** A Redis that the user named, not a private one. */
  shared: z.boolean(),
});
export type Reach = z.infer<typeof Reach>;

const HostFile = z.object({
  /** The id of the host's lock. Cordon 0.1 has none: it writes and reads only `pid` and `started`. */
  lock: z.string().optional(),
  pid: z.number().int().positive(),
  /** Tells this process from a later one with its id. */
  started: z.string(),
  /** The inode of the archive's folder. A copy of the archive has another, and ignores this file. */
  inode: z.number(),
  /** Present while the run is in Redis. */
  reach: Reach.optional(),
  /** Why the host gave up before the run ended. */
  left: z.string().optional(),
});
export type HostFile = z.infer<typeof HostFile>;

/** Ends the name of the file of a host that gave up and could not write why. */
const LEFT = "-left.json";

/** When a process started, where the system tells that. Undefined if it has ended. */
function startOf(pid: number): string | undefined {
  if (!isRunning(pid)) return undefined;
  if (process.platform !== "linux") return "";
  try {
    const stat = readFileSync(`/proc/${pid}/stat`, "latin1");
    const [state, ...fields] = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
    const boot = ifPresent(() => readFileSync("/proc/sys/kernel/random/boot_id", "latin1").trim());
    return state === "Z" ? undefined : `${boot}/${fields[18]}`;
  } catch {
    return undefined;
  }
}

const inodeOf = (archive: Archive) => statSync(archive.folder, { throwIfNoEntry: false })?.ino ?? 0;

function isLive(archive: Archive, host?: HostFile): boolean {
  if (!host || host.left !== undefined) return false;
  return host.lock === undefined ? startOf(host.pid) === host.started : isHeld(archive.home, host.lock);
}

function hostFiles(archive: Archive): { file: string; host?: HostFile }[] {
  const names = namesIn(archive.folder).filter((name) => /^host-[\w-]+\.json$/.test(name));
  return names.map((name) => {
    const file = join(archive.folder, name);
    try {
      const host = HostFile.parse(JSON.parse(readFileSync(file, "utf8")));
      if (name.endsWith(LEFT)) host.left ??= "Its disk was full.";
      return { file, host: host.inode === inodeOf(archive) ? host : undefined };
    } catch {
      return { file };
    }
  });
}

export function liveHost(archive: Archive): HostFile | undefined {
  const live = hostFiles(archive).flatMap(({ host }) => (host && isLive(archive, host) ? [host] : []));
  return live.find((host) => host.reach) ?? live[0];
}

/** The last host, if it died or gave up. */
export const formerHost = (archive: Archive): HostFile | undefined =>
  hostFiles(archive).find(({ host }) => (host?.reach || host?.left) && !isLive(archive, host))?.host;

export class HostLock {
  readonly #file: string;
  #host: HostFile;

  private constructor(
    private readonly archive: Archive,
    private readonly lock: Lock,
  ) {
    this.#file = join(archive.folder, `host-${lock.id}.json`);
    this.#host = { lock: lock.id, pid: process.pid, started: startOf(process.pid) ?? "", inode: inodeOf(archive) };
  }

  /** Undefined if the run has a host. */
  static async take(archive: Archive): Promise<HostLock | undefined> {
    const lock = liveHost(archive) ? undefined : await lockFolder(archive.home, archive.folder);
    if (!lock) return undefined;
    const taken = new HostLock(archive, lock);
    try {
      writeJson(taken.#file, taken.#host);
    } catch (error) {
      lock.release();
      throw error;
    }
    // Cordon 0.1 ignores the lock, and may have written its own file meanwhile.
    if (!taken.#others().some(({ host }) => isLive(archive, host))) return taken;
    taken.release();
    return undefined;
  }

  /** Records which Redis the run is in, and removes earlier hosts' files. */
  publish(reach: Reach | undefined): void {
    this.#host = { ...this.#host, reach };
    writeJson(this.#file, this.#host);
    for (const { file, host } of this.#others()) if (!isLive(this.archive, host)) rmSync(file, { force: true });
  }

  /** Gives up an unfinished run, and leaves the next host its address and the reason. */
  leave(reason: string): void {
    try {
      writeJson(this.#file, { ...this.#host, left: reason });
    } catch {
      // The disk is full. A new name takes no room, and keeps the address: that Redis has steps that the archive lacks.
      try {
        renameSync(this.#file, this.#file.replace(/\.json$/, LEFT));
      } catch {
        this.release();
      }
    }
    this.lock.release();
  }

  release(): void {
    rmSync(this.#file, { force: true });
    this.lock.release();
  }

  #others() {
    return hostFiles(this.archive).filter(({ file }) => file !== this.#file);
  }
}

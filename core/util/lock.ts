// Locks that end with the process that holds them, however it ends.
//
// A lock is a named pipe in `<home>/locks/` that its holder keeps open for reading. Opening a pipe for writing fails
// when it has no reader, so anyone can ask the kernel whether the holder lives. Unlike a process id, the answer is the
// same in every container that shares the folder. Unlike a socket, a pipe has no limit on the length of its path, and
// no backlog that fills up while its holder is suspended.
//
// What a lock protects carries the lock's id in a name or a file. It holds no pipe itself, so any tool can copy it.

import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import { closeSync, constants, mkdirSync, openSync, readdirSync, rmSync, statSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { hostname } from "node:os";
import { delimiter, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { codeOf, messageOf, UsageError } from "./errors.js";
import { readText } from "./paths.js";
import { searchPath } from "./programs.js";

/** A pipe this young may have no reader only because its maker has yet to open it. */
const OPENING_MS = 10 * 60_000;
const MARKER_PREFIX = "lock-";

const locksFolder = (home: string) => join(home, "locks");

export const isLockId = (name: string): boolean => /^[0-9a-f-]{36}$/.test(name);

export interface Lock {
  readonly id: string;
  /** A child process that inherits this keeps the lock held if this process is killed. */
  readonly descriptor: number;
  release(): void;
}

/** A new lock, held by this process. */
export async function createLock(home: string): Promise<Lock> {
  mkdirSync(locksFolder(home), { recursive: true, mode: 0o700 });
  removeDeadPipes(home);
  const id = randomUUID();
  const pipe = join(locksFolder(home), id);
  await makePipe(pipe);
  const descriptor = openSync(pipe, constants.O_RDONLY | constants.O_NONBLOCK);
  let held = true;
  function release(): void {
    if (held) closeSync(descriptor);
    held = false;
    rmSync(pipe, { force: true });
  }
  return { id, descriptor, release };
}

/** A lock that cannot be checked counts as held. Once a lock is free, it is never held again. */
export function isHeld(home: string, id: string): boolean {
  if (!isLockId(id)) return false;
  try {
    closeSync(openSync(join(locksFolder(home), id), constants.O_WRONLY | constants.O_NONBLOCK));
    return true;
  } catch (error) {
    return codeOf(error) !== "ENXIO" && codeOf(error) !== "ENOENT";
  }
}

/**
 * For a lock's id that is kept outside the state folder: `isHeld` can answer only where this is the same. A host name
 * and a path would not do, since two containers can share both. Undefined before the first lock.
 */
export function locksIdentity(home: string): string | undefined {
  const folder = statSync(locksFolder(home), { bigint: true, throwIfNoEntry: false });
  const kernel = readText("/proc/sys/kernel/random/boot_id").trim() || hostname();
  return folder && `${kernel}-${folder.dev}-${folder.ino}`;
}

/**
 * Locks a folder for one holder. Undefined if it has one already.
 *
 * Each contender writes a marker and then looks for others. Of two that do so at once, at least one sees the other
 * and steps back.
 */
export async function lockFolder(home: string, folder: string): Promise<Lock | undefined> {
  const marker = (id: string) => join(folder, MARKER_PREFIX + id);
  const markers = () =>
    readdirSync(folder)
      .flatMap((name) => (name.startsWith(MARKER_PREFIX) ? name.slice(MARKER_PREFIX.length) : []))
      .filter(isLockId);

  while (!markers().some((id) => isHeld(home, id))) {
    const lock = await createLock(home);
    const release = () => {
      lock.release();
      rmSync(marker(lock.id), { force: true });
    };
    try {
      writeFileSync(marker(lock.id), "");
      const others = markers().filter((id) => id !== lock.id);
      if (!others.some((id) => isHeld(home, id))) {
        for (const id of others) rmSync(marker(id), { force: true });
        return { ...lock, release };
      }
    } catch (error) {
      release();
      throw error;
    }
    release();
    await sleep(Math.random() * 20);
  }
  return undefined;
}

/** Cordon 0.1 marked some folders as in use by listening on a Unix socket. */
export const isListening = (socket: string): Promise<boolean> =>
  new Promise((resolve) => {
    const probe = connect(socket, () => {
      probe.destroy();
      resolve(true);
    });
    probe.on("error", (error) => resolve(codeOf(error) !== "ECONNREFUSED" && codeOf(error) !== "ENOENT"));
  });

/** Node has no call for this. */
async function makePipe(path: string): Promise<void> {
  const env = { PATH: ["/usr/bin", "/bin", ...searchPath(process.env)].join(delimiter) };
  try {
    await promisify(execFile)("mkfifo", ["-m", "600", path], { env });
  } catch (error) {
    // If the disk is full or the folder is read-only, this throws an error with the code that callers look for.
    writeFileSync(path, "");
    rmSync(path);
    const cause = messageOf(error).trim().split("\n").at(-1);
    throw new UsageError(`Cordon cannot make a lock (${cause}). Set CORDON_HOME to a folder on a local Unix disk.`);
  }
}

function removeDeadPipes(home: string): void {
  for (const id of readdirSync(locksFolder(home)).filter(isLockId)) {
    const pipe = join(locksFolder(home), id);
    const stats = statSync(pipe, { throwIfNoEntry: false });
    if (stats && Date.now() - stats.mtimeMs > OPENING_MS && !isHeld(home, id)) rmSync(pipe, { force: true });
  }
}

// Where a worker keeps its sandboxes' files, and how those of dead workers go.
import { execFile } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, realpathSync, statSync, symlinkSync } from "node:fs";
import { createServer, type Server, type Socket } from "node:net";
import { basename, join } from "node:path";
import { createLock, isHeld, isListening, isLockId, type Lock } from "../../../core/util/lock.js";
import { attempt, namesIn, SYSTEM_PATH } from "../../../core/util/paths.js";
import { Folder } from "../../scan/folder.js";

/** Cordon 0.1 takes no lock. Its workers listen on a socket of this name in their folder. */
const LEGACY_SOCKET = "alive";
/** How long such a worker may take to open its socket. */
const LEGACY_STARTING_MS = 60_000;
/** Starting a process blocks the worker for some milliseconds, so folders wait this long to share one `rm`. */
const GATHER_MS = 500;

export class Scratch {
  readonly folder: string;
  readonly #lock: Lock;
  #doomed: string[] = [];
  #gathering?: NodeJS.Timeout;
  #erasing: Promise<void>;

  /** Makes a folder that is named after its lock. */
  static async create(home: string): Promise<Scratch> {
    const lock = await createLock(home);
    const folder = join(home, "sandboxes", lock.id);
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    // Cordon 0.1 removes a folder whose socket is missing or refuses. A link to itself fails in neither way.
    symlinkSync(LEGACY_SOCKET, join(folder, LEGACY_SOCKET));
    return new Scratch(realpathSync(folder), lock, sweepSandboxes(home));
  }

  private constructor(folder: string, lock: Lock, sweeping: Promise<unknown>) {
    this.folder = folder;
    this.#lock = lock;
    this.#erasing = sweeping.then(() => {});
  }

  /** Removes a folder in the background. */
  discard(folder: string): void {
    if (this.#doomed.push(folder) === 1) this.#gathering = setTimeout(() => this.#eraseDoomed(), GATHER_MS).unref();
  }

  async close(): Promise<void> {
    clearTimeout(this.#gathering);
    this.#doomed.push(this.folder);
    await this.#eraseDoomed();
    this.#lock.release();
  }

  #eraseDoomed(): Promise<void> {
    this.#erasing = this.#erasing.then(() => erase(this.#doomed.splice(0)));
    return this.#erasing;
  }
}

/** Removes the files of sandboxes whose worker has died. Says how many workers had left some. */
export async function sweepSandboxes(home: string): Promise<number> {
  const folders = namesIn(join(home, "sandboxes")).map((name) => join(home, "sandboxes", name));
  const abandoned = await Promise.all(folders.map((folder) => isAbandoned(home, folder)));
  const dead = folders.filter((_, index) => abandoned[index]);
  await erase(dead);
  return dead.length;
}

async function isAbandoned(home: string, path: string): Promise<boolean> {
  if (isLockId(basename(path))) return !isHeld(home, basename(path));
  const folder = attempt(() => Folder.open(path));
  if (!folder) return false;
  try {
    if (folder.stat(LEGACY_SOCKET)) return !(await isListening(join(folder.path, LEGACY_SOCKET)));
    return Date.now() - statSync(folder.path).mtimeMs > LEGACY_STARTING_MS;
  } finally {
    folder.close();
  }
}

/** Listens on a Unix socket in a folder whose own path may be too long for one. Gives the way to stop. */
export async function listenIn(path: string, name: string, accept: (socket: Socket) => void): Promise<() => void> {
  const folder = Folder.open(path);
  const server: Server = createServer({ allowHalfOpen: true }, accept).unref();
  try {
    await once(server.listen({ path: join(folder.path, name), exclusive: true }), "listening");
  } catch (error) {
    folder.close();
    throw error;
  }
  // A failed accept costs that one connection.
  server.on("error", () => {});
  return () => {
    server.close();
    folder.close();
  };
}

/** Neither program follows a link. What cannot be removed now is left to the next sweep. */
function erase(folders: string[]): Promise<void> {
  if (folders.length === 0) return Promise.resolve();
  const script = 'rm -rf -- "$@" || { chmod -R u+rwx -- "$@"; rm -rf -- "$@"; }';
  const env = { PATH: SYSTEM_PATH.join(":") };
  return new Promise((done) => {
    execFile("/bin/sh", ["-c", `exec 2>/dev/null; ${script}`, "sh", ...folders], { env }, () => done());
  });
}

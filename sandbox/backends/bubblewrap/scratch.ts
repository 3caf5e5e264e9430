// Where a worker keeps its sandboxes' files, and how those of dead workers go.
import { execFile } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, realpathSync, statSync } from "node:fs";
import { connect, createServer, type Server, type Socket } from "node:net";
import { join } from "node:path";
import { codeOf } from "../../../core/util/errors.js";
import { Folder } from "../../scan/folder.js";
import { attempt, namesIn, SYSTEM_PATH } from "./paths.js";

/** The owner listens here. Unlike a process id, that means the same in every container that shares the folder. */
const ALIVE = "alive";
/** A folder with no socket may belong to a worker that is just starting. */
const STARTING_MS = 60_000;

export class Scratch {
  readonly folder: string;
  readonly #stopListening: () => void;
  #doomed: string[] = [];
  #erasing: Promise<void>;

  static async claim(home: string): Promise<Scratch> {
    mkdirSync(join(home, "sandboxes"), { recursive: true, mode: 0o700 });
    const folder = realpathSync(mkdtempSync(join(home, "sandboxes", `${process.pid}-`)));
    return new Scratch(folder, await listenIn(folder, ALIVE, (socket) => socket.destroy()), sweepSandboxes(home));
  }

  private constructor(folder: string, stopListening: () => void, sweeping: Promise<unknown>) {
    this.folder = folder;
    this.#stopListening = stopListening;
    this.#erasing = sweeping.then(() => {});
  }

  /** Removes a folder in the background. Those that are given up together share one process. */
  discard(folder: string): void {
    if (this.#doomed.push(folder) > 1) return;
    this.#erasing = this.#erasing.then(() => erase(this.#doomed.splice(0)));
  }

  async close(): Promise<void> {
    this.discard(this.folder);
    await this.#erasing;
    this.#stopListening();
  }
}

/** Removes the files of sandboxes whose worker has died. Says how many workers had left some. */
export async function sweepSandboxes(home: string): Promise<number> {
  const folders = namesIn(join(home, "sandboxes")).map((name) => join(home, "sandboxes", name));
  const abandoned = await Promise.all(folders.map(isAbandoned));
  const dead = folders.filter((_, index) => abandoned[index]);
  await erase(dead);
  return dead.length;
}

async function isAbandoned(path: string): Promise<boolean> {
  const folder = attempt(() => Folder.open(path));
  if (!folder) return false;
  const socket = connect(join(folder.path, ALIVE));
  try {
    await once(socket, "connect");
    return false;
  } catch (error) {
    const age = Date.now() - (attempt(() => statSync(path).mtimeMs) ?? Date.now());
    return codeOf(error) === "ECONNREFUSED" || (codeOf(error) === "ENOENT" && age > STARTING_MS);
  } finally {
    socket.destroy();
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

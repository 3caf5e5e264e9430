// The Redis that a local run starts for itself. Nothing here loads BullMQ or ioredis, so it starts while they load.

import { mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { isAbsolute, join } from "node:path";
import { UsageError } from "../../../core/util/errors.js";
import type { Env } from "../../../core/util/places.js";
import { findProgram, searchPath } from "../../../core/util/programs.js";
import { claim } from "./claim.js";
import { type ServerProcess, spawnServer } from "./process.js";

export interface PrivateServer {
  address: string;
  /** Resolves with the cause and the cure if the server ends for good before `stop`, as it does on a full disk. */
  failed?: Promise<string>;
  stop(): Promise<void>;
}

export interface ServerOptions {
  /** Holds the server's data. Starting again on the same folder brings everything back. */
  folder: string;
  env: Env;
  /** Is told of a long wait, such as for an image. */
  notify?(line: string): void;
}

const PROGRAMS = ["redis-server", "valkey-server"];

/** A socket's path may have about 100 bytes. */
const LONGEST_TMPDIR = 70;

const MOST_RESTARTS = 20;

export async function startPrivateServer({ folder, env, notify }: ServerOptions): Promise<PrivateServer> {
  const program = findServerProgram(env);
  if (!program) return (await import("./container.js")).startRedisContainer({ folder, env, notify });

  mkdirSync(folder, { recursive: true, mode: 0o700 });
  const socketFolder = makeSocketFolder(env);
  const address = join(socketFolder, "redis.sock");
  let server: ServerProcess | undefined;
  let stopped = false;

  async function stop(): Promise<void> {
    stopped = true;
    await server?.kill();
    rmSync(socketFolder, { recursive: true, force: true });
  }

  /** A server that is killed comes back at the same address, and its clients carry on. */
  async function keep(running: ServerProcess, restarts = 0): Promise<string> {
    const { killed, complaint } = await running.exited;
    if (stopped) return new Promise(() => {});
    if (!killed || restarts >= MOST_RESTARTS || !program)
      return `Cordon's Redis stopped: ${explain(complaint, folder)}`;
    server = spawnServer(program, folder, address);
    return keep(server, restarts + 1);
  }

  try {
    await claim(folder, address);
    server = spawnServer(program, folder, address);
    if (!(await server.ready)) {
      throw new UsageError(`${program} did not start: ${explain((await server.exited).complaint, folder)}`);
    }
    return { address, failed: keep(server), stop };
  } catch (error) {
    await stop();
    throw error;
  }
}

export const findServerProgram = (env: Env): string | undefined =>
  PROGRAMS.map((name) => findProgram(name, searchPath(env))).find(Boolean);

/** Only its owner can enter it, which is all that guards the server. */
function makeSocketFolder({ TMPDIR = "" }: Env): string {
  try {
    if (isAbsolute(TMPDIR) && Buffer.byteLength(TMPDIR) <= LONGEST_TMPDIR) return mkdtempSync(join(TMPDIR, "cordon-"));
  } catch {
    // A TMPDIR that is missing or closed is no reason to fail.
  }
  return mkdtempSync("/tmp/cordon-");
}

function explain(complaint: string, folder: string): string {
  const cause = complaint.replace(/\.+$/, "") || "it gave no reason";
  return /space left|quota|AOF write error/i.test(complaint)
    ? `the disk that holds ${folder} is full. Free some space there.`
    : `${cause}. Its data is in ${folder}; \`cordon doctor\` checks the installation.`;
}

// The Redis that a local run starts for itself. Nothing here loads BullMQ or ioredis, so it starts while they load.

import { spawn } from "node:child_process";
import { mkdirSync, mkdtempSync, readdirSync, renameSync, rmSync } from "node:fs";
import { dirname, isAbsolute, join } from "node:path";
import { UsageError } from "../../../core/util/errors.js";
import type { Lock } from "../../../core/util/lock.js";
import type { Env } from "../../../core/util/places.js";
import { findProgram, searchPath } from "../../../core/util/programs.js";
import { lockData } from "./data-lock.js";
import { DISK_FULL, logDamaged, type PrivateServer, ServerLog, type ServerOptions } from "./server.js";

const PROGRAMS = ["redis-server", "valkey-server"];

/** A socket's path may have about 100 bytes. */
const LONGEST_TMPDIR = 70;

const MOST_RESTARTS = 20;

export async function startPrivateServer({ home, folder, env, notify }: ServerOptions): Promise<PrivateServer> {
  const program = findServerProgram(env);
  // Loaded only now, since it imports ioredis.
  if (!program) return (await import("./container.js")).startRedisContainer({ home, folder, env, notify });

  mkdirSync(folder, { recursive: true, mode: 0o700 });
  const lock = await lockData(home, folder);
  const socketFolder = makeSocketFolder(env);
  const address = join(socketFolder, "redis.sock");
  let server: ServerProcess | undefined;
  let stopped = false;

  async function stop(): Promise<void> {
    stopped = true;
    await server?.kill();
    lock.release();
    rmSync(socketFolder, { recursive: true, force: true });
  }

  /** A server that is killed comes back at the same address, and its clients carry on. */
  async function restartWhenKilled(running: ServerProcess, restarts = 0): Promise<string> {
    const { killed, lastLine } = await running.exited;
    if (stopped) return new Promise(() => {});
    if (!killed || restarts >= MOST_RESTARTS || !program) return `Cordon's Redis stopped: ${explain(lastLine, folder)}`;
    server = spawnServer(program, folder, address, lock);
    return restartWhenKilled(server, restarts + 1);
  }

  try {
    server = spawnServer(program, folder, address, lock);
    if (!(await server.ready)) {
      const { lastLine } = await server.exited;
      const failure = new UsageError(`${program} did not start: ${explain(lastLine, folder)}`);
      const putBack = DISK_FULL.test(lastLine) ? undefined : setLogAside(folder);
      if (!putBack) throw failure;
      // If it starts without its log, the log was at fault.
      server = spawnServer(program, folder, address, lock);
      if (!(await server.ready)) {
        putBack();
        throw failure;
      }
      notify?.(logDamaged(lastLine));
    }
    return { address, failed: restartWhenKilled(server), stop };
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

/** Moves the append-only file, or from Redis 7 its folder, out of the server's sight. Gives a way to undo that. */
function setLogAside(folder: string): (() => void) | undefined {
  const logs = readdirSync(folder).filter((name) => name.startsWith("appendonly"));
  if (logs.length === 0) return undefined;
  const aside = mkdtempSync(join(folder, "damaged-"));
  for (const name of logs) renameSync(join(folder, name), join(aside, name));
  return () => {
    for (const name of logs) {
      rmSync(join(folder, name), { recursive: true, force: true });
      renameSync(join(aside, name), join(folder, name));
    }
    rmSync(aside, { recursive: true });
  };
}

function explain(lastLine: string, folder: string): string {
  const cause = lastLine.replace(/\.+$/, "") || "it gave no reason";
  return DISK_FULL.test(lastLine)
    ? `the disk that holds ${folder} is full. Free some space there.`
    : `${cause}. Its data is in ${folder}; \`cordon doctor\` checks the installation.`;
}

/**
 * The shell becomes the server, and leaves a watcher on a pipe that closes when we die, however we die. SIGKILL is safe,
 * since every write is on the disk before it is acknowledged.
 */
const EXIT_WITH_PARENT = `(read -r _ <&3; kill -9 $$; rm -rf "$0"; kill -9 0) >/dev/null 2>&1 & exec "$@" 3<&-`;

interface Exit {
  /** The last line that it printed. */
  lastLine: string;
  /** Whether it was stopped from outside, and did not give up by itself. */
  killed: boolean;
}

interface ServerProcess {
  /** False if it ended first. */
  ready: Promise<boolean>;
  exited: Promise<Exit>;
  kill(): Promise<void>;
}

/**
 * One redis-server or valkey-server process, which ends when this one does. It inherits `lock`, so its folder stays
 * locked for the moment by which it outlives a killed owner.
 */
function spawnServer(program: string, folder: string, socket: string, lock: Lock): ServerProcess {
  const settings = {
    port: "0",
    unixsocket: socket,
    unixsocketperm: "700",
    dir: ".",
    save: "",
    appendonly: "yes",
    appendfsync: "always",
  };
  const flags = Object.entries(settings).flatMap(([name, value]) => [`--${name}`, value]);
  // A session of its own keeps the terminal's Ctrl-C from it: a cancelled run still has to be recorded.
  const child = spawn("/bin/sh", ["-c", EXIT_WITH_PARENT, dirname(socket), program, ...flags], {
    cwd: folder,
    env: { PATH: "/usr/bin:/bin" },
    detached: true,
    stdio: ["ignore", "pipe", "pipe", "pipe", lock.descriptor],
  });
  const killGroup = () => {
    try {
      if (child.pid) process.kill(-child.pid, "SIGKILL");
    } catch {
      // It is gone already.
    }
  };

  const log = new ServerLog([child.stdout, child.stderr]);
  let over = false;
  const exited = new Promise<Exit>((resolve) => {
    child.on("error", (error) => resolve({ lastLine: error.message, killed: false }));
    child.on("exit", () => {
      over = true;
      killGroup();
      child.stdio[3]?.destroy();
    });
    child.on("close", (code) => resolve({ lastLine: log.lastLine, killed: !code }));
  });

  return {
    ready: Promise.race([log.ready, exited.then(() => false)]),
    exited,
    async kill() {
      if (!over) killGroup();
      await exited;
    },
  };
}

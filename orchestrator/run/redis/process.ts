// One redis-server or valkey-server process, tied to the life of this one.

import { spawn } from "node:child_process";
import { dirname } from "node:path";
import { ServerLog } from "./log.js";

/**
 * The shell becomes the server, and leaves a watcher on a pipe that closes when we die, however we die. SIGKILL is safe,
 * since every write is on the disk before it is acknowledged.
 */
const TETHER = `(read -r _ <&3; kill -9 $$; rm -rf "$0"; kill -9 0) >/dev/null 2>&1 & exec "$@" 3<&-`;

export interface Exit {
  /** The last thing that it complained of. */
  complaint: string;
  /** Whether it was stopped from outside, and did not give up by itself. */
  killed: boolean;
}

export interface ServerProcess {
  /** False if it ended first. */
  ready: Promise<boolean>;
  exited: Promise<Exit>;
  kill(): Promise<void>;
}

export function spawnServer(program: string, folder: string, socket: string): ServerProcess {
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
  // A session of its own keeps the terminal's Ctrl-C from it: a cancelled run still has to be written down.
  const child = spawn("/bin/sh", ["-c", TETHER, dirname(socket), program, ...flags], {
    cwd: folder,
    env: { PATH: "/usr/bin:/bin" },
    detached: true,
    stdio: ["ignore", "pipe", "pipe", "pipe"],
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
    child.on("error", (error) => resolve({ complaint: error.message, killed: false }));
    child.on("exit", () => {
      over = true;
      killGroup();
      child.stdio[3]?.destroy();
    });
    child.on("close", (code) => resolve({ complaint: log.complaint, killed: !code }));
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

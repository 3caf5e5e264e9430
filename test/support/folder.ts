// A world's folder and the processes that live in it. Other test runs may share the machine, so nothing here touches
// a folder or process that is not this run's own.
import { spawnSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { mkdtempSync, readdirSync, readFileSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

/** Set by the first process to ask and inherited by its test workers. It is short, as sockets' paths must be. */
export function runPrefix(): string {
  process.env.CORDON_TEST_RUN ??= randomBytes(3).toString("hex");
  return `cordon-${process.env.CORDON_TEST_RUN}-`;
}

export const makeFolder = (): string => realpathSync(mkdtempSync(join(tmpdir(), runPrefix())));

export function removeFolder(root: string): void {
  // A process may start another just as it is ended.
  for (let round = 0; round < 20; round++) {
    const strays = processesOf(root).map(String);
    if (strays.length === 0) break;
    spawnSync("sh", ["-c", 'kill -9 "$@"', "sh", ...strays]);
  }
  // An overlay leaves folders that even their owner may not enter.
  spawnSync("chmod", ["-R", "u+rwX", root]);
  rmSync(root, { recursive: true, force: true, maxRetries: 5 });
}

/** Removes the worlds of this run that no test closed, as after a crash or Ctrl-C. */
export function sweep(): void {
  for (const name of readdirSync(tmpdir()))
    if (name.startsWith(runPrefix())) removeFolder(join(realpathSync(tmpdir()), name));
}

/** Those that inherited the world's own home, or that work in its folder, as Redis does once it has renamed itself. */
export function processesOf(root: string): number[] {
  const belongs = (pid: string) => {
    try {
      if (readFileSync(`/proc/${pid}/environ`, "utf8").split("\0").includes(`HOME=${root}/home`)) return true;
      const program = readFileSync(`/proc/${pid}/comm`, "utf8").trim();
      if (program === "bwrap") return readFileSync(`/proc/${pid}/cmdline`, "utf8").includes(`${root}/`);
      const isRedis = /^(redis|valkey)-server/.test(program);
      return isRedis && `${realpathSync(`/proc/${pid}/cwd`)}/`.startsWith(`${root}/`);
    } catch {
      return false;
    }
  };
  return process.platform === "linux"
    ? readdirSync("/proc")
        .filter((pid) => /^\d+$/.test(pid) && belongs(pid))
        .map(Number)
    : [];
}

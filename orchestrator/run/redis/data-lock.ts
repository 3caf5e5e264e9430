// Two servers on one append-only file would ruin it, so a server's data folder is locked first.
import { readdirSync, readlinkSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { UsageError } from "../../../core/util/errors.js";
import { isListening, type Lock, lockFolder } from "../../../core/util/lock.js";

/** How long to wait for a server that is shutting down. */
const SHUTDOWN_MS = 6000;

export const TAKEN = "Another Cordon process is working on this run. Follow it with `cordon watch`, or cancel it.";

export async function lockData(home: string, folder: string): Promise<Lock> {
  for (const deadline = Date.now() + SHUTDOWN_MS; Date.now() < deadline; await sleep(20)) {
    const lock = (await hasLegacyServer(folder)) ? undefined : await lockFolder(home, folder);
    if (lock) return lock;
  }
  throw new UsageError(TAKEN);
}

/** Cordon 0.1 takes no lock. It leaves a link `claim.<n>` to its server's socket. */
async function hasLegacyServer(folder: string): Promise<boolean> {
  const links = readdirSync(folder).filter((name) => /^claim\.\d+$/.test(name));
  return (await Promise.all(links.map((name) => isListening(readlinkSync(join(folder, name)))))).includes(true);
}

// Two servers on one append-only file would ruin it, so a folder is claimed first. A claim is a link `claim.<n>` to the
// server's socket. Only one process can make the next link, and it tries only when the last one's server is gone.
import { existsSync, lstatSync, readdirSync, readlinkSync, symlinkSync } from "node:fs";
import { connect } from "node:net";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { codeOf, UsageError } from "../../../core/util/errors.js";

/** How long a server may take to open its socket, and how long one that is going down is waited for. */
const PATIENCE_MS = { starting: 5000, leaving: 6000 };

export const TAKEN = "Another Cordon process is working on this run. Follow it with `cordon watch`, or cancel it.";

export async function claim(folder: string, socket: string): Promise<void> {
  const link = (number: number) => join(folder, `claim.${number}`);
  for (const deadline = Date.now() + PATIENCE_MS.leaving; Date.now() < deadline; await sleep(20)) {
    const last = Math.max(0, ...readdirSync(folder).map((name) => Number(/^claim\.(\d+)$/.exec(name)?.[1] ?? 0)));
    if (last > 0 && (await isHeld(link(last)))) continue;
    try {
      symlinkSync(socket, link(last + 1));
      return;
    } catch (error) {
      if (codeOf(error) !== "EEXIST") throw error;
    }
  }
  throw new UsageError(TAKEN);
}

async function isHeld(link: string): Promise<boolean> {
  const socket = readlinkSync(link);
  if (existsSync(socket)) return answers(socket);
  return existsSync(dirname(socket)) && Date.now() - lstatSync(link).mtimeMs < PATIENCE_MS.starting;
}

const answers = (socket: string) =>
  new Promise<boolean>((resolve) => {
    const probe = connect(socket, () => {
      probe.destroy();
      resolve(true);
    });
    probe.on("error", (error) => resolve(codeOf(error) === "EAGAIN"));
  });

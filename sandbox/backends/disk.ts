// The limit on a sandbox's files. Only root can set a quota, so they are measured, and a sandbox that has too many is ended.
import { setTimeout as sleep } from "node:timers/promises";
import type { Resources } from "../../core/protocol/config.js";
import { DEFAULT_RESOURCES, MB } from "../defaults.js";

const LOOK_MS = 1000;

/** Both in bytes. */
export interface DiskMeter {
  /** What is left on the file system that holds the sandbox's files. It must be cheap. */
  free(): Promise<number>;
  /** What those files take. It may walk them all. */
  used(): Promise<number>;
}

/** Calls `end` with the `why` of a `SandboxDied` if the files pass the limit. Gives the way to stop watching. */
export function watchDisk(meter: DiskMeter, resources: Resources, end: (why: string) => void): () => void {
  const { diskMb = DEFAULT_RESOURCES.diskMb } = resources;
  const stopped = new AbortController();
  let lastFree = 0;
  /** The last measurement, plus all that the file system has lost since. Most sandboxes are thus never walked. */
  let atMost = 0;

  async function isOver(): Promise<boolean> {
    const free = await meter.free();
    atMost += Math.max(0, lastFree - free);
    lastFree = free;
    if (atMost > diskMb * MB) atMost = await meter.used();
    return atMost > diskMb * MB;
  }

  async function watch(): Promise<void> {
    // A look that fails is made up for by the next.
    while (!(await isOver().catch(() => false))) await sleep(LOOK_MS, null, { signal: stopped.signal, ref: false });
    end(`because its files passed the limit of ${diskMb} MB (sandbox.disk)`);
  }

  watch().catch(() => {});
  return () => stopped.abort();
}

/** Prints the kilobytes in the folders that are its arguments, without what is mounted in them. */
export const DISK_USAGE = 'du -csxk -- "$@" 2>/dev/null || :';

/** The bytes that `DISK_USAGE` found. */
export function usageIn(output: Buffer | string): number {
  const [, kilobytes] = /^(\d+)\s+total\n?$/m.exec(output.toString()) ?? [];
  if (!kilobytes) throw new Error("du gave no total.");
  return Number(kilobytes) * 1024;
}

// What stops a host before its run has ended.

import { StoreFull } from "../../../core/store/store.js";
import { unlessAborted } from "../../../core/util/abort.js";
import { codeOf, messageOf } from "../../../core/util/errors.js";
import type { Venue } from "./venue.js";

const PROBE_MS = 1000;
/** A Redis that is nearly full takes a small write and goes on refusing a worker's larger one. */
const REPEATS = { most: 3, withinMs: 60_000 };

/** Calls back when Redis cannot carry the run on. Gives a way to stop. */
export function watchVenue({ store, failed }: Venue, run: string, fail: (error: Error) => void): () => void {
  void failed?.then((message) => fail(new Error(message)));
  let times: number[] = [];
  return store.onAlert(run, (message) => {
    const now = Date.now();
    if (now - (times.at(-1) ?? 0) < PROBE_MS) return;
    times = [...times.filter((time) => now - time < REPEATS.withinMs), now];
    if (times.length >= REPEATS.most) return fail(new Error(message));
    // A worker's complaint may arrive after room was made, so a harmless write tells whether it still holds.
    unlessAborted(store.wake(run), AbortSignal.timeout(PROBE_MS)).catch(() => fail(new Error(message)));
  });
}

const isDiskFull = (error: unknown): boolean => codeOf(error) === "ENOSPC" || codeOf(error) === "EDQUOT";

export const isFull = (error: unknown): boolean => isDiskFull(error) || error instanceof StoreFull;

/** One sentence or two, with the cure where it is known. */
export const causeOf = (error: unknown, home: string): string =>
  isDiskFull(error)
    ? `The disk that holds ${home} is full. Make room, as with \`cordon gc\`.`
    : messageOf(error).replace(/[.\s]*$/, ".");

import type { LogEntry } from "../../../core/protocol/events.js";
import type { Archive } from "./archive.js";
import { liveHost } from "./claim.js";

/** About a terminal's frame. Polling works on every file system, and gathers a busy run's events into batches. */
const POLL_MS = 40;

/** Waits for the next look at an archive, or until one of the signals aborts. */
export function pause(signals: AbortSignal[]): Promise<void> {
  return new Promise((resolve) => {
    const end = () => {
      clearTimeout(timer);
      for (const signal of signals) signal.removeEventListener("abort", end);
      resolve();
    };
    const timer = setTimeout(end, POLL_MS);
    for (const signal of signals) signal.addEventListener("abort", end);
  });
}

/** A run's log from its start, for as long as a process hosts it. `rest` waits between looks. */
export async function* tail(
  archive: Archive,
  rest: () => Promise<void>,
  signal?: AbortSignal,
): AsyncGenerator<LogEntry[]> {
  const journal = archive.journal();
  while (!signal?.aborted) {
    // Asked first, so that all that a host wrote before it ended is read.
    const hosted = liveHost(archive) !== undefined;
    yield* journal.read();
    if (!hosted) return;
    await rest();
  }
}

// Reading a run: its log, its journals and inboxes, and its blobs.

import { blobId } from "../protocol/checkpoint.js";
import type { Event, LogEntry } from "../protocol/events.js";
import type { Letter } from "../protocol/mail.js";
import { unlessAborted } from "../util/abort.js";
import { PARTS, runKey } from "./keys.js";
import type { Link } from "./link.js";
import { Bell, type Notices } from "./notices.js";
import { readLog, readSeries, type SeriesPage } from "./scripts/journal.js";
import type { LogPage } from "./store.js";

export const JOURNAL = "#";
export const INBOX = "@";

export const seriesOf = (entry: LogEntry): string => entry.task + (entry.type === "letter" ? INBOX : JOURNAL);

interface Series {
  [JOURNAL]: Event;
  [INBOX]: Letter;
}

/** A journal or an inbox from entry `from` on. `first` is its first page, if that has been read already. */
export async function readFrom<Mark extends keyof Series>(
  link: Link,
  task: string,
  mark: Mark,
  from: number,
  first?: SeriesPage,
): Promise<Series[Mark][]> {
  const entries: Series[Mark][] = [];
  for (let page = first; ; page = undefined) {
    const [total, texts] = page ?? (await link.run(readSeries, [task, mark, from + entries.length]));
    entries.push(...texts.map((text) => JSON.parse(text)));
    if (from + entries.length >= total) return entries;
  }
}

export async function* follow(
  link: Link,
  notices: Notices,
  run: string,
  skip: number,
  signal: AbortSignal,
): AsyncGenerator<LogPage> {
  const bell = new Bell();
  const subscription = notices.listen(link.channels.log + run, bell.ring);
  try {
    for (let read = skip; !signal.aborted; ) {
      // While Redis is away a read waits for it, and that must not hold up a reader who wants to stop.
      const page = await unlessAborted(link.run(readLog, [run, read]), signal);
      if (!page) return;
      const [texts, blobs, length] = page;
      read += texts.length;
      if (texts.length > 0) yield { entries: texts.map((text) => JSON.parse(text)), blobs };
      if (read >= length) await bell.wait(signal);
    }
  } catch (error) {
    if (!signal.aborted) throw error;
  } finally {
    subscription.stop();
  }
}

export async function findBlob(link: Link, run: string, id: string): Promise<Buffer | undefined> {
  const content = await link.call((redis) => redis.hgetBuffer(runKey(run) + PARTS.blobs, id));
  if (content && blobId(content) !== id) throw new Error(`The blob ${id} of the run ${run} is damaged in Redis.`);
  return content ?? undefined;
}

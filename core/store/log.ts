// Reading a run: its log, and its journals and inboxes.

import { type Event, type LogEntry, parseLogEntry } from "../protocol/events.js";
import { runOf } from "../protocol/ids.js";
import type { Letter } from "../protocol/mail.js";
import { unlessAborted } from "../util/abort.js";
import { messageOf } from "../util/errors.js";
import { type Connection, script } from "./connection.js";
import { PARTS, runKey } from "./keys.js";
import { BASICS, NO_TIP, TIPS, type Tip } from "./lua.js";
import { type PubSub, Wakeup } from "./pubsub.js";
import { type LogPage, Rewound, StoreDamaged } from "./store.js";

export const JOURNAL = "#";
export const INBOX = "@";

export const seriesOf = (entry: LogEntry): string => entry.task + (entry.type === "letter" ? INBOX : JOURNAL);

/** Pages are bounded, so that reading a long log never blocks Redis. */
export const READING = `
local PAGE = 1000
local function page(size, fieldAt)
  local entries, bytes = {}, 0
  while #entries < math.min(size, PAGE) and bytes < 4194304 do
    local json = call('HGET', keys.entries, fieldAt(#entries)) or ''
    entries[#entries + 1] = json
    bytes = bytes + #json
  end
  return entries
end

local function readSeries(series, from)
  local total = count(series)
  return { total, page(total - from, function(index) return series .. (from + index) end) }
end
`;

export type SeriesPage = [total: number, entries: string[]];

const readSeries = script<SeriesPage>(`${BASICS}${READING}
local mark, from = take(), tonumber(take())
return readSeries(task .. mark, from)
`);

/** Takes the tip that the reader has reached, and the range to read, whose end is 0 for the log's. */
const readLog = script<[entries: string[], blobs: string[], end: number, Tip] | null>(`${BASICS}${READING}${TIPS}
if call('EXISTS', runKey) == 0 then return false end
local known, skip, last, length = checkTip(), tonumber(take()), tonumber(take()), call('LLEN', keys.log)
if not known or length < math.max(skip, last) then return redis.error_reply('REWOUND the log has lost entries') end
if last == 0 then last = length end
local fields = call('LRANGE', keys.log, skip, skip + PAGE - 1)
local entries = page(last - skip, function(index) return fields[index + 1] end)
return { entries, call('ZRANGEBYSCORE', keys.arrivals, skip, '(' .. (skip + #entries)), last, tipAt(skip + #entries) }
`);

function parse(json: string): LogEntry {
  try {
    return parseLogEntry(json);
  } catch (error) {
    throw new StoreDamaged(`Redis holds an invalid entry of this run (${messageOf(error)}).`);
  }
}

interface Series {
  [JOURNAL]: Event;
  [INBOX]: Letter;
}

/** A journal or an inbox from entry `from` on. `first` is its first page, if that has been read already. */
export async function readFrom<Mark extends keyof Series>(
  connection: Connection,
  task: string,
  mark: Mark,
  from: number,
  first?: SeriesPage,
): Promise<Series[Mark][]> {
  const entries: Series[Mark][] = [];
  for (let page = first; ; page = undefined) {
    const [total, texts] = page ?? (await connection.run(readSeries, [task, mark, from + entries.length]));
    entries.push(...(texts.map(parse) as Series[Mark][]));
    if (from + entries.length >= total) return entries;
  }
}

export async function* follow(
  connection: Connection,
  pubSub: PubSub,
  run: string,
  skip: number,
  signal: AbortSignal,
): AsyncGenerator<LogPage> {
  const wakeup = new Wakeup();
  const subscription = pubSub.listen(connection.channels.log + run, wakeup.notify);
  try {
    let page: LogPage = { entries: [], blobs: [] };
    for (let [read, end, tip, first] = [skip, 0, NO_TIP, true]; !signal.aborted; ) {
      // While Redis is down a read waits for it, and that must not delay a reader who wants to stop.
      const part = await unlessAborted(connection.run(readLog, [run, ...tip, read, end]), signal);
      if (part) {
        const [texts, blobs] = part;
        [, , end, tip] = part;
        read += texts.length;
        page = { entries: page.entries.concat(texts.map(parse)), blobs: page.blobs.concat(blobs) };
        if (read < end) continue;
      } else if (read < end) throw new Rewound();
      if (first || page.entries.length > 0) yield page;
      [page, end, first] = [{ entries: [], blobs: [] }, 0, false];
      await wakeup.wait(signal);
    }
  } catch (error) {
    if (!signal.aborted) throw error;
  } finally {
    subscription.stop();
  }
}

export const journalLength = async (connection: Connection, task: string): Promise<number> =>
  Number(await connection.call((redis) => redis.hget(runKey(runOf(task)) + PARTS.entries, task + JOURNAL)));

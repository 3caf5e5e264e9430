// Lua that the scripts share, and the encoding of the arguments that it reads.
//
// Redis does not roll a script back. So each one makes all its checks before its first write, and a full Redis refuses
// only that first write: a script that has begun to write runs to its end.

import { runOf, TaskId } from "../protocol/ids.js";
import type { Envelope } from "../protocol/mail.js";
import type { Argument } from "./connection.js";
import { PARTS, PENDING_WAKES, RUNS } from "./keys.js";
import { HOLDS_JOB } from "./queue.js";

/** Arguments are read in order with `take()`. After the two channels comes the task or run that the script is about. */
export const BASICS = `
local call = redis.call
local taken = 0
local function take() taken = taken + 1 return ARGV[taken] end
local taskChannel, logChannel, task = take(), take(), take()
local run = string.match(task, '^[^.]*')
local runKey = '${RUNS}' .. run
local parts = { ${Object.entries(PARTS).map(([name, suffix]) => `${name} = '${suffix}'`)} }
local function keysAt(base)
  local keys = {}
  for name, suffix in pairs(parts) do keys[name] = base .. suffix end
  return keys
end
local keys = keysAt(runKey)

local function lineageOf(id)
  local lineage = {}
  for dot in string.gmatch(id, '()%.') do lineage[#lineage + 1] = string.sub(id, 1, dot - 1) end
  lineage[#lineage + 1] = id
  return lineage
end

local function startsWith(text, start) return text and string.sub(text, 1, #start) == start end
local function count(series) return tonumber(call('HGET', keys.entries, series) or 0) end
`;

/** How long a run's log was at some moment, and a digest of the entry that it ended with. */
export type Tip = [length: number, digest: string];
export const NO_TIP: Tip = [0, ""];

/** `checkTip` takes a tip, and says whether this copy of the run still has it. One that was rewound or restored does not. */
export const TIPS = `
local function tipAt(length)
  local field = length > 0 and call('LINDEX', keys.log, length - 1)
  local entry = field and call('HGET', keys.entries, field)
  return { length, entry and redis.sha1hex((call('HGET', runKey, 'copy') or '') .. entry) or '' }
end

local function checkTip()
  local length, digest = tonumber(take()), take()
  return tipAt(length)[2] == digest
end
`;

/**
 * Takes the job's id, the activation's token and the last tip that its worker saw. It stops the script unless that
 * activation still holds the task, and Redis still holds all that the worker remembers.
 */
export const FENCE = `${TIPS}
local job, token = take(), take()
if not ${HOLDS_JOB} or call('EXISTS', runKey) == 0 then
  return redis.error_reply('LEASELOST the task has moved on')
end
if not checkTip() then return redis.error_reply('REWOUND the log has lost entries') end

local function status()
  local letters, tip = count(task .. '@'), tipAt(call('LLEN', keys.log))
  for _, id in ipairs(lineageOf(task)) do
    local reason = call('HGET', keys.cancelled, id)
    if reason then return { letters, tip, id, reason } end
  end
  return { letters, tip }
end
`;

/** A series is a task's journal (`task#`) or its inbox (`task@`). */
export const WRITING = `
local function push(series, json)
  local field = series .. (call('HINCRBY', keys.entries, series, 1) - 1)
  call('HSET', keys.entries, field, json)
  call('RPUSH', keys.log, field)
end

local function takeBlobs()
  local position = call('LLEN', keys.log)
  for _ = 1, tonumber(take()) do
    local field, content = take(), take()
    if call('HSETNX', keys.blobs, field, content) == 1 and not string.find(field, ':%d') then
      call('ZADD', keys.arrivals, position, string.match(field, '^[^:]*'))
    end
  end
end

local function takeMail(write, at)
  local recipients = {}
  for index = 1, tonumber(take()) do
    local to, mail = take(), take()
    local head = '{"type":"letter","task":"' .. to .. '","seq":' .. count(to .. '@') .. ',"at":' .. at
    push(to .. '@', head .. ',"mail":' .. mail .. '}')
    call('PUBLISH', taskChannel, 'mail ' .. to)
    recipients[index] = to
  end
  if #recipients > 0 then call('HSET', '${PENDING_WAKES}', write, table.concat(recipients, ' ')) end
end
`;

const BATCH = { bytes: 8 << 20, items: 2000 };

export type Pair = [name: string, content: string | Buffer];

/** Blobs or entries for one call of a script, few enough not to block Redis. */
export class Batch {
  #pairs: Pair[] = [];
  #bytes = 0;

  get full(): boolean {
    return this.#bytes >= BATCH.bytes || this.#pairs.length >= BATCH.items;
  }

  add(name: string, content: string | Buffer): void {
    this.#pairs.push([name, content]);
    this.#bytes += content.length;
  }

  /** Empties it, into a count and that many pairs. */
  take(): Argument[] {
    const taken = [this.#pairs.length, ...this.#pairs.flat()];
    this.#pairs = [];
    this.#bytes = 0;
    return taken;
  }
}

/** What `takeMail` reads. */
export function mailArguments(run: string, mail: Envelope[]): Argument[] {
  const stray = mail.find(({ to }) => !TaskId.safeParse(to).success || runOf(to) !== run);
  if (stray) throw new Error(`${JSON.stringify(stray.to)} is not a task of the run ${run}.`);
  return [mail.length, ...mail.flatMap((envelope) => [envelope.to, JSON.stringify(envelope.mail)])];
}

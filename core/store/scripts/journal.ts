// Reading and writing journals, inboxes and the log.
import { OWED } from "../keys.js";
import { script } from "../link.js";
import { BASICS, FENCE, READING, WRITING } from "./common.js";
import { LEDGER } from "./ledger.js";

/** The inbox's length, and the cancellation that binds the task, if one does. */
export type Standing = [letters: number, cancelledTask?: string, reason?: string];
export type SeriesPage = [total: number, entries: string[]];

export const look = script<Standing>(`${BASICS}${FENCE}
return standing()
`);

export const open = script<[Standing, SeriesPage, held: number, copy: string]>(`${BASICS}${FENCE}${READING}${LEDGER}
return { standing(), readSeries(task .. '#', tonumber(take())), total(task, 'ownUsd'), call('HGET', runKey, 'copy') }
`);

export const readSeries = script<SeriesPage>(`${BASICS}${READING}
local mark, from = take(), tonumber(take())
return readSeries(task .. mark, from)
`);

export const readLog = script<[entries: string[], blobs: string[], length: number]>(`${BASICS}${READING}
local skip = tonumber(take())
local fields = call('LRANGE', keys.log, skip, skip + PAGE - 1)
local entries = page(#fields, function(index) return fields[index + 1] end)
return { entries, call('ZRANGEBYSCORE', keys.arrivals, skip, '(' .. (skip + #entries)), call('LLEN', keys.log) }
`);

export const putBlobs = script<null>(`${BASICS}${FENCE}${WRITING}
takeBlobs()
`);

/** A repeat is known by its first event, or by the write's id if it has no events. */
export const append = script<Standing>(`${BASICS}${FENCE}${WRITING}${LEDGER}
local write, at, postings = take(), take(), cjson.decode(take())
local seq, events = tonumber(take()), tonumber(take())
local journal = task .. '#'
if events == 0 then
  if call('SADD', keys.writes, write) == 0 then return standing() end
elseif seq ~= count(journal) then
  if seq + events <= count(journal) and call('HGET', keys.entries, journal .. seq) == ARGV[taken + 1] then
    return standing()
  end
  return redis.error_reply('ERR event ' .. seq .. ' does not follow the ' .. count(journal) .. ' events of ' .. task)
end

local first = taken
taken = taken + events
takeBlobs()
for index = 1, events do push(journal, ARGV[first + index]) end
takeMail(write, at)
book(postings)
call('PUBLISH', logChannel .. run, '')
return standing()
`);

export const post = script<0 | 1>(`${BASICS}${WRITING}
local write, at = take(), take()
if call('EXISTS', runKey) == 0 then return 0 end
if call('SADD', keys.writes, write) == 1 then
  takeMail(write, at)
  call('PUBLISH', logChannel .. run, '')
end
return 1
`);

/** It starts with a deletion, which a full Redis allows: work can always be stopped. The first reason stands. */
export const cancel = script<0 | 1>(`${BASICS}
local write, reason = take(), take()
if call('EXISTS', runKey) == 0 then return 0 end
call('HDEL', '${OWED}', write)
call('HSETNX', keys.cancelled, task, reason)
call('HSET', '${OWED}', write, task)
call('PUBLISH', news, 'cancel ' .. task)
return 1
`);

export const pardon = script<null>(`${BASICS}
for _, id in ipairs(call('HKEYS', keys.cancelled)) do
  if id == task or string.sub(id, 1, #task + 1) == task .. '.' then call('HDEL', keys.cancelled, id) end
end
`);

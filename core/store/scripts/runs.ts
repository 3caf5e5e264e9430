// A run's way into Redis and out of it.
import { KEEP_MS, OWED, PACKS, QUEUE_KEYS, RELEASED, UPLOADS } from "../keys.js";
import { script } from "../link.js";
import { BASICS, WRITING } from "./common.js";
import { LEDGER } from "./ledger.js";

/** A pack does not expire while a run in Redis uses it. */
const PINNING = `
local function pin(name)
  local pack = '${PACKS}' .. name
  if call('EXISTS', pack) == 0 or call('HSETNX', pack, 'run ' .. run, 1) == 0 then return end
  call('HSET', runKey, 'pack ' .. name, 1)
  call('HINCRBY', pack, 'runs', 1)
  call('PERSIST', pack)
end

local function unpin(name)
  local pack = '${PACKS}' .. name
  if call('HDEL', pack, 'run ' .. run) == 1 and call('HINCRBY', pack, 'runs', -1) == 0 then
    call('PEXPIRE', pack, ${KEEP_MS.pack})
  end
end
`;

/**
 * One numbered batch of a run. Batches gather under keys that expire, and the last, which brings the run itself, moves
 * them into place. So a run appears whole or not at all. Returns 0 if the run is there already.
 */
export const load = script<0 | 1>(`${BASICS}${WRITING}${LEDGER}${PINNING}
local copy, batch = take(), tonumber(take())
local stage = '${UPLOADS}' .. copy
local json, packs, postings = take(), cjson.decode(take()), cjson.decode(take())
local final = keys
keys = keysAt(stage)
if call('EXISTS', runKey) == 1 then
  for _, key in pairs(keys) do call('UNLINK', key) end
  call('DEL', stage)
  return 0
end
local done = tonumber(call('GET', stage) or 0)
if batch < done then return 1 end
if batch > done then return redis.error_reply('ERR Redis lost a part of the run while it was being stored') end

call('SET', stage, batch + 1, 'PX', ${KEEP_MS.upload})
takeBlobs()
for _ = 1, tonumber(take()) do push(take(), take()) end
book(postings)
if json == '' then
  for _, key in pairs(keys) do call('PEXPIRE', key, ${KEEP_MS.upload}) end
  return 1
end

for name, key in pairs(keys) do
  if call('EXISTS', key) == 1 then
    call('PERSIST', key)
    call('RENAME', key, final[name])
  end
end
call('DEL', stage)
call('HSET', runKey, 'run', json, 'copy', copy)
for _, name in ipairs(packs) do pin(name) end
call('PUBLISH', logChannel .. run, '')
return 1
`);

/**
 * The run's jobs go in the same step as the run, or a wake for the run restored could fall on a job about to be removed.
 * An activation under way keeps its job, which goes when it returns.
 */
export const remove = script<0 | 1>(`${BASICS}${PINNING}
if call('LLEN', keys.log) > tonumber(take()) then return 0 end
call('HDEL', '${RELEASED}', run)
for _, field in ipairs(call('HKEYS', runKey)) do
  if string.sub(field, 1, 5) == 'pack ' then unpin(string.sub(field, 6)) end
end
call('UNLINK', runKey)
for _, key in pairs(keys) do call('UNLINK', key) end

local function startsWith(text, start) return text and string.sub(text, 1, #start) == start end
local owed = call('HGETALL', '${OWED}')
for index = 1, #owed, 2 do
  if startsWith(owed[index + 1], run) then call('HDEL', '${OWED}', owed[index]) end
end

local queue = '${QUEUE_KEYS}'
local function drop(job)
  local data, deduplication = unpack(call('HMGET', queue .. job, 'data', 'deid'))
  if not startsWith(data, '{"task":"' .. run) then return false end
  if deduplication then call('DEL', queue .. 'dn:' .. deduplication) end
  if call('EXISTS', queue .. job .. ':lock') == 1 then return false end
  if deduplication then call('DEL', queue .. 'de:' .. deduplication) end
  call('DEL', queue .. job)
  call('SREM', queue .. 'stalled', job)
  return true
end
for _, list in ipairs({ queue .. 'wait', queue .. 'active' }) do
  for _, job in ipairs(call('LRANGE', list, 0, -1)) do
    if drop(job) then call('LREM', list, 1, job) end
  end
end
for _, set in ipairs({ queue .. 'prioritized', queue .. 'delayed' }) do
  for _, job in ipairs(call('ZRANGE', set, 0, -1)) do
    if drop(job) then call('ZREM', set, job) end
  end
end
return 1
`);

/** Puts an upload, if one is given, in the pack's place. Says whether the pack is there, and if so keeps it for the run. */
export const keepPack = script<0 | 1>(`${BASICS}${PINNING}
local name, upload = take(), take()
local pack = '${PACKS}' .. name
if upload ~= '' and call('EXISTS', upload) == 1 and call('RENAMENX', upload, pack) == 0 then call('UNLINK', upload) end
if call('EXISTS', pack) == 0 then return 0 end
if call('PTTL', pack) ~= -1 then call('PEXPIRE', pack, ${KEEP_MS.pack}) end
if call('EXISTS', runKey) == 1 then pin(name) end
return 1
`);

/** What BullMQ does with a stalled job, done at once for every active job but those named. */
export const reclaim = script<null>(`${BASICS}
local queue, alive = '${QUEUE_KEYS}', {}
for _, job in ipairs(cjson.decode(take())) do alive[job] = true end
for _, job in ipairs(call('LRANGE', queue .. 'active', 0, -1)) do
  if not alive[job] then
    call('DEL', queue .. job .. ':lock')
    call('LREM', queue .. 'active', 1, job)
    call('RPUSH', queue .. 'wait', job)
    call('ZADD', queue .. 'marker', 0, '0')
  end
end
`);

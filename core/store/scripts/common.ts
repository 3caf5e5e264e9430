// Lua that the scripts share.
//
// Redis does not roll a script back. So each one makes all its checks before its first write, and a full Redis refuses
// only that first write: it lets a script that has begun to write go on to its end.
import { OWED, PARTS, QUEUE_KEYS, RUNS } from "../keys.js";

/** Arguments are read in order with `take()`. After the two channels comes the task or run that the script is about. */
export const BASICS = `
local call = redis.call
local taken = 0
local function take() taken = taken + 1 return ARGV[taken] end
local news, logChannel, task = take(), take(), take()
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

local function count(series) return tonumber(call('HGET', keys.entries, series) or 0) end
`;

/** Takes the job's id and the activation's token. The task's deduplication key names the one job that may act for it. */
export const FENCE = `
local job, token = take(), take()
if call('GET', '${QUEUE_KEYS}' .. job .. ':lock') ~= token
  or call('GET', '${QUEUE_KEYS}de:' .. task) ~= job
  or call('EXISTS', runKey) == 0 then
  return redis.error_reply('LEASELOST the task has moved on')
end

local function standing()
  for _, id in ipairs(lineageOf(task)) do
    local reason = call('HGET', keys.cancelled, id)
    if reason then return { count(task .. '@'), id, reason } end
  end
  return { count(task .. '@') }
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
    local id, content = take(), take()
    if call('HSETNX', keys.blobs, id, content) == 1 then call('ZADD', keys.arrivals, position, id) end
  end
end

local function takeMail(write, at)
  local recipients = {}
  for index = 1, tonumber(take()) do
    local to, mail = take(), take()
    local head = '{"type":"letter","task":"' .. to .. '","seq":' .. count(to .. '@') .. ',"at":' .. at
    push(to .. '@', head .. ',"mail":' .. mail .. '}')
    call('PUBLISH', news, 'mail ' .. to)
    recipients[index] = to
  end
  if #recipients > 0 then call('HSET', '${OWED}', write, table.concat(recipients, ' ')) end
end
`;

/** Pages are bounded, so that reading a long log never holds Redis up. */
export const READING = `
local PAGE = 1000
local function page(size, fieldAt)
  local entries, bytes = {}, 0
  while #entries < math.min(size, PAGE) and bytes < 4194304 do
    local json = call('HGET', keys.entries, fieldAt(#entries))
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

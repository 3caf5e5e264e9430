// The budget ledger: a hash of `<task> <column>`. Money is in whole nanodollars, so that sums are exact.
//
// Limits:                     maxUsd, maxSteps, maxTasks
// For a task and all beneath: usd, steps, tasks, heldUsd, heldSteps
// The task's own:             ownUsd, ownSteps (its reservation), admitted
import { script } from "../link.js";
import { BASICS, FENCE } from "./common.js";

export const LEDGER = `
local function read(id, column) return tonumber(call('HGET', keys.ledger, id .. ' ' .. column)) end
local function total(id, column) return read(id, column) or 0 end
local function whole(number) return string.format('%.0f', number) end

local function add(id, column, amount)
  if amount == 0 then return end
  for _, above in ipairs(lineageOf(id)) do call('HINCRBY', keys.ledger, above .. ' ' .. column, whole(amount)) end
end

local ledger = {}

function ledger.hold(id, usd, steps)
  local oldUsd, oldSteps = total(id, 'ownUsd'), total(id, 'ownSteps')
  if usd == oldUsd and steps == oldSteps then return end
  call('HSET', keys.ledger, id .. ' ownUsd', whole(usd), id .. ' ownSteps', steps)
  add(id, 'heldUsd', usd - oldUsd)
  add(id, 'heldSteps', steps - oldSteps)
end

function ledger.settle(id, usd, answered)
  add(id, 'usd', usd)
  if answered then add(id, 'steps', total(id, 'ownSteps')) end
  ledger.hold(id, 0, 0)
end

function ledger.limit(id, limits)
  for _, column in ipairs({ 'maxUsd', 'maxSteps', 'maxTasks' }) do
    if limits[column] then call('HSET', keys.ledger, id .. ' ' .. column, whole(limits[column]))
    else call('HDEL', keys.ledger, id .. ' ' .. column) end
  end
end

function ledger.admit(id, child)
  if call('HSETNX', keys.ledger, child .. ' admitted', 1) == 1 then add(id, 'tasks', 1) end
end

local function book(postings)
  for _, posting in ipairs(postings) do ledger[posting[1]](unpack(posting, 2)) end
end
`;

export type ReserveReply =
  | ["granted", maxTokens: number, usd: number, usdLeft: number, stepsLeft: number]
  | ["spent", of: "usd" | "steps", task: string, limit: number]
  | ["crowded"]
  | ["cooling", until: string];

/** It replaces what the task holds, so sending it twice is harmless. What is left is -1 where there is no limit. */
export const reserve = script<ReserveReply>(`${BASICS}${FENCE}${LEDGER}
local coolDown, now = take(), tonumber(take())
local input, price, least = tonumber(take()), tonumber(take()), tonumber(take())
local tokens, steps = tonumber(take()), tonumber(take())
local function refuse(reply) ledger.hold(task, 0, 0) return reply end

local usdLeft, stepsLeft, usdFree, stepsFree = math.huge, math.huge, math.huge, math.huge
for _, id in ipairs(lineageOf(task)) do
  local maxUsd, maxSteps = read(id, 'maxUsd'), read(id, 'maxSteps')
  if maxUsd then
    local left = maxUsd - total(id, 'usd')
    if left < input + least * price then return refuse({ 'spent', 'usd', id, maxUsd }) end
    usdLeft = math.min(usdLeft, left)
    usdFree = math.min(usdFree, left - total(id, 'heldUsd') + total(task, 'ownUsd'))
  end
  if maxSteps then
    local left = math.max(0, maxSteps - total(id, 'steps'))
    if left < steps then return refuse({ 'spent', 'steps', id, maxSteps }) end
    stepsLeft = math.min(stepsLeft, left)
    stepsFree = math.min(stepsFree, left - total(id, 'heldSteps') + total(task, 'ownSteps'))
  end
end

local cooling = call('GET', coolDown)
if cooling and tonumber(cooling) > now then return refuse({ 'cooling', cooling }) end

if price > 0 then tokens = math.min(tokens, math.floor((usdLeft - input) / price)) end
local usd = math.min(usdLeft, math.ceil(input + tokens * price))
if usd > usdFree or (steps > 0 and steps > stepsFree) then return refuse({ 'crowded' }) end

ledger.hold(task, usd, steps)
local function finite(left) return left == math.huge and -1 or left end
return { 'granted', tokens, usd, finite(usdLeft), finite(stepsLeft) }
`);

export const admit = script<[task: string, cap: number] | []>(`${BASICS}${FENCE}${LEDGER}
local child = take()
if read(child, 'admitted') then return {} end
for _, id in ipairs(lineageOf(task)) do
  local cap = read(id, 'maxTasks')
  if cap and total(id, 'tasks') >= cap then return { id, cap } end
end
ledger.admit(task, child)
return {}
`);

/** A cool-down only ever grows. */
export const coolDown = script<null>(`${BASICS}
local key, ends, ms = take(), take(), take()
if tonumber(ends) > tonumber(call('GET', key) or 0) then call('SET', key, ends, 'PX', ms) end
`);

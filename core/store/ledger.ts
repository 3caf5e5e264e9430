// The budget ledger: a hash of `<task> <column>`. Money is in whole nanodollars, so that sums are exact.
//
// Limits:                     maxUsd, maxSteps, maxTasks
// For a task and all beneath: usd, steps, tasks, heldUsd, heldSteps
// The task's own:             ownUsd, ownSteps (its reservation), admitted (it is counted in `tasks`)

import type { LogEntry } from "../protocol/events.js";
import type { MoneyCeilings } from "../protocol/fleet.js";
import { type Argument, script } from "./connection.js";
import { coolDownKey } from "./keys.js";
import { BASICS, FENCE } from "./lua.js";
import { SPENDING } from "./spending.js";
import type { Reservation, ReservationRequest } from "./store.js";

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

function ledger.countChild(id, child)
  if call('HSETNX', keys.ledger, child .. ' admitted', 1) == 1 then add(id, 'tasks', 1) end
end

local function book(postings)
  for _, posting in ipairs(postings) do ledger[posting[1]](unpack(posting, 2)) end
end
`;

type ReserveReply =
  | ["granted", maxTokens: number, usd: number, usdLeft: number, stepsLeft: number]
  | ["spent", of: "usd" | "steps", task: string, limit: number]
  | ["ceiling", of: keyof MoneyCeilings, limit: number]
  | ["crowded"]
  | ["cooling", until: string];

/** It replaces what the task holds, so sending it twice is harmless. What is left is -1 where there is no limit. */
export const reserve = script<ReserveReply>(`${BASICS}${FENCE}${LEDGER}${SPENDING}
local coolDown, now = take(), tonumber(take())
local input, price, least = tonumber(take()), tonumber(take()), tonumber(take())
local tokens, steps = tonumber(take()), tonumber(take())
local stretched, share = tonumber(take()), tonumber(take())
local perRun, perDay = tonumber(take()), tonumber(take())
local function hold(usd, count) ledger.hold(task, usd, count) fleet.hold(task, usd) end
local function refuse(reply) hold(0, 0) return reply end

local usdLeft, stepsLeft, usdFree, stepsFree = math.huge, math.huge, math.huge, math.huge
local function affords(left, heldByOthers)
  usdLeft, usdFree = math.min(usdLeft, left), math.min(usdFree, left - heldByOthers)
  return left >= input + least * price
end
local function within(id, maxUsd)
  return affords(maxUsd - total(id, 'usd'), total(id, 'heldUsd') - total(task, 'ownUsd'))
end

if perRun and not within(run, perRun) then return refuse({ 'ceiling', 'perRun', perRun }) end
if perDay and not affords(perDay - fleet.spent(now), fleet.heldBesides(task)) then
  return refuse({ 'ceiling', 'perDay', perDay })
end
for _, id in ipairs(lineageOf(task)) do
  local maxUsd, maxSteps = read(id, 'maxUsd'), read(id, 'maxSteps')
  if maxUsd and not within(id, maxUsd) then return refuse({ 'spent', 'usd', id, maxUsd }) end
  if maxSteps then
    local left = math.max(0, maxSteps - total(id, 'steps'))
    if left < steps then return refuse({ 'spent', 'steps', id, maxSteps }) end
    stepsLeft = math.min(stepsLeft, left)
    stepsFree = math.min(stepsFree, left - total(id, 'heldSteps') + total(task, 'ownSteps'))
  end
end

local cooling = call('GET', coolDown)
if cooling and tonumber(cooling) > now then return refuse({ 'cooling', cooling }) end

if price > 0 then stretched = math.min(stretched, math.floor((usdFree * share - input) / price)) end
tokens = math.max(tokens, stretched)
if price > 0 then tokens = math.min(tokens, math.floor((usdLeft - input) / price)) end
local usd = math.min(usdLeft, math.ceil(input + tokens * price))
if usd > usdFree or (steps > 0 and steps > stepsFree) then return refuse({ 'crowded' }) end

hold(usd, steps)
local function finite(left) return left == math.huge and -1 or left end
return { 'granted', tokens, usd, finite(usdLeft), finite(stepsLeft) }
`);

export const countChild = script<[task: string, cap: number] | []>(`${BASICS}${FENCE}${LEDGER}
local child = take()
if read(child, 'admitted') then return {} end
for _, id in ipairs(lineageOf(task)) do
  local cap = read(id, 'maxTasks')
  if cap and total(id, 'tasks') >= cap then return { id, cap } end
end
ledger.countChild(task, child)
return {}
`);

/** A cool-down only ever grows. */
export const coolDown = script<null>(`${BASICS}
local key, ends, ms = take(), take(), take()
if tonumber(ends) > tonumber(call('GET', key) or 0) then call('SET', key, ends, 'PX', ms) end
`);

const NANO = 1e9;
export const toUsd = (nanodollars: number): number => nanodollars / NANO;

/** Whatever would stop a script halfway is refused here, before it starts. */
function amount(value: number): number {
  if (!(value >= 0 && value <= Number.MAX_SAFE_INTEGER)) throw new RangeError(`The ledger cannot hold ${value}.`);
  return value;
}
const toNano = (usd: number) => amount(Math.round(usd * NANO));
const cap = (limit: number | undefined, scale = 1) =>
  limit === undefined ? undefined : amount(Math.min(Math.round(limit * scale), Number.MAX_SAFE_INTEGER));

/** A function of the Lua ledger, and its arguments. */
export type Posting =
  | ["limit", task: string, { maxUsd?: number; maxSteps?: number; maxTasks?: number }]
  | ["hold", task: string, usd: number, steps: number]
  | ["settle", task: string, usd: number, answered: boolean]
  | ["countChild", task: string, child: string];

export function postingsOf(entry: LogEntry): Posting[] {
  switch (entry.type) {
    case "turn.started": {
      const { usd, steps, tasks } = entry.budget;
      return [["limit", entry.task, { maxUsd: cap(usd, NANO), maxSteps: cap(steps), maxTasks: cap(tasks) }]];
    }
    case "model.responded":
    case "model.failed":
      return [["settle", entry.task, toNano(entry.usd), entry.type === "model.responded"]];
    case "turn.stopped":
      return [["hold", entry.task, 0, 0]];
    default:
      return [];
  }
}

/** For a run that is restored: also what `reserve` and `countChild` had booked. */
export function replayedPostingsOf(entry: LogEntry): Posting[] {
  if (entry.type === "model.requested") {
    return [["hold", entry.task, toNano(entry.reservedUsd), entry.purpose === "step" ? 1 : 0]];
  }
  if (entry.type === "subagent.started" && !entry.planned) return [["countChild", entry.task, entry.child]];
  return postingsOf(entry);
}

export const reserveArguments = (request: ReservationRequest, { perRun, perDay }: MoneyCeilings): Argument[] => [
  coolDownKey(request.account),
  Date.now(),
  toNano(request.inputUsd),
  amount(Number((request.usdPerOutputToken * NANO).toPrecision(12))),
  amount(Math.min(request.minTokens, request.maxTokens)),
  amount(request.maxTokens),
  request.step ? 1 : 0,
  amount(request.stretch?.tokens ?? 0),
  amount(request.stretch?.share ?? 1),
  cap(perRun, NANO) ?? "",
  cap(perDay, NANO) ?? "",
];

export function reservationOf(reply: ReserveReply): Reservation {
  switch (reply[0]) {
    case "granted": {
      const [kind, maxTokens, usd, usdLeft, stepsLeft] = reply;
      const left = { ...(usdLeft >= 0 && { usdLeft: toUsd(usdLeft) }), ...(stepsLeft >= 0 && { stepsLeft }) };
      return { kind, maxTokens, usd: toUsd(usd), ...left };
    }
    case "spent": {
      const [kind, of, task, limit] = reply;
      return { kind, of, task, limit: of === "usd" ? toUsd(limit) : limit };
    }
    case "ceiling":
      return { kind: "ceiling", of: reply[1], limit: toUsd(reply[2]) };
    case "crowded":
      return { kind: "crowded" };
    case "cooling":
      return { kind: "cooling", until: Number(reply[1]) };
  }
}

// Shares the workers' slots between runs. A free slot goes to the run that holds the fewest, and equals take turns.
//
// Each run has a lane: two neighbouring priorities, the first for its tasks under way and the second for its new ones.
// BullMQ's sorted set is thus grouped by run, with no index to keep beside it. Like queue.ts, this reads BullMQ's keys.
import { createHash } from "node:crypto";
import { runOf } from "../protocol/ids.js";
import { type Connection, script } from "./connection.js";
import { QUEUE_KEYS } from "./keys.js";
import type { Share } from "./store.js";

/** BullMQ's priorities run from 1 to just under twice this. Two runs in a million fall in one lane, and have one share. */
const LANES = 2 ** 20;

const laneOf = (run: string): number => 1 + (createHash("sha1").update(run).digest().readUInt32BE() % (LANES - 1));

export const priorityOf = (task: string, isNew: boolean): number => 2 * laneOf(runOf(task)) + Number(isNew);

/** A job's score is its priority times 2^32, plus a counter. `turn` is the lane that was served last. */
const SHARES = `
local call, queue, WIDTH = redis.call, '${QUEUE_KEYS}', 2 ^ 33
local function score(lane) return string.format('%.0f', lane * WIDTH) end

local function waitingLanes()
  local lanes, from = {}, 0
  while true do
    local first = call('ZRANGEBYSCORE', queue .. 'prioritized', score(from), '+inf', 'WITHSCORES', 'LIMIT', 0, 1)
    if #first == 0 then return lanes end
    local lane = math.floor(tonumber(first[2]) / WIDTH)
    lanes[#lanes + 1] = { id = lane, job = first[1] }
    from = lane + 1
  end
end

local function slotsByLane()
  local slots = {}
  for _, job in ipairs(call('LRANGE', queue .. 'active', 0, -1)) do
    local lane = math.floor(tonumber(call('HGET', queue .. job, 'priority') or 0) / 2)
    slots[lane] = (slots[lane] or 0) + 1
  end
  return slots
end

local function sortByTurn(lanes, slots)
  local turn = tonumber(call('HGET', queue .. 'meta', 'turn') or 0)
  local function rank(lane) return (slots[lane.id] or 0) * ${LANES} + (lane.id - turn - 1) % ${LANES} end
  table.sort(lanes, function(one, other) return rank(one) < rank(other) end)
end
`;

/** BullMQ takes from `wait` before all else, so that is where the chosen job goes. */
const choose = script<null>(`${SHARES}
if call('LLEN', queue .. 'wait') > 0 then return end
local lanes = waitingLanes()
if #lanes == 0 then return end
if #lanes > 1 then sortByTurn(lanes, slotsByLane()) end
call('HSET', queue .. 'meta', 'turn', lanes[1].id)
call('ZREM', queue .. 'prioritized', lanes[1].job)
call('LPUSH', queue .. 'wait', lanes[1].job)
`);

type Row = [lane: number, slots: number, queued: number];

const read = script<[waiting: Row[], others: Row[]]>(`${SHARES}
local lanes, slots, waiting, others = waitingLanes(), slotsByLane(), {}, {}
sortByTurn(lanes, slots)
for index, lane in ipairs(lanes) do
  local queued = call('ZCOUNT', queue .. 'prioritized', score(lane.id), '(' .. score(lane.id + 1))
  waiting[index], slots[lane.id] = { lane.id, slots[lane.id] or 0, queued }, nil
end
for lane, count in pairs(slots) do others[#others + 1] = { lane, count, 0 } end
return { waiting, others }
`);

/** Puts the job whose turn it is at the head of the queue. */
export const chooseNextJob = (connection: Connection): Promise<null> => connection.run(choose, []);

/** How the slots are shared at one moment. */
export class Shares {
  private constructor(
    /** In the order in which they get slots. */
    private readonly waiting: Row[],
    private readonly others: Row[],
  ) {}

  static async read(connection: Connection): Promise<Shares> {
    return new Shares(...(await connection.run(read, [])));
  }

  get queued(): number {
    return this.waiting.reduce((sum, [, , queued]) => sum + queued, 0);
  }

  of(run: string): Share {
    const lane = laneOf(run);
    const ahead = this.waiting.findIndex(([id]) => id === lane);
    const [, slots = 0, queued = 0] = this.waiting[ahead] ?? this.others.find(([id]) => id === lane) ?? [];
    return { slots, queued, ...(ahead >= 0 && { ahead }) };
  }

  /** Whether a run waits with at least two slots fewer. With one fewer, the two would only swap places. */
  hasTooMany(run: string): boolean {
    const [, fewest = Number.POSITIVE_INFINITY] = this.waiting[0] ?? [];
    return this.of(run).slots >= fewest + 2;
  }
}

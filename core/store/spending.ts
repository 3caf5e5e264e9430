// What the whole fleet spends in a day, in nanodollars. Every worker counts, whether or not it has a ceiling.
import { DAY_MS } from "../util/time.js";
import type { Connection } from "./connection.js";
import { HELD, SPENT } from "./keys.js";

/** Days are those of UTC. A call belongs to the day on which it ends, and counts as held until then. */
export const SPENDING = `
local fleet = {}
local function dayKey(at) return '${SPENT}' .. math.floor(at / ${DAY_MS}) end

function fleet.spent(at) return tonumber(call('GET', dayKey(at)) or 0) end

function fleet.heldBesides(id)
  local usd = -tonumber(call('HGET', '${HELD}', id) or 0)
  for _, one in ipairs(call('HVALS', '${HELD}')) do usd = usd + tonumber(one) end
  return usd
end

function fleet.hold(id, usd)
  if usd > 0 then call('HSET', '${HELD}', id, string.format('%.0f', usd)) else call('HDEL', '${HELD}', id) end
end

function fleet.settle(id, usd, at)
  fleet.hold(id, 0)
  if usd == 0 then return end
  call('INCRBY', dayKey(at), string.format('%.0f', usd))
  call('PEXPIRE', dayKey(at), ${2 * DAY_MS})
end

function fleet.book(postings, at)
  for _, posting in ipairs(postings) do
    if posting[1] == 'settle' then fleet.settle(posting[2], posting[3], at) end
    if posting[1] == 'hold' then fleet.hold(posting[2], posting[3]) end
  end
end

-- The call may have been made, so it is charged its worst case.
function fleet.abandon(id, at)
  local usd = call('HGET', '${HELD}', id)
  if usd then fleet.settle(id, tonumber(usd), at) end
end
`;

export const spentToday = async (connection: Connection): Promise<number> =>
  Number(await connection.call((redis) => redis.get(SPENT + Math.floor(Date.now() / DAY_MS))));

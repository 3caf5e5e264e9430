// Whole runs: storing, finding and removing them.
import { nanoid } from "nanoid";
import type { LogEntry } from "../protocol/events.js";
import { RunId } from "../protocol/ids.js";
import { Run } from "../protocol/run.js";
import { messageOf } from "../util/errors.js";
import { fieldsOf } from "./blobs.js";
import { type Connection, script } from "./connection.js";
import { FETCHED, JOBS, KEEP_MS, PENDING_WAKES, RELEASED, RUNS, runKey, UPLOADS } from "./keys.js";
import { LEDGER, type Posting, replayedPostingsOf } from "./ledger.js";
import { seriesOf } from "./log.js";
import { BASICS, Batch, WRITING } from "./lua.js";
import { PINNING } from "./packs.js";
import { DROPPING } from "./queue.js";
import { SPENDING } from "./spending.js";
import { type Replacement, StoreDamaged } from "./store.js";

const RELEASED_MS = 7 * 24 * 3_600_000;

/** A run's unfinished uploads are listed, so that one that was cut off, or that a rewind brought back, goes with the run. */
const STAGING = `
local stages = '${UPLOADS}' .. run

local function dropStage(stage)
  for _, key in pairs(keysAt(stage)) do call('UNLINK', key) end
  call('DEL', stage)
  call('SREM', stages, stage)
end
`;

/**
 * One numbered batch of a run. Batches gather under keys that expire, and the last, which brings the run itself, moves
 * them into place. So a run appears whole or not at all. Returns 0 if the run is there already, unless it is to replace that.
 */
const load = script<0 | 1>(`${BASICS}${WRITING}${LEDGER}${PINNING}${STAGING}
local copy, batch, replacing, wakes = take(), tonumber(take()), take() == '1', take()
local stage = '${UPLOADS}' .. copy
local json, packs, postings = take(), cjson.decode(take()), cjson.decode(take())
local final = keys
keys = keysAt(stage)
if call('EXISTS', runKey) == 1 and (not replacing or call('HGET', runKey, 'copy') == copy) then
  dropStage(stage)
  return 0
end
local done = tonumber(call('GET', stage) or 0)
if batch < done then return 1 end
if batch > done then return redis.error_reply('REWOUND a part of the run was lost while it was being stored') end

call('SET', stage, batch + 1, 'PX', ${KEEP_MS.upload})
takeBlobs()
for _ = 1, tonumber(take()) do push(take(), take()) end
book(postings)
if json == '' then
  for _, key in pairs(keys) do call('PEXPIRE', key, ${KEEP_MS.upload}) end
  call('SADD', stages, stage)
  call('PEXPIRE', stages, ${KEEP_MS.upload})
  return 1
end

for name, key in pairs(keys) do
  call('UNLINK', final[name])
  if call('EXISTS', key) == 1 then
    call('PERSIST', key)
    call('RENAME', key, final[name])
  end
end
dropStage(stage)
call('HSET', runKey, 'run', json, 'copy', copy)
call('HDEL', '${RELEASED}', run)
if wakes ~= '' then call('HSET', '${PENDING_WAKES}', copy, wakes) end
for _, name in ipairs(packs) do pin(name) end
call('PUBLISH', logChannel .. run, '')
return 1
`);

/**
 * The run's jobs go in the same step as the run, or a wake for the run restored could fall on a job about to be removed.
 * An activation under way keeps its job, which goes when it returns.
 */
const remove = script<0 | 1>(`${BASICS}${PINNING}${STAGING}${DROPPING}${SPENDING}
local length, at = tonumber(take()), take()
if call('LLEN', keys.log) > length then return 0 end
if call('HEXISTS', runKey, 'fetched') == 1 then call('SET', '${FETCHED}' .. run, length, 'PX', ${KEEP_MS.fetched}) end
call('HDEL', '${RELEASED}', run)
for _, field in ipairs(call('HKEYS', runKey)) do
  if string.sub(field, 1, 5) == 'pack ' then unpin(string.sub(field, 6)) end
end
call('UNLINK', runKey)
for _, key in pairs(keys) do call('UNLINK', key) end
for _, stage in ipairs(call('SMEMBERS', stages)) do dropStage(stage) end

local pending = call('HGETALL', '${PENDING_WAKES}')
for index = 1, #pending, 2 do
  if startsWith(pending[index + 1], run) then call('HDEL', '${PENDING_WAKES}', pending[index]) end
end
for _, id in ipairs(call('SMEMBERS', runKey .. '${JOBS}')) do
  dropJob(id)
  fleet.abandon(id, at)
end
call('UNLINK', runKey .. '${JOBS}')
return 1
`);

const markFetched = script<null>(`${BASICS}
if call('EXISTS', runKey) == 1 then call('HSET', runKey, 'fetched', 1) end
`);

type BlobSource = Iterable<[string, Buffer]> | AsyncIterable<[string, Buffer]>;

/** Does nothing if the run is there already, unless it is a `replacement`. A small run takes one round trip. */
export async function loadRun(
  connection: Connection,
  run: Run,
  log: LogEntry[],
  source: BlobSource,
  replacement?: Replacement,
): Promise<void> {
  const upload = nanoid();
  const packs = JSON.stringify(run.base.packs.map(({ name }) => name));
  const [blobs, entries] = [new Batch(), new Batch()];
  const postings: Posting[] = [];
  const replacing = [replacement ? 1 : 0, replacement?.wake.join(" ") ?? ""];
  let sent = 0;
  const send = (json = "") => {
    const booked = JSON.stringify(postings.splice(0));
    return connection.run(load, [
      run.id,
      upload,
      sent++,
      ...replacing,
      json,
      packs,
      booked,
      ...blobs.take(),
      ...entries.take(),
    ]);
  };

  for await (const [id, content] of source) {
    for (const field of fieldsOf(id, content)) {
      blobs.add(...field);
      if (blobs.full && !(await send())) return;
    }
  }
  for (const entry of log) {
    entries.add(seriesOf(entry), JSON.stringify(entry));
    postings.push(...replayedPostingsOf(entry));
    if (entries.full && !(await send())) return;
  }
  await send(JSON.stringify(run));
}

export async function findRun(connection: Connection, id: string): Promise<Run | undefined> {
  const json = await connection.call((redis) => redis.hget(runKey(id), "run"));
  if (json === null) return undefined;
  const run = parseRun(json);
  if (run.id !== id || run.root.id !== id)
    throw new StoreDamaged(`What Redis holds as the run ${id} names another run.`);
  return run;
}

function parseRun(json: string): Run {
  try {
    return Run.parse(JSON.parse(json));
  } catch (error) {
    throw new StoreDamaged(`Redis holds an invalid run (${messageOf(error)}).`);
  }
}

export async function listRuns(connection: Connection): Promise<string[]> {
  const ids = new Set<string>();
  let cursor = "0";
  do {
    const [next, keys] = await connection.call((redis) =>
      redis.scan(cursor, "MATCH", runKey("????????"), "COUNT", 1000),
    );
    for (const key of keys) ids.add(key.slice(RUNS.length));
    cursor = next;
  } while (cursor !== "0");
  return [...ids].sort();
}

export const removeRun = async (connection: Connection, run: string, length: number): Promise<boolean> =>
  (await connection.run(remove, [RunId.parse(run), length, Date.now()])) === 1;

export async function markRunFetched(connection: Connection, run: string): Promise<void> {
  await connection.run(markFetched, [RunId.parse(run)]);
}

export const fetchedLength = async (connection: Connection, run: string): Promise<number> =>
  Number(await connection.call((redis) => redis.get(FETCHED + run)));

export async function releaseRun(connection: Connection, run: string, length: number): Promise<void> {
  await connection.call((redis) => redis.hset(RELEASED, run, `${length} ${Date.now() + RELEASED_MS}`));
}

/** A run that has grown since its release holds work that is in no archive, so it stays. */
export async function removeReleased(connection: Connection): Promise<void> {
  for (const [run, value] of Object.entries(await connection.call((redis) => redis.hgetall(RELEASED)))) {
    const [length = 0, due = Number.POSITIVE_INFINITY] = value.split(" ").map(Number);
    if (due <= Date.now() && !(await removeRun(connection, run, length)))
      await connection.call((redis) => redis.hdel(RELEASED, run));
  }
}

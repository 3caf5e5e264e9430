// Whole runs: storing, finding and removing them.
import { nanoid } from "nanoid";
import type { LogEntry } from "../protocol/events.js";
import { RunId } from "../protocol/ids.js";
import { Run } from "../protocol/run.js";
import { Batch } from "./batches.js";
import { RELEASED, RUNS, runKey } from "./keys.js";
import { type Posting, replayedPostingsOf } from "./ledger.js";
import type { Link } from "./link.js";
import { seriesOf } from "./log.js";
import { load, remove } from "./scripts/runs.js";

const RELEASED_MS = 7 * 24 * 3_600_000;

type BlobSource = Iterable<[string, Buffer]> | AsyncIterable<[string, Buffer]>;

/** Does nothing if the run is there already. A small run takes one round trip. */
export async function loadRun(link: Link, run: Run, log: LogEntry[], source: BlobSource): Promise<void> {
  const upload = nanoid();
  const packs = JSON.stringify(run.base.packs.map(({ name }) => name));
  const [blobs, entries] = [new Batch(), new Batch()];
  const postings: Posting[] = [];
  let sent = 0;
  const send = (json = "") => {
    const booked = JSON.stringify(postings.splice(0));
    return link.run(load, [run.id, upload, sent++, json, packs, booked, ...blobs.take(), ...entries.take()]);
  };

  for await (const [id, content] of source) {
    blobs.add(id, content);
    if (blobs.full && !(await send())) return;
  }
  for (const entry of log) {
    entries.add(seriesOf(entry), JSON.stringify(entry));
    postings.push(...replayedPostingsOf(entry));
    if (entries.full && !(await send())) return;
  }
  await send(JSON.stringify(run));
}

export async function findRun(link: Link, id: string): Promise<Run | undefined> {
  const json = await link.call((redis) => redis.hget(runKey(id), "run"));
  if (json === null) return undefined;
  const run = Run.parse(JSON.parse(json));
  if (run.id !== id || run.root.id !== id) throw new Error(`What Redis holds as the run ${id} names another run.`);
  return run;
}

export async function listRuns(link: Link): Promise<string[]> {
  const ids = new Set<string>();
  let cursor = "0";
  do {
    const [next, keys] = await link.call((redis) => redis.scan(cursor, "MATCH", runKey("????????"), "COUNT", 1000));
    for (const key of keys) ids.add(key.slice(RUNS.length));
    cursor = next;
  } while (cursor !== "0");
  return [...ids].sort();
}

export const removeRun = async (link: Link, run: string, length: number): Promise<boolean> =>
  (await link.run(remove, [RunId.parse(run), length])) === 1;

export async function releaseRun(link: Link, run: string, length: number): Promise<void> {
  await link.call((redis) => redis.hset(RELEASED, run, `${length} ${Date.now() + RELEASED_MS}`));
}

/** A run that has grown since its release holds work that is in no archive, so it stays. */
export async function removeReleased(link: Link): Promise<void> {
  for (const [run, terms] of Object.entries(await link.call((redis) => redis.hgetall(RELEASED)))) {
    const [length = 0, due = Number.POSITIVE_INFINITY] = terms.split(" ").map(Number);
    if (due <= Date.now() && !(await removeRun(link, run, length)))
      await link.call((redis) => redis.hdel(RELEASED, run));
  }
}

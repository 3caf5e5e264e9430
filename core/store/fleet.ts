// Who and what is in a shared Redis. All of this only reads.
import { WorkerProfile } from "../protocol/fleet.js";
import type { Connection } from "./connection.js";
import { PARTS, runKey } from "./keys.js";
import { toUsd } from "./ledger.js";
import { busySlots } from "./queue.js";
import { Shares } from "./shares.js";
import { spentToday } from "./spending.js";
import type { Fleet, FleetWorker } from "./store.js";

/** A channel lasts exactly as long as its subscriber's connection, so a profile in its name is never stale. */
export const profileChannel = ({ channels }: Connection, profile: WorkerProfile): string =>
  channels.profile + JSON.stringify(profile);

export async function readFleet(connection: Connection): Promise<Fleet> {
  const [workers, shares, spent] = await Promise.all([
    listWorkers(connection),
    Shares.read(connection),
    spentToday(connection),
  ]);
  return { workers, queued: shares.queued, usdToday: toUsd(spent), shareOf: (run) => shares.of(run) };
}

async function listWorkers(connection: Connection): Promise<FleetWorker[]> {
  const prefix = connection.channels.profile;
  const [channels, busy] = await Promise.all([
    connection.call((redis) => redis.pubsub("CHANNELS", `${prefix}*`)),
    busySlots(connection),
  ]);
  return channels
    .flatMap((channel) => parseProfile(String(channel).slice(prefix.length)) ?? [])
    .map((profile) => ({ ...profile, busy: busy.filter((name) => name === profile.name).length }))
    .sort((a, b) => a.startedAt - b.startedAt);
}

function parseProfile(json: string): WorkerProfile | undefined {
  try {
    return WorkerProfile.parse(JSON.parse(json));
  } catch {
    return undefined;
  }
}

export const spentBy = async (connection: Connection, run: string): Promise<number> =>
  toUsd(Number(await connection.call((redis) => redis.hget(runKey(run) + PARTS.ledger, `${run} usd`))));

export async function subscribersOf(connection: Connection, channel: string): Promise<number> {
  const [, count] = await connection.call((redis) => redis.pubsub("NUMSUB", channel));
  return Number(count);
}

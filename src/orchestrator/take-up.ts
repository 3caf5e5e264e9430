// Becomes the host of a run that has none: one that ended, whose host died, or whose archive came from elsewhere.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import type { Run } from "../core/run.js";
import type { Repo } from "../sandbox/git/repo.js";
import { restoreBase } from "../sandbox/git/snapshot.js";
import type { Store } from "../store/store.js";
import type { Archive } from "./archive/archive.js";
import { Claim, formerHost } from "./archive/claim.js";
import { Host } from "./host.js";
import { sendPacks } from "./launch.js";
import { Recorder } from "./recorder.js";
import { type Found, repoOf } from "./runs.js";
import type { Site } from "./site.js";
import { type Action, asksForWork, perform } from "./steer.js";
import { type Crew, openVenue, type Venue } from "./venue.js";

export interface Means {
  /** The shared Redis that the user named for this command, and the one of their environment. */
  redis?: string;
  usualRedis?: string;
  crew(run: Run): Promise<Crew>;
}

/** Undefined if another process got there first. */
export async function takeUp(site: Site, found: Found, action: Action, means: Means): Promise<Host | undefined> {
  const { archive, record } = found;
  archive.prepare();
  const claim = await Claim.take(archive);
  if (!claim) return undefined;
  let [venue, crew]: [Venue?, Crew?] = [];
  try {
    const repo = await repoOf(site, found);
    const run = await relocated(site, repo, record.run);
    const recorder = new Recorder(archive, run);
    const { view } = recorder;
    const address = addressFor(archive, action, means);
    const onlyLands = action.kind === "resume" && view.over && view.root.state === "completed";
    if (address === undefined && asksForWork(action) && !onlyLands) crew = await means.crew(run);
    venue = await openVenue(site, archive, address);
    const { store, shared } = venue;

    await putBack(site, venue, archive, recorder, run);
    const sandbox = shared ? "remote" : (crew?.sandbox ?? record.sandbox);
    archive.saveRecord({ repository: { top: repo.top, commonDir: repo.commonDir }, sandbox, run });
    archive.saveReport(undefined);
    if (asksForWork(action)) {
      archive.cancelled = false;
      await store.pardon(run.id);
    }
    await perform(action, store, archive, view);
    await Promise.all(view.unfinished().map(({ id }) => store.wake(id)));
    await crew?.serve(store);
    claim.publish({ address: venue.address, shared });
    return new Host({ site, archive, claim, repo, run, recorder, venue, crew });
  } catch (error) {
    await crew?.close().catch(() => {});
    await venue?.close({ erase: false }).catch(() => {});
    claim.release();
    throw error;
  }
}

/** A run stays in the Redis that it is in, which may hold steps that the archive lacks. Undefined: a private one. */
function addressFor(archive: Archive, action: Action, { redis, usualRedis }: Means): string | undefined {
  if (existsSync(archive.serverFolder)) return undefined;
  const reach = formerHost(archive)?.reach;
  return redis ?? (reach?.shared ? reach.address : asksForWork(action) ? usualRedis : undefined);
}

/** The run as this machine and this checkout can carry it on. */
async function relocated({ home }: Site, repo: Repo, run: Run): Promise<Run> {
  const host = run.host && {
    checkout: repo.top,
    carried: run.host.carried.filter((path) => existsSync(join(repo.top, path))),
    mounts: run.host.mounts.filter((path) => existsSync(path)),
  };
  return { ...run, base: await restoreBase(repo, home, run.base), host };
}

/** Leaves the run in Redis, with at least all that the archive has. */
async function putBack(site: Site, venue: Venue, archive: Archive, recorder: Recorder, run: Run): Promise<void> {
  const { store, shared } = venue;
  // A Redis that has less than the archive, as one restored from a backup, gives way to it.
  await store.remove(run.id, recorder.view.length - 1);
  const stored = await store.run(run.id);
  if (!shared) await store.reclaim();
  const moved = !shared && !isDeepStrictEqual([stored?.base, stored?.host], [run.base, run.host]);
  if (stored && !moved) return;
  if (stored) await drain(store, recorder);
  if (shared) await sendPacks(site, store, run);
  await store.restore(run, [...archive.journal().read()].flat(), archive.blobs());
}

async function drain(store: Store, recorder: Recorder): Promise<void> {
  for await (const _ of recorder.follow(store, new AbortController().signal)) {
    if (await recorder.withdraw(store)) return;
  }
}

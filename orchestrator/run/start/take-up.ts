// Becomes the host of a run that has none: one that ended, whose host died, or whose archive came from elsewhere.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import type { Repo } from "../../../core/git/repo.js";
import { restoreBase } from "../../../core/git/snapshot.js";
import type { Run } from "../../../core/protocol/run.js";
import type { Store } from "../../../core/store/store.js";
import { UsageError } from "../../../core/util/errors.js";
import type { Archive } from "../archive/archive.js";
import { formerHost, HostClaim } from "../archive/claim.js";
import { type Found, repoOf } from "../archive/runs.js";
import { Host } from "../host/host.js";
import { Recorder } from "../host/recorder.js";
import { causeOf, isFull } from "../host/trouble.js";
import { type Crew, openVenue, type Venue } from "../host/venue.js";
import type { Site } from "../site.js";
import { type Action, asksForWork, ON_REQUEST, perform, setsLimits } from "../steer.js";
import type { RunView } from "../view/run.js";
import { sendPacks } from "./launch.js";

export interface Means {
  /** The shared Redis that the user named for this command, and the one of their environment. */
  redis?: string;
  usualRedis?: string;
  crew(run: Run): Promise<Crew>;
}

/** Undefined if another process got there first. */
export async function takeUp(site: Site, found: Found, asked: Action, means: Means): Promise<Host | undefined> {
  const { archive, record } = found;
  archive.prepare();
  const claim = await HostClaim.take(archive);
  if (!claim) return undefined;
  let [venue, crew]: [Venue?, Crew?] = [];
  let published = false;
  try {
    const repo = await repoOf(site, found);
    const run = await relocated(site, repo, record.run);
    const recorder = new Recorder(archive, run);
    const action: Action = needsOnlyLanding(archive, recorder.view, asked) ? { kind: "attend" } : asked;
    const address = addressFor(site, archive, action, means);
    if (address === undefined && asksForWork(action)) crew = await means.crew(run);
    venue = await openVenue(site, archive, address);

    await putBack(site, venue, archive, recorder, run);
    const sandbox = venue.shared ? "remote" : (crew?.sandbox ?? record.sandbox);
    found.record = archive.saveRecord({ repository: { top: repo.top, commonDir: repo.commonDir }, sandbox, run });
    if (asksForWork(action)) archive.cancelled = false;
    archive.saveReport(undefined);
    claim.publish({ address: venue.address, shared: venue.shared });
    published = true;
    await setGoing(action, venue.store, archive, recorder.view);
    await crew?.serve(venue.store);
    return new Host({ site, archive, claim, repo, run, recorder, venue, crew });
  } catch (error) {
    await crew?.close().catch(() => {});
    await venue?.close({ erase: false }).catch(() => {});
    if (published) claim.leave(causeOf(error, site.home));
    else claim.release();
    throw isFull(error) ? new UsageError(causeOf(error, site.home)) : error;
  }
}

/** Whether a run that is asked to resume came to its end and left Redis, and its host did not live to land it. */
function needsOnlyLanding(archive: Archive, view: RunView, action: Action): boolean {
  if (action.kind !== "resume" || setsLimits(action.budget) || archive.finished || !view.over) return false;
  return !existsSync(archive.serverFolder) && !formerHost(archive)?.reach?.shared;
}

/** A run stays in the Redis that it is in, which may hold steps that the archive lacks. Undefined: a private one. */
function addressFor({ notify }: Site, archive: Archive, action: Action, means: Means): string | undefined {
  if (existsSync(archive.serverFolder)) {
    if (means.redis) notify("This run was interrupted in its private Redis, so it carries on there.");
    return undefined;
  }
  const reach = formerHost(archive)?.reach;
  return means.redis ?? (reach?.shared ? reach.address : asksForWork(action) ? means.usualRedis : undefined);
}

async function setGoing(action: Action, store: Store, archive: Archive, view: RunView): Promise<void> {
  if (archive.cancelled) await store.cancel(archive.id, ON_REQUEST);
  else if (asksForWork(action)) await store.clearCancellation(archive.id);
  await perform(action, store, archive, view);
  await Promise.all(view.unfinished().map(({ id }) => store.wake(id)));
}

/** The run as this machine and this checkout can carry it on. */
async function relocated({ home }: Site, repo: Repo, run: Run): Promise<Run> {
  const local = run.local && {
    checkout: repo.top,
    carried: run.local.carried.filter((path) => existsSync(join(repo.top, path))),
    mounts: run.local.mounts.filter((path) => existsSync(path)),
  };
  return { ...run, base: await restoreBase(repo, home, run.base), local };
}

/** Leaves the run in Redis, with at least all that the archive has. */
async function putBack(site: Site, venue: Venue, archive: Archive, recorder: Recorder, run: Run): Promise<void> {
  const { store, shared } = venue;
  // A Redis that has less than the archive, as one restored from a backup, gives way to it.
  await store.remove(run.id, recorder.view.length - 1);
  const stored = await store.run(run.id);
  if (!shared) await store.reclaim();
  const moved = !shared && !isDeepStrictEqual([stored?.base, stored?.local], [run.base, run.local]);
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

// Starts a new run. Redis, the draft and the worker get ready side by side, and a failure of any leaves nothing behind.

import { checkTravelSize } from "../../../core/git/snapshot.js";
import { newRunId } from "../../../core/protocol/ids.js";
import type { Run } from "../../../core/protocol/run.js";
import { packFile } from "../../../core/protocol/run.js";
import type { Store } from "../../../core/store/store.js";
import { codeOf, UsageError } from "../../../core/util/errors.js";
import { Archive } from "../archive/archive.js";
import { HostClaim } from "../archive/claim.js";
import type { Found } from "../archive/runs.js";
import { Host } from "../host/host.js";
import { Recorder } from "../host/recorder.js";
import { causeOf, isFull } from "../host/trouble.js";
import { type Crew, openVenue } from "../host/venue.js";
import type { Site } from "../site.js";
import type { Draft } from "./draft.js";

export interface Launched {
  found: Found;
  host: Host;
}

export interface Launch {
  draft(id: string): Promise<Draft>;
  /** A shared Redis, or else the worker that serves a private one. */
  where: { redis: string } | { crew(): Promise<Crew> };
}

export async function launch(site: Site, { draft, where }: Launch): Promise<Launched> {
  const archive = new Archive(site.home, newRunId());
  const claim = await claimNew(archive);
  const opening = openVenue(site, archive, "redis" in where ? where.redis : undefined);
  const drafting = draft(archive.id);
  const hiring = "crew" in where ? where.crew() : undefined;
  const [, hired, opened] = await Promise.allSettled([drafting, hiring, opening]);
  try {
    // In this order, a user hears first of the fault that is nearest to what they typed.
    const [{ repo, run, blobs }, crew, venue] = [await drafting, await hiring, await opening];
    if (venue.shared) {
      checkTravelSize({ base: run.base, uncommitted: { changes: [], blobs } });
      await sendPacks(site, venue.store, run);
    }
    for (const [id, content] of blobs) await archive.keepBlob(id, () => content);
    const recorder = new Recorder(archive, run);
    const repository = { top: repo.top, commonDir: repo.commonDir };
    claim.publish({ address: venue.address, shared: venue.shared });
    const record = archive.saveRecord({ repository, sandbox: crew?.sandbox ?? "remote", run });
    await Promise.all([venue.store.create(run, blobs), crew?.serve(venue.store)]);
    const host = new Host({ site, archive, claim, repo, run, recorder, venue, crew });
    host.disposable = true;
    return { found: { archive, record }, host };
  } catch (error) {
    if (hired.status === "fulfilled") await hired.value?.close().catch(() => {});
    if (opened.status === "fulfilled") {
      await opened.value.store.remove(archive.id, Number.MAX_SAFE_INTEGER).catch(() => {});
      await opened.value.close({ erase: true }).catch(() => {});
    }
    await archive.remove();
    throw isFull(error) ? new UsageError(causeOf(error, site.home)) : error;
  }
}

async function claimNew(archive: Archive): Promise<HostClaim> {
  try {
    archive.prepare();
    const claim = await HostClaim.take(archive);
    if (claim) return claim;
    throw new Error(`Run ${archive.id} exists already.`);
  } catch (error) {
    if (!codeOf(error)) throw error;
    const cure = `Cordon cannot write to ${archive.home} (${codeOf(error)}). Set CORDON_HOME to a folder that it can.`;
    throw new UsageError(isFull(error) ? causeOf(error, archive.home) : cure);
  }
}

export async function sendPacks({ home }: Site, store: Store, { id, base }: Run): Promise<void> {
  for (const { name } of base.packs) await store.sendPack(id, name, packFile(home, name));
}

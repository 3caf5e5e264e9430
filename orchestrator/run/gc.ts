// Bounds what Cordon keeps on disk. An archive goes only when its run is finished and git holds all of its work.
import { lstatSync, statSync, writeFileSync } from "node:fs";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { Checkouts } from "../../core/git/checkouts.js";
import { gitLines } from "../../core/git/git.js";
import { messageOf } from "../../core/util/errors.js";
import { DAY_MS } from "../../core/util/time.js";
import { pruneSetups } from "../../sandbox/environment/cache.js";
import { runsFolder } from "./archive/archive.js";
import { HostClaim, liveHost } from "./archive/claim.js";
import { namesIn } from "./archive/files.js";
import { allRuns, archivesIn, type Found } from "./archive/runs.js";
import type { Site } from "./site.js";

const KEEP = { days: 30, runs: 200, bytes: 2e9 };
const HOUR_MS = DAY_MS / 24;

export interface GcResult {
  /** The runs whose archives went. */
  removed: string[];
  /** Runs that were due to go and stay, and why. */
  kept: { run: string; reason: string }[];
  /** Freed from archives and caches together. */
  bytes: number;
}

/** What `cordon gc` does. */
export async function collect(site: Site, { days = KEEP.days, dryRun = false }): Promise<GcResult> {
  const usesDocker = allRuns({ ...site, notify: () => {} }).some(({ record }) => record.sandbox === "docker");
  const collected = await collectArchives(site, days, dryRun);
  if (dryRun) return collected;
  const cache = join(site.home, "cache");
  const before = sizeOf(cache);
  await removeLeftovers(site.home);
  if (usesDocker) await removeContainers(site);
  await Promise.all([pruneCheckouts(site, days * DAY_MS), pruneSetups(site.home, { days: Math.min(days, 14) })]);
  return { ...collected, bytes: collected.bytes + Math.max(0, before - sizeOf(cache)) };
}

/** What follows every run. Checkouts are large and cheap to count, and the rest is looked at once an hour. */
export async function tidy(site: Site): Promise<void> {
  await pruneCheckouts(site);
  const stamp = join(site.home, "tidied");
  if (ageOf(stamp) < HOUR_MS) return;
  writeFileSync(stamp, new Date().toISOString());
  await collectArchives({ ...site, notify: () => {} }, KEEP.days, false);
  await Promise.all([removeLeftovers(site.home), pruneSetups(site.home)]);
}

async function collectArchives(site: Site, days: number, dryRun: boolean): Promise<GcResult> {
  const collected: GcResult = { removed: [], kept: [], bytes: 0 };
  let total = 0;
  for (const [index, found] of allRuns(site).entries()) {
    const { archive } = found;
    const bytes = sizeOf(archive.folder);
    total += bytes;
    const surplus = index >= KEEP.runs || (index > 0 && total > KEEP.bytes);
    if (!surplus && ageOf(archive.journal().file) < days * DAY_MS) continue;
    const reason = (await whyKeep(site, found)) ?? (dryRun ? undefined : await remove(found));
    if (reason) collected.kept.push({ run: archive.id, reason });
    else {
      collected.removed.push(archive.id);
      collected.bytes += bytes;
    }
  }
  return collected;
}

async function whyKeep({ env }: Site, { archive, record }: Found): Promise<string | undefined> {
  if (liveHost(archive)) return "It is running.";
  if (!archive.finished) return "It is interrupted. Resume or cancel it first.";
  const repo = { top: record.repository.commonDir, env: { ...env, GIT_DIR: record.repository.commonDir } };
  try {
    for (const { ref, commit } of Object.values(archive.landed())) {
      const holders = await gitLines(repo, ["for-each-ref", "--count=1", `--contains=${commit}`]);
      if (holders.length === 0) return `Its work is on no branch, since ${ref} was deleted.`;
    }
    return undefined;
  } catch {
    return "Its work is on no branch that can be found.";
  }
}

/** Gives the reason if it could not. */
async function remove({ archive }: Found): Promise<string | undefined> {
  const claim = await HostClaim.take(archive);
  if (claim && archive.finished) return void (await archive.remove());
  claim?.release();
  return "It was taken up again.";
}

/** The folders of runs that were killed as they started, and of removals that were cut short. */
async function removeLeftovers(home: string): Promise<void> {
  const unborn = archivesIn(home).filter((archive) => !archive.exists && !archive.written && !liveHost(archive));
  const halfGone = namesIn(runsFolder(home)).filter((name) => /^\.\w{8}\.\d+$/.test(name));
  for (const folder of [
    ...unborn.map(({ folder }) => folder),
    ...halfGone.map((name) => join(runsFolder(home), name)),
  ]) {
    if (ageOf(folder) > HOUR_MS) await rm(folder, { recursive: true, force: true });
  }
}

async function removeContainers({ env, notify }: Site): Promise<void> {
  const [{ connectDocker }, { removeOrphans }] = await Promise.all([
    import("../../sandbox/backends/docker/client.js"),
    import("../../sandbox/backends/docker/containers.js"),
  ]);
  await connectDocker(env)
    .then(removeOrphans)
    .catch((error: unknown) => notify(`No containers were looked for: ${messageOf(error)}`));
}

async function pruneCheckouts({ home, env }: Site, maxAgeMs?: number): Promise<void> {
  const unfinished = archivesIn(home).filter((archive) => archive.exists && !archive.finished);
  const keep = allRuns({ home, notify: () => {} }, unfinished).map(({ record }) => record.run.base);
  const checkouts = new Checkouts(home, env);
  await checkouts
    .prune({ keep, maxAgeMs: maxAgeMs && Math.min(maxAgeMs, 14 * DAY_MS) })
    .finally(() => checkouts.close());
}

const ageOf = (path: string): number => Date.now() - (statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0);

function sizeOf(path: string): number {
  const stats = lstatSync(path, { throwIfNoEntry: false });
  if (!stats?.isDirectory()) return stats?.size ?? 0;
  return namesIn(path).reduce((sum, name) => sum + sizeOf(join(path, name)), 0);
}

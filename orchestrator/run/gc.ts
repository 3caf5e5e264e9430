// Bounds what Cordon keeps on disk. An archive is removed only when its run is finished and git holds all of its work.

import { lstatSync, statSync, writeFileSync } from "node:fs";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { Checkouts } from "../../core/git/checkouts.js";
import { gitLines } from "../../core/git/git.js";
import { messageOf } from "../../core/util/errors.js";
import { DAY_MS } from "../../core/util/time.js";
import { connectDocker } from "../../sandbox/backends/docker/client.js";
import { removeOrphans } from "../../sandbox/backends/docker/containers.js";
import { pruneSetups } from "../../sandbox/environment/cache.js";
import { runsFolder } from "./archive/archive.js";
import { namesIn } from "./archive/files.js";
import { HostLock, liveHost } from "./archive/host-lock.js";
import { type ArchivedRun, allRuns, archivesIn, readable } from "./archive/runs.js";
import type { ProcessContext } from "./context.js";
import { statsOf } from "./stats.js";

const KEEP = { days: 30, runs: 200, bytes: 2e9 };
const HOUR_MS = DAY_MS / 24;

export interface GcResult {
  /** The runs whose archives were removed. */
  removed: string[];
  /** Runs that are old enough to remove but were kept, and why. */
  kept: { run: string; reason: string }[];
  /** Freed from archives and caches together. */
  bytes: number;
}

/** What `cordon gc` does. */
export async function removeGarbage(context: ProcessContext, { days = KEEP.days, dryRun = false }): Promise<GcResult> {
  const usesDocker = allRuns({ ...context, notify: () => {} }).some(({ record }) => record.sandbox === "docker");
  const collected = await collectArchives(context, days, dryRun);
  if (dryRun) return collected;
  const cache = join(context.home, "cache");
  const before = sizeOf(cache);
  await removeLeftovers(context.home);
  if (usesDocker) await removeContainers(context);
  await Promise.all([pruneCheckouts(context, days * DAY_MS), pruneSetups(context.home, { days: Math.min(days, 14) })]);
  return { ...collected, bytes: collected.bytes + Math.max(0, before - sizeOf(cache)) };
}

/** Checkouts are large and cheap to count, so they are pruned after every run, and the rest at most once an hour. */
export async function cleanUpAfterRun(context: ProcessContext): Promise<void> {
  await pruneCheckouts(context);
  const stamp = join(context.home, "tidied");
  if (ageOf(stamp) < HOUR_MS) return;
  writeFileSync(stamp, new Date().toISOString());
  await collectArchives({ ...context, notify: () => {} }, KEEP.days, false);
  await Promise.all([removeLeftovers(context.home), pruneSetups(context.home)]);
}

async function collectArchives(context: ProcessContext, days: number, dryRun: boolean): Promise<GcResult> {
  const collected: GcResult = { removed: [], kept: [], bytes: 0 };
  let total = 0;
  for (const [index, archived] of allRuns(context).entries()) {
    const { archive } = archived;
    const bytes = sizeOf(archive.folder);
    total += bytes;
    const surplus = index >= KEEP.runs || (index > 0 && total > KEEP.bytes);
    if (!surplus && ageOf(archive.journal().file) < days * DAY_MS) continue;
    const reason = (await whyKeep(context, archived)) ?? (dryRun ? undefined : await remove(context, archived));
    if (reason) collected.kept.push({ run: archive.id, reason });
    else {
      collected.removed.push(archive.id);
      collected.bytes += bytes;
    }
  }
  return collected;
}

async function whyKeep({ env }: ProcessContext, { archive, record }: ArchivedRun): Promise<string | undefined> {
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
async function remove(context: ProcessContext, archived: ArchivedRun): Promise<string | undefined> {
  const { archive } = archived;
  // This leaves the record that keeps the run in the totals.
  readable(context, [archived], statsOf);
  const lock = await HostLock.take(archive);
  if (lock && archive.finished) return void (await archive.remove().finally(() => lock.release()));
  lock?.release();
  return "It was resumed meanwhile.";
}

/** The folders of runs that were killed as they started, and of removals that were cut short. */
async function removeLeftovers(home: string): Promise<void> {
  const neverStarted = archivesIn(home).filter((archive) => !archive.exists && !archive.written && !liveHost(archive));
  const halfRemoved = namesIn(runsFolder(home)).filter((name) => /^\.\w{8}\.\d+$/.test(name));
  for (const folder of [
    ...neverStarted.map(({ folder }) => folder),
    ...halfRemoved.map((name) => join(runsFolder(home), name)),
  ]) {
    if (ageOf(folder) > HOUR_MS) await rm(folder, { recursive: true, force: true });
  }
}

async function removeContainers({ home, env, notify }: ProcessContext): Promise<void> {
  await connectDocker(env)
    .then((docker) => removeOrphans({ docker, home }))
    .catch((error: unknown) => notify(`Leftover containers were not removed: ${messageOf(error)}`));
}

async function pruneCheckouts({ home, env }: ProcessContext, maxAgeMs?: number): Promise<void> {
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

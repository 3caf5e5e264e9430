// Folders that are built once and shared between processes.
//
// A user of a folder holds a file in its `leases` folder. Removal begins with `rmdir` of that, which succeeds only
// while it is empty and after which no lease can be made. So nothing in use is removed, and no lock is needed.

import { createHash, randomUUID } from "node:crypto";
import { mkdirSync, readdirSync, renameSync, rmdirSync, rmSync, statSync, utimesSync, writeFileSync } from "node:fs";
import { rm } from "node:fs/promises";
import { hostname } from "node:os";
import { dirname, join } from "node:path";
import { codeOf } from "../util/errors.js";
import { isRunning } from "../util/programs.js";
import { DAY_MS } from "../util/time.js";

export const keyOf = (...parts: unknown[]): string =>
  createHash("sha256").update(JSON.stringify(parts)).digest("hex").slice(0, 32);

export interface FolderLease {
  readonly folder: string;
  release(): void;
}

const machine = () => keyOf(hostname()).slice(0, 8);
const ownName = () => `${machine()}.${process.pid}.${randomUUID()}`;
export const draftIn = (parent: string): string => join(parent, `tmp-${ownName()}`);

/** Leases `folder`, which `build` makes in another place if it is not there. */
export async function lease(folder: string, build: (draft: string) => Promise<void>): Promise<FolderLease> {
  const name = ownName();
  const take = (place: string) => succeeds(() => writeFileSync(join(place, "leases", name), ""), "ENOENT");
  if (!take(folder)) {
    const draft = draftIn(dirname(folder));
    try {
      mkdirSync(dirname(folder), { recursive: true, mode: 0o700 });
      mkdirSync(join(draft, "leases"), { recursive: true });
      take(draft);
      await build(draft);
      // Either another process built it meanwhile, or one died while removing it.
      while (!succeeds(() => renameSync(draft, folder), "ENOTEMPTY", "EEXIST") && !take(folder)) await discard(folder);
    } finally {
      await rm(draft, { recursive: true, force: true });
    }
  }
  utimesSync(folder, new Date(), new Date());
  return { folder, release: () => rmSync(join(folder, "leases", name), { force: true }) };
}

/** Removes all but the `keep` folders that were used last, and any unused since `before`. Gives how many went. */
export async function evict(parent: string, keep: number, before: number): Promise<number> {
  const all = newestFirst(parent);
  for (const { name, path, usedAt } of all) {
    if (name.startsWith("tmp-") && !isAlive(name.slice(4), usedAt)) await rm(path, { recursive: true, force: true });
  }
  const built = all.filter(({ name }) => !name.startsWith("tmp-"));
  let removed = 0;
  for (const { path } of built.filter(({ usedAt }, index) => index >= keep || usedAt < before)) {
    const leases = join(path, "leases");
    for (const held of newestFirst(leases)) if (!isAlive(held.name, held.usedAt)) rmSync(held.path, { force: true });
    if (!succeeds(() => rmdirSync(leases), "ENOTEMPTY", "EEXIST", "ENOENT")) continue;
    await discard(path);
    removed++;
  }
  return removed;
}

export function newestFirst(parent: string) {
  let names: string[] = [];
  succeeds(() => {
    names = readdirSync(parent);
  }, "ENOENT");
  const found = names.flatMap((name) => {
    const path = join(parent, name);
    const stats = statSync(path, { throwIfNoEntry: false });
    return stats ? [{ name, path, usedAt: stats.mtimeMs, bytes: stats.size, links: stats.nlink }] : [];
  });
  return found.sort((a, b) => b.usedAt - a.usedAt);
}

async function discard(folder: string): Promise<void> {
  const aside = draftIn(dirname(folder));
  if (succeeds(() => renameSync(folder, aside), "ENOENT")) await rm(aside, { recursive: true, force: true });
}

/** A process in another container cannot be asked, so it counts as alive for a week. */
function isAlive(name: string, since: number): boolean {
  const [where, pid] = name.split(".");
  return where === machine() ? isRunning(Number(pid)) : Date.now() - since < 7 * DAY_MS;
}

function succeeds(action: () => void, ...expected: string[]): boolean {
  try {
    action();
    return true;
  } catch (error) {
    if (expected.includes(codeOf(error) ?? "")) return false;
    throw error;
  }
}

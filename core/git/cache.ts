// Things that are built once and shared: folders between processes, and values within one.
//
// Each user of a folder has a file in its `leases` folder, named after a lock that it holds. Removal begins with `rmdir`
// of `leases`, which succeeds only while it is empty, and after which no lease can be added. So nothing in use is removed.
import { createHash, randomUUID } from "node:crypto";
import {
  existsSync,
  mkdirSync,
  readdirSync,
  renameSync,
  rmdirSync,
  rmSync,
  statSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import { codeOf } from "../util/errors.js";
import { createLock, isHeld, isLockId } from "../util/lock.js";
import { DAY_MS } from "../util/time.js";
import { breakSeal, matchesSeal, readSeal, seal } from "./seal.js";

export const keyOf = (...parts: unknown[]): string =>
  createHash("sha256").update(JSON.stringify(parts)).digest("hex").slice(0, 32);

export interface FolderLease {
  readonly folder: string;
  release(): void;
}

/** Starts the name of a folder that is being built or removed. The rest is its builder's lock. */
const DRAFT = "tmp-";

export interface SealedLease extends FolderLease {
  /** Whether the folder is the build that was leased, and nobody has found it damaged. It reads one small file. */
  isCurrent(): boolean;
  /** Whether it is also undamaged. Uses by one `user` share a recent answer, since finding out visits every file. */
  isWhole(user: object): Promise<boolean>;
  /** Has every process build it anew. */
  reportDamage(): void;
}

/** Repeated checks of a folder take at most one part in this many of the time. */
const CHECK_SPACING = 20;

/** Leases a folder that is never written once it is built. One that is missing or damaged is built. */
export async function leaseSealed(
  home: string,
  folder: string,
  user: object,
  build: (draft: string) => Promise<void>,
): Promise<SealedLease> {
  let last: { user: object; until: number; whole: Promise<boolean> } | undefined;
  const leased = await lease(home, folder, async (draft) => {
    await build(draft);
    await seal(draft);
    last = { user, until: performance.now() + 100, whole: Promise.resolve(true) };
  });
  const sealed = readSeal(folder);
  const isCurrent = () => sealed !== undefined && readSeal(folder) === sealed;
  const reportDamage = () => void (isCurrent() && breakSeal(folder));
  async function isWhole(asker: object): Promise<boolean> {
    const began = performance.now();
    if (last?.user !== asker || began > last.until) {
      const check = { user: asker, until: Number.POSITIVE_INFINITY, whole: matchesSeal(folder) };
      last = check;
      if (!(await check.whole)) reportDamage();
      check.until = began + (performance.now() - began) * CHECK_SPACING;
    }
    return (await last.whole) && isCurrent();
  }
  if (last || (await isWhole(user))) return { ...leased, isCurrent, isWhole, reportDamage };
  leased.release();
  // If it has a seal by now, another process has built it anew.
  if (readSeal(folder) === undefined) await discard(folder);
  return leaseSealed(home, folder, user, build);
}

/** Leases `folder`. If it is missing, `build` makes it under another name first. */
async function lease(home: string, folder: string, build: (draft: string) => Promise<void>): Promise<FolderLease> {
  const lock = await createLock(home);
  const addLease = (to: string) => succeeds(() => writeFileSync(join(to, "leases", lock.id), ""), "ENOENT");
  while (!addLease(folder)) {
    const draft = join(dirname(folder), DRAFT + lock.id);
    try {
      mkdirSync(dirname(folder), { recursive: true, mode: 0o700 });
      mkdirSync(join(draft, "leases"), { recursive: true });
      addLease(draft);
      const [built] = await Promise.allSettled([build(draft)]);
      // If the cache was deleted meanwhile, neither a failure nor what is left of the draft counts.
      if (!existsSync(join(draft, "leases", lock.id))) continue;
      if (built.status === "rejected") throw built.reason;
      // The rename fails if another process built the folder meanwhile, or died while removing it.
      while (!succeeds(() => renameSync(draft, folder), "ENOTEMPTY", "EEXIST") && !addLease(folder))
        await discard(folder);
    } catch (error) {
      lock.release();
      throw error;
    } finally {
      await rm(draft, { recursive: true, force: true });
    }
  }
  utimesSync(folder, new Date(), new Date());
  function release(): void {
    rmSync(join(folder, "leases", lock.id), { force: true });
    lock.release();
  }
  return { folder, release };
}

/** Removes all but the `keep` folders that were used last, and any unused since `before`. Returns how many it removed. */
export async function evict(home: string, parent: string, keep: number, before: number): Promise<number> {
  // Cordon 0.1 names its leases and drafts after no lock. They are respected for a week.
  const inUse = (name: string, since: number) =>
    isLockId(name) ? isHeld(home, name) : Date.now() - since < 7 * DAY_MS;
  const all = newestFirst(parent);
  for (const { name, path, usedAt } of all) {
    if (name.startsWith(DRAFT) && !inUse(name.slice(DRAFT.length), usedAt))
      await rm(path, { recursive: true, force: true });
  }
  const built = all.filter(({ name }) => !name.startsWith(DRAFT));
  let removed = 0;
  for (const { path } of built.filter(({ usedAt }, index) => index >= keep || usedAt < before)) {
    const leases = join(path, "leases");
    for (const held of newestFirst(leases)) if (!inUse(held.name, held.usedAt)) rmSync(held.path, { force: true });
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
  const aside = join(dirname(folder), DRAFT + randomUUID());
  if (succeeds(() => renameSync(folder, aside), "ENOENT")) await rm(aside, { recursive: true, force: true });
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

const MAX_IDLE = 4;

/** Values that are made once for all callers, and kept for a while after the last holder releases them. */
export class SharedValues<T> {
  /** In the order of their last use. */
  readonly #slots = new Map<string | symbol, { made: Promise<T>; holders: number }>();
  readonly #dispose: (value: T) => void | Promise<void>;

  constructor(dispose: (value: T) => void | Promise<void>) {
    this.#dispose = dispose;
  }

  /** A value from earlier is made again unless it `isValid`. Those who hold the old one keep it. */
  async hold(
    key: string,
    make: () => Promise<T>,
    isValid?: (value: T) => Promise<boolean>,
  ): Promise<{ value: T; release(): void }> {
    const earlier = this.#slots.get(key);
    const slot = earlier ?? { made: make(), holders: 0 };
    this.#slots.delete(key);
    this.#slots.set(key, slot);
    slot.holders++;
    let held = true;
    const release = () => {
      if (held) slot.holders--;
      held = false;
      void this.dropIdle(MAX_IDLE);
    };
    const value = await slot.made.catch((error: unknown) => {
      if (this.#slots.get(key) === slot) this.#slots.delete(key);
      throw error;
    });
    if (!earlier || !isValid || (await isValid(value))) return { value, release };
    // Under a key that nobody can ask for, it is disposed of like any other.
    if (this.#slots.get(key) === slot) this.#slots.set(Symbol(), slot).delete(key);
    release();
    return this.hold(key, make, isValid);
  }

  dropIdle(keep = 0): Promise<void> {
    const idle = [...this.#slots].filter(([, slot]) => slot.holders === 0).map(([key]) => key);
    return this.#drop(idle.reverse().slice(keep));
  }

  close(): Promise<void> {
    return this.#drop([...this.#slots.keys()]);
  }

  async #drop(keys: (string | symbol)[]): Promise<void> {
    const disposed = keys.map((key) => this.#slots.get(key)?.made.then(this.#dispose));
    for (const key of keys) this.#slots.delete(key);
    await Promise.allSettled(disposed);
  }
}

// Things that are built once and shared: folders between processes, and values within one.
//
// Each user of a folder has a file in its `leases` folder, named after a lock that it holds. Removal begins with `rmdir`
// of `leases`, which succeeds only while it is empty, and after which no lease can be added. So nothing in use is removed.
import { createHash, randomUUID } from "node:crypto";
import { mkdirSync, readdirSync, renameSync, rmdirSync, rmSync, statSync, utimesSync, writeFileSync } from "node:fs";
import { rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import { codeOf } from "../util/errors.js";
import { createLock, isHeld, isLockId } from "../util/lock.js";
import { DAY_MS } from "../util/time.js";

export const keyOf = (...parts: unknown[]): string =>
  createHash("sha256").update(JSON.stringify(parts)).digest("hex").slice(0, 32);

export interface FolderLease {
  readonly folder: string;
  release(): void;
}

/** Starts the name of a folder that is being built or removed. The rest is its builder's lock. */
const DRAFT = "tmp-";

/** Leases `folder`. If it is missing, `build` makes it under another name first. */
export async function lease(
  home: string,
  folder: string,
  build: (draft: string) => Promise<void>,
): Promise<FolderLease> {
  const lock = await createLock(home);
  const addLease = (to: string) => succeeds(() => writeFileSync(join(to, "leases", lock.id), ""), "ENOENT");
  if (!addLease(folder)) {
    const draft = join(dirname(folder), DRAFT + lock.id);
    try {
      mkdirSync(dirname(folder), { recursive: true, mode: 0o700 });
      mkdirSync(join(draft, "leases"), { recursive: true });
      addLease(draft);
      await build(draft);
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
  readonly #slots = new Map<string, { made: Promise<T>; holders: number }>();
  readonly #dispose: (value: T) => void | Promise<void>;

  constructor(dispose: (value: T) => void | Promise<void>) {
    this.#dispose = dispose;
  }

  async hold(key: string, make: () => Promise<T>): Promise<{ value: T; release(): void }> {
    const slot = this.#slots.get(key) ?? { made: make(), holders: 0 };
    this.#slots.delete(key);
    this.#slots.set(key, slot);
    slot.holders++;
    let held = true;
    const release = () => {
      if (held) slot.holders--;
      held = false;
      void this.dropIdle(MAX_IDLE);
    };
    try {
      return { value: await slot.made, release };
    } catch (error) {
      if (this.#slots.get(key) === slot) this.#slots.delete(key);
      throw error;
    }
  }

  dropIdle(keep = 0): Promise<void> {
    const idle = [...this.#slots].filter(([, slot]) => slot.holders === 0).map(([key]) => key);
    return this.#drop(idle.reverse().slice(keep));
  }

  close(): Promise<void> {
    return this.#drop([...this.#slots.keys()]);
  }

  async #drop(keys: string[]): Promise<void> {
    const disposed = keys.map((key) => this.#slots.get(key)?.made.then(this.#dispose));
    for (const key of keys) this.#slots.delete(key);
    await Promise.allSettled(disposed);
  }
}

// The cache of checkouts: each run's base commit as a folder on this machine.

import { existsSync, readFileSync, readlinkSync, writeFileSync } from "node:fs";
import { rm } from "node:fs/promises";
import { basename, join } from "node:path";
import { covers } from "../policy/glob.js";
import { blobId, type Checkpoint, type Entry, type ReadEntry } from "../protocol/checkpoint.js";
import type { Base } from "../protocol/run.js";
import { memo } from "../util/memo.js";
import type { Env } from "../util/places.js";
import { DAY_MS } from "../util/time.js";
import { isAttributeFile } from "./attributes.js";
import { type BlobReader, blobReader } from "./blobs.js";
import { buildFiles, buildHistory, historyHasPath } from "./build.js";
import { buildFromHistory } from "./build-whole.js";
import { evict, type FolderLease, keyOf, leaseSealed, newestFirst, type SealedLease, SharedValues } from "./cache.js";
import type { Checkout } from "./checkout.js";
import { Listing } from "./checkout.js";
import { isolatedRepo, listTree } from "./git.js";
import { driversFrom, type MergeDriver } from "./merge-text.js";
import { type FetchPack, indexFile, packFolder } from "./packs.js";
import { onDisk } from "./working-tree.js";

/** Part of every key. A change to what a checkout holds needs a new one. */
const LAYOUT = 2;

export interface PruneOptions {
  /** The bases of runs that may still need their packs. */
  keep?: readonly Base[];
  /** How many of the checkouts that were used last may stay. */
  checkouts?: number;
  packBytes?: number;
  /** Anything unused for this long is removed, whatever the other limits. */
  maxAgeMs?: number;
}

/** A pack this young may belong to a run that is just starting. */
const PACK_GRACE_MS = 60 * 60 * 1000;

/** Empty for most repositories. */
const linkedContent = ({ submodules = [], lfs }: Base) => [...submodules, ...(lfs ? [lfs] : [])];

const keyOfBase = memo((base: Base) => {
  const { head, branch, refs, shallow, packs, exclude } = base;
  const names = packs.map((pack) => pack.name);
  return keyOf(LAYOUT, head, branch, refs, shallow, names, exclude, ...linkedContent(base));
});

/** Undefined unless the file is there and holds what its entry says. */
function readEntry(place: Buffer, { mode, oid }: Entry): Buffer | undefined {
  if (mode === "160000") return Buffer.alloc(0);
  try {
    const content = mode === "120000" ? readlinkSync(place, "buffer") : readFileSync(place);
    return blobId(content) === oid ? content : undefined;
  } catch {
    return undefined;
  }
}

export class Checkouts {
  readonly #home: string;
  readonly #env: Env;
  readonly #fetchPack?: FetchPack;

  readonly #files = new SharedValues<SealedLease & { listing: Listing }>((files) => files.release());
  readonly #histories = new SharedValues<SealedLease & { blobs: BlobReader }>(async (history) => {
    await history.blobs.close();
    history.release();
  });
  readonly #hiddenInHistory = new SharedValues<boolean>(() => {});
  readonly #attributeFiles = new SharedValues<Map<string, Entry>>(() => {});

  constructor(home: string, env: Env, fetchPack?: FetchPack) {
    this.#fetchPack = fetchPack;
    this.#home = home;
    this.#env = env;
  }

  /** Where `hide` matches anything in history, its `.git` holds a single commit. */
  async open(base: Base, hide: readonly string[]): Promise<Checkout> {
    const globs = [...new Set(hide)].sort();
    const singleCommit = globs.length > 0 && (await this.historyShows(base, globs));
    const content = singleCommit ? [LAYOUT, base.head, base.branch, base.exclude, globs] : keyOfBase(base);
    const key = keyOf(content, base.builtAt, ...linkedContent(base));
    const build = async (draft: string) => {
      const repo = isolatedRepo(join(draft, "files"), this.#env);
      const isHidden = singleCommit ? covers(globs) : undefined;
      const isPlain = !singleCommit && linkedContent(base).length === 0;
      const listing = isPlain
        ? await buildHistory(repo, this.#home, base, this.#fetchPack).then(() => buildFiles(repo))
        : await this.#withHistory(base, (at) => buildFromHistory(repo, this.#repo(at), base, isHidden));
      writeFileSync(join(draft, "listing"), listing);
    };
    const make = async () => {
      const leased = await leaseSealed(this.#home, this.#cachePath("checkouts", key), base, build);
      return { ...leased, listing: new Listing(readFileSync(join(leased.folder, "listing"))) };
    };
    const { value, release } = await this.#files.hold(key, make, (files) => files.isWhole(base));
    const { listing } = value;
    const folder = join(value.folder, "files");
    const readChecked = (path: string, entry: Entry) => {
      const content = readEntry(onDisk(folder, path), entry);
      if (!content) value.reportDamage();
      return content;
    };
    return {
      key,
      folder,
      exclude: base.exclude,
      hidesFiles: singleCommit,
      submodules: base.submodules?.map(({ path }) => path),
      entry: (path) => listing.entry(path),
      list: (path) => listing.list(path),
      content(path) {
        const entry = listing.entry(path);
        if (!entry) throw new Error(`The checkout has no file ${path}.`);
        const content = readChecked(path, entry);
        if (!content) throw new Error(`The cached copy of ${path} is damaged. Resume the run to make it again.`);
        return content;
      },
      isIntact: (paths) =>
        value.isCurrent() &&
        paths.every((path) => {
          const entry = listing.entry(path);
          return !entry || readChecked(path, entry);
        }),
      // As a new user, it shares no earlier answer.
      isWhole: () => value.isWhole({}),
      release,
    };
  }

  /** Any blob of the base, hidden or not. */
  readBlob(base: Base, oid: string): Promise<Buffer> {
    return this.#withHistory(base, (history) => history.blobs.read(oid));
  }

  /** The merge driver of each path, by the `.gitattributes` files that a checkpoint on this base has. */
  async mergeDrivers(base: Base, checkpoint: Checkpoint, paths: string[], read: ReadEntry): Promise<MergeDriver[]> {
    const { value: inBase, release } = await this.#attributeFiles.hold(base.head, () =>
      this.#withHistory(base, (history) => listTree(this.#repo(history), base.head, isAttributeFile)),
    );
    release();
    return driversFrom(async (path) => {
      const changed = checkpoint.at(path);
      const entry = changed === undefined ? inBase.get(path) : changed;
      return entry?.mode.startsWith("100") ? read(path, entry) : undefined;
    }, paths);
  }

  /** Trims the cache, and returns how much it removed. Nothing that a process is using is removed. */
  async prune(options: PruneOptions = {}): Promise<{ checkouts: number; packs: number }> {
    const { keep = [], checkouts = 6, packBytes = 2e9, maxAgeMs = 14 * DAY_MS } = options;
    const before = Date.now() - maxAgeMs;
    await Promise.all([this.#files.dropIdle(), this.#histories.dropIdle()]);
    const removed = { checkouts: await evict(this.#home, this.#cachePath("checkouts"), checkouts, before), packs: 0 };
    await evict(this.#home, this.#cachePath("histories"), checkouts, before);

    const needed = new Set(keep.flatMap((base) => base.packs.map((pack) => `${pack.name}.pack`)));
    let total = 0;
    for (const { name, path, usedAt, bytes, links } of newestFirst(packFolder(this.#home))) {
      if (name.endsWith(".idx") && !name.startsWith("tmp-")) continue;
      total += bytes;
      const isPack = name.endsWith(".pack");
      // A checkout that uses a pack has a hard link to it.
      if (needed.has(name) || (isPack && links > 1) || usedAt > Date.now() - PACK_GRACE_MS) continue;
      if (usedAt >= before && total <= packBytes && !name.startsWith("tmp-")) continue;
      await rm(path, { recursive: true, force: true });
      if (!isPack) continue;
      await rm(indexFile(this.#home, basename(name, ".pack")), { force: true });
      removed.packs++;
    }
    return removed;
  }

  async close(): Promise<void> {
    await this.#files.close();
    await this.#histories.close();
  }

  /** Whether the base's history would show a file that the globs hide. Finding out reads all of it, so the answer is stored. */
  async historyShows(base: Base, globs: string[]): Promise<boolean> {
    const key = keyOf(keyOfBase(base), globs);
    const { value, release } = await this.#hiddenInHistory.hold(key, () =>
      this.#withHistory(base, async (history) => {
        const marker = (verdict: boolean) => join(history.folder, `${key}.${verdict}`);
        const known = [true, false].find((verdict) => existsSync(marker(verdict)));
        const verdict = known ?? (await historyHasPath(this.#repo(history), base, covers(globs)));
        writeFileSync(marker(verdict), "");
        return verdict;
      }),
    );
    release();
    return value;
  }

  /** Runs `use` on the base's `.git` with no files around it. No task ever sees this one. */
  async #withHistory<T>(base: Base, use: (history: FolderLease & { blobs: BlobReader }) => Promise<T>): Promise<T> {
    const key = keyOfBase(base);
    const build = (draft: string) => buildHistory(isolatedRepo(draft, this.#env), this.#home, base, this.#fetchPack);
    const make = async () => {
      const leased = await leaseSealed(this.#home, this.#cachePath("histories", key), base, build);
      return { ...leased, blobs: blobReader(this.#repo(leased)) };
    };
    const { value, release } = await this.#histories.hold(key, make, (history) => history.isWhole(base));
    return use(value)
      .finally(release)
      .catch((error: unknown) => (value.isCurrent() ? Promise.reject(error) : this.#withHistory(base, use)));
  }

  #repo({ folder }: FolderLease) {
    return isolatedRepo(folder, this.#env);
  }

  #cachePath(...names: string[]): string {
    return join(this.#home, "cache", ...names);
  }
}

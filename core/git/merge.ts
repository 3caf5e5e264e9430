// The three-way merge of checkpoints. It reads, and starts git for, only the files that both sides touched.

import {
  type Blobs,
  byPath,
  type Change,
  type Checkpoint,
  type Entry,
  entryOf,
  type ReadEntry,
  sameEntry,
} from "../protocol/checkpoint.js";
import type { Conflict } from "../protocol/mail.js";
import { foldersAbove } from "../protocol/names.js";
import { parsePointer } from "./lfs.js";
import { isBinary, type MergeDriver, mergeText } from "./merge-text.js";
import { findRenames } from "./renames.js";
import { isRegular, type TreeFile } from "./temp-repo.js";

/** Drops the part of each reason that describes the result, such as "; it was kept". For a merge that is discarded. */
export const causesOnly = (conflicts: Conflict[]): Conflict[] =>
  conflicts.map(({ path, reason }) => ({ path, reason: reason.replace(/; [^;]*?(?=\. Also, |$)/g, "") }));

export interface Merged {
  checkpoint: Checkpoint;
  /** The contents that neither side had. */
  blobs: Blobs;
  conflicts: Conflict[];
}

/** The merge driver of each path. As in git, the attributes are those of the side that is merged into. */
export type ReadDrivers = (paths: string[], ours: Checkpoint) => Promise<MergeDriver[]>;

/** With more new files than this, the full merge is quicker than the test for disjoint changes. */
const FEW_FILES = 20;

/** A file whose content both sides changed. */
interface ContentMerge {
  path: string;
  mode: Entry["mode"];
  versions: [ancestor: TreeFile | null, ours: TreeFile, theirs: TreeFile];
}

type Side = ReadonlyMap<string, Change>;

/** In its conflicts, "current" is `ours` and "incoming" is `theirs`. */
export async function merge(
  { ancestor, ours, theirs }: Record<"ancestor" | "ours" | "theirs", Checkpoint>,
  read: ReadEntry,
  drivers: ReadDrivers,
): Promise<Merged> {
  const side = (checkpoint: Checkpoint): Side => new Map(checkpoint.since(ancestor).map((c) => [c.path, c]));
  const incoming = side(theirs);
  if (isDisjoint(incoming, ancestor, ours)) {
    return { checkpoint: ours.with([...incoming.values()]), blobs: new Map(), conflicts: [] };
  }
  const merging = new TreeMerge(side(ours), incoming, read, (paths) => drivers(paths, ours));
  const changes = await merging.run();
  const conflicts = merging.conflicts.sort(byPath);
  return { checkpoint: ours.with(changes), blobs: merging.blobs, conflicts };
}

/** Whether `ours` has touched nothing at, above or beneath the incoming paths. A batch asks this thousands of times. */
function isDisjoint(incoming: Side, ancestor: Checkpoint, ours: Checkpoint): boolean {
  const isUntouched = (path: string) => ours.at(path) === undefined && ancestor.at(path) === undefined;
  const added = [...incoming.values()].flatMap(({ path, before }) => (before ? [] : path));
  if (added.length > FEW_FILES || ![...incoming.keys(), ...added.flatMap(foldersAbove)].every(isUntouched))
    return false;
  return !added.some((path) => ours.changesBeneath(path) || ancestor.changesBeneath(path));
}

class TreeMerge {
  readonly blobs: Blobs = new Map();
  readonly conflicts: Conflict[] = [];
  /** What each path that has been decided is to hold. */
  readonly #result = new Map<string, Entry | null>();
  readonly #contentMerges: ContentMerge[] = [];

  constructor(
    private readonly ours: Side,
    private readonly theirs: Side,
    private readonly read: ReadEntry,
    private readonly drivers: (paths: string[]) => Promise<MergeDriver[]>,
  ) {}

  async run(): Promise<Change[]> {
    await this.#followRenames();
    const rest = [...this.theirs.values()].filter(({ path }) => !this.#result.has(path));
    for (const change of rest) this.#mergePath(change);
    await this.#mergeContents();

    const kept = [...this.ours.values()].filter(({ path, after }) => after && this.#result.get(path) !== null);
    const isBlocked = blockedBy(kept.map(({ path }) => path));
    return [...this.#result].flatMap(([path, after]) => {
      const own = this.ours.get(path);
      const before = own ? own.after : (this.theirs.get(path)?.before ?? null);
      if (before || !after || !isBlocked(path)) return { path, before, after };
      this.#conflict(path, "one side has a file where the other has a folder; the incoming file was left out");
      return [];
    });
  }

  #mergePath({ path, before, after: theirs }: Change): void {
    const ours = this.ours.get(path)?.after;
    if (ours === undefined || sameEntry(ours, theirs)) this.#result.set(path, theirs);
    else if (ours && theirs) {
      this.#mergeFiles(path, before && { path, entry: before }, { path, entry: ours }, { path, entry: theirs });
    } else {
      this.#result.set(path, ours ?? theirs);
      const [deleter, editor] = ours ? ["incoming", "current"] : ["current", "incoming"];
      this.#conflict(
        path,
        `the ${deleter} side deleted it and the ${editor} side changed it; the changed file was kept`,
      );
    }
  }

  #mergeFiles(path: string, old: TreeFile | null, ours: TreeFile, theirs: TreeFile): void {
    const pick = <Key extends "mode" | "oid">(key: Key) => {
      if (ours.entry[key] === old?.entry[key]) return theirs.entry;
      return theirs.entry[key] === old?.entry[key] || theirs.entry[key] === ours.entry[key] ? ours.entry : undefined;
    };
    this.#result.set(path, ours.entry);
    if (![ours, theirs].every(isRegular)) {
      this.#conflict(path, "both sides changed it, and a link or submodule cannot be merged; the current one was kept");
      return;
    }
    if (!pick("mode")) this.#conflict(path, "only one side made it executable; the current mode was kept");
    const { mode } = pick("mode") ?? ours.entry;
    const whole = pick("oid");
    if (whole) this.#result.set(path, { ...whole, mode });
    else this.#contentMerges.push({ path, mode, versions: [old, ours, theirs] });
  }

  /** One file at a time, since each takes a process. */
  async #mergeContents(): Promise<void> {
    if (this.#contentMerges.length === 0) return;
    const drivers = await this.drivers(this.#contentMerges.map(({ path }) => path));
    for (const [index, file] of this.#contentMerges.entries()) await this.#mergeContent(file, drivers[index] ?? "text");
  }

  async #mergeContent({ path, mode, versions: [old, ours, theirs] }: ContentMerge, driver: MergeDriver): Promise<void> {
    if (driver === "binary") {
      return this.#conflict(path, "both sides changed it, and its attributes forbid a merge; the current one was kept");
    }
    const read = (file: TreeFile | null) =>
      file && isRegular(file) ? this.read(file.path, file.entry) : Buffer.alloc(0);
    const contents = await Promise.all([read(old), read(ours), read(theirs)]);
    if (contents.some((content) => isBinary(content) || parsePointer(content))) {
      return this.#conflict(path, "both sides changed this binary file; the current one was kept");
    }
    const { content, clean } = await mergeText(contents, driver);
    const entry = entryOf(mode, content);
    this.blobs.set(entry.oid, content);
    this.#result.set(path, entry);
    if (!clean) this.#conflict(path, "both sides changed the same lines; the file holds conflict markers");
  }

  /** Decides the files that one side moved and the other touched. */
  async #followRenames(): Promise<void> {
    const [byUs, byThem] = await Promise.all([
      this.#renames(this.ours, this.theirs),
      this.#renames(this.theirs, this.ours),
    ]);
    const follow = (from: string) => {
      const [ourPath = from, theirPath = from] = [byUs.get(from), byThem.get(from)];
      const path = ourPath === from ? theirPath : ourPath;
      const [ours, theirs] = [this.ours.get(ourPath)?.after, this.theirs.get(theirPath)?.after];
      const old = this.ours.get(from)?.before;
      const agreed = ourPath === theirPath;
      // The other side has a file of its own there, so the two merge as any two new files do.
      if (!old || (!agreed && this.ours.has(path) && this.theirs.has(path))) return;
      if (!ours || !theirs)
        return this.#conflict(path, `one side moved ${from} here and the other deleted it; it was kept`);
      if (!agreed && ourPath !== from && theirPath !== from) {
        return this.#conflict(path, `${from} was moved both here and to ${theirPath}; both files were kept`);
      }
      const files = [
        { path: ourPath, entry: ours },
        { path: theirPath, entry: theirs },
      ] as const;
      if (!files.every(isRegular)) return;
      this.#result.set(from, null);
      this.#mergeFiles(path, { path: from, entry: old }, ...files);
    };
    for (const from of new Set([...byUs.keys(), ...byThem.keys()])) follow(from);
  }

  /** Where `side` moved the files that `other` touched. */
  async #renames(side: Side, other: Side): Promise<Map<string, string>> {
    const changes = [...side.values()];
    const deleted = changes.flatMap(({ path, before, after }) => (before && !after ? { path, entry: before } : []));
    if (!deleted.some(({ path }) => other.has(path))) return new Map();
    const staying = [...other.values()].filter(({ path, after }) => after && side.get(path)?.after !== null);
    const isBlocked = blockedBy(staying.map(({ path }) => path));
    const added = changes.flatMap(({ path, before, after }) => (after && !before ? { path, entry: after } : []));
    const renames = await findRenames(deleted, added, ({ path }) => other.has(path), this.read);
    return new Map([...renames].filter(([from, to]) => other.has(from) && !isBlocked(to)));
  }

  #conflict(path: string, reason: string): void {
    const known = this.conflicts.find((conflict) => conflict.path === path);
    if (known) known.reason += `. Also, ${reason}`;
    else this.conflicts.push({ path, reason });
  }
}

/** Whether a file cannot lie at a path, because one of `files` lies above or beneath it. */
function blockedBy(files: string[]): (path: string) => boolean {
  const [taken, folders] = [new Set(files), new Set(files.flatMap(foldersAbove))];
  return (path) => folders.has(path) || foldersAbove(path).some((folder) => taken.has(folder));
}

// The three-way merge of checkpoints. It reads only files that both sides touched, and starts no process.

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
import type { Conflict } from "../protocol/events.js";
import { foldersAbove } from "../protocol/names.js";
import { compare } from "./compare.js";
import type { File } from "./renames.js";

/** For a merge that is not taken, so that no file is said to hold what only its result would have. */
export const causesOnly = (conflicts: Conflict[]): Conflict[] =>
  conflicts.map(({ path, reason }) => ({ path, reason: reason.replace(/; [^;]*?(?=\. Also, |$)/g, "") }));

export interface Merged {
  checkpoint: Checkpoint;
  /** The contents that neither side had. */
  blobs: Blobs;
  conflicts: Conflict[];
}

const FEW_FILES = 20;

type Side = ReadonlyMap<string, Change>;

/** In its conflicts, "current" is `ours` and "incoming" is `theirs`. */
export async function merge(
  { ancestor, ours, theirs }: Record<"ancestor" | "ours" | "theirs", Checkpoint>,
  read: ReadEntry,
): Promise<Merged> {
  const side = (checkpoint: Checkpoint): Side => new Map(checkpoint.since(ancestor).map((c) => [c.path, c]));
  const incoming = side(theirs);
  if (keepsApart(incoming, ancestor, ours)) {
    return { checkpoint: ours.with([...incoming.values()]), blobs: new Map(), conflicts: [] };
  }
  const merging = new Merging(side(ours), incoming, read);
  const changes = await merging.run();
  const conflicts = merging.conflicts.sort(byPath);
  return { checkpoint: ours.with(changes), blobs: merging.blobs, conflicts };
}

/** Whether `ours` has touched nothing at, above or beneath the incoming paths. A batch asks this thousands of times. */
function keepsApart(incoming: Side, ancestor: Checkpoint, ours: Checkpoint): boolean {
  const isUntouched = (path: string) => ours.at(path) === undefined && ancestor.at(path) === undefined;
  const added = [...incoming.values()].flatMap(({ path, before }) => (before ? [] : path));
  if (added.length > FEW_FILES || ![...incoming.keys(), ...added.flatMap(foldersAbove)].every(isUntouched))
    return false;
  const folders = added.map((path) => `${path}/`);
  for (const side of folders.length > 0 ? [ours, ancestor] : []) {
    for (const path of side.paths()) if (folders.some((folder) => path.startsWith(folder))) return false;
  }
  return true;
}

class Merging {
  readonly blobs: Blobs = new Map();
  readonly conflicts: Conflict[] = [];
  /** What each path that has been decided is to hold. */
  readonly #result = new Map<string, Entry | null>();

  constructor(
    private readonly ours: Side,
    private readonly theirs: Side,
    private readonly read: ReadEntry,
  ) {}

  async run(): Promise<Change[]> {
    await this.#followRenames();
    const rest = [...this.theirs.values()].filter(({ path }) => !this.#result.has(path));
    await Promise.all(rest.map((change) => this.#mergePath(change)));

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

  async #mergePath({ path, before, after: theirs }: Change): Promise<void> {
    const ours = this.ours.get(path)?.after;
    if (ours === undefined || sameEntry(ours, theirs)) this.#result.set(path, theirs);
    else if (ours && theirs) {
      await this.#mergeFiles(path, before && { path, entry: before }, { path, entry: ours }, { path, entry: theirs });
    } else {
      this.#result.set(path, ours ?? theirs);
      const [deleter, editor] = ours ? ["incoming", "current"] : ["current", "incoming"];
      this.#conflict(
        path,
        `the ${deleter} side deleted it and the ${editor} side changed it; the changed file was kept`,
      );
    }
  }

  async #mergeFiles(path: string, old: File | null, ours: File, theirs: File): Promise<void> {
    const pick = <Key extends "mode" | "oid">(key: Key) => {
      if (ours.entry[key] === old?.entry[key]) return theirs.entry;
      return theirs.entry[key] === old?.entry[key] || theirs.entry[key] === ours.entry[key] ? ours.entry : undefined;
    };
    this.#result.set(path, ours.entry);
    if (![ours, theirs].every(isRegular)) {
      return this.#conflict(
        path,
        "both sides changed it, and a link or submodule cannot be merged; the current one was kept",
      );
    }
    if (!pick("mode")) this.#conflict(path, "only one side made it executable; the current mode was kept");
    const { mode } = pick("mode") ?? ours.entry;
    const whole = pick("oid");
    if (whole) return void this.#result.set(path, { ...whole, mode });

    const content = (file: File | null) =>
      file && isRegular(file) ? this.read(file.path, file.entry) : Buffer.alloc(0);
    const versions = await Promise.all([content(old), content(ours), content(theirs)]);
    const merged = await compare("merge", versions);
    if (!merged) return this.#conflict(path, "both sides changed this binary file; the current one was kept");
    const text = Buffer.from(merged.content);
    const entry = entryOf(mode, text);
    this.blobs.set(entry.oid, text);
    this.#result.set(path, entry);
    if (!merged.clean) this.#conflict(path, "both sides changed the same lines; the file holds conflict markers");
  }

  /** Decides the files that one side moved and the other touched. */
  async #followRenames(): Promise<void> {
    const [byUs, byThem] = await Promise.all([
      this.#renames(this.ours, this.theirs),
      this.#renames(this.theirs, this.ours),
    ]);
    const follow = async (from: string) => {
      const [ourPath = from, theirPath = from] = [byUs.get(from), byThem.get(from)];
      const path = ourPath === from ? theirPath : ourPath;
      const [ours, theirs] = [this.ours.get(ourPath)?.after, this.theirs.get(theirPath)?.after];
      const old = this.ours.get(from)?.before;
      const agreed = ourPath === theirPath;
      // The other side has a file of its own there, so the two meet as any two new files do.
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
      await this.#mergeFiles(path, { path: from, entry: old }, ...files);
    };
    await Promise.all([...new Set([...byUs.keys(), ...byThem.keys()])].map(follow));
  }

  /** Where `side` moved the files that `other` touched. */
  async #renames(side: Side, other: Side): Promise<Map<string, string>> {
    const changes = [...side.values()];
    const deleted = changes.flatMap(({ path, before, after }) => (before && !after ? { path, entry: before } : []));
    if (!deleted.some(({ path }) => other.has(path))) return new Map();
    const staying = [...other.values()].filter(({ path, after }) => after && side.get(path)?.after !== null);
    const isBlocked = blockedBy(staying.map(({ path }) => path));
    const added = changes.flatMap(({ path, before, after }) => (after && !before ? { path, entry: after } : []));
    const { findRenames } = await import("./renames.js");
    const renames = await findRenames(deleted, added, ({ path }) => other.has(path), this.read);
    return new Map([...renames].filter(([from, to]) => other.has(from) && !isBlocked(to)));
  }

  #conflict(path: string, reason: string): void {
    const known = this.conflicts.find((conflict) => conflict.path === path);
    if (known) known.reason += `. Also, ${reason}`;
    else this.conflicts.push({ path, reason });
  }
}

const isRegular = ({ entry }: File) => entry.mode.startsWith("100");

/** Whether a file cannot lie at a path, because one of `files` lies above or beneath it. */
function blockedBy(files: string[]): (path: string) => boolean {
  const [taken, folders] = [new Set(files), new Set(files.flatMap(foldersAbove))];
  return (path) => folders.has(path) || foldersAbove(path).some((folder) => taken.has(folder));
}

import { createHash, type Hash } from "node:crypto";
import * as z from "zod";
import { memo } from "../util/memo.js";
import { foldersAbove, gitAccepts, isSafePath } from "./names.js";

/** A git object id. Blobs are named as git names them, so a file is compared with the base by id alone. */
export const Oid = z.string().regex(/^[0-9a-f]{40}$/);

/** The hash to which a blob's content is added. */
export const blobHash = (size: number): Hash => createHash("sha1").update(`blob ${size}\0`);

export const blobId = (content: Buffer): string => blobHash(content.length).update(content).digest("hex");

export const Entry = z.object({
  /** A file, an executable, a link or a submodule. */
  mode: z.enum(["100644", "100755", "120000", "160000"]),
  oid: Oid,
  /** The file holds Cordon's conflict markers. */
  marked: z.literal(true).optional(),
});
export type Entry = z.infer<typeof Entry>;

export const Change = z.object({
  path: z.string().refine(isSafePath, "is not a path inside a repository"),
  before: Entry.nullable(),
  after: Entry.nullable(),
});
export type Change = z.infer<typeof Change>;

/** File contents by id. */
export type Blobs = Map<string, Buffer>;

/** Changes together with the new contents that they name. */
export interface Patch {
  changes: Change[];
  blobs: Blobs;
}

/** The content of a file, wherever it is kept: in the base or among a run's blobs. */
export type ReadEntry = (path: string, entry: Entry) => Promise<Buffer>;

export const CONFLICT_LABELS = { ours: "cordon:current", theirs: "cordon:incoming" };
const MARKERS = [`<<<<<<< ${CONFLICT_LABELS.ours}`, `>>>>>>> ${CONFLICT_LABELS.theirs}`];

const startsALine = (content: Buffer, text: string) =>
  content.includes(`\n${text}`) || content.toString("latin1", 0, text.length) === text;

export function entryOf(mode: Entry["mode"], content: Buffer): Entry {
  const marked = MARKERS.some((marker) => startsALine(content, marker));
  return { mode, oid: blobId(content), ...(marked && { marked }) };
}

export const sameEntry = (a: Entry | null, b: Entry | null): boolean => a?.oid === b?.oid && a?.mode === b?.mode;

/** Changes by path. `undefined` takes back the change of the layer below. */
type Layer = ReadonlyMap<string, Change | undefined>;

const MOST_RECENT = 256;

const foldersIn = memo((layer: Layer) => new Set([...layer.keys()].flatMap(foldersAbove)));

/**
 * A task's files at one moment, held as their difference from the run's base commit. Immutable. Successive checkpoints
 * share their older changes, so that making or comparing one costs little however many it holds.
 */
export class Checkpoint {
  static readonly base = new Checkpoint(new Map(), new Map());

  readonly #older: Layer;
  readonly #recent: Layer;
  #id?: string;

  private constructor(older: Layer, recent: Layer) {
    this.#older = older;
    this.#recent = recent;
  }

  static parse(blob: Buffer): Checkpoint {
    return Checkpoint.base.with(z.array(Change).parse(JSON.parse(blob.toString())));
  }

  /** The id of `toBlob()`. Equal files give equal ids, however they came about. */
  get id(): string {
    this.#id ??= blobId(this.toBlob());
    return this.#id;
  }

  /** What differs from the base commit, in path order. */
  get changes(): Change[] {
    return [...flattened(this.#older, this.#recent).values()].sort(byPath);
  }

  toBlob(): Buffer {
    const canonical = (entry: Entry | null) => entry && { mode: entry.mode, oid: entry.oid, marked: entry.marked };
    const rows = this.changes.map((c) => ({ path: c.path, before: canonical(c.before), after: canonical(c.after) }));
    return Buffer.from(JSON.stringify(rows));
  }

  /** The file at `path`, `null` if it was deleted, or `undefined` if it is as in the base commit. */
  at(path: string): Entry | null | undefined {
    return this.#change(path)?.after;
  }

  /** The paths that differ from the base commit, in no order. */
  paths(): Iterable<string> {
    return flattened(this.#older, this.#recent).keys();
  }

  /** Whether any path beneath this one differs from the base commit. */
  changesBeneath(folder: string): boolean {
    const paths = [...(foldersIn(this.#older).has(folder) ? this.#older.keys() : []), ...this.#recent.keys()];
    const prefix = `${folder}/`;
    return paths.some((path) => path.startsWith(prefix) && this.#change(path));
  }

  with(changes: readonly Change[]): Checkpoint {
    if (changes.length === 0) return this;
    const recent = new Map(this.#recent);
    for (const { path, before, after } of changes) {
      const original = (recent.has(path) ? recent : this.#older).get(path) ?? { before };
      recent.set(path, sameEntry(original.before, after) ? undefined : { path, before: original.before, after });
    }
    return recent.size > MOST_RECENT
      ? new Checkpoint(flattened(this.#older, recent), new Map())
      : new Checkpoint(this.#older, recent);
  }

  /** This checkpoint with some paths as another has them. */
  taking(other: Checkpoint, isTaken: (path: string) => boolean): Checkpoint {
    return this.with(other.since(this).filter(({ path }) => isTaken(path)));
  }

  /** The changes that lead from `earlier` to this checkpoint, in path order. */
  since(earlier: Checkpoint): Change[] {
    if (earlier === this) return [];
    const changes: Change[] = [];
    const unshared = earlier.#older === this.#older ? [] : [this.#older, earlier.#older];
    for (const path of new Set([this.#recent, earlier.#recent, ...unshared].flatMap((layer) => [...layer.keys()]))) {
      const [then, now] = [earlier.#change(path), this.#change(path)];
      const before = then ? then.after : (now?.before ?? null);
      const after = now ? now.after : (then?.before ?? null);
      if (!sameEntry(before, after)) changes.push({ path, before, after });
    }
    return changes.sort(byPath);
  }

  #change(path: string): Change | undefined {
    return (this.#recent.has(path) ? this.#recent : this.#older).get(path);
  }
}

function flattened(older: Layer, recent: Layer): Map<string, Change> {
  const all = new Map<string, Change>();
  for (const layer of [older, recent]) {
    for (const [path, change] of layer) {
      if (change) all.set(path, change);
      else all.delete(path);
    }
  }
  return all;
}

export const byPath = (a: { path: string }, b: { path: string }): number => (a.path < b.path ? -1 : 1);

export const pathsBetween = (one: Checkpoint, other: Checkpoint): Set<string> =>
  new Set(other.since(one).map(({ path }) => path));

export const gitRefuses = ({ path, after }: Change): boolean => !!after && !gitAccepts(path, after.mode);

import { createHash } from "node:crypto";
import * as z from "zod";
import { gitAccepts, isSafePath } from "./names.js";

/** A git object id. Blobs are named as git names them, so a file is compared with the base by id alone. */
export const Oid = z.string().regex(/^[0-9a-f]{40}$/);

export const blobId = (content: Buffer): string =>
  createHash("sha1").update(`blob ${content.length}\0`).update(content).digest("hex");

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

/** A task's files at one moment, held as their difference from the run's base commit. Immutable. */
export class Checkpoint {
  static readonly base = new Checkpoint(new Map());

  readonly #byPath: ReadonlyMap<string, Change>;
  #id?: string;

  private constructor(byPath: ReadonlyMap<string, Change>) {
    this.#byPath = byPath;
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
    return [...this.#byPath.values()].sort(byPath);
  }

  toBlob(): Buffer {
    const canonical = (entry: Entry | null) => entry && { mode: entry.mode, oid: entry.oid, marked: entry.marked };
    const rows = this.changes.map((c) => ({ path: c.path, before: canonical(c.before), after: canonical(c.after) }));
    return Buffer.from(JSON.stringify(rows));
  }

  /** The file at `path`, `null` if it was deleted, or `undefined` if it is as in the base commit. */
  at(path: string): Entry | null | undefined {
    return this.#byPath.get(path)?.after;
  }

  /** The paths that differ from the base commit, in no order. */
  paths(): Iterable<string> {
    return this.#byPath.keys();
  }

  with(changes: readonly Change[]): Checkpoint {
    if (changes.length === 0) return this;
    const next = new Map(this.#byPath);
    for (const { path, before, after } of changes) {
      const original = next.get(path) ?? { before };
      if (sameEntry(original.before, after)) next.delete(path);
      else next.set(path, { path, before: original.before, after });
    }
    return new Checkpoint(next);
  }

  /** This checkpoint with some paths as another has them. */
  taking(other: Checkpoint, isTaken: (path: string) => boolean): Checkpoint {
    return this.with(other.since(this).filter(({ path }) => isTaken(path)));
  }

  /** The changes that lead from `earlier` to this checkpoint, in path order. */
  since(earlier: Checkpoint): Change[] {
    if (earlier === this) return [];
    const changes: Change[] = [];
    const add = (path: string, before: Entry | null, after: Entry | null) =>
      sameEntry(before, after) || changes.push({ path, before, after });
    for (const now of this.#byPath.values()) {
      const then = earlier.#byPath.get(now.path);
      if (then !== now) add(now.path, then ? then.after : now.before, now.after);
    }
    for (const then of earlier.#byPath.values()) {
      if (!this.#byPath.has(then.path)) add(then.path, then.after, then.before);
    }
    return changes.sort(byPath);
  }
}

export const byPath = (a: { path: string }, b: { path: string }): number => (a.path < b.path ? -1 : 1);

export const pathsBetween = (one: Checkpoint, other: Checkpoint): Set<string> =>
  new Set(other.since(one).map(({ path }) => path));

export const gitRefuses = ({ path, after }: Change): boolean => !!after && !gitAccepts(path, after.mode);

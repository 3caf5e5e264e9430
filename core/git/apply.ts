// A run's changes, merged into the user's working tree. Nothing is staged, and HEAD stays as it is.

import { existsSync, readFileSync } from "node:fs";
import { byPath, type Change, Checkpoint, type ReadEntry, sameEntry } from "../protocol/checkpoint.js";
import type { Conflict } from "../protocol/mail.js";
import { foldersAbove, gitAccepts, isSafePath } from "../protocol/names.js";
import { UsageError } from "../util/errors.js";
import { deferSignals } from "../util/signals.js";
import { formatList, oneLine } from "../util/text.js";
import { causesOnly, merge } from "./merge.js";
import { driversIn } from "./merge-text.js";
import type { Repo } from "./repo.js";
import { type Update, withLockedTree } from "./transaction.js";
import { readUserFiles } from "./user-files.js";
import { asCheckedOut, lstatInTree, namesInTree } from "./working-tree.js";

export interface Applied {
  /** The paths that were written or deleted. */
  applied: string[];
  /** In their reasons, "current" is the working tree and "incoming" is the run. */
  conflicts: Conflict[];
}

export interface ApplyOptions {
  /** The commit that the run started from. */
  head: string;
  /** The file that remembers how much of these changes this working tree has had. */
  record: string;
  home: string;
  notify(text: string): void;
  markers?: boolean;
  /** Which paths to apply. The others stay as they were last applied. Default: all. */
  only?(path: string): boolean;
}

/** A conflict changes nothing. With `markers`, the rest is applied and conflicting lines are marked. */
export async function apply(
  repo: Repo,
  changes: readonly Change[],
  read: ReadEntry,
  options: ApplyOptions,
): Promise<Applied> {
  const unsafe = changes.find(({ path }) => !isSafePath(path));
  if (unsafe) throw new Error(`${JSON.stringify(unsafe.path)} is not a path inside a repository.`);
  const files = changes.filter(({ before, after }) => before?.mode !== "160000" && after?.mode !== "160000");
  const theirs = Checkpoint.base.with(files.filter(({ path, after }) => !after || gitAccepts(path, after.mode)));
  return deferSignals((signal) =>
    withLockedTree(repo, { ...options, signal }, async (write) => {
      const { conflicts, update } = await plan(repo, theirs, read, options);
      if (!update) return { applied: [], conflicts };
      signal.throwIfAborted();
      await write(update);
      return { applied: [...update.deleted, ...update.written.map(({ path }) => path)].sort(), conflicts };
    }),
  );
}

/** Here every checkpoint is a difference from where the changes began. */
async function plan(
  repo: Repo,
  whole: Checkpoint,
  read: ReadEntry,
  { head, record, markers, only }: ApplyOptions,
): Promise<{ conflicts: Conflict[]; update?: Update }> {
  const last = readRecord(record);
  const theirs = only ? last.taking(whole, only) : whole;
  const began = new Map([...last.changes, ...theirs.changes].map(({ path, before }) => [path, before]));
  const fileIn = (checkpoint: Checkpoint, path: string) => {
    const changed = checkpoint.at(path);
    return changed === undefined ? (began.get(path) ?? null) : changed;
  };
  const expected = Array.from(began.keys(), (path) => ({
    path,
    before: fileIn(last, path),
    after: fileIn(theirs, path),
  }));
  const own = await readUserFiles(repo, head, expected);
  const ours = Checkpoint.base.with(
    Array.from(own.entries, ([path, after]) => ({ path, before: began.get(path) ?? null, after })),
  );
  const content: ReadEntry = async (path, entry) => own.blobs.get(entry.oid) ?? read(path, entry);

  const unresolved = ours.changes.filter(({ path, after }) => after?.marked && !sameEntry(after, fileIn(theirs, path)));
  if (unresolved.length > 0) {
    return {
      conflicts: unresolved.map(({ path }) => ({
        path,
        reason: "it still holds conflict markers from an earlier apply",
      })),
    };
  }
  const ancestor = await withoutDiscarded(last, ours, content, (path) => began.has(path));
  const merged = await merge({ ancestor, ours, theirs }, content, (paths) => driversIn(repo, paths));

  const wanted = merged.checkpoint.since(ours);
  const deleted = new Set(wanted.filter(({ after }) => !after).map(({ path }) => path));
  const blocked = wanted.filter(({ path, after }) => after && isInTheWay(repo.top, path, deleted));
  const reason = "a file, link or folder of yours is in its way; it was left out";
  const distinct = new Map(
    [...merged.conflicts, ...blocked.map(({ path }) => ({ path, reason }))].map((c) => [c.path, c]),
  );
  const conflicts = [...distinct.values()].sort(byPath);
  if (conflicts.length > 0 && !markers) return { conflicts: causesOnly(conflicts) };

  // The user's edit to a file that moved would be lost with its old name, if the new one cannot be written.
  const isKept = ({ path, after }: Change) => !after && blocked.length > 0 && ours.at(path) !== undefined;
  for (const change of wanted.filter(isKept)) deleted.delete(change.path);
  const writes = wanted.flatMap(({ path, after }) =>
    after && !isInTheWay(repo.top, path, deleted) ? { path, after } : [],
  );
  const stored = writes.map(async ({ path, after }) => ({
    path,
    mode: after.mode,
    content: merged.blobs.get(after.oid) ?? (await content(path, after)),
  }));
  const written = (await asCheckedOut(repo, await Promise.all(stored))).map((file) => ({
    ...file,
    sameMode: file.mode === own.entries.get(file.path)?.mode,
  }));

  // What is left out stays to be applied. If that is a file that the user moved, its old name is among the missing.
  const done = new Set([...deleted, ...writes.map(({ path }) => path)]);
  const leftOut = new Set([...distinct.keys(), ...wanted.map(({ path }) => path)].filter((path) => !done.has(path)));
  if ([...leftOut].some((path) => !began.has(path))) {
    for (const [path, entry] of own.entries) if (!entry && !done.has(path)) leftOut.add(path);
  }
  const arrived = theirs.since(ancestor).filter(({ path }) => !leftOut.has(path));

  const raced = own.changedSince();
  if (raced.length > 0) {
    throw new UsageError(
      `Nothing was applied, since ${oneLine(formatList(raced, 5), 400)} changed meanwhile. Apply again.`,
    );
  }
  const sparse = [...own.sparse].filter((path) => done.has(path));
  const update = {
    deleted: [...deleted],
    written,
    sparse,
    record: { file: record, content: ancestor.with(arrived).toBlob() },
  };
  return { conflicts, update };
}

/** The changes of a `record` that the working tree still has. `own` is how that tree differs from where they began. */
export async function stillApplied(record: string, own: readonly Change[], read: ReadEntry): Promise<Change[]> {
  const last = readRecord(record);
  return (await withoutDiscarded(last, Checkpoint.base.with(own), read, (path) => last.at(path) !== undefined)).changes;
}

function readRecord(file: string): Checkpoint {
  try {
    return existsSync(file) ? Checkpoint.parse(readFileSync(file)) : Checkpoint.base;
  } catch {
    throw new UsageError(
      `${file}, which says what was last applied, is damaged. Delete it to merge from the run's start.`,
    );
  }
}

/**
 * What was last applied, less the files from which the user has discarded all of it, as with `git restore`.
 * Those are the files in which taking it back would change nothing.
 */
async function withoutDiscarded(
  last: Checkpoint,
  ours: Checkpoint,
  read: ReadEntry,
  isRunPath: (path: string) => boolean,
): Promise<Checkpoint> {
  const asText = async (paths: string[]) => paths.map(() => "text" as const);
  const { checkpoint, conflicts } = await merge({ ancestor: last, ours, theirs: Checkpoint.base }, read, asText);
  const holding = new Set([...checkpoint.since(ours), ...conflicts].map(({ path }) => path));
  const hasMoved = [...holding].some((path) => !isRunPath(path));
  const isMissing = ({ path, before }: Change) => ours.at(path) === null || (!before && !ours.at(path));
  return Checkpoint.base.with(
    last.changes.filter((change) => holding.has(change.path) || (hasMoved && isMissing(change))),
  );
}

/** Whether writing a file here would go through a link or a nested repository, or destroy what is not `deleted`. */
function isInTheWay(top: string, path: string, deleted: ReadonlySet<string>): boolean {
  const blocks = (folder: string) => {
    const stats = lstatInTree(top, folder);
    return stats?.isDirectory() ? !!lstatInTree(top, `${folder}/.git`) : !!stats && !deleted.has(folder);
  };
  const holdsMore = (place: string): boolean =>
    lstatInTree(top, place)?.isDirectory() ? namesInTree(top, place).some(holdsMore) : !deleted.has(place);
  const stats = lstatInTree(top, path);
  return foldersAbove(path).some(blocks) || (!!stats && !stats.isFile() && !stats.isSymbolicLink() && holdsMore(path));
}

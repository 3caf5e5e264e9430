// A run's changes, merged into the user's working tree. The index and HEAD stay as they are.

import { randomUUID } from "node:crypto";
import {
  chmodSync,
  mkdirSync,
  readdirSync,
  renameSync,
  rmdirSync,
  rmSync,
  symlinkSync,
  unlinkSync,
  writeFileSync,
} from "node:fs";
import { type Blobs, byPath, type Change, Checkpoint, entryOf, type ReadEntry } from "../protocol/checkpoint.js";
import type { Conflict } from "../protocol/events.js";
import { decodeName, foldersAbove, isSafePath } from "../protocol/names.js";
import { causesOnly, merge } from "./merge.js";
import { driversIn } from "./merge-text.js";
import type { Repo } from "./repo.js";
import { asCheckedOut, asStored, lstatInTree, onDisk, readWorking, type WorkingFile } from "./working-tree.js";

export interface Applied {
  /** The paths that were written or deleted. */
  applied: string[];
  /** In their reasons, "current" is the working tree and "incoming" is the run. */
  conflicts: Conflict[];
}

/** A conflict changes nothing. With `markers`, the rest is applied and conflicting lines are marked. */
export async function apply(
  repo: Repo,
  changes: readonly Change[],
  read: ReadEntry,
  { markers = false }: { markers?: boolean } = {},
): Promise<Applied> {
  const unsafe = changes.find(({ path }) => !isSafePath(path));
  if (unsafe) throw new Error(`${JSON.stringify(unsafe.path)} is not a path inside a repository.`);
  const files = changes.filter(({ before, after }) => before?.mode !== "160000" && after?.mode !== "160000");
  const own = await userEdits(repo, files);
  const ancestor = Checkpoint.base;
  const [ours, theirs] = [ancestor.with(own.changes), ancestor.with(files)];
  const content: ReadEntry = async (path, entry) => own.blobs.get(entry.oid) ?? read(path, entry);
  const merged = await merge({ ancestor, ours, theirs }, content, (paths) => driversIn(repo, paths));

  const wanted = merged.checkpoint.since(ours);
  const deleted = new Set(wanted.filter(({ after }) => !after).map(({ path }) => path));
  const blocked = wanted.filter(({ path, after }) => after && isInTheWay(repo.top, path, deleted));
  const reason = "a file, link or folder of yours is in its way; it was left out";
  const distinct = new Map(
    [...merged.conflicts, ...blocked.map(({ path }) => ({ path, reason }))].map((c) => [c.path, c]),
  );
  const conflicts = [...distinct.values()].sort(byPath);
  if (conflicts.length > 0 && !markers) return { applied: [], conflicts: causesOnly(conflicts) };

  // The user's edit to a file that moved would be lost with its old name, if the new one cannot be written.
  const isKept = ({ path, after }: Change) => !after && blocked.length > 0 && ours.at(path) !== undefined;
  for (const change of wanted.filter(isKept)) deleted.delete(change.path);
  const written = wanted.filter(({ path, after }) => after && !isInTheWay(repo.top, path, deleted));
  const stored = written
    .flatMap(({ path, after }) => (after ? { path, after } : []))
    .map(async ({ path, after }) => ({
      path,
      mode: after.mode,
      content: merged.blobs.get(after.oid) ?? (await content(path, after)),
    }));
  replace(repo.top, [...deleted], await asCheckedOut(repo, await Promise.all(stored)));
  return { applied: [...deleted, ...written.map(({ path }) => path)].sort(), conflicts };
}

/** How the working tree differs from where the changes began, at their paths. */
async function userEdits(repo: Repo, changes: Change[]): Promise<{ changes: Change[]; blobs: Blobs }> {
  const identity = (path: string) => {
    const stats = lstatInTree(repo.top, path);
    return `${path.toLowerCase()}\0${stats?.ino}`;
  };
  // Where case is ignored, the new name of a file that only changed case leads to the old file.
  const leaving = new Set(changes.filter(({ after }) => !after).map(({ path }) => identity(path)));
  const present = changes.filter(({ path, before }) => before || !leaving.has(identity(path)));
  const raw = present.flatMap(({ path }) => readWorking(repo.top, path) ?? []);
  const began = new Map(changes.map(({ path, before }) => [path, before?.oid]));
  const stored = await asStored(repo, raw, (path) => began.get(path));
  const entries = new Map(stored.map(({ path, mode, content }) => [path, { entry: entryOf(mode, content), content }]));
  return {
    changes: changes.map(({ path, before }) => ({ path, before, after: entries.get(path)?.entry ?? null })),
    blobs: new Map(Array.from(entries.values(), ({ entry, content }) => [entry.oid, content])),
  };
}

/** Whether writing a file here would go through a link or a nested repository, or destroy what is not `deleted`. */
function isInTheWay(top: string, path: string, deleted: ReadonlySet<string>): boolean {
  const blocks = (folder: string) => {
    const stats = lstatInTree(top, folder);
    return stats?.isDirectory() ? !!lstatInTree(top, `${folder}/.git`) : !!stats && !deleted.has(folder);
  };
  const holdsMore = (place: string): boolean =>
    lstatInTree(top, place)?.isDirectory() ? namesIn(top, place).some(holdsMore) : !deleted.has(place);
  const stats = lstatInTree(top, path);
  return foldersAbove(path).some(blocks) || (!!stats && !stats.isFile() && !stats.isSymbolicLink() && holdsMore(path));
}

const namesIn = (top: string, folder: string) =>
  readdirSync(onDisk(top, folder), "buffer").map((name) => `${folder}/${decodeName(name)}`);

/** Every new file is written whole before anything of the user's goes, so a full disk loses nothing. */
function replace(top: string, deleted: string[], files: WorkingFile[]): void {
  const drafts = files.map((file) => {
    const nearest = foldersAbove(file.path).findLast((folder) => lstatInTree(top, folder)?.isDirectory()) ?? ".";
    return { ...file, draft: onDisk(top, `${nearest}/.cordon-${randomUUID()}`) };
  });
  try {
    for (const file of drafts) writeDraft(top, file.draft, file);
    for (const path of deleted) unlinkSync(onDisk(top, path));
    for (const { path, draft } of drafts) {
      if (lstatInTree(top, path)?.isDirectory()) removeEmptyTree(top, path);
      const folder = foldersAbove(path).at(-1);
      if (folder) mkdirSync(onDisk(top, folder), { recursive: true });
      renameSync(draft, onDisk(top, path));
    }
  } catch (error) {
    for (const { draft } of drafts) rmSync(draft, { force: true });
    throw error;
  }
  for (const folder of [...new Set(deleted.flatMap(foldersAbove))].sort().reverse()) {
    if (lstatInTree(top, folder)?.isDirectory() && namesIn(top, folder).length === 0) rmdirSync(onDisk(top, folder));
  }
}

function writeDraft(top: string, draft: Buffer, { path, mode, content }: WorkingFile): void {
  if (mode === "120000") {
    symlinkSync(content, draft);
    return;
  }
  const executable = mode === "100755";
  writeFileSync(draft, content, { flag: "wx", mode: executable ? 0o777 : 0o666 });
  // A file keeps its permissions. Whoever may read it may run it, if it is executable.
  const old = lstatInTree(top, path);
  if (old?.isFile()) chmodSync(draft, (old.mode & 0o666) | (executable ? (old.mode & 0o444) >> 2 : 0));
}

function removeEmptyTree(top: string, folder: string): void {
  for (const inner of namesIn(top, folder)) removeEmptyTree(top, inner);
  rmdirSync(onDisk(top, folder));
}

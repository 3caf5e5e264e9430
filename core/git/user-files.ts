// The user's files as git sees them, which takes the index and the config as well as the disk.

import { type Blobs, type Change, Entry, entryOf } from "../protocol/checkpoint.js";
import { git, gitLines, records } from "./git.js";
import type { Repo } from "./repo.js";
import { asStored, lstatInTree, readWorking, stampOf } from "./working-tree.js";

export interface UserFiles {
  /** The file at each path that was asked for, and at each path to which the user may have moved one. */
  entries: Map<string, Entry | null>;
  /** The contents of those that are on disk. */
  blobs: Blobs;
  /** Those that a sparse checkout leaves out. */
  sparse: Set<string>;
  /** The paths that have been written since they were read. */
  changedSince(): string[];
}

/** `expected` has, as `before`, the file that each path would hold had the user changed nothing since `head`. */
export async function readUserFiles(repo: Repo, head: string, expected: Change[]): Promise<UserFiles> {
  const { top } = repo;
  const [index, [fileMode]] = await Promise.all([
    readIndex(repo),
    gitLines(repo, ["config", "--type=bool", "--default=true", "core.fileMode"]),
  ]);
  const isSparse = (path: string) => !!index.get(path)?.skipped && !lstatInTree(top, path);
  const missing = expected.filter(({ path, before }) => before && !lstatInTree(top, path) && !isSparse(path));
  const asked = new Map(expected.map((change) => [change.path, change]));
  const paths = [...new Set([...asked.keys(), ...(await movedTo(repo, head, missing))])];
  const stamps = paths.map((path) => stampOf(top, path));

  // Where case is ignored, the new name of a file that only changed case leads to the old file.
  const identity = (path: string) => `${path.toLowerCase()}\0${lstatInTree(top, path)?.ino}`;
  const leaving = new Set(expected.filter(({ before, after }) => before && !after).map(({ path }) => identity(path)));
  const present = paths.filter((path) => asked.get(path)?.before || !leaving.has(identity(path)));
  const raw = present.flatMap((path) => readWorking(top, path) ?? []);
  const stored = await asStored(repo, raw, (path) => (asked.get(path)?.before ?? index.get(path)?.entry)?.oid);

  const sparse = new Set(paths.filter(isSparse));
  const entries = new Map(paths.map((path) => [path, (sparse.has(path) && index.get(path)?.entry) || null]));
  const blobs: Blobs = new Map();
  for (const { path, mode, content } of stored) {
    const known = asked.get(path)?.before ?? index.get(path)?.entry ?? asked.get(path)?.after;
    const ignoresBit = fileMode === "false" && mode !== "120000" && known?.mode.startsWith("100");
    const entry = entryOf(ignoresBit && known ? known.mode : mode, content);
    entries.set(path, entry);
    blobs.set(entry.oid, content);
  }
  return { entries, blobs, sparse, changedSince: () => paths.filter((path, at) => stampOf(top, path) !== stamps[at]) };
}

async function readIndex(repo: Repo): Promise<Map<string, { entry: Entry; skipped: boolean }>> {
  const rows = records(await git(repo, ["ls-files", "-z", "-t", "--stage"]), "\0").map((record) => {
    const tab = record.indexOf("\t");
    const [tag, mode, oid] = record.slice(0, tab).split(" ");
    return [record.slice(tab + 1), { entry: Entry.parse({ mode, oid }), skipped: tag === "S" }] as const;
  });
  return new Map(rows);
}

/** The tracked files that the missing ones may have become. The merge pairs them by their content. */
async function movedTo(repo: Repo, head: string, missing: Change[]): Promise<string[]> {
  if (missing.length === 0) return [];
  const flags = ["--cached", "-z", "--name-status", "--find-renames", "--diff-filter=AR"];
  const fields = records(await git(repo, ["diff-index", ...flags, head, "--"]), "\0");
  const [added, renamed] = [[] as string[], new Map<string, string>()];
  // An addition is its letter and its path. A rename is its score, the old path and the new one.
  for (let at = 0; at < fields.length; at += fields[at] === "A" ? 2 : 3) {
    const [kind, path = "", to = ""] = fields.slice(at, at + 3);
    if (kind === "A") added.push(path);
    else renamed.set(path, to);
  }
  const targets = missing.flatMap(({ path }) => renamed.get(path) ?? []);
  // A file that `head` does not have looks new to git, wherever it has moved.
  return targets.length === missing.length ? targets : [...targets, ...added];
}

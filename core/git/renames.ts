// Which added file each deleted one became.
import { posix } from "node:path";
import { blobId, type ReadEntry } from "../protocol/checkpoint.js";
import { records } from "./git.js";
import { diffTrees, isRegular, type TreeFile } from "./temp-repo.js";

const MAX_PAIRS = 100_000;
const MAX_READS = 2000;
const EMPTY = blobId(Buffer.alloc(0));

/**
 * Maps old paths to new ones. Only the deleted files for which `isNeeded` holds need an answer. The others are compared
 * too while that is affordable, or an edit could follow a file that merely resembles the one that moved.
 */
export async function findRenames(
  deleted: TreeFile[],
  added: TreeFile[],
  isNeeded: (file: TreeFile) => boolean,
  read: ReadEntry,
): Promise<Map<string, string>> {
  const isCandidate = (file: TreeFile) => isRegular(file) && file.entry.oid !== EMPTY;
  const [sources, targets] = [deleted.filter(isCandidate), added.filter(isCandidate)];
  const renames = exactRenames(sources, targets);

  const taken = new Set(renames.values());
  const unpaired = sources.filter(({ path }) => !renames.has(path));
  const after = targets.filter(({ path }) => !taken.has(path));
  const isAffordable = ({ length }: TreeFile[]) =>
    length * after.length <= MAX_PAIRS && length + after.length <= MAX_READS;
  const before = [unpaired, unpaired.filter(isNeeded)].find(isAffordable);
  if (!before?.some(isNeeded) || after.length === 0) return renames;

  const flags = ["-z", "--name-status", "--find-renames", `-l${MAX_READS}`, "--diff-filter=R"];
  const fields = records(await diffTrees({ before, after }, read, { flags }), "\0");
  // Each rename is three fields: its score, the old path and the new one.
  for (let at = 0; at < fields.length; at += 3) renames.set(fields[at + 1] ?? "", fields[at + 2] ?? "");
  return renames;
}

/** Files that moved unchanged are paired by id, so none is read. Among equal files, one that kept its name comes first. */
function exactRenames(sources: TreeFile[], targets: TreeFile[]): Map<string, string> {
  const renames = new Map<string, string>();
  const taken = new Set<string>();
  const byIdAndName = ({ path, entry }: TreeFile) => `${entry.oid} ${posix.basename(path)}`;
  const byId = ({ entry }: TreeFile) => entry.oid;
  for (const keyOf of [byIdAndName, byId]) {
    const free = new Map<string, string[]>(sources.map((source) => [keyOf(source), []]));
    for (const target of targets) if (!taken.has(target.path)) free.get(keyOf(target))?.push(target.path);
    for (const source of sources) {
      const target = renames.has(source.path) ? undefined : free.get(keyOf(source))?.shift();
      if (target === undefined) continue;
      renames.set(source.path, target);
      taken.add(target);
    }
  }
  return renames;
}

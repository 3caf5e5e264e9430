import { byPath, type Change, entryOf, type Patch, sameEntry } from "../protocol/checkpoint.js";
import { foldersAbove, isSafePath } from "../protocol/names.js";
import { codeOf, UsageError } from "../util/errors.js";
import { formatList, oneLine } from "../util/text.js";
import type { Repo } from "./repo.js";
import type { Status } from "./status.js";
import { asStored, look, readWorking, type WorkingFile } from "./working.js";

const MAX_UNTRACKED_BYTES = 100e6;
const MAX_UNCOMMITTED_BYTES = 500e6;

export const megabytes = (bytes: number): string => `${Math.ceil(bytes / 1e6)} MB`;

/** What `git add -A` would stage, as a patch on HEAD. */
export async function readUncommitted(repo: Repo, status: Status): Promise<{ patch: Patch; warnings: string[] }> {
  const warnings: string[] = [];
  const leaveOut = (what: string, paths: string[]) => {
    if (paths.length > 0) warnings.push(`Tasks do not get ${what}: ${oneLine(formatList(paths, 5), 400)}.`);
  };
  const nested = new Set(status.nested);
  const all = [...status.differences]
    .filter(([path]) => ![path, ...foldersAbove(path)].some((place) => nested.has(place)))
    .map(([path, { before, mode }]) => ({
      path,
      before,
      mode,
      stats: mode === null ? undefined : look(repo.top, path),
    }));
  const sizeOf = (file: (typeof all)[number]) => file.stats?.size ?? 0;
  const unsafe = new Set(all.map((file) => file.path).filter((path) => !isSafePath(path)));
  const huge = new Set(all.filter((f) => !f.before && !f.mode && sizeOf(f) > MAX_UNTRACKED_BYTES).map((f) => f.path));
  const taken = all.filter(({ path }) => !unsafe.has(path) && !huge.has(path));
  leaveOut("the state of these nested repositories", status.nested);
  leaveOut("files with names that git reserves", [...unsafe]);
  leaveOut(`untracked files over ${megabytes(MAX_UNTRACKED_BYTES)}`, [...huge]);

  const bytes = taken.reduce((sum, file) => sum + sizeOf(file), 0);
  if (bytes > MAX_UNCOMMITTED_BYTES) {
    const sizes = `${megabytes(bytes)}, over the limit of ${megabytes(MAX_UNCOMMITTED_BYTES)}`;
    throw new UsageError(`Uncommitted files come to ${sizes}. Commit them, or list them in .gitignore.`);
  }

  const raw = taken.flatMap(
    ({ path, stats }) => (stats && readable(path, () => readWorking(repo.top, path, stats))) ?? [],
  );
  const stored = await asStored(repo, raw, (path) => status.differences.get(path)?.before?.oid);
  const files = new Map(stored.map((file) => [file.path, file]));
  const patch: Patch = { changes: [], blobs: new Map() };
  for (const { path, before, mode } of taken) {
    const file = files.get(path);
    // Git's idea of the mode comes first, since some file systems have no executable bit.
    const change: Change = { path, before, after: file ? entryOf(mode ?? file.mode, file.content) : null };
    if (sameEntry(before, change.after)) continue;
    patch.changes.push(change);
    if (file && change.after) patch.blobs.set(change.after.oid, file.content);
  }
  patch.changes.sort(byPath);
  return { patch, warnings };
}

function readable(path: string, read: () => WorkingFile | null): WorkingFile | null {
  try {
    return read();
  } catch (error) {
    if (codeOf(error) !== "EACCES") throw error;
    throw new UsageError(`You may not read ${oneLine(path)}. Change its permissions, or list it in .gitignore.`);
  }
}

// The user's uncommitted work: how their working tree differs from HEAD.

import { dirname } from "node:path";
import { covers } from "../policy/glob.js";
import { byPath, type Change, Entry, entryOf, type Patch, sameEntry } from "../protocol/checkpoint.js";
import { foldersAbove, gitAccepts, within } from "../protocol/names.js";
import { codeOf, UsageError } from "../util/errors.js";
import { formatList, oneLine } from "../util/text.js";
import { git, listTree, records } from "./git.js";
import type { Repo } from "./repo.js";
import { asStored, lstatInTree, readWorking, type WorkingFile } from "./working-tree.js";

interface Difference {
  /** The file in HEAD. */
  before: Entry | null;
  /** The mode that git sees on disk, null if it sees no file, or undefined if the file is not tracked. */
  mode?: Entry["mode"] | null;
}

interface Status {
  differences: Map<string, Difference>;
  /** Files, and folders with a final slash, that an ignore pattern names. */
  ignored: string[];
  /** Virtual environments that git would have to be told to ignore. They are among `ignored`. */
  venvs: string[];
  /** Repositories inside this one that git does not track, and submodules that differ from HEAD or hold uncommitted work. */
  nested: string[];
  /** Files with unresolved conflicts. */
  unmerged: string[];
}

const modeOf = (text?: string) => Entry.shape.mode.safeParse(text).data ?? null;

function entryFrom(text: string | undefined, oid = ""): Entry | null {
  const mode = modeOf(text);
  return mode && { mode, oid };
}

export async function readStatus(repo: Repo): Promise<Status> {
  const flags = ["--untracked-files=all", "--ignored=matching", "--ignore-submodules=none", "--no-renames"];
  const status: Status = { differences: new Map(), ignored: [], venvs: [], nested: [], unmerged: [] };
  const { differences } = status;
  for (const record of records(await git(repo, ["status", "--porcelain=v2", "-z", ...flags]), "\0")) {
    const fields = record.split(" ");
    const from = (index: number) => fields.slice(index).join(" ");
    if (fields[0] === "!") status.ignored.push(from(1));
    else if (fields[0] === "?" && record.endsWith("/")) status.nested.push(from(1).slice(0, -1));
    else if (fields[0] === "?" && isToolCache(from(1))) continue;
    // After `git rm --cached`, a file is listed twice: as deleted, and then as untracked.
    else if (fields[0] === "?") differences.set(from(1), { before: differences.get(from(1))?.before ?? null });
    else if (fields[2]?.startsWith("S")) status.nested.push(from(fields[0] === "u" ? 10 : 8));
    else if (fields[0] === "1") {
      differences.set(from(8), { before: entryFrom(fields[3], fields[6]), mode: modeOf(fields[5]) });
    } else if (fields[0] === "u") {
      status.unmerged.push(from(10));
      differences.set(from(10), { before: null, mode: modeOf(fields[6]) });
    }
  }
  if (status.unmerged.length > 0) await findInHead(repo, differences);
  await ignoreVenvs(repo, status);
  return status;
}

/** Since Python 3.13 a virtual environment ignores itself. An older one is no more the user's work than that is. */
async function ignoreVenvs(repo: Repo, { differences, ignored, venvs }: Status): Promise<void> {
  for (const marker of [...differences.keys()].filter((path) => path.endsWith("/pyvenv.cfg"))) {
    const folder = dirname(marker);
    const inside = [...differences].filter(([path]) => within(folder, path));
    const tracked = await git(repo, ["ls-files", "--", `:(literal)${folder}`]);
    if (tracked.length > 0 || inside.some(([, { before }]) => before)) continue;
    for (const [path] of inside) differences.delete(path);
    ignored.push(`${folder}/`);
    venvs.push(folder);
  }
}

/** The status of an unmerged file does not say what HEAD has. */
async function findInHead(repo: Repo, differences: Map<string, Difference>): Promise<void> {
  const inHead = await listTree(repo, "HEAD", (path) => differences.has(path));
  for (const [path, difference] of differences) difference.before = inHead.get(path) ?? difference.before;
}

// Caches of test runners and linters. Many projects never list them in a `.gitignore`. Unless they are ignored, they
// land on the branch, conflict between siblings, and make every receipt under a `write` limit stale.
const TOOL_CACHE_FOLDERS = ["__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".nyc_output"];
const TOOL_CACHE_FILES = [".coverage", ".eslintcache"];

/** As ignore rules. They go first, so that any rule of the user's outranks them. */
export const TOOL_CACHE_RULES = [...TOOL_CACHE_FOLDERS.map((name) => `${name}/`), ...TOOL_CACHE_FILES]
  .map((rule) => `${rule}\n`)
  .join("");

const isToolCache = covers([...TOOL_CACHE_FOLDERS, ...TOOL_CACHE_FILES].map((name) => `**/${name}`));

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
      stats: mode === null ? undefined : lstatInTree(repo.top, path),
    }));
  const sizeOf = (file: (typeof all)[number]) => file.stats?.size ?? 0;
  const unsafe = new Set(
    all.filter((f) => !gitAccepts(f.path, f.stats?.isSymbolicLink() ? "120000" : "100644")).map((f) => f.path),
  );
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
    // The mode that git reports wins, since some file systems have no executable bit.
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
    throw new UsageError(`Cannot read ${oneLine(path)}. Change its permissions, or list it in .gitignore.`);
  }
}

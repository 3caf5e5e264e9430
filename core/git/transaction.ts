// Changes files of the user's working tree: all of them or none.
//
// New files are written under temporary names first. Then the old ones are renamed aside and the new ones into place,
// so each step can be reversed. A journal in the git folder names them all beforehand. Whoever finds it after a crash
// undoes the steps or, if it is marked as committed, only clears up.

import { randomUUID } from "node:crypto";
import {
  chmodSync,
  existsSync,
  mkdirSync,
  readFileSync,
  renameSync,
  rmdirSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { dirname, join, posix } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import * as z from "zod";
import { Change } from "../protocol/checkpoint.js";
import { foldersAbove } from "../protocol/names.js";
import { codeOf, messageOf, UsageError } from "../util/errors.js";
import { isHeld, lockFolder } from "../util/lock.js";
import { oneLine } from "../util/text.js";
import { git } from "./git.js";
import type { Repo } from "./repo.js";
import { lstatInTree, onDisk, stampOf, type WorkingFile } from "./working-tree.js";

export interface NewFile extends WorkingFile {
  /** It has the mode of the file that it replaces, whose permissions then stay exactly as they are. */
  sameMode: boolean;
}

export interface Update {
  deleted: string[];
  written: NewFile[];
  /** Those of the paths that a sparse checkout leaves out. Git is told to look at them, or it would miss the change. */
  sparse: string[];
  /** A file outside the working tree that is written if, and only if, the rest is. */
  record: { file: string; content: Buffer };
}

const Path = Change.shape.path;
const Step = z.object({
  path: Path,
  /** With `.old` or `.new` added, the temporary name of what was at the path or is to be. */
  temporary: Path,
  /** Something was at the path. */
  replaces: z.boolean(),
  /** The `stampOf` what is to be at the path, once that is written. */
  stamp: z.string().optional(),
});
type Step = z.infer<typeof Step>;

const Journal = z.object({
  owner: z.object({ home: z.string(), lock: z.string() }),
  steps: z.array(Step),
  sparse: z.array(Path),
  record: z.string(),
  committed: z.boolean(),
});
type Journal = z.infer<typeof Journal>;

const LOCK_WAIT_MS = 30_000;

const journalFile = (repo: Repo) => join(repo.gitDir, "cordon-apply.json");

interface LockOptions {
  home: string;
  notify(text: string): void;
  signal?: AbortSignal;
}

/** Runs `use` as the only one to change this working tree, after settling any update that was cut off. */
export async function withLockedTree<T>(
  repo: Repo,
  { home, notify, signal }: LockOptions,
  use: (update: (update: Update) => Promise<void>) => Promise<T>,
): Promise<T> {
  for (const deadline = Date.now() + LOCK_WAIT_MS; Date.now() < deadline; await sleep(50, undefined, { signal })) {
    const lock = await lockFolder(home, repo.gitDir);
    if (!lock) continue;
    try {
      const left = readJournal(repo);
      // A process with another state folder has its locks there.
      if (left && isHeld(left.owner.home, left.owner.lock)) continue;
      if (left) await recover(repo, left, notify);
      return await use((update) => transact(repo, { home, lock: lock.id }, update));
    } finally {
      lock.release();
    }
  }
  throw busy(repo);
}

const busy = ({ top }: Repo) =>
  new UsageError(`Another \`cordon apply\` is changing ${oneLine(top)}. Try again when it has ended.`);

/** Finishes or undoes an update that was cut off, if there is one. */
export async function settleTree(repo: Repo, options: LockOptions): Promise<Repo> {
  if (existsSync(journalFile(repo))) await withLockedTree(repo, options, async () => {});
  return repo;
}

async function transact(repo: Repo, owner: Journal["owner"], { deleted, written, sparse, record }: Update) {
  if (existsSync(journalFile(repo))) throw busy(repo);
  const { top } = repo;
  const places = new Map<string, NewFile[]>();
  for (const file of written) {
    const place = placeOf(top, file.path);
    if (!places.get(place)?.push(file)) places.set(place, [file]);
  }
  const prefix = `.cordon-${randomUUID()}`;
  const paths = [...deleted.filter((path) => !places.has(path)), ...places.keys()];
  const steps = paths.map((path, index): Step => {
    // A folder that is being replaced can hold no temporary file.
    const beside = foldersAbove(path).find((folder) => places.has(folder)) ?? path;
    const temporary = posix.join(posix.dirname(beside), `${prefix}-${index}`);
    return { path, temporary, replaces: !!lstatInTree(top, path) };
  });
  const journal: Journal = { owner, steps, sparse, record: record.file, committed: false };
  let current = record.file;
  try {
    writeJournal(repo, journal);
    mkdirSync(dirname(record.file), { recursive: true });
    writeFileSync(`${record.file}.new`, record.content, { flush: true });
    for (const step of steps) {
      current = step.path;
      const draft = `${step.temporary}.new`;
      for (const file of places.get(step.path) ?? []) writeDraft(top, draft + file.path.slice(step.path.length), file);
      step.stamp = stampOf(top, draft);
    }
    writeJournal(repo, journal);
    for (const { path, temporary, stamp } of steps) {
      current = path;
      if (lstatInTree(top, path)) rename(top, path, `${temporary}.old`);
      if (stamp) rename(top, `${temporary}.new`, path);
    }
    current = "the index";
    await markSparse(repo, "--no-skip-worktree", sparse);
    writeJournal(repo, { ...journal, committed: true });
  } catch (error) {
    undo(top, steps);
    if (current === "the index") await markSparse(repo, "--skip-worktree", sparse).catch(() => {});
    clearUp(repo, journal);
    const cause = codeOf(error) ? messageOf(error).split(",")[0] : messageOf(error);
    throw new UsageError(
      `Nothing was applied, since ${oneLine(current, 400)} cannot be changed (${cause}). Fix that, and apply again.`,
    );
  }
  clearUp(repo, { ...journal, committed: true });
}

/** What is renamed into place for a file: the file itself, or the outermost folder that has to be made for it. */
const placeOf = (top: string, path: string): string =>
  foldersAbove(path).find((folder) => !lstatInTree(top, folder)?.isDirectory()) ?? path;

const rename = (top: string, from: string, to: string) => renameSync(onDisk(top, from), onDisk(top, to));

function writeDraft(top: string, name: string, { path, mode, content, sameMode }: NewFile): void {
  const draft = onDisk(top, name);
  mkdirSync(onDisk(top, posix.dirname(name)), { recursive: true });
  if (mode === "120000") {
    symlinkSync(content, draft);
    return;
  }
  const [executable, old] = [mode === "100755", lstatInTree(top, path)];
  // A power cut must not take both the old content and the new.
  writeFileSync(draft, content, { flag: "wx", mode: executable ? 0o777 : 0o666, flush: !!old });
  if (!old?.isFile()) return;
  // Whoever may read a file may run it, if it becomes executable.
  chmodSync(draft, sameMode ? old.mode & 0o777 : (old.mode & 0o666) | (executable ? (old.mode & 0o444) >> 2 : 0));
}

async function markSparse(repo: Repo, flag: string, paths: string[]): Promise<void> {
  const input = paths.map((path) => `${path}\0`).join("");
  if (input) await git(repo, ["update-index", flag, "-z", "--stdin"], { input });
}

/** Safe to repeat from any point. What the user has changed since stays, and the paths of its old versions are returned. */
function undo(top: string, steps: Step[]): string[] {
  const kept: string[] = [];
  for (const { path, temporary, replaces, stamp } of steps.toReversed()) {
    const old = `${temporary}.old`;
    const hasOld = !!lstatInTree(top, old);
    if (stamp && stampOf(top, path) === stamp && (hasOld || !replaces)) rename(top, path, `${temporary}.new`);
    if (!hasOld) continue;
    const isFree = !lstatInTree(top, path) && placeOf(top, path) === path;
    const to = isFree ? path : posix.join(posix.dirname(old), `before-apply-${posix.basename(temporary).slice(1)}`);
    rename(top, old, to);
    if (!isFree) kept.push(`${path} as ${to}`);
  }
  return kept;
}

function clearUp(repo: Repo, { steps, record, committed }: Journal): void {
  const { top } = repo;
  if (existsSync(`${record}.new`)) {
    if (committed) renameSync(`${record}.new`, record);
    else rmSync(`${record}.new`);
  }
  const names = steps.flatMap(({ temporary }) => [`${temporary}.new`, `${temporary}.old`]);
  for (const name of names) if (lstatInTree(top, name)) rmSync(onDisk(top, name), { recursive: true });
  const emptied = committed ? steps.flatMap(({ path, stamp }) => (stamp ? [] : foldersAbove(path))) : [];
  for (const folder of [...new Set(emptied)].sort().reverse()) {
    try {
      if (lstatInTree(top, folder)) rmdirSync(onDisk(top, folder));
    } catch {
      // As in git, a folder that is not empty or cannot be removed stays.
    }
  }
  for (const file of [`${journalFile(repo)}.new`, journalFile(repo)]) rmSync(file, { force: true });
}

async function recover(repo: Repo, journal: Journal, notify: LockOptions["notify"]): Promise<void> {
  const kept = journal.committed ? [] : undo(repo.top, journal.steps);
  const absent = journal.sparse.filter((path) => !lstatInTree(repo.top, path));
  if (!journal.committed) await markSparse(repo, "--skip-worktree", absent);
  clearUp(repo, journal);
  notify(`A \`cordon apply\` was cut off, and has now been ${journal.committed ? "finished" : "undone"}.`);
  for (const file of kept)
    notify(`You have changed a file since, so it stays. Its old version is kept: ${oneLine(file, 4096)}.`);
}

function writeJournal(repo: Repo, journal: Journal): void {
  writeFileSync(`${journalFile(repo)}.new`, JSON.stringify(journal), { flush: true });
  renameSync(`${journalFile(repo)}.new`, journalFile(repo));
}

function readJournal(repo: Repo): Journal | undefined {
  const file = journalFile(repo);
  if (!existsSync(file)) return undefined;
  try {
    return Journal.parse(JSON.parse(readFileSync(file, "utf8")));
  } catch {
    throw new UsageError(
      `A \`cordon apply\` was cut off, and ${file} is damaged. Files named .cordon-*.old are yours from before it. ` +
        "Put back those that you need, and delete that file.",
    );
  }
}

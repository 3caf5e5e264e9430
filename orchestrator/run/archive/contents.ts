// Reads a task's files, changes and receipts from an archive.

import { posix, relative } from "node:path";
import { keyOf } from "../../../core/git/cache.js";
import { patchTo } from "../../../core/git/commits.js";
import { withPointers } from "../../../core/git/lfs.js";
import { withStoredEndings } from "../../../core/git/line-endings.js";
import { baseReader, readBaseFile } from "../../../core/git/linked.js";
import type { Merged } from "../../../core/git/merge.js";
import { merge } from "../../../core/git/merge.js";
import { driversIn } from "../../../core/git/merge-text.js";
import { recoverBase } from "../../../core/git/packs.js";
import type { Repo } from "../../../core/git/repo.js";
import { accessOf } from "../../../core/policy/access.js";
import { briefNow } from "../../../core/policy/narrow.js";
import { type Blobs, type Change, Checkpoint, type ReadEntry } from "../../../core/protocol/checkpoint.js";
import type { Event, Receipt } from "../../../core/protocol/events.js";
import { textOf } from "../../../core/protocol/messages.js";
import { isSafePath } from "../../../core/protocol/names.js";
import type { Brief, Run } from "../../../core/protocol/run.js";
import { UsageError } from "../../../core/util/errors.js";
import { oneLine } from "../../../core/util/text.js";
import type { TaskView } from "../view/run.js";
import type { Archive } from "./archive.js";

/** Its last files that hold no conflict markers. */
export const checkpointOf = (archive: Archive, task: TaskView): Checkpoint =>
  task.outcome
    ? archive.checkpoint(task.outcome.checkpoint)
    : archive.checkpoint(task.start).with([...task.changes.values()]);

/** The files that its changes are relative to. */
export const originOf = (archive: Archive, task: TaskView): Checkpoint =>
  archive.checkpoint(task.outcome?.origin ?? task.origin);

export const changesOf = (archive: Archive, task: TaskView): Change[] =>
  checkpointOf(archive, task).since(originOf(archive, task));

/** Calls `use` with a reader of file contents, which are in the archive or else in the base commit. */
export async function withContents<T>(archive: Archive, repo: Repo, use: (read: ReadEntry) => Promise<T>): Promise<T> {
  const base = baseReader(repo, archive.record().run.base);
  const fromBase: ReadEntry = (path, entry) =>
    base.read(path, entry).catch((error: unknown) => {
      archive.checkNotDiscarded([entry.oid]);
      throw error;
    });
  try {
    return await use(async (path, entry) => archive.findBlob(entry.oid) ?? fromBase(path, entry));
  } finally {
    await base.close();
  }
}

/** A commit's files as a checkpoint on the run's base. */
export async function filesOfCommit(archive: Archive, repo: Repo, { base }: Run, commit: string): Promise<Checkpoint> {
  const { changes, blobs } = await patchTo(repo, base, commit);
  await archive.keepBlobs(blobs);
  return Checkpoint.base.with(changes);
}

/** A three-way merge, whose new contents go into the archive. */
export async function mergeFiles(
  archive: Archive,
  repo: Repo,
  trees: Record<"ancestor" | "ours" | "theirs", Checkpoint>,
): Promise<Merged> {
  const merged = await withContents(archive, repo, (read) => merge(trees, read, (paths) => driversIn(repo, paths)));
  await archive.keepBlobs(merged.blobs);
  return merged;
}

/** Puts a checkpoint in the archive with all its contents, so that a worker can be given it. Returns its id. */
export async function keepCheckpoint(archive: Archive, repo: Repo, checkpoint: Checkpoint): Promise<string> {
  await withContents(archive, repo, async (read) => {
    for (const { path, after } of checkpoint.changes)
      if (after && after.mode !== "160000") await archive.keepBlob(after.oid, () => read(path, after));
  });
  await archive.keepBlob(checkpoint.id, () => checkpoint.toBlob());
  return checkpoint.id;
}

/** Where `apply` remembers what this working tree has had of the changes that count from `origin`. */
export const appliedFileOf = (archive: Archive, here: Repo, task: string, origin: Checkpoint): string =>
  archive.appliedFile(keyOf(relative(here.commonDir, here.gitDir), task, origin.id));

export const eventsOf = (archive: Archive, task: string): Event[] =>
  [...archive.journal().read()].flatMap((entries) =>
    entries.filter((entry): entry is Event => entry.task === task && entry.type !== "letter"),
  );

/** A task at the end of one of its calls: its events so far, its files, and the blob that its changes count from. */
export function taskAtReceipt(archive: Archive, task: TaskView, receipt: string, all = eventsOf(archive, task.id)) {
  const end = all.findIndex((event) => event.type === "tool.completed" && event.receipt === receipt);
  const call = all[end];
  if (call?.type !== "tool.completed") throw noReceipt(task.id, receipt);
  let [files, origin] = [archive.checkpoint(task.start), task.start];
  for (const [index, event] of all.entries()) {
    // A call's changes are in the same commit as its receipt, on either side of it.
    if (index > end && files.id === call.after) break;
    if (event.type === "files.changed") [files, origin] = [files.with(event.changes), event.origin ?? origin];
  }
  return { events: all.slice(0, end + 1), files, origin };
}

const noReceipt = (task: string, receipt: string) =>
  new UsageError(`Task ${task} has no receipt ${oneLine(receipt)}. \`cordon trace\` lists them.`);

/**
 * A series of changes as `git add` would store them: as LFS pointers, or with converted line endings. The first is the
 * user's uncommitted work. The archive gets the converted contents.
 */
export function storedSteps(
  archive: Archive,
  repo: Repo,
  { base }: Run,
  given: readonly (readonly Change[])[],
  head = base.head,
): Promise<(readonly Change[])[]> {
  return withContents(archive, repo, async (find) => {
    // If neither has a content, the archive's error is the one that names the damage.
    const read: ReadEntry = (path, entry) => find(path, entry).catch(() => archive.blob(entry.oid));
    const keep = async <Steps>({ steps, blobs }: { steps: Steps; blobs: Blobs }) => {
      await archive.keepBlobs(blobs);
      return steps;
    };
    const [uncommitted = [], ...later] = await keep(await withPointers(repo, base, head, given, read));
    return [uncommitted, ...(await keep(await withStoredEndings(repo, head, uncommitted, later, read)))];
  });
}

/** A task's changes as they land. */
export async function storedChangesOf(
  archive: Archive,
  repo: Repo,
  run: Run,
  task: TaskView,
): Promise<{ head: string; changes: readonly Change[] }> {
  const [start, origin] = [archive.checkpoint(run.root.checkpoint), originOf(archive, task)];
  // A clone that lacks the base can still take changes to files that it has.
  const head = (await recoverBase(repo, archive.home, run.base)) ? run.base.head : "HEAD";
  const steps = await storedSteps(
    archive,
    repo,
    run,
    [start.changes, origin.since(start), changesOf(archive, task)],
    head,
  );
  return { head, changes: steps.at(-1) ?? [] };
}

export interface OpenedReceipt extends Omit<Receipt, "output"> {
  task: string;
  input: unknown;
  /** The whole output, also where the model saw only a part. */
  output: string;
}

export function openReceipt(archive: Archive, task: string, wanted: string): OpenedReceipt {
  let input: unknown;
  let call: Event<"tool.completed"> | undefined;
  for (const entries of archive.journal().read()) {
    for (const entry of entries) {
      if (entry.task !== task || !("receipt" in entry) || entry.receipt !== wanted) continue;
      if (entry.type === "model.tool_requested") input = entry.input;
      if (entry.type === "tool.completed") call = entry;
      if (entry.type === "command.ended" && call)
        call = { ...call, ...entry, type: call.type, outcome: entry.exit === 0 ? "ok" : "error" };
    }
  }
  if (!call) throw noReceipt(task, wanted);
  const { type, seq, at, result, output, ...receipt } = call;
  return { ...receipt, input, output: output ? archive.blob(output).toString() : textOf(result.content) };
}

export function verifyOutputOf(archive: Archive, { id, outcome }: TaskView): string {
  const { blob, output } = outcome?.verify ?? {};
  if (blob) return archive.blob(blob).toString();
  if (output !== undefined) return output;
  throw new UsageError(`Task ${id} did not end with a failing verify. Only the output of a failure is kept.`);
}

export async function openFile(archive: Archive, repo: Repo, run: Run, task: TaskView, given: string): Promise<Buffer> {
  const path = posix.normalize(given);
  const missing = new UsageError(
    `Task ${task.id} has no file ${oneLine(given)}. Give a path from the repository's top.`,
  );
  // Whoever is shown a run's evidence is shown no more than the run could see.
  if (!isSafePath(path) || accessOf(run.root.grant).hidden(path)) throw missing;
  const entry = checkpointOf(archive, task).at(path);
  if (entry === null) throw missing;
  if (entry) return withContents(archive, repo, (read) => read(path, entry));
  return (await readBaseFile(repo, run.base, path)) ?? Promise.reject(missing);
}

/** The run as if it had started from another commit, for what goes by the commit that changes are made to. */
export const onCommit = (run: Run, head = run.base.head): Run => ({ ...run, base: { ...run.base, head } });

/** A task's brief, under the run's present grant. `events` are the task's own. */
export function briefOf(run: Run, task: TaskView, [first]: Event[]): Brief {
  if (first?.type === "task.created") return briefNow(run, first.brief);
  throw new UsageError(`Task ${task.id} has not started, so it has no files of its own.`);
}

// Reads a task's files, changes and receipts from an archive.

import { posix } from "node:path";
import { withPointers } from "../../../core/git/lfs.js";
import { withStoredEndings } from "../../../core/git/line-endings.js";
import { baseReader, readBaseFile } from "../../../core/git/linked.js";
import { recoverBase } from "../../../core/git/packs.js";
import type { Repo } from "../../../core/git/repo.js";
import { accessOf } from "../../../core/policy/access.js";
import type { Blobs, Change, Checkpoint, ReadEntry } from "../../../core/protocol/checkpoint.js";
import type { Event, Receipt } from "../../../core/protocol/events.js";
import { textOf } from "../../../core/protocol/messages.js";
import { isSafePath } from "../../../core/protocol/names.js";
import type { Run } from "../../../core/protocol/run.js";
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
  try {
    return await use(async (path, entry) => archive.findBlob(entry.oid) ?? base.read(path, entry));
  } finally {
    await base.close();
  }
}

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
      for (const [id, content] of blobs) await archive.keepBlob(id, () => content);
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
  if (!call) throw new UsageError(`Task ${task} has no receipt ${oneLine(wanted)}. \`cordon trace\` lists them.`);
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

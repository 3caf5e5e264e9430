// A task's files, as the archive has them.

import { blobReader, type Repo } from "../../../core/git/repo.js";
import type { Change, Checkpoint, ReadEntry } from "../../../core/protocol/checkpoint.js";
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

/** Lends a reader of file contents, which lie in the archive or else in the base commit. */
export async function withContents<T>(archive: Archive, repo: Repo, use: (read: ReadEntry) => Promise<T>): Promise<T> {
  const base = blobReader(repo);
  try {
    return await use(async (_, { oid }) => archive.findBlob(oid) ?? base.read(oid));
  } finally {
    await base.close();
  }
}

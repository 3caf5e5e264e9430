import type { Mail } from "../../../core/protocol/mail.js";
import { UsageError } from "../../../core/util/errors.js";
import { formatList, oneLine } from "../../../core/util/text.js";
import { checkpointOf, keepCheckpoint, mergeFiles, originOf } from "../archive/contents.js";
import type { StoppedRun } from "./refresh.js";

/** Throws a `UsageError` unless the task's change can be taken out of the root's files cleanly. */
export async function dropMail({ archive, repo, view }: StoppedRun, id: string): Promise<Mail> {
  const [task, { root }] = [view.tasks.get(id), view];
  if (!archive.finished || !["completed", "failed", "unverified"].includes(root.state))
    throw new UsageError(`Run ${root.id} has not finished its job. Resume it first, then drop ${id}.`);
  const ours = checkpointOf(archive, root);
  const merged =
    task?.merged && !task.dropped
      ? await mergeFiles(archive, repo, {
          ancestor: archive.checkpoint(task.merged),
          ours,
          theirs: originOf(archive, task),
        })
      : undefined;
  if (merged?.conflicts.length) {
    const paths = merged.conflicts.map(({ path }) => path);
    throw new UsageError(
      `Later work builds on the change of ${id}, in ${oneLine(formatList(paths, 5), 400)}. Drop that first, or have an agent undo it with \`cordon send\`.`,
    );
  }
  if (!merged || merged.checkpoint.id === ours.id)
    throw new UsageError(
      `The run's files hold no change of ${id} to drop. \`cordon show ${root.id}\` lists its tasks.`,
    );
  return { kind: "drop", child: id, checkpoint: await keepCheckpoint(archive, repo, merged.checkpoint) };
}

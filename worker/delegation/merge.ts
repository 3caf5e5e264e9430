import { merge } from "../../core/git/merge.js";
import type { Checkpoint } from "../../core/protocol/checkpoint.js";
import type { Conflict, Fact } from "../../core/protocol/events.js";
import { ancestorOf, type Child } from "../task/children.js";
import type { Task } from "../task/task.js";

export interface Merged {
  checkpoint: Checkpoint;
  conflicts: Conflict[];
}

/** A three-way merge whose new contents go into the journal's next write. It changes no task's files. */
export async function mergeTrees(
  task: Task,
  trees: Record<"ancestor" | "ours" | "theirs", Checkpoint>,
): Promise<Merged> {
  const { checkpoint, blobs, conflicts } = await merge(trees, task.files.read);
  for (const [id, content] of blobs) task.journal.keep(content, id);
  return { checkpoint, conflicts };
}

/** What a finished child's changes would make of `ours`. */
export async function tryMerge(task: Task, child: Child, ours = task.state.files.checkpoint): Promise<Merged> {
  if (!child.outcome) throw new Error(`${child.id} is still running.`);
  const { files } = task;
  const [ancestor, theirs] = await Promise.all([
    files.checkpoint(ancestorOf(child, child.outcome)),
    files.checkpoint(child.outcome.checkpoint),
  ]);
  const { checkpoint, conflicts } = await mergeTrees(task, { ancestor, ours, theirs });
  // A file whose markers stay lands as it was before them, without whatever was merged into it since.
  const atRisk = task.state.files.marked
    .filter((path) => checkpoint.at(path)?.oid !== ours.at(path)?.oid && !conflicts.some((one) => one.path === path))
    .map((path) => ({ path, reason: "it still holds the markers of an earlier conflict" }));
  return { checkpoint, conflicts: [...conflicts, ...atRisk] };
}

/** The facts that make a merge this task's files. */
export const mergeFacts = (task: Task, child: Child, { checkpoint, conflicts }: Merged, message?: string): Fact[] => [
  { type: "files.changed", changes: checkpoint.since(task.state.files.checkpoint) },
  { type: "subagent.merged", child: child.id, checkpoint: child.outcome?.checkpoint ?? "", conflicts, message },
];

export const listConflicts = (conflicts: Conflict[]): string =>
  [
    ...conflicts.slice(0, 30).map(({ path, reason }) => `- ${path}: ${reason}`),
    ...(conflicts.length > 30 ? [`- and ${conflicts.length - 30} more`] : []),
  ].join("\n");

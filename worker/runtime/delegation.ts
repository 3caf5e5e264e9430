// What passes between a parent and its children: briefs, messages, merges and reworks.
// These functions give writes for the caller to commit with its own events, so a child is started or told exactly once.

import { merge } from "../../core/git/merge.js";
import { accessOf, withHeldOut } from "../../core/policy/access.js";
import { type Assignment, briefFor } from "../../core/policy/narrow.js";
import { type Checkpoint, CONFLICT_LABELS } from "../../core/protocol/checkpoint.js";
import type { Fact } from "../../core/protocol/events.js";
import type { Conflict, Deadline, Mail } from "../../core/protocol/mail.js";
import type { JournalWrite } from "./journal.js";
import { note } from "./messages.js";
import { ancestorOf, type Child } from "./state/children.js";
import type { Task } from "./task.js";
import type { TaskInfo } from "./task-info.js";

/** How many times a child is sent back for one piece of work. */
export const MOST_REWORKS = 2;

export const CONFLICTED = "Your change could not be merged: it conflicts with work that was merged while you made it.";
export const HOW_TO_RESOLVE = `In text files, the part after <<<<<<< ${CONFLICT_LABELS.ours} is what was already there, and the part before >>>>>>> ${CONFLICT_LABELS.theirs} is the change being merged. Keep what both meant, and remove the markers.`;
const WITHHELD = "Its output may show files that are hidden from you. Run it yourself.";

export type StartOptions = Pick<Fact<"subagent.started">, "receipt" | "background" | "planned" | "review">;

/** Throws a `UsageError` if the assignment sets a limit that cannot be kept. */
export const briefChild = ({ brief, grant, state, config }: TaskInfo, assignment: Assignment) =>
  briefFor({ ...brief, grant, above: [...brief.above, brief.agent], prelude: state.prelude }, assignment, config);

export function startChild(
  task: Task,
  { brief, warnings }: ReturnType<typeof briefChild>,
  options: StartOptions,
): JournalWrite[] {
  const { id: child, agent, description } = brief;
  // A plan's warnings were given when it was made. Only a shared worker's limits can add to them.
  if (!options.planned || task.worker.fleet) for (const warning of warnings) task.warn(warning);
  return [
    { type: "subagent.started", child, agent, description, ...options },
    { to: child, mail: { kind: "start", brief, deadline: task.turn.deadline } },
  ];
}

/** Steers a running child, or opens a finished one's next turn. `receipt` is the call that will wait for that turn. */
export async function messageChild(
  task: Task,
  { id: child, outcome }: Child,
  message: Pick<Extract<Mail, { kind: "message" }>, "from" | "sender" | "text" | "attached" | "for">,
  { receipt, deadline }: { receipt?: string; deadline?: Deadline },
): Promise<JournalWrite[]> {
  if (!outcome) return [{ to: child, mail: { kind: "message", ...message } }];
  await task.worker.store.clearCancellation(child);
  return [
    { type: "subagent.continued", child, cause: "message", receipt },
    { to: child, mail: { kind: "message", ...message, opens: true, deadline } },
  ];
}

/** Carries on a child's turn that was cut short. */
export async function resumeChild({ turn, worker }: Task, { id: child }: Child): Promise<JournalWrite[]> {
  await worker.store.clearCancellation(child);
  return [
    { type: "subagent.continued", child, cause: "resume" },
    { to: child, mail: { kind: "resume", deadline: turn.deadline } },
  ];
}

/** Has a finished child redo its change on top of this task's files. `output` is that of a `verify` that it broke. */
export function sendBack(task: Task, child: Child, problem: string, output?: string): JournalWrite[] {
  if (!child.outcome) throw new Error(`${child.id} is still running.`);
  const [onto, since] = [task.saveCheckpoint(task.state.files.checkpoint), ancestorOf(child, child.outcome)];
  return [
    { type: "subagent.continued", child: child.id, cause: "rework" },
    { to: child.id, mail: { kind: "rework", onto, since, problem, output, deadline: task.turn.deadline } },
  ];
}

export interface Merged {
  checkpoint: Checkpoint;
  conflicts: Conflict[];
}

/** A three-way merge whose new contents go into the journal's next write. It changes no task's files. */
async function mergeTrees(task: Task, trees: Record<"ancestor" | "ours" | "theirs", Checkpoint>): Promise<Merged> {
  const { checkpoint, blobs, conflicts } = await merge(trees, task.files.read, task.files.mergeDrivers);
  for (const [id, content] of blobs) task.journal.saveBlob(content, id);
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

/** The events that make a merge this task's files. */
export const mergeEvents = (
  task: TaskInfo,
  child: Child,
  { checkpoint, conflicts }: Merged,
  message?: string,
): Fact[] => [
  { type: "files.changed", changes: checkpoint.since(task.state.files.checkpoint) },
  { type: "subagent.merged", child: child.id, checkpoint: child.outcome?.checkpoint ?? "", conflicts, message },
];

export const listConflicts = (conflicts: Conflict[]): string =>
  [
    ...conflicts.slice(0, 30).map(({ path, reason }) => `- ${path}: ${reason}`),
    ...(conflicts.length > 30 ? [`- and ${conflicts.length - 30} more`] : []),
  ].join("\n");

/** Whether the root's `verify` sees files that this task does not. */
export function hidesMoreThanRoot({ access, run }: TaskInfo): boolean {
  const { hide } = accessOf(withHeldOut(run.root.grant));
  return access.hide.some((glob) => !hide.includes(glob));
}

/** The child's side of being sent back: its files become the newer tree with its own changes merged in. */
export async function rework(task: Task, mail: Extract<Mail, { kind: "rework" }>): Promise<Fact[]> {
  const { onto, since, problem, output } = mail;
  const { files } = task.state;
  const [ancestor, ours] = await Promise.all([task.files.checkpoint(since), task.files.checkpoint(onto)]);
  const { checkpoint, conflicts } = await mergeTrees(task, { ancestor, ours, theirs: files.result.checkpoint });
  const text = [
    problem,
    ...(output ? [hidesMoreThanRoot(task) ? WITHHELD : output] : []),
    "Your files now hold the others' work with your changes merged in.",
    ...(conflicts.length > 0 ? [`These conflict:\n${listConflicts(conflicts)}`, HOW_TO_RESOLVE] : []),
    "Make the whole work together without undoing theirs, check it, and report again.",
  ];
  const paths = conflicts.map(({ path }) => path);
  return [
    { type: "files.changed", changes: checkpoint.since(files.checkpoint), origin: onto, conflicts: paths },
    note("rework", text.join("\n\n")),
  ];
}

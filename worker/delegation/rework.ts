import { accessOf } from "../../core/policy/access.js";
import { CONFLICT_LABELS } from "../../core/protocol/checkpoint.js";
import type { Fact } from "../../core/protocol/events.js";
import type { Mail } from "../../core/protocol/mail.js";
import { note, type Task } from "../task/task.js";
import { listConflicts, mergeTrees } from "./merge.js";

export const HOW_TO_RESOLVE = `In text files, the part after <<<<<<< ${CONFLICT_LABELS.ours} is what was already there, and the part before >>>>>>> ${CONFLICT_LABELS.theirs} is the change being merged. Keep what both meant, and remove the markers.`;

const WITHHELD = "Its output may show files that are hidden from you. Run it yourself.";

function hidesMoreThanRoot({ access, run }: Task): boolean {
  const { hide } = accessOf(run.root.grant);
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

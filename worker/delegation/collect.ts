// What a parent does with a child that has returned.

import { causesOnly } from "../../core/git/merge.js";
import type { Fact } from "../../core/protocol/events.js";
import { formatList } from "../../core/util/text.js";
import { type Child, hasUnmergedChanges } from "../task/children.js";
import { Park, Stop } from "../task/signals.js";
import { note, type Task } from "../task/task.js";
import { describeChild } from "./describe.js";
import { MOST_REWORKS, resumeChild, sendBack } from "./follow-up.js";
import { listConflicts, mergeFacts, tryMerge } from "./merge.js";

export const CONFLICTED = "Your change could not be merged: it conflicts with work that was merged while you made it.";

/** The child's report, and the facts that go with telling it. Nothing while the child still has work to do. */
export async function collect(task: Task, child: Child): Promise<{ text: string; facts: Fact[] } | undefined> {
  const { outcome } = child;
  if (!outcome) return undefined;
  if (child.interrupted && child.halted) return void (await resumeChild(task, child));
  // Whatever stopped it holds for this task too.
  if (child.interrupted)
    throw new Stop({ status: outcome.status, reason: outcome.reason, stoppedBy: outcome.stoppedBy });

  const told = (changes: string, ...facts: Fact[]) => ({
    text: describeChild(child, outcome, changes),
    facts: [...facts, { type: "subagent.reported", child: child.id } as const],
  });
  if (!hasUnmergedChanges(child)) return told(child.merged ? "It changed nothing more." : "It changed no file.");
  const files = formatList(outcome.files, 20);
  if (outcome.status !== "completed")
    return told(`Its changes are NOT merged: ${files}. Merge takes them as they are.`);

  await task.box.catchUp();
  const merged = await tryMerge(task, child);
  if (merged.conflicts.length === 0)
    return told(`Merged into your files: ${files}.`, ...mergeFacts(task, child, merged));
  const { marked, checkpoint } = task.state.files;
  if (child.reworks < MOST_REWORKS && marked.length === 0) return void sendBack(task, child, checkpoint, CONFLICTED);
  return told(
    `Its changes are NOT merged, as they conflict with your files. Merge takes them with markers.\n${listConflicts(causesOnly(merged.conflicts))}`,
  );
}

/** Sets going again, all at once, the children that stopped only because this task did. */
export async function resumeChildren(task: Task): Promise<void> {
  for (const child of task.state.children.all) {
    if (child.interrupted && child.halted) await resumeChild(task, child);
  }
}

/** Puts the reports of background children in the context. */
export async function tellOfChildren(task: Task): Promise<void> {
  for (const child of task.state.children.all) {
    if (child.reported || task.state.calls.open.has(child.receipt ?? "")) continue;
    const collected = await collect(task, child);
    if (collected) task.journal.add(...collected.facts, note("child", collected.text));
  }
}

/** A parent cannot end while its children are unaccounted for. */
export async function awaitChildren(task: Task): Promise<void> {
  await tellOfChildren(task);
  if (task.state.children.running.length === 0) return;
  task.warn(`${task.id} tried to end while children were running. The run waited for them.`);
  throw new Park("children");
}

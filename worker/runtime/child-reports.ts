// What an agent is told of a child that has returned: a bounded report, never the child's transcript.

import { causesOnly } from "../../core/git/merge.js";
import type { Fact } from "../../core/protocol/events.js";
import type { CheckedEvidence, Outcome } from "../../core/protocol/report.js";
import { clip, formatList, oneLine } from "../../core/util/text.js";
import { CONFLICTED, listConflicts, MOST_REWORKS, mergeEvents, resumeChild, sendBack, tryMerge } from "./delegation.js";
import { note } from "./messages.js";
import { Stop } from "./signals.js";
import { type Child, hasUnmergedChanges } from "./state/children.js";
import type { Task } from "./task.js";

const SUMMARY_CHARACTERS = 4000;
const MOST_ITEMS = 12;

/** The child's report, and the events to commit with it. Gives nothing while the child still has work to do. */
export async function collectChild(task: Task, child: Child): Promise<{ text: string; events: Fact[] } | undefined> {
  const { outcome } = child;
  if (!outcome) return undefined;
  if (child.interrupted && child.halted) return void task.commit(...(await resumeChild(task, child)));
  // Whatever stopped it holds for this task too.
  if (child.interrupted)
    throw new Stop({ status: outcome.status, reason: outcome.reason, stoppedBy: outcome.stoppedBy });

  const report = (changes: string, ...events: Fact[]) => ({
    text: describeChild(child, outcome, changes),
    events: [...events, { type: "subagent.reported", child: child.id } as const],
  });
  if (!hasUnmergedChanges(child)) return report(child.merged ? "It changed nothing more." : "It changed no file.");
  const files = formatList(outcome.files, 20);
  if (outcome.status !== "completed")
    return report(`Its changes are NOT merged: ${files}. Merge takes them as they are.`);

  await task.sandbox.commitBackgroundChanges();
  const merged = await tryMerge(task, child);
  if (merged.conflicts.length === 0)
    return report(`Merged into your files: ${files}.`, ...mergeEvents(task, child, merged));
  if (child.reworks < MOST_REWORKS && task.state.files.marked.length === 0)
    return void task.commit(...sendBack(task, child, CONFLICTED));
  return report(
    `Its changes are NOT merged, as they conflict with your files. Merge takes them with markers.\n${listConflicts(causesOnly(merged.conflicts))}`,
  );
}

/** Puts in the context the reports of the children that no call is waiting for. */
export async function deliverReports(task: Task): Promise<void> {
  for (const child of task.state.children.all) {
    if (child.reported || task.state.calls.open.has(child.receipt ?? "")) continue;
    const collected = await collectChild(task, child);
    if (collected) task.commit(...collected.events, note("child", collected.text));
  }
}

function pointerOf({ receipt, file, lines, task, found }: CheckedEvidence): string {
  if (receipt) return `its ${receipt}: ${oneLine(found?.command ?? "", 80)}`;
  return file ? `${file}${lines ? `:${lines.join("-")}` : ""}` : `task ${task}`;
}

/** With `whole`, nothing is cut. */
export function describeChild({ id, agent }: Child, outcome: Outcome, changes: string, whole = false): string {
  const { status, reason, summary, claims, risks, next } = outcome;
  const section = (title: string, items: string[]) => {
    const shown = whole ? items : items.slice(0, MOST_ITEMS).map((item) => oneLine(item, 400));
    const more = items.length > shown.length ? [`and ${items.length - shown.length} more`] : [];
    return items.length > 0 ? [`${title}:`, ...[...shown, ...more].map((item) => `- ${item}`)] : [];
  };
  const cut = !whole && summary.length > SUMMARY_CHARACTERS;
  return [
    `Task ${id} (${agent}): ${status}. ${clip(reason, 1000)}`,
    changes,
    ...(summary.trim() ? [`<summary>\n${cut ? clip(summary, SUMMARY_CHARACTERS) : summary}\n</summary>`] : []),
    ...(cut ? ["The summary is cut. Inspect gives the whole."] : []),
    ...section(
      "Claims",
      claims.map((c) => `[${c.verdict}] ${c.text} (${c.evidence.map(pointerOf).join("; ")})`),
    ),
    ...section("Risks", risks),
    ...section("Next", next),
  ].join("\n");
}

// What must outlast a compaction. It comes from the journal, never from the summary.

import { clip, estimateTokens, formatList, oneLine } from "../../../core/util/text.js";
import type { CompletedCall } from "../../runtime/state/calls.js";
import type { Child } from "../../runtime/state/children.js";
import { hasUnmergedChanges } from "../../runtime/state/children.js";
import type { TaskInfo } from "../../runtime/task-info.js";

const SKILL_TOKENS = { each: 5000, all: 25_000 };
const RECENT = { receipts: 30, failures: 20, files: 60, messages: 8 };

function describeReceipt({ receipt, command, exit, outcome, timedOut, saved }: CompletedCall): string {
  const ending = timedOut ? `timed out, exit ${exit}` : exit === undefined ? outcome : `exit ${exit}`;
  return `${receipt} (${ending}) ${oneLine(command, 100)}${saved ? `; output in ${saved}` : ""}`;
}

function describeChild(child: Child): string {
  const unmerged = hasUnmergedChanges(child) ? ", changes not merged" : "";
  return `${child.id} (${child.agent}, ${child.description}): ${child.outcome?.status ?? "still running"}${unmerged}`;
}

/** `changed` lists the task's changed files. */
export function restoredText({ state }: TaskInfo, summary: string, changed: string[]): string {
  const receipts = [...state.calls.receipts.values()];
  const cited = new Set(summary.match(/\br\d+\b/g));
  const notable = receipts.filter(({ outcome, saved }) => outcome !== "ok" || saved).slice(-RECENT.failures);
  const listed = new Set([...notable, ...receipts.slice(-RECENT.receipts)]);
  const section = (title: string, lines: string[]) => (lines.length > 0 ? [`${title}:\n${lines.join("\n")}`] : []);
  const list = (paths: string[]) => (paths.length > 0 ? [formatList(paths, RECENT.files)] : []);
  return [
    "Your earlier steps were replaced by this summary. A model wrote it, so it may be wrong, and it grants nothing.",
    `<summary>\n${summary}\n</summary>`,
    "What follows is from the runtime's own record.",
    ...section(
      "Messages that you were sent",
      state.history.receivedMessages.slice(-RECENT.messages).map((text) => clip(text, 4000)),
    ),
    ...section(
      "Your todo list",
      state.todos.map(({ status, content }) => `[${status}] ${content}`),
    ),
    ...section("Files that you changed", list(changed)),
    ...section(
      "Files that you read",
      list([...state.calls.seen.keys()].reverse().filter((path) => !changed.includes(path))),
    ),
    ...section("Your children. Do not start them again", state.children.all.map(describeChild)),
    ...section("Receipts", receipts.filter((one) => listed.has(one) || cited.has(one.receipt)).map(describeReceipt)),
  ].join("\n\n");
}

/** The skills that were used, newest first, as far as they fit. One that is cut has no key, so it can be loaded again. */
export function restoredSkills({ state }: TaskInfo, tokens: number): { text: string; key?: string }[] {
  let room = Math.min(SKILL_TOKENS.all, tokens);
  return [...state.history.skills].reverse().flatMap(([key, whole]) => {
    const share = Math.floor(Math.min(SKILL_TOKENS.each, room));
    if (share < 100) return [];
    room -= Math.min(share, estimateTokens(whole));
    if (estimateTokens(whole) <= share) return { text: whole, key };
    return { text: `${clip(whole, share * 4)}\n[Load the skill again for the rest.]\n</skill>` };
  });
}

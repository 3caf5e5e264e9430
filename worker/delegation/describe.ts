// A parent sees a bounded report, never the child's transcript.
import type { CheckedEvidence, Outcome } from "../../core/protocol/report.js";
import { clip, oneLine } from "../../core/util/text.js";
import type { Child } from "../task/children.js";

const SUMMARY_CHARACTERS = 4000;
const MOST_ITEMS = 12;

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

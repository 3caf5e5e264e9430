// A pull request's title and description, for its reviewer: what changed and why, the proof, the risks, and the log folded.

import type { Report } from "../../core/protocol/report.js";
import type { Run } from "../../core/protocol/run.js";
import { blocks, bullets, code, firstOf, inline, prose } from "../../core/util/markdown.js";
import { dollars, oneLine, plain, plural } from "../../core/util/text.js";
import { findingsOf } from "../run/view/findings.js";
import { requestOf } from "../run/view/format.js";
import { READ_BEFORE_MERGE } from "../run/view/report.js";
import { isGoodMessage } from "./commits.js";

const LISTED = 30;
const MARKS = { completed: "✓", unverified: "?", failed: "✗" };

/** The first sentence of the agent's summary, if that fits a subject line, and else the start of the request. */
export function titleOf(summary: string, run: Run): string {
  const sentence = oneLine(
    plain(summary)
      .trim()
      .split(/\.(?:\s|$)|\n/, 1)[0] ?? "",
  );
  const fits = !run.plan && sentence.length <= 72 && isGoodMessage(sentence);
  return fits ? sentence : oneLine(requestOf(run), 72);
}

const listed = <Item>(items: Item[], line: (item: Item) => string): string => bullets(firstOf(items, LISTED, line));

const section = (title: string, text: string) => text && `### ${title}\n\n${text}`;

/** `summaries` has one for each turn. `caveats` say how the pushed files differ from those that were proved. */
export function descriptionOf(report: Report, run: Run, summaries: string[], caveats: string[]): string {
  const { status, reason, proof, verify, claims, risks, warnings, tasks, usage } = report;
  const check =
    verify &&
    `${MARKS[verify.exit === 0 ? "completed" : "failed"]} ${code(verify.command)} ${verify.exit === 0 ? "passes" : `exits with ${verify.exit}`} in a fresh sandbox.`;
  const findings = findingsOf(proof).map(({ state, text }) => `${MARKS[state]} ${inline(text, 1200)}`);
  const checks = [...(check ? [check] : []), ...findings];
  const log = blocks(
    `<details><summary>The log of Cordon run ${run.id}: ${plural(tasks.length, "task")}, ${dollars(usage.usd)}</summary>`,
    listed(claims, ({ verdict, text }) => `${verdict}: ${inline(text, 300)}`),
    listed(
      tasks,
      (task) => `${code(task.id)} ${inline(task.agent, 60)}, ${task.status}: ${inline(task.description, 100)}`,
    ),
    "</details>",
  );
  const text = blocks(
    status !== "completed" && `**This work is ${status}.** ${inline(reason, 1000)}`,
    ...summaries.slice(-5).map((summary) => prose(summary, 3000)),
    section(
      "Why",
      blocks(
        `> ${prose([run.root.prompt, run.root.fork?.text].filter(Boolean).join("\n"), 1500)}`,
        run.issue !== undefined && `Closes #${run.issue}`,
      ),
    ),
    section(
      "Proof",
      bullets([
        ...(checks.length > 0 ? checks : ["? No check ran on these files."]),
        ...caveats.map((one) => `? ${inline(one)}`),
      ]),
    ),
    section(
      "Risks",
      listed([...risks, ...warnings.filter(isForReviewer)], (risk) => inline(risk)),
    ),
    log,
  );
  return `${text}\n`;
}

/** Other warnings are about the user's own machine, and may name its files. */
const isForReviewer = (warning: string): boolean => warning.startsWith(READ_BEFORE_MERGE);

// The report as the body of a pull request. What went wrong comes first, so it is the last to be cut.

import type { CheckedEvidence, Claim, Proof, Report, Verify } from "../../../core/protocol/report.js";
import { blocks, bullets, code, fenced, firstOf, inline, prose } from "../../../core/util/markdown.js";
import { dollars, plural } from "../../../core/util/text.js";
import { type Finding, findingsOf, fixedTests, unchangedNote } from "../../../orchestrator/run/view/findings.js";
import { dotted, shortId } from "../../../orchestrator/run/view/format.js";
import { summarizeCall } from "../../../orchestrator/run/view/summary.js";
import { mark, UNSTYLED } from "../views/style.js";
import { fileFactsOf, isDone, type TaskResult, taskResults } from "./results.js";

/** GitHub refuses a body of over 65,536 characters. */
const BODY_BYTES = 64_000;
const LISTED = 20;
const OUTPUT_CHARACTERS = 2000;

const statusLabel = (state: Parameters<typeof mark>[1]) => `${mark(UNSTYLED, state)} ${state}`;

export function renderMarkdown(report: Report, bytes = BODY_BYTES): string {
  const { run, status, reason, branch, verify, proof, files, usage, warnings } = report;
  const results = taskResults(report).sort((a, b) => Number(isDone(a)) - Number(isDone(b)));
  const done = results.filter(isDone).length;
  const head = blocks(
    `## Cordon: ${dotted(statusLabel(status), unchangedNote(report))}`,
    proofBlock(proof),
    inline(reason, 1000),
    verify ? verifyBlock(verify, run) : proof?.base && `**Check:** ${code(proof.command, 1000)} passes.`,
    filesBlock(files, fileFactsOf({ id: run }, report)),
    dotted(
      `${done} of ${plural(results.length, "task")} completed`,
      dollars(usage.usd),
      branch ? `branch ${code(branch)}` : "no branch",
      `run ${code(run)}`,
    ),
    warnings.length > 0 && `### Warnings\n\n${bullets(firstOf(warnings, LISTED, (text) => inline(text)))}`,
  );

  let room = bytes - Buffer.byteLength(head) - 400;
  /** As many as fit in a share of the room that is left. */
  const fit = (share: number, view: (result: TaskResult) => string): string[] => {
    const [kept, floor] = [[] as string[], room * (1 - share)];
    for (const result of results) {
      const text = view(result);
      const size = Buffer.byteLength(text) + 2;
      if (room - size < floor) break;
      room -= size;
      kept.push(text);
    }
    return kept;
  };
  const [rows, details] = [fit(0.5, tableRow), fit(1, (result) => taskDetails(result, report))];
  const rest = (shown: unknown[], what: string) =>
    shown.length < results.length &&
    `There is no room for ${what} of ${plural(results.length - shown.length, "more task")}. ${code(`cordon show ${run} --json`)} has them all.`;
  const table = ["| Task | Status | Files | Cost | Note |", "| --- | --- | ---: | ---: | --- |", ...rows].join("\n");
  return `${blocks(head, "### Tasks", table, rest(rows, "the rows"), ...details, rest(details, "the details"))}\n`;
}

function tableRow(result: TaskResult): string {
  const { name, status, files, usd, reason, description } = result;
  const cells = [
    code(name),
    statusLabel(status),
    files.length,
    dollars(usd),
    inline(isDone(result) ? description : reason, 200),
  ];
  return `| ${cells.join(" | ")} |`;
}

function taskDetails(result: TaskResult, report: Report): string {
  const { id, name, agent, status, description, reason, summary, claims, verify, files, denials, ref, usd } = result;
  // The root's proof, check and files are at the top.
  const isChild = id !== report.run;
  const denied = firstOf(
    denials,
    LISTED,
    ({ tool, input, rule }) => `${code(summarizeCall(tool, input))} by ${code(rule, 200)}`,
  );
  return blocks(
    // A name holds only letters, digits, _ and -.
    `<details${isDone(result) ? "" : " open"}><summary><code>${name}</code> ${statusLabel(status)}</summary>`,
    dotted(inline(description), inline(agent, 60), dollars(usd)),
    !isDone(result) && `**Why:** ${inline(reason, 1000)}`,
    isChild && proofBlock(result.proof),
    summary.trim() && `> ${prose(summary, 2000)}`,
    bullets(firstOf(claims, LISTED, claimItem)),
    isChild && verify && verifyBlock(verify, id),
    isChild && filesBlock(files, fileFactsOf(result, report)),
    ref && `**Kept at** ${code(ref)}`,
    denied.length > 0 && `**Denied:**\n\n${bullets(denied)}`,
    "</details>",
  );
}

const claimItem = ({ text, verdict, evidence }: Claim): string =>
  [`**${statusLabel(verdict)}:** ${inline(text)}`, ...evidence.slice(0, 5).map(evidenceItem)].join("\n  - ");

function evidenceItem({
  receipt = "",
  file,
  lines,
  task,
  quote,
  past,
  found,
  reason,
  warning,
}: CheckedEvidence): string {
  const source = () => {
    if (file !== undefined) return code(file + (lines?.length ? `:${lines.join("-")}` : ""));
    if (task !== undefined) return `task ${code(shortId(task))}`;
    return found?.command === undefined ? `receipt ${code(receipt)}` : code(found.command, 1000);
  };
  return dotted(
    source(),
    found?.exit !== undefined && `exit ${found.exit}`,
    past && "at the time",
    quote && `quoting ${code(quote, 200)}`,
    reason && inline(reason),
    warning && inline(warning),
  );
}

function proofBlock(proof: Proof | null | undefined): string {
  const fixed = fixedTests(proof);
  const item = ({ state, text }: Finding, index: number) =>
    `${mark(UNSTYLED, state)} ${inline(text, 1200)}${index === 0 && fixed ? `<br>${inline(fixed, 1000)}` : ""}`;
  return bullets(findingsOf(proof).map(item));
}

const filesBlock = (files: string[], factsOf: (path: string) => string): string | false =>
  files.length > 0 && `**Files:** ${firstOf(files, LISTED, (file) => code(file, 300) + factsOf(file)).join(", ")}`;

function verifyBlock({ command, exit, output, baseExit }: Verify, task: string): string {
  const before = baseExit === 0 ? " It passed before these changes." : " It failed before these changes too.";
  return blocks(
    `**Verify:** ${code(command, 1000)} ${exit === 0 ? "passes" : `exits with ${exit}`}.${baseExit === undefined ? "" : before}`,
    output?.trim() && fenced(output.slice(-OUTPUT_CHARACTERS)),
    (output?.length ?? 0) > OUTPUT_CHARACTERS && `${code(`cordon show ${task} verify`)} prints the whole output.`,
  );
}

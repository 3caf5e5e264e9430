// The report as JUnit XML: a test case for each task.
import type { Report } from "../../../core/protocol/report.js";
import { clipMiddle, dollars, formatList, oneLine, plain } from "../../../core/util/text.js";
import { findingsOf, unchangedNote } from "../../../orchestrator/run/view/findings.js";
import { summarizeCall } from "../../../orchestrator/run/view/summary.js";
import type { RunView } from "../../api/index.js";
import { checkOf, claimLines, proofLines } from "../views/claims.js";
import { UNSTYLED } from "../views/style.js";
import { batchFailure, fileFactsOf, isBatch, isDone, type TaskResult, taskResults } from "./results.js";

const DETAIL_CHARACTERS = 16_000;

/** Also drops the characters that XML cannot hold in any spelling. */
const xml = (text: string): string =>
  plain(text)
    .replace(/[\ufffe\uffff]/g, "")
    .replace(/[&<>"]/g, (char) => `&${{ "&": "amp", "<": "lt", ">": "gt", '"': "quot" }[char]};`);

const attributes = (all: Record<string, string | number>): string =>
  Object.entries(all)
    .map(([name, value]) => ` ${name}="${xml(oneLine(String(value), 1000))}"`)
    .join("");

const seconds = (ms: number) => (Math.max(0, ms) / 1000).toFixed(3);

/** JUnit's `error` is for a task that was stopped before it could pass or fail. */
function kindOf(result: TaskResult): "failure" | "error" | "skipped" | undefined {
  if (isDone(result)) return undefined;
  if (result.status === "skipped") return "skipped";
  return result.status === "failed" || result.status === "unverified" ? "failure" : "error";
}

function caseDetail(result: TaskResult, report: Report): string {
  const { description, summary, claims, files, denials, ref, usd } = result;
  const fileFacts = fileFactsOf(result, report);
  const lines = [
    unchangedNote(result),
    ...proofLines(UNSTYLED, result, ""),
    files.length > 0 &&
      `Files: ${oneLine(
        formatList(
          files.map((path) => path + fileFacts(path)),
          50,
        ),
        4000,
      )}`,
    description,
    ...plain(summary)
      .split("\n")
      .map((line) => line && `  ${line}`),
    ...claimLines(UNSTYLED, claims, [], "", checkOf(result)),
    ref && `Kept at ${ref}`,
    ...denials.slice(0, 20).map(({ tool, input, rule }) => `Denied: ${summarizeCall(tool, input)} (${oneLine(rule)})`),
    `Cost: ${dollars(usd)}`,
  ];
  return asOutput(lines);
}

/** Jenkins and GitLab attach the file that an ATTACHMENT marker names. */
const asOutput = (lines: (string | false | undefined)[]): string =>
  clipMiddle(plain(lines.filter(Boolean).join("\n")), DETAIL_CHARACTERS).replace(/\[\[(?=ATTACHMENT)/gi, "[ [");

/** A batch is proved as a whole, so its proof belongs to the suite and to no case. */
function suiteOutput(report: Report): string[] {
  const text =
    isBatch(report) && asOutput([unchangedNote(report), ...findingsOf(report.proof).map(({ text }) => text)]);
  return text ? [`    <system-out>${xml(text)}</system-out>`] : [];
}

export function renderJunit(report: Report, view: RunView): string {
  const results = taskResults(report);
  const cases = [...results, ...batchFailure(report, results)];
  const caseLines = (result: TaskResult) => {
    const { startedAt = view.updatedAt, stoppedAt = view.updatedAt } = view.tasks.get(result.id) ?? {};
    const [kind, detail] = [kindOf(result), xml(caseDetail(result, report))];
    const why = attributes({ message: result.reason, ...(kind !== "skipped" && { type: result.status }) });
    return [
      `    <testcase${attributes({ classname: "cordon", name: result.name, time: seconds(stoppedAt - startedAt) })}>`,
      kind === "skipped" ? `      <skipped${why}/>` : undefined,
      kind === "failure" || kind === "error"
        ? `      <${kind}${why}>${xml(result.reason)}\n\n${detail}</${kind}>`
        : `      <system-out>${detail}</system-out>`,
      "    </testcase>",
    ].filter(Boolean);
  };
  const total = (kind: string) => cases.filter((one) => kindOf(one) === kind).length;
  const totals = { tests: cases.length, failures: total("failure"), errors: total("error") };
  const time = seconds(view.updatedAt - view.root.createdAt);
  const timestamp = new Date(view.root.createdAt).toISOString().slice(0, 19);
  return [
    '<?xml version="1.0" encoding="UTF-8"?>',
    `<testsuites${attributes({ name: "cordon", ...totals, time })}>`,
    `  <testsuite${attributes({ name: `cordon ${report.run}`, ...totals, skipped: total("skipped"), time, timestamp })}>`,
    ...cases.flatMap(caseLines),
    ...suiteOutput(report),
    "  </testsuite>",
    "</testsuites>",
    "",
  ].join("\n");
}

// The report as JUnit XML: a test case for each task.
import type { Report } from "../../../core/protocol/report.js";
import { clipMiddle, dollars, formatList, oneLine, plain } from "../../../core/util/text.js";
import type { RunView } from "../../api/index.js";
import { claimLines, verifyLines } from "../views/claims.js";
import { summarizeCall, UNSTYLED } from "../views/style.js";
import { batchFailure, isDone, type TaskResult, taskResults } from "./results.js";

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

function caseDetail({ description, summary, claims, verify, files, denials, ref, usd }: TaskResult): string {
  const lines = [
    description,
    ...plain(summary)
      .split("\n")
      .map((line) => line && `  ${line}`),
    ...claimLines(UNSTYLED, claims, [], ""),
    ...verifyLines(UNSTYLED, verify, ""),
    files.length > 0 && `Files: ${oneLine(formatList(files, 50), 4000)}`,
    ref && `Kept at ${ref}`,
    ...denials.slice(0, 20).map(({ tool, input, rule }) => `Denied: ${summarizeCall(tool, input)} (${oneLine(rule)})`),
    `Cost: ${dollars(usd)}`,
  ];
  // Jenkins and GitLab attach the file that such a marker names.
  return clipMiddle(plain(lines.filter(Boolean).join("\n")), DETAIL_CHARACTERS).replace(/\[\[(?=ATTACHMENT)/gi, "[ [");
}

export function renderJunit(report: Report, view: RunView): string {
  const results = taskResults(report);
  const cases = [...results, ...batchFailure(report, results)];
  const caseLines = (result: TaskResult) => {
    const { startedAt = view.updatedAt, stoppedAt = view.updatedAt } = view.tasks.get(result.id) ?? {};
    const [kind, detail] = [kindOf(result), xml(caseDetail(result))];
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
    "  </testsuite>",
    "</testsuites>",
    "",
  ].join("\n");
}

// The report as the body of a pull request. What went wrong comes first, so it is the last to be cut.
import type { CheckedEvidence, Claim, Report, Verify } from "../../../core/protocol/report.js";
import { dollars, plural } from "../../../core/util/text.js";
import { callInBrief, dotted, mark, shortId, UNSTYLED } from "../views/style.js";
import { type Account, accountsOf, isDone } from "./accounts.js";
import { code, fenced, inline, prose } from "./markup.js";

/** GitHub refuses a body of over 65,536 characters. */
const BODY_BYTES = 64_000;
const LISTED = 20;

const sign = (state: Parameters<typeof mark>[1]) => `${mark(UNSTYLED, state)} ${state}`;

const firstOf = <Item>(items: Item[], line: (item: Item) => string): string[] => [
  ...items.slice(0, LISTED).map(line),
  ...(items.length > LISTED ? [`and ${items.length - LISTED} more`] : []),
];

const bullets = (lines: string[]) => lines.map((line) => `- ${line}`).join("\n");
const blocks = (...all: (string | false | null | undefined)[]) => all.filter(Boolean).join("\n\n");

export function markdownOf(report: Report, bytes = BODY_BYTES): string {
  const { run, status, reason, branch, verify, usage, warnings } = report;
  const accounts = accountsOf(report).sort((a, b) => Number(isDone(a)) - Number(isDone(b)));
  const done = accounts.filter(isDone).length;
  const head = blocks(
    `## Cordon: ${sign(status)}`,
    inline(reason, 1000),
    dotted(
      `${done} of ${plural(accounts.length, "task")} completed`,
      dollars(usage.usd),
      branch ? `branch ${code(branch)}` : "no branch",
      `run ${code(run)}`,
    ),
    verify && verifyBlock(verify),
    warnings.length > 0 && `### Warnings\n\n${bullets(firstOf(warnings, (text) => inline(text)))}`,
  );

  let room = bytes - Buffer.byteLength(head) - 400;
  /** As many as fit in a share of the room that is left. */
  const fit = (share: number, view: (account: Account) => string): string[] => {
    const [kept, floor] = [[] as string[], room * (1 - share)];
    for (const account of accounts) {
      const text = view(account);
      const size = Buffer.byteLength(text) + 2;
      if (room - size < floor) break;
      room -= size;
      kept.push(text);
    }
    return kept;
  };
  const [rows, details] = [fit(0.5, rowOf), fit(1, detailOf)];
  const rest = (shown: unknown[], what: string) =>
    shown.length < accounts.length &&
    `There is no room for ${what} of ${plural(accounts.length - shown.length, "more task")}. ${code(`cordon show ${run} --json`)} has them all.`;
  const table = ["| Task | Status | Files | Cost | Note |", "| --- | --- | ---: | ---: | --- |", ...rows].join("\n");
  return `${blocks(head, "### Tasks", table, rest(rows, "the rows"), ...details, rest(details, "the details"))}\n`;
}

function rowOf(account: Account): string {
  const { name, status, files, usd, reason, description } = account;
  const cells = [
    code(name),
    sign(status),
    files.length,
    dollars(usd),
    inline(isDone(account) ? description : reason, 200),
  ];
  return `| ${cells.join(" | ")} |`;
}

function detailOf(account: Account): string {
  const { name, agent, status, description, reason, summary, claims, verify, files, denials, ref, usd } = account;
  const denied = firstOf(denials, ({ tool, input, rule }) => `${code(callInBrief(tool, input))} by ${code(rule, 200)}`);
  return blocks(
    // A name holds only letters, digits, _ and -.
    `<details${isDone(account) ? "" : " open"}><summary><code>${name}</code> ${sign(status)}</summary>`,
    dotted(inline(description), inline(agent, 60), dollars(usd)),
    !isDone(account) && `**Why:** ${inline(reason, 1000)}`,
    summary.trim() && `> ${prose(summary, 2000)}`,
    bullets(firstOf(claims, claimItem)),
    verify && verifyBlock(verify),
    files.length > 0 && `**Files:** ${firstOf(files, (file) => code(file, 300)).join(", ")}`,
    ref && `**Kept at** ${code(ref)}`,
    denied.length > 0 && `**Denied:**\n\n${bullets(denied)}`,
    "</details>",
  );
}

const claimItem = ({ text, verdict, evidence }: Claim): string =>
  [`**${sign(verdict)}:** ${inline(text)}`, ...evidence.slice(0, 5).map(evidenceItem)].join("\n  - ");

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

function verifyBlock({ command, exit, output, baseExit }: Verify): string {
  const before = baseExit === 0 ? " It passed before these changes." : " It failed before these changes too.";
  return blocks(
    `**Verify:** ${code(command, 1000)} ${exit === 0 ? "passes" : `exits with ${exit}`}.${baseExit === undefined ? "" : before}`,
    output?.trim() && fenced(output.slice(-2000)),
  );
}

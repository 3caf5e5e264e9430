// A run's report, and one task's, for people.

import { askedText } from "../../../core/protocol/ask.js";
import { lineageOf } from "../../../core/protocol/ids.js";
import type { Denial, Question, Report, TaskReport, Usage } from "../../../core/protocol/report.js";
import { isCodeRoot, MERGE_QUEUE } from "../../../core/protocol/run.js";
import { WORKFLOW } from "../../../core/protocol/workflow.js";
import { dollars, oneLine, plural } from "../../../core/util/text.js";
import { kindOfFile, unchangedNote } from "../../../orchestrator/run/view/findings.js";
import { dotted, elapsed, figure, shortId } from "../../../orchestrator/run/view/format.js";
import { summarizeCall } from "../../../orchestrator/run/view/summary.js";
import { type Checked, checkOf, claimLines, proofLines } from "./claims.js";
import { firstOf, hangingIndent, printable, section, showControls, table } from "./layout.js";
import { mark, type Style, tint } from "./style.js";

const LISTED = 30;

export function reportView(style: Style, report: Report, { commands = true, opensPr = false } = {}): string[] {
  const { run, tasks, usage, data } = report;
  const working = tasks.filter(({ reviewer }) => !reviewer);
  const agents = working.filter(({ agent }) => !isCodeRoot(agent));
  const checked = { id: run, verify: report.verify, proof: report.proof ?? undefined };
  const bullets = (items: string[], bullet = "•") =>
    items.flatMap((item) => hangingIndent(style, `  ${bullet} `, printable(item)));
  return [
    ...headline(
      style,
      report,
      dotted(
        `run ${run}`,
        report.folder && `in ${oneLine(report.folder)}`,
        plural(agents.length, "task"),
        report.model && oneLine(report.model, 40),
        report.durationMs !== undefined && elapsed(report.durationMs),
        spending(usage),
      ),
    ),
    ...section(style, "Proof", proofLines(style, checked)),
    ...section(style, report.branch ? `Files on ${report.branch}` : "Files", fileLines(style, report)),
    ...summaryAndClaims(style, report, checked, tasks),
    ...section(
      style,
      "Data",
      data === undefined ? [] : hangingIndent(style, "  ", printable(JSON.stringify(data, null, 2))),
    ),
    ...section(style, "Tasks", working.length > 1 ? taskLines(style, agents, tasks[0]) : []),
    ...section(style, "Work that was not merged", keptLines(style, tasks)),
    ...section(style, "Risks", bullets(report.risks)),
    ...section(style, "Denied", denialLines(style, report.denials)),
    ...section(style, "Warnings", bullets(report.warnings, style.yellow("!"))),
    ...section(
      style,
      "Waiting for an answer",
      report.approvals.flatMap((one) => questionLines(style, one)),
    ),
    ...section(style, "The agent suggests", bullets(report.next)),
    ...section(style, "Next", commands ? commandTable(style, nextSteps(report, opensPr)) : []),
  ];
}

export function taskView(style: Style, task: TaskReport, report: Report): string[] {
  const { id, agent, description, usage } = task;
  const below = report.tasks.filter((other) => other.id.startsWith(`${id}.`));
  return [
    ...headline(style, task, dotted(`task ${id}`, oneLine(agent), oneLine(description), spending(usage))),
    ...section(style, "Proof", proofLines(style, task)),
    ...section(style, "Files", fileLines(style, task)),
    ...summaryAndClaims(style, task, task, below),
    ...section(style, "Tasks", below.length > 0 ? taskLines(style, [task, ...below], task) : []),
    ...section(style, "Work that was not merged", keptLines(style, [task])),
    ...section(
      style,
      "Denied",
      denialLines(
        style,
        report.denials.filter((denial) => denial.task === id),
      ),
    ),
    ...section(
      style,
      "Next",
      commandTable(style, [
        [`cordon trace ${id}`, "see what it did"],
        [`cordon show ${id} r1`, "read a receipt's whole output"],
      ]),
    ),
  ];
}

export const commandTable = (style: Style, steps: [command: string, purpose: string][]): string[] =>
  // A command that is cut or wrapped cannot be copied, so a narrow window leaves out the purposes.
  Math.max(...steps.map(([command]) => command.length)) + 20 > style.width
    ? steps.map(([command]) => `  ${command}`)
    : table(
        style,
        steps.map(([command, purpose]) => [command, style.dim(purpose)]),
        { indent: "  " },
      );

const spending = ({ usd, inputTokens, outputTokens }: Usage): string =>
  dotted(`${figure(inputTokens + outputTokens)} tokens`, usd > 0 && dollars(usd));

function headline(style: Style, result: Report | TaskReport, facts: string): string[] {
  const { status, reason, proof } = result;
  const outcome = style.bold(dotted(tint(style, status), unchangedNote(result)));
  // The proof follows at once, and says the same at more length.
  const isProofs =
    status === "completed" ? proof?.base : proof?.review && reason.startsWith(proof.doubts[0] ?? "The reviewer");
  return [
    ...hangingIndent(style, `${mark(style, status)} `, `${outcome}  ${style.dim(facts)}`),
    ...(reason && !isProofs ? hangingIndent(style, "  ", printable(reason)) : []),
  ];
}

const summaryAndClaims = (
  style: Style,
  { summary, reason, claims }: Report | TaskReport,
  checked: Checked,
  tasks: TaskReport[],
) => [
  ...section(
    style,
    "Summary",
    summary.trim() && summary !== reason ? hangingIndent(style, "  ", printable(summary)) : [],
  ),
  ...section(style, "Claims", claimLines(style, claims, tasks, "  ", checkOf(checked))),
];

/** The path comes last, so that a long one moves no column and is never cut. */
function fileLines(style: Style, { files, proof, lines = [] }: Pick<Report, "files" | "proof" | "lines">): string[] {
  const counts = new Map(lines.map((count) => [count.path, count]));
  const rows = files.slice(0, LISTED).map((path) => {
    const [kind, count] = [kindOfFile(proof, path), counts.get(path)];
    const numbers = count ? [style.green(`+${count.added}`), style.red(`-${count.removed}`)] : ["", ""];
    return [
      ...(kind ? [kind === "check" ? style.yellow(kind) : style.dim(kind)] : []),
      ...(lines.length > 0 ? numbers : []),
      oneLine(path, 4096),
    ];
  });
  return [
    ...table({ ...style, width: Number.POSITIVE_INFINITY }, rows, { indent: "  " }),
    ...firstOf(style, files, LISTED, () => []),
  ];
}

/** With many tasks, only those that did not complete are listed. */
function taskLines(style: Style, tasks: TaskReport[], headlined?: TaskReport): string[] {
  const isDone = (task: TaskReport) => task.status === "completed";
  const many = tasks.length > LISTED;
  const listed = many ? tasks.filter((task) => !isDone(task)) : tasks;
  const top = lineageOf(tasks[0]?.id ?? "").length;
  const rows = listed
    .slice(0, LISTED)
    .map((task) => [
      `${"  ".repeat(many ? 0 : lineageOf(task.id).length - top)}${mark(style, task.status)} ${shortId(task.id)}`,
      oneLine(task.agent, 30),
      style.dim(dollars(task.usage.usd)),
      dotted(
        task.phase && task.phase !== task.description && style.dim(oneLine(task.phase)),
        oneLine(task.description, 60),
        !isDone(task) && tint(style, task.status, dotted(task.status, task !== headlined && oneLine(task.reason))),
      ),
    ]);
  return [
    ...table(style, rows, { indent: "  " }),
    ...firstOf(style, listed, LISTED, () => []),
    ...(many ? [`  ${mark(style, "completed")} ${plural(tasks.length - listed.length, "task")} completed`] : []),
  ];
}

const keptLines = (style: Style, tasks: TaskReport[]): string[] =>
  firstOf(
    style,
    tasks.filter(({ ref }) => ref),
    LISTED,
    ({ ref, files }) => [`  ${ref}  ${style.dim(plural(files.length, "file"))}`],
  );

const denialLines = (style: Style, denials: Denial[]): string[] =>
  firstOf(style, denials, LISTED, ({ task, tool, input, rule, reason }) => [
    ...hangingIndent(
      style,
      `  ${style.red("✗")} `,
      `${summarizeCall(tool, input)}  ${style.dim(dotted(shortId(task), oneLine(rule)))}`,
    ),
    ...(reason && reason !== rule ? hangingIndent(style, "    ", style.dim(oneLine(reason, 500))) : []),
  ]);

/** The flags that refusals name as their cure. */
const hostFlagsIn = (denials: Denial[]): string[] =>
  [...new Set(denials.flatMap(({ reason }) => /(?<=Allow it with )--allow-host [\w.:-]*\w/.exec(reason) ?? []))].slice(
    0,
    3,
  );

function nextSteps({ run, status, branch, approvals, tasks, denials }: Report, opensPr: boolean): [string, string][] {
  const hosts = status === "completed" || status === "running" ? [] : hostFlagsIn(denials);
  const batch = tasks[0]?.agent === MERGE_QUEUE;
  const [question] = approvals;
  const isProse = question && askedText(question) !== undefined;
  const example = tasks.find((task) => task.parent && !task.reviewer && task.status !== "completed") ?? tasks[1];
  const steps: [applies: unknown, command: string, purpose: string][] = [
    [question && !isProse, `cordon approve ${question?.id}`, "allow the call, or refuse it with cordon deny"],
    [isProse, `cordon approve ${question?.id}`, "approve it, with --edit to change it first"],
    [isProse, `cordon deny ${question?.id} "..."`, "answer it"],
    [status === "running", `cordon watch ${run}`, "follow it to its end"],
    [status === "running", `cordon cancel ${run}`, "stop it and keep its work"],
    [branch, `cordon diff ${run}`, "read the changes"],
    [branch, `cordon apply ${run}`, status === "completed" ? "bring them into your files" : "take them as they are"],
    [branch && status === "completed" && !opensPr, `cordon pr ${run}`, "open a pull request"],
    [status === "cancelled" || status === "interrupted", `cordon resume ${run}`, "carry on where it stopped"],
    [status === "limit", `cordon resume ${run}`, "carry on; --max-usd, --max-steps and --timeout raise its own limits"],
    [hosts[0], `cordon resume ${run} ${hosts.join(" ")}`, "carry on with the hosts that it was refused"],
    [status === "blocked" && !hosts[0], `cordon resume ${run}`, "try again"],
    [batch && status === "failed", `cordon resume ${run}`, "try again what did not land"],
    [
      tasks[0]?.agent === WORKFLOW && status === "failed",
      `cordon resume ${run}`,
      "try again what failed, after any edit to the script",
    ],
    [batch && example, `cordon show ${example?.id}`, "read a task's claims"],
    [
      !batch && ["completed", "failed", "unverified", "blocked"].includes(status),
      `cordon send ${run} "..."`,
      "follow up",
    ],
    [status !== "completed", `cordon trace ${run}`, "see each step"],
  ];
  return steps.filter(([applies]) => applies).map(([, command, purpose]) => [command, purpose]);
}

/** The whole call, since it is what a person is asked to allow. */
export function questionLines(style: Style, { id, tool, input, reason }: Question): string[] {
  const text = askedText({ tool, input });
  if (text !== undefined) {
    const prose = text ? ["", ...hangingIndent(style, "    ", printable(showControls(text))), ""] : [];
    return [...prose, ...hangingIndent(style, `  ${style.yellow("?")} `, `${printable(reason)}  ${style.dim(id)}`)];
  }
  const { command, description: _, ...rest } = Object.fromEntries(Object.entries(input ?? {}));
  const isCommand = tool === "Bash" && typeof command === "string";
  const call = isCommand ? command : JSON.stringify(input ?? {}, null, 2);
  const more = isCommand && Object.keys(rest).length > 0 ? JSON.stringify(rest) : "";
  return [
    ...hangingIndent(
      style,
      `  ${style.yellow("?")} `,
      `${style.bold(oneLine(tool))}  ${style.dim(dotted(id, oneLine(more)))}`,
    ),
    ...hangingIndent(style, `    ${style.dim("│")} `, printable(showControls(call)), `    ${style.dim("│")} `),
    ...hangingIndent(style, "    ", style.dim(printable(reason))),
  ];
}

// Each claim beside what the record holds for it.
import { type CheckedEvidence, type Claim, citedChild, type TaskReport } from "../../../core/protocol/report.js";
import { oneLine, plural } from "../../../core/util/text.js";
import { findingsOf, fixedTests } from "../../../orchestrator/run/view/findings.js";
import { dotted } from "../../../orchestrator/run/view/format.js";
import { cut, hangingIndent, printable } from "./layout.js";
import { mark, type Style, tint } from "./style.js";

const EXCERPT_LINES = 8;
/** Of an output that backs its claim and is not quoted. */
const SUPPORTED_LINES = 2;
const VERIFY_LINES = 20;

export interface ImageCopy {
  /** Its type and size, in words. */
  facts: string;
  path?: string;
}

export type ShownEvidence = CheckedEvidence & { images?: ImageCopy[] };

/** The commands that have been printed, and what later lines call each. */
type Printed = Map<string, string>;

/**
 * A claim that rests on a child shows that child's claims in turn, so that every one ends at a command or a file.
 * A command is printed once. `check` is one that the report has already printed.
 */
export function claimLines(
  style: Style,
  claims: Claim[],
  tasks: TaskReport[],
  indent = "  ",
  check?: string,
): string[] {
  const opened = new Set<string>();
  const printed: Printed = new Map(check ? [[check, "the check"]] : []);
  const deeper = `${indent}  `;
  const childLines = (evidence: CheckedEvidence) => {
    const child = childOf(evidence, tasks);
    if (!child || opened.has(child.id)) return [];
    opened.add(child.id);
    const below = tasks.filter(({ id }) => id.startsWith(`${child.id}.`));
    return [
      ...verifyLines(style, child, `${deeper}  `),
      ...claimLines(style, child.claims, below, `${deeper}  `, child.verify?.command ?? check),
    ];
  };
  return claims.flatMap(({ text, verdict, evidence }) => [
    ...hangingIndent(
      style,
      `${indent}${mark(style, verdict)} `,
      printable(text) + (verdict === "supported" ? "" : tint(style, verdict, ` (${verdict})`)),
    ),
    ...(evidence.length === 0 ? [deeper + style.yellow("No evidence was given.")] : []),
    ...evidence.flatMap((one) => [
      ...sourceLines(style, one, tasks, deeper, printed),
      ...evidenceLines(style, one, deeper),
      ...childLines(one),
    ]),
  ]);
}

/** `tasks` begins with the citing task if that is the root, and otherwise with its first child. */
function childOf(evidence: CheckedEvidence, tasks: TaskReport[]): TaskReport | undefined {
  const id = citedChild(tasks[0]?.parent ?? tasks[0]?.id ?? "", evidence);
  return tasks.find((task) => task.id === id);
}

/** A path that is cut or wrapped cannot be opened, so it stays whole. */
export const imageLines = (style: Style, images: ImageCopy[], indent = ""): string[] =>
  images.flatMap(({ facts, path }) => [
    indent + style.dim(`It is ${facts}.${path ? " A copy to open:" : ""}`),
    ...(path ? [indent + printable(path)] : []),
  ]);

function evidenceLines(style: Style, evidence: ShownEvidence, indent: string): string[] {
  const { reason, warning, verdict, images = [] } = evidence;
  const remark = (text: string | undefined, colour: (text: string) => string) =>
    text ? hangingIndent(style, indent, colour(printable(text))) : [];
  return [
    ...(images.length > 0 ? imageLines(style, images, indent) : excerptLines(style, relevantLines(evidence), indent)),
    ...remark(reason, (text) => tint(style, verdict, text)),
    ...remark(warning, style.yellow),
  ];
}

function sourceLines(
  style: Style,
  evidence: CheckedEvidence,
  tasks: TaskReport[],
  indent: string,
  printed: Printed,
): string[] {
  const { receipt, file, lines, task, past, found } = evidence;
  if (file !== undefined)
    return hangingIndent(style, indent, style.cyan(oneLine(file, 4096) + (lines?.length ? `:${lines.join("-")}` : "")));
  if (task !== undefined) {
    const child = childOf(evidence, tasks);
    const facts = child ? style.dim(`  ${dotted(oneLine(child.description), child.status)}`) : "";
    return hangingIndent(style, indent, style.cyan(`task ${oneLine(task)}`) + facts);
  }
  if (found?.command === undefined) return receipt ? [indent + style.cyan(`receipt ${oneLine(receipt)}`)] : [];
  const facts = dotted(found.exit !== undefined && `exit ${found.exit}`, oneLine(receipt ?? ""), past && "at the time");
  const isShell = (found.tool ?? "Bash") === "Bash";
  const earlier = isShell ? printed.get(found.command) : undefined;
  if (earlier) return hangingIndent(style, indent, `${style.cyan(earlier)}  ${style.dim(facts)}`);
  if (isShell) printed.set(found.command, `the command of ${oneLine(receipt ?? "")}`);
  const named = isShell || found.command.startsWith(found.tool ?? "") ? "" : `${found.tool} `;
  return commandLines(style, indent + (isShell ? style.dim("$ ") : ""), named + found.command, facts);
}

/** The command is never cut, since its end may be what hides a failure. */
const commandLines = (style: Style, lead: string, command: string, facts: string): string[] =>
  hangingIndent(style, lead, `${printable(command).split("\n").map(style.cyan).join("\n")}  ${style.dim(facts)}`);

const linesOf = (text = ""): string[] => (text.trim() ? printable(text).replace(/^\n+/, "").split("\n") : []);

const withoutBlankEnds = (lines: string[]): string[] =>
  lines.slice(lines.findIndex(Boolean), lines.findLastIndex(Boolean) + 1);

/** The quote, or else the start of a file's lines or the end of an output. What is in question gets more context. */
function relevantLines({ found, quote, file, verdict }: CheckedEvidence): string[] {
  const [lines, sought] = [linesOf(found?.excerpt), linesOf(quote)];
  const at = lines.findIndex((line) => sought[0] !== undefined && line.includes(sought[0].trim()));
  if (file === undefined) {
    const [margin, end] = verdict === "supported" ? [0, SUPPORTED_LINES] : [1, EXCERPT_LINES];
    const around = lines.slice(Math.max(0, at - margin), at + sought.length + margin).slice(0, EXCERPT_LINES);
    return withoutBlankEnds(at < 0 ? lines.slice(-end) : around);
  }
  const from = Math.max(0, Math.min(at - 1, lines.length - EXCERPT_LINES));
  const gap = (skipped: number) => (skipped > 0 ? [`… ${plural(skipped, "line")}`] : []);
  return [...gap(from), ...lines.slice(from, from + EXCERPT_LINES), ...gap(lines.length - from - EXCERPT_LINES)];
}

const excerptLines = (style: Style, lines: string[], indent: string): string[] =>
  lines.map((line) => style.dim(cut(`${indent}│ ${line}`.trimEnd(), style.width)));

/** What a task's check showed. */
export type Checked = Pick<TaskReport, "id" | "verify" | "proof">;

export const checkOf = ({ verify, proof }: Checked): string | undefined =>
  verify?.command || proof?.command || undefined;

/** The findings, then the check that they come from. */
export function proofLines(style: Style, checked: Checked, indent = "  "): string[] {
  const { verify, proof } = checked;
  const fixed = fixedTests(proof);
  const findings = findingsOf(proof).flatMap(({ state, text }, index) => [
    ...hangingIndent(style, `${indent}${mark(style, state)} `, text),
    ...(index === 0 && fixed ? hangingIndent(style, `${indent}  `, style.dim(fixed)) : []),
  ]);
  if (verify || !proof?.base) return [...findings, ...verifyLines(style, checked, indent)];
  const lead = `${indent}${mark(style, "completed")} ${style.dim("$ ")}`;
  return [
    ...findings,
    ...commandLines(style, lead, proof.command, dotted("exit 0", "cited, run again in a fresh sandbox")),
  ];
}

function verifyLines(style: Style, { id, verify }: Checked, indent: string): string[] {
  if (!verify) return [];
  const { command, exit, output, blob, baseExit } = verify;
  const lead = `${indent}${mark(style, exit === 0 ? "completed" : "failed")} ${style.dim("$ ")}`;
  const [lines, deeper] = [linesOf(output), `${indent}  `];
  const before =
    baseExit === 0 ? "It passed before these changes." : `It failed before these changes too (exit ${baseExit}).`;
  const isCut = blob !== undefined || lines.length > VERIFY_LINES;
  return [
    ...commandLines(style, lead, command, dotted(`exit ${exit}`, "verify, in a fresh sandbox")),
    ...excerptLines(style, lines.slice(-VERIFY_LINES), deeper),
    ...(isCut ? hangingIndent(style, deeper, style.dim(`The whole output: cordon show ${id} verify`)) : []),
    ...(baseExit === undefined ? [] : hangingIndent(style, deeper, style.yellow(before))),
  ];
}

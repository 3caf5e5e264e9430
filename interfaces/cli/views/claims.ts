// Each claim beside what the record holds for it.
import type { CheckedEvidence, Claim, TaskReport, Verify } from "../../../core/protocol/report.js";
import { oneLine, plural } from "../../../core/util/text.js";
import { cut, hangingIndent, printable } from "./layout.js";
import { dotted, mark, type Style, tint } from "./style.js";

const EXCERPT_LINES = 8;
const VERIFY_LINES = 20;

/** A claim that rests on a child shows that child's claims in turn, so that every one ends at a command or a file. */
export function claimLines(style: Style, claims: Claim[], tasks: TaskReport[], indent = "  "): string[] {
  const opened = new Set<string>();
  const deeper = `${indent}  `;
  const childLines = (evidence: CheckedEvidence) => {
    const child = tasks.find(({ id }) => id === evidence.task);
    if (!child || opened.has(child.id)) return [];
    opened.add(child.id);
    const below = tasks.filter(({ id }) => id.startsWith(`${child.id}.`));
    return [
      ...claimLines(style, child.claims, below, `${deeper}  `),
      ...verifyLines(style, child.verify, `${deeper}  `),
    ];
  };
  return claims.flatMap(({ text, verdict, evidence }) => [
    ...hangingIndent(
      style,
      `${indent}${mark(style, verdict)} `,
      printable(text) + (verdict === "supported" ? "" : tint(style, verdict, ` (${verdict})`)),
    ),
    ...(evidence.length === 0 ? [deeper + style.yellow("No evidence was given.")] : []),
    ...evidence.flatMap((one) => [...evidenceLines(style, one, tasks, deeper), ...childLines(one)]),
  ]);
}

function evidenceLines(style: Style, evidence: CheckedEvidence, tasks: TaskReport[], indent: string): string[] {
  const { reason, warning, verdict } = evidence;
  const remark = (text: string | undefined, colour: (text: string) => string) =>
    text ? hangingIndent(style, indent, colour(printable(text))) : [];
  return [
    ...sourceLines(style, evidence, tasks, indent),
    ...excerptLines(style, relevantLines(evidence), indent),
    ...remark(reason, (text) => tint(style, verdict, text)),
    ...remark(warning, style.yellow),
  ];
}

function sourceLines(style: Style, evidence: CheckedEvidence, tasks: TaskReport[], indent: string): string[] {
  const { receipt, file, lines, task, past, found } = evidence;
  if (file !== undefined)
    return hangingIndent(style, indent, style.cyan(oneLine(file, 4096) + (lines?.length ? `:${lines.join("-")}` : "")));
  if (task !== undefined) {
    const child = tasks.find(({ id }) => id === task);
    const facts = child ? style.dim(`  ${dotted(oneLine(child.description), child.status)}`) : "";
    return hangingIndent(style, indent, style.cyan(`task ${oneLine(task)}`) + facts);
  }
  if (found?.command === undefined) return receipt ? [indent + style.cyan(`receipt ${oneLine(receipt)}`)] : [];
  const facts = dotted(found.exit !== undefined && `exit ${found.exit}`, oneLine(receipt ?? ""), past && "at the time");
  const isShell = (found.tool ?? "Bash") === "Bash";
  const named = isShell || found.command.startsWith(found.tool ?? "") ? "" : `${found.tool} `;
  return commandLines(style, indent + (isShell ? style.dim("$ ") : ""), named + found.command, facts);
}

/** The command is never cut, since its end may be what hides a failure. */
const commandLines = (style: Style, lead: string, command: string, facts: string): string[] =>
  hangingIndent(style, lead, `${printable(command).split("\n").map(style.cyan).join("\n")}  ${style.dim(facts)}`);

const linesOf = (text = ""): string[] => (text.trim() ? printable(text).replace(/^\n+/, "").split("\n") : []);

const withoutBlankEnds = (lines: string[]): string[] =>
  lines.slice(lines.findIndex(Boolean), lines.findLastIndex(Boolean) + 1);

/** The quote with a line on either side. Without one, the start of a file's lines or the end of an output. */
function relevantLines({ found, quote, file }: CheckedEvidence): string[] {
  const [lines, sought] = [linesOf(found?.excerpt), linesOf(quote)];
  const at = lines.findIndex((line) => sought[0] !== undefined && line.includes(sought[0].trim()));
  if (file === undefined) {
    const around = lines.slice(Math.max(0, at - 1), at + sought.length + 1).slice(0, EXCERPT_LINES);
    return withoutBlankEnds(at < 0 ? lines.slice(-EXCERPT_LINES) : around);
  }
  const from = Math.max(0, Math.min(at - 1, lines.length - EXCERPT_LINES));
  const gap = (skipped: number) => (skipped > 0 ? [`… ${plural(skipped, "line")}`] : []);
  return [...gap(from), ...lines.slice(from, from + EXCERPT_LINES), ...gap(lines.length - from - EXCERPT_LINES)];
}

const excerptLines = (style: Style, lines: string[], indent: string): string[] =>
  lines.map((line) => style.dim(cut(`${indent}│ ${line}`.trimEnd(), style.width)));

export function verifyLines(style: Style, verify: Verify | null, indent = "  "): string[] {
  if (!verify) return [];
  const { command, exit, output, baseExit } = verify;
  const lead = `${indent}${mark(style, exit === 0 ? "completed" : "failed")} ${style.dim("$ ")}`;
  const before =
    baseExit === 0 ? "It passed before these changes." : `It failed before these changes too (exit ${baseExit}).`;
  return [
    ...commandLines(style, lead, command, dotted(`exit ${exit}`, "verify, in a fresh sandbox")),
    ...excerptLines(style, linesOf(output).slice(-VERIFY_LINES), `${indent}  `),
    ...(baseExit === undefined ? [] : hangingIndent(style, `${indent}  `, style.yellow(before))),
  ];
}

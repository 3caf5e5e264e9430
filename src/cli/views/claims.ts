// Each claim beside what the record holds for it.
import type { CheckedEvidence, Claim, TaskReport, Verify } from "../../core/report.js";
import { count, oneLine } from "../../core/text.js";
import { cut, hang, quoted } from "./layout.js";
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
    ...hang(
      style,
      `${indent}${mark(style, verdict)} `,
      quoted(text) + (verdict === "supported" ? "" : tint(style, verdict, ` (${verdict})`)),
    ),
    ...(evidence.length === 0 ? [deeper + style.yellow("No evidence was given.")] : []),
    ...evidence.flatMap((one) => [...evidenceLines(style, one, tasks, deeper), ...childLines(one)]),
  ]);
}

function evidenceLines(style: Style, evidence: CheckedEvidence, tasks: TaskReport[], indent: string): string[] {
  const { found, reason, warning, verdict } = evidence;
  const remark = (text: string | undefined, colour: (text: string) => string) =>
    text ? hang(style, indent, colour(quoted(text))) : [];
  return [
    ...sourceLines(style, evidence, tasks, indent),
    ...excerptLines(style, found?.excerpt, indent, EXCERPT_LINES, evidence.file ? "start" : "end", evidence.quote),
    ...remark(reason, (text) => tint(style, verdict, text)),
    ...remark(warning, style.yellow),
  ];
}

function sourceLines(style: Style, evidence: CheckedEvidence, tasks: TaskReport[], indent: string): string[] {
  const { receipt, file, lines, task, past, found } = evidence;
  if (file !== undefined)
    return hang(style, indent, style.cyan(oneLine(file, 4096) + (lines?.length ? `:${lines.join("-")}` : "")));
  if (task !== undefined) {
    const child = tasks.find(({ id }) => id === task);
    const facts = child ? style.dim(`  ${dotted(oneLine(child.description), child.status)}`) : "";
    return hang(style, indent, style.cyan(`task ${oneLine(task)}`) + facts);
  }
  if (found?.command === undefined) return receipt ? [indent + style.cyan(`receipt ${oneLine(receipt)}`)] : [];
  const facts = dotted(found.exit !== undefined && `exit ${found.exit}`, oneLine(receipt ?? ""), past && "at the time");
  const isShell = (found.tool ?? "Bash") === "Bash";
  const named = isShell || found.command.startsWith(found.tool ?? "") ? "" : `${found.tool} `;
  return commandLines(style, indent + (isShell ? style.dim("$ ") : ""), named + found.command, facts);
}

/** The command is never cut, since its end may be what hides a failure. */
const commandLines = (style: Style, lead: string, command: string, facts: string): string[] =>
  hang(style, lead, `${quoted(command).split("\n").map(style.cyan).join("\n")}  ${style.dim(facts)}`);

function excerptLines(
  style: Style,
  text = "",
  indent: string,
  limit: number,
  keep: "start" | "end",
  quote = "",
): string[] {
  const lines = quoted(text).replace(/^\n+/, "").split("\n");
  if (lines.join("") === "") return [];
  const sought = quoted(quote).trim().split("\n")[0];
  const at = sought ? lines.findIndex((line) => line.includes(sought)) : -1;
  const wanted = at >= 0 ? at - 2 : keep === "start" ? 0 : lines.length;
  const from = Math.max(0, Math.min(wanted, lines.length - limit));
  const gap = (skipped: number) => (skipped > 0 ? [`… ${count(skipped, "line")}`] : []);
  return [...gap(from), ...lines.slice(from, from + limit), ...gap(lines.length - from - limit)].map((line) =>
    style.dim(cut(`${indent}│ ${line}`.trimEnd(), style.width)),
  );
}

export function verifyLines(style: Style, verify: Verify | null, indent = "  "): string[] {
  if (!verify) return [];
  const { command, exit, output, baseExit } = verify;
  const lead = `${indent}${mark(style, exit === 0 ? "completed" : "failed")} ${style.dim("$ ")}`;
  const before =
    baseExit === 0 ? "It passed before these changes." : `It failed before these changes too (exit ${baseExit}).`;
  return [
    ...commandLines(style, lead, command, dotted(`exit ${exit}`, "verify, in a fresh sandbox")),
    ...excerptLines(style, output, `${indent}  `, VERIFY_LINES, "end"),
    ...(baseExit === undefined ? [] : hang(style, `${indent}  `, style.yellow(before))),
  ];
}

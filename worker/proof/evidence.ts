// Whether evidence exists, matches and is current. It cannot tell whether a claim follows from it.

import { continuesAfterCheck } from "../../core/policy/shell/statements.js";
import type { Receipt } from "../../core/protocol/events.js";
import { type CheckedEvidence, type Claim, type Evidence, type Status, Verdict } from "../../core/protocol/report.js";
import { clip, formatList, oneLine, plain, plural } from "../../core/util/text.js";
import { bareReceipt } from "../runtime/state/calls.js";

/** What the runtime knows of a task, against which its report is held. */
export interface TaskRecord {
  /** The id of the final checkpoint. */
  checkpoint: string;
  /** The command of a `verify` that passed on it. */
  verified?: string;
  /** False under `--proof off`, where neither a child nor a command's own changes can make evidence stale. */
  strict: boolean;
  receipts: string[];
  /** `changedSince` holds the paths that changed after the call. */
  receipt(
    id: string,
  ): Promise<(Receipt & { text: string; changedSince: string[]; changedMeanwhile?: string[] }) | undefined>;
  file(path: string): Promise<{ blob: string; text: string } | undefined>;
  /** `changedSince` holds the code that differs from what the child checked, its siblings' work aside. */
  child(id: string): Promise<{ status: Status | "running"; merged: boolean; changedSince: string[] } | undefined>;
}

type Finding = Pick<CheckedEvidence, "verdict" | "reason" | "found">;

/** How many of the latest receipts are searched for a quote that is not where it was said to be. */
const SEARCHED_RECEIPTS = 50;
const EXCERPT = { lines: 12, characters: 1500 };

const unsupported = (reason: string): Finding => ({ verdict: "unsupported", reason });

const worst = (verdicts: Verdict[]): Verdict =>
  Verdict.options.findLast((verdict) => verdicts.includes(verdict)) ?? "unsupported";

/** Whether it shows how things are now. */
export const isCurrent = ({ verdict, evidence }: Claim): boolean =>
  verdict === "supported" && evidence.some(({ past, file }) => !past || file !== undefined);

export async function checkClaim(claim: { text: string; evidence: Evidence[] }, record: TaskRecord): Promise<Claim> {
  const evidence = await Promise.all(claim.evidence.map(async (one) => ({ ...one, ...(await check(one, record)) })));
  return { text: claim.text, verdict: worst(evidence.map(({ verdict }) => verdict)), evidence };
}

async function check(evidence: Evidence, record: TaskRecord): Promise<Finding> {
  const { receipt, file, task } = evidence;
  if ([receipt, file, task].filter(Boolean).length > 1) {
    return unsupported("One piece of evidence names only one of receipt, file and task. List them apart.");
  }
  if (receipt) return checkReceipt(bareReceipt(receipt), evidence, record);
  if (file) return checkFile(file, evidence, record);
  return task ? checkChild(task, evidence, record) : unsupported("It names no receipt, file or task.");
}

async function checkReceipt(
  id: string,
  { exit: claimed = 0, quote, past }: Evidence,
  record: TaskRecord,
): Promise<Finding> {
  const receipt = await record.receipt(id);
  if (!receipt) {
    const known =
      record.receipts.length > 0 ? `Yours run from r1 to r${record.receipts.length}.` : "You have none yet.";
    return unsupported(
      `There is no receipt ${oneLine(id, 40)}. Each result ends with its own, such as r1 for [r1]. ${known}`,
    );
  }
  const { tool, command, exit, text, output: blob, undone, timedOut, before, after, changedSince } = receipt;
  const found = { tool, command, exit, blob, excerpt: excerptOf(text, quote) };
  const is = (verdict: Verdict, reason: string) => ({ verdict, reason, found });

  if (exit === undefined) return is("contradicted", `${id} did not run to an end, so it has no exit status.`);
  if (exit !== claimed)
    return is("contradicted", `${id} ${timedOut ? "timed out and " : ""}exited with ${exit}, not ${claimed}.`);
  if (!holds(text, quote))
    return is("contradicted", `The output of ${id} does not hold the quote.${await receiptWith(quote, record)}`);
  if (undone) return is("stale", `${id} made changes that were undone: ${formatList(undone, 3)}.`);
  const renewed = exit === 0 && record.verified?.trim() === command.trim();
  if (past || renewed) return { verdict: "supported", found };
  if (receipt.changedMeanwhile?.length)
    return is("stale", `Files changed while ${id} ran: ${formatList(receipt.changedMeanwhile, 5)}. Run it again.`);
  if (after !== record.checkpoint)
    return is("stale", `Files have changed since ${id}: ${formatList(changedSince, 5)}. Run it again.`);
  if (record.strict && tool === "Bash" && before !== after && continuesAfterCheck(command))
    return is("stale", `${id} itself changed files, perhaps after its check had run. Run the check again on its own.`);
  return { verdict: "supported", found };
}

async function receiptWith(quote: string | undefined, record: TaskRecord): Promise<string> {
  for (const id of record.receipts.slice(-SEARCHED_RECEIPTS).reverse()) {
    const receipt = await record.receipt(id);
    // A report that was sent back repeats its own quotes.
    if (receipt && receipt.tool !== "Report" && holds(receipt.text, quote)) return ` That of ${id} does.`;
  }
  return "";
}

async function checkFile(path: string, { lines = [], quote }: Evidence, record: TaskRecord): Promise<Finding> {
  const file = await record.file(path);
  if (!file)
    return unsupported(`The repository has no file ${oneLine(path)}. Ignored and deleted files cannot be cited.`);
  const all = file.text.replace(/\r?\n$/, "").split(/\r?\n/);
  const [first = 1, last = lines.length > 0 ? first : all.length] = lines;
  if (lines.length > 2 || first < 1 || last < first) return unsupported("Give lines as [first, last], counted from 1.");
  if (last > all.length) {
    return {
      verdict: "contradicted",
      reason: `${path} has only ${plural(all.length, "line")}.`,
      found: { blob: file.blob },
    };
  }
  const cited = all.slice(first - 1, last).join("\n");
  const isBinary = file.text.includes("\0");
  const found = { blob: file.blob, excerpt: isBinary ? undefined : excerptOf(cited, quote, "start") };
  if (holds(cited, quote)) return { verdict: "supported", found };
  const where = lines.length > 0 ? `Lines ${first} to ${last} of ${path} do` : `${path} does`;
  const start = holds(file.text, quote) ? lineOfQuote(all, quote) : -1;
  const instead = start < 0 ? "" : ` It starts at line ${start + 1}.`;
  return { verdict: "contradicted", reason: `${where} not hold the quote.${instead}`, found };
}

async function checkChild(id: string, { past }: Evidence, record: TaskRecord): Promise<Finding> {
  const child = await record.child(id);
  if (!child) return unsupported(`This task has no child ${oneLine(id, 80)}.`);
  if (child.status !== "completed") return { verdict: "contradicted", reason: `${id} is ${child.status}.` };
  if (!child.merged) return { verdict: "contradicted", reason: `The changes of ${id} are not merged.` };
  if (past || !record.strict || record.verified || child.changedSince.length === 0) return { verdict: "supported" };
  const reason = `Code has changed since ${id} checked it: ${formatList(child.changedSince, 5)}. Run a check yourself, and cite that.`;
  return { verdict: "stale", reason };
}

/** Models rewrap and reindent what they quote, so any run of white space matches any other. */
const squeezed = (text: string) => plain(text).replace(/\s+/g, " ").trim();

const holds = (text: string, quote = ""): boolean => !quote || squeezed(text).includes(squeezed(quote));

/** The index of the first line that holds the quote's first line, or -1. */
function lineOfQuote(lines: string[], quote = ""): number {
  const opening = squeezed(quote.trim().split("\n", 1)[0] ?? "");
  return opening ? lines.findIndex((line) => squeezed(line).includes(opening)) : -1;
}

/** The lines around the quote, or else those at one end. */
function excerptOf(text: string, quote = "", end: "start" | "end" = "end"): string {
  const lines = plain(text).trimEnd().split("\n");
  const quoted = lines.length > EXCERPT.lines ? lineOfQuote(lines, quote) : -1;
  const start = quoted >= 0 ? quoted : end === "end" ? Math.max(0, lines.length - EXCERPT.lines) : 0;
  const kept = lines.slice(start, start + EXCERPT.lines).map((line) => clip(line, 300));
  return clip(kept.join("\n"), EXCERPT.characters);
}

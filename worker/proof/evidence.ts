// Whether evidence exists, matches and is current. It cannot tell whether a claim follows from it.
import type { Receipt } from "../../core/protocol/events.js";
import { type CheckedEvidence, type Claim, type Evidence, type Status, Verdict } from "../../core/protocol/report.js";
import { clip, formatList, oneLine, plain, plural } from "../../core/util/text.js";

/** What the runtime knows of a task, against which its report is held. */
export interface TaskRecord {
  /** The id of the final checkpoint. */
  checkpoint: string;
  /** The command of a `verify` that passed on it. */
  verified?: string;
  receipt(id: string): Promise<(Receipt & { text: string }) | undefined>;
  file(path: string): Promise<{ blob: string; text: string } | undefined>;
  child(id: string): { status: Status | "running"; merged: boolean } | undefined;
}

type Finding = Pick<CheckedEvidence, "verdict" | "reason" | "found">;

const EXCERPT = { lines: 12, characters: 1500 };

const unsupported = (reason: string): Finding => ({ verdict: "unsupported", reason });

const worst = (verdicts: Verdict[]): Verdict =>
  Verdict.options.findLast((verdict) => verdicts.includes(verdict)) ?? "unsupported";

/** Whether it shows how things are now. */
export const isCurrent = ({ verdict, evidence }: Claim): boolean =>
  verdict === "supported" && evidence.some(({ past, receipt }) => !(past && receipt !== undefined));

export async function checkClaim(claim: { text: string; evidence: Evidence[] }, record: TaskRecord): Promise<Claim> {
  const evidence = await Promise.all(claim.evidence.map(async (one) => ({ ...one, ...(await check(one, record)) })));
  return { text: claim.text, verdict: worst(evidence.map(({ verdict }) => verdict)), evidence };
}

async function check(evidence: Evidence, record: TaskRecord): Promise<Finding> {
  const { receipt, file, task } = evidence;
  if ([receipt, file, task].filter(Boolean).length > 1) {
    return unsupported("One piece of evidence names only one of receipt, file and task. List them apart.");
  }
  if (receipt) return checkReceipt(receipt.replace(/^\[|\]$/g, ""), evidence, record);
  if (file) return checkFile(file, evidence, record);
  return task ? checkChild(task, record) : unsupported("It names no receipt, file or task.");
}

async function checkReceipt(
  id: string,
  { exit: claimed = 0, quote, past }: Evidence,
  record: TaskRecord,
): Promise<Finding> {
  const receipt = await record.receipt(id);
  if (!receipt)
    return unsupported(`There is no receipt ${oneLine(id, 40)}. Each result ends with its own, such as r1 for [r1].`);
  const { tool, command, exit, text, output: blob, undone, timedOut } = receipt;
  const found = { tool, command, exit, blob, excerpt: excerptOf(text, quote) };
  const is = (verdict: Verdict, reason: string) => ({ verdict, reason, found });

  if (exit === undefined) return is("contradicted", `${id} did not run to an end, so it has no exit status.`);
  if (exit !== claimed)
    return is("contradicted", `${id} ${timedOut ? "timed out and " : ""}exited with ${exit}, not ${claimed}.`);
  if (!holds(text, quote)) return is("contradicted", `The output of ${id} does not hold the quote.`);
  if (undone) return is("stale", `${id} made changes that were undone: ${formatList(undone, 3)}.`);
  const renewed = exit === 0 && record.verified?.trim() === command.trim();
  if (past || renewed || receipt.after === record.checkpoint) return { verdict: "supported", found };
  return is("stale", `Files have changed since ${id}. Run it again.`);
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
  const found = { blob: file.blob, excerpt: excerptOf(cited, quote, "start") };
  if (holds(cited, quote)) return { verdict: "supported", found };
  const where = lines.length > 0 ? `Lines ${first} to ${last} of ${path} do` : `${path} does`;
  return { verdict: "contradicted", reason: `${where} not hold the quote.`, found };
}

function checkChild(id: string, record: TaskRecord): Finding {
  const child = record.child(id);
  if (!child) return unsupported(`This task has no child ${oneLine(id, 80)}.`);
  if (child.status !== "completed") return { verdict: "contradicted", reason: `${id} is ${child.status}.` };
  return child.merged
    ? { verdict: "supported" }
    : { verdict: "contradicted", reason: `The changes of ${id} are not merged.` };
}

/** Models rewrap and reindent what they quote, so any run of white space matches any other. */
const squeezed = (text: string) => plain(text).replace(/\s+/g, " ").trim();

const holds = (text: string, quote = ""): boolean => !quote || squeezed(text).includes(squeezed(quote));

/** The lines around the quote, or else those at one end. */
function excerptOf(text: string, quote = "", end: "start" | "end" = "end"): string {
  const lines = plain(text).trimEnd().split("\n");
  const opening = squeezed(quote.trim().split("\n", 1)[0] ?? "");
  const quoted =
    opening && lines.length > EXCERPT.lines ? lines.findIndex((line) => squeezed(line).includes(opening)) : -1;
  const start = quoted >= 0 ? quoted : end === "end" ? Math.max(0, lines.length - EXCERPT.lines) : 0;
  const kept = lines.slice(start, start + EXCERPT.lines).map((line) => clip(line, 300));
  return clip(kept.join("\n"), EXCERPT.characters);
}

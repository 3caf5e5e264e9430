// Whether a report can stand, and why. Pure.

import type { CheckedEvidence, Claim, ReportDraft, Review, Status, Verify } from "../../core/protocol/report.js";
import type { Brief } from "../../core/protocol/run.js";
import { formatList, oneLine } from "../../core/util/text.js";
import { schemaChecker } from "../tools/time-limit.js";
import { describeIssues } from "../tools/tool.js";
import { isCurrent } from "./evidence.js";

/** Why a report cannot stand, and the status that it gets if the agent does not fix that. */
export interface ReportProblem {
  status: Extract<Status, "failed" | "unverified">;
  /** For people. */
  reason: string;
  /** For the agent: the details, and what to do. */
  advice: string;
  /** The agent can do nothing about it, so the report does not go back. */
  final?: true;
}

/** What the runtime knows of the work that a report describes. */
export interface Work {
  changedFiles: boolean;
  /** Some of the turn's changes were denied or undone. */
  refusedWrites: boolean;
  /** Files that still hold conflict markers. */
  marked: string[];
  /** Files that still hold a granted value. */
  withheld: string[];
  hasVerify: boolean;
  /** The JSON Schema that the report's data must fit. */
  schema?: Brief["output"];
}

const AMEND =
  "To correct only claims, call Report with just amend: [{claim: NUMBER, evidence: [...]}], or [{claim: NUMBER, drop: true}].";

/** The problems of a `completed` report that show without running anything. */
export const reportProblems = (draft: ReportDraft, claims: Claim[], work: Work): ReportProblem[] => [
  ...markerProblems(work),
  ...secretProblems(work),
  ...dataProblems(work, draft),
  ...claimProblems(work, draft, claims),
];

function markerProblems({ marked }: Work): ReportProblem[] {
  if (marked.length === 0) return [];
  const advice = "Edit each so that it keeps what both sides meant, with no markers.";
  return [{ status: "failed", reason: `Conflict markers remain in ${formatList(marked)}.`, advice }];
}

export const REMOVE_SECRETS = "Take the value out, and have the code read the variable when it runs.";

function secretProblems({ withheld }: Work): ReportProblem[] {
  if (withheld.length === 0) return [];
  return [{ status: "failed", reason: `A granted value remains in ${formatList(withheld)}.`, advice: REMOVE_SECRETS }];
}

function dataProblems({ schema }: Work, { data }: ReportDraft): ReportProblem[] {
  const error = schema && schemaChecker(schema).safeParse(data).error;
  return error
    ? [{ status: "failed", reason: "The report's data does not fit its schema.", advice: `\n${describeIssues(error)}` }]
    : [];
}

function claimProblems({ changedFiles, hasVerify }: Work, draft: ReportDraft, claims: Claim[]): ReportProblem[] {
  const last = claims.findLastIndex(({ verdict }) => verdict !== "supported");
  const problems = claims.flatMap(({ text, verdict, evidence }, index): ReportProblem[] => {
    if (verdict === "supported") return [];
    const why = evidence.flatMap(adviceFor).join(" ") || "It has no evidence.";
    const advice = `${why} It is claim ${index + 1}.${index === last ? `\n\n${AMEND}` : ""}`;
    return [{ status: "unverified", reason: `The claim "${oneLine(text, 120)}" is ${verdict}.`, advice }];
  });
  if (problems.length > 0) return problems;
  if (changedFiles && !hasVerify && !claims.some(isCurrent)) {
    const advice = "Run a check now, and call Report with a claim that cites its receipt.";
    return [{ status: "unverified", reason: "Files changed, and no current claim backs the change.", advice }];
  }
  if (draft.summary.trim() || claims.length > 0) return [];
  return [{ status: "unverified", reason: "The agent ended without a word.", advice: "Call Report with a summary." }];
}

function adviceFor({ reason, verdict, exit = 0, found }: CheckedEvidence): string[] {
  if (!reason) return [];
  const citesFailure = verdict === "contradicted" && exit === 0 && found?.exit;
  return citesFailure ? [reason, `If the claim is that it failed, cite it with exit: ${found.exit}.`] : [reason];
}

/** `output` is what the agent may see of the failure. */
export function verifyProblem(verify: Verify, output: string): ReportProblem {
  const { command, exit, baseExit, died, lacks } = verify;
  if (lacks)
    return {
      status: "failed",
      reason: `verify cannot pass here: \`${oneLine(command)}\` exited with ${exit}. ${lacks}`,
      advice: "",
      final: true,
    };
  const base = baseExit === 0 ? "It passed before this task's changes." : "It also fails without this task's changes.";
  return {
    status: "failed",
    reason: died
      ? `verify never ended: \`${oneLine(command)}\` gave no verdict. ${verify.output}`
      : `verify failed: \`${oneLine(command)}\` exited with ${exit}. ${base}`,
    advice: `It ran in a fresh sandbox, with the project's dependencies and none of the ignored files that you made:\n${output}`,
  };
}

/** A `verify` that passes on unchanged files shows nothing about the request. */
export const idleProblem = (work: Work): ReportProblem => ({
  status: "unverified",
  reason: `${nothingChanged(work)} verify passed before the task began, and no claim shows that the job was done.`,
  advice: "Do the job. If it needs no change, say why in a claim that cites a receipt or a file.",
});

/** `blind` are the cited commands that pass with the changed code broken. */
export const unbackedProblem = (blind: string[]): ReportProblem => ({
  status: "unverified",
  reason:
    blind.length > 0
      ? `Code changed, and ${formatList(
          blind.map((command) => `\`${oneLine(command, 80)}\``),
          3,
        )} still passes with that code broken, so it backs nothing.`
      : "Code changed, and no cited command checks it.",
  advice:
    "In a call of its own, run a command that compiles or runs the changed code and fails if that is wrong, with nothing that hides its failure, and cite its receipt. A file pointer or the receipt of an edit does not count.",
});

/** The problem that doubts or a review leave, if any. */
export function reviewProblem(doubts: string[], review: Review | "none" | undefined): ReportProblem | undefined {
  if (typeof review === "object" ? review.accept : !review && doubts.length === 0) return undefined;
  const doubted = doubts.length > 0 ? `${doubts.join(" ")} ` : "";
  if (review === "none")
    return { status: "unverified", reason: `${doubted}The reviewer gave no verdict.`, advice: "", final: true };
  return {
    status: "unverified",
    reason: review ? `${doubted}The reviewer refused the change: ${oneLine(review.reason, 1000)}` : doubted.trim(),
    advice: "Do the job in the code, and leave the checks as strict as they were.",
  };
}

const nothingChanged = ({ refusedWrites }: Work): string =>
  refusedWrites ? "No file changed, because every write was refused." : "No file changed.";

/** The reason for a report that stands. */
export function reasonFor({ status }: ReportDraft, claims: Claim[], verify: Verify | null, work: Work): string {
  const opening = work.changedFiles ? "" : `${nothingChanged(work)} `;
  if (status !== "completed") return `${work.refusedWrites ? opening : ""}The agent reported ${status}.`;
  if (verify) return opening + (claims.length > 0 ? "verify passed, and every claim is supported." : "verify passed.");
  return (
    opening + (claims.length > 0 ? "Every claim is supported." : "The answer cites nothing, so nothing was checked.")
  );
}

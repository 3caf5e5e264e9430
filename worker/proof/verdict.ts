// Whether a report can stand, given its checked claims and the result of `verify`. Pure.

import * as z from "zod";
import type { Status } from "../../core/protocol/report.js";
import { type CheckedEvidence, type Claim, Evidence, type Verify } from "../../core/protocol/report.js";
import type { Brief } from "../../core/protocol/run.js";
import { formatList, oneLine } from "../../core/util/text.js";
import { schemaChecker } from "../tools/time-limit.js";
import { describeIssues } from "../tools/tool.js";
import { isCurrent } from "./evidence.js";

export const ReportDraft = z.object({
  status: z.enum(["completed", "blocked", "failed"]),
  summary: z.string(),
  claims: z.array(z.object({ text: z.string(), evidence: z.array(Evidence).default([]) })).optional(),
  risks: z.array(z.string()).optional(),
  next: z.array(z.string()).optional(),
});
/** A report as the agent wrote it. */
export type ReportDraft = z.infer<typeof ReportDraft> & { data?: unknown };

/** Why a report cannot stand, and the status that it gets if the agent does not fix that. */
export interface ReportProblem {
  status: Extract<Status, "failed" | "unverified">;
  /** For people. */
  reason: string;
  /** For the agent: the details, and what to do. */
  advice: string;
}

/** What the runtime knows of the work that a report describes. */
export interface Work {
  changedFiles: boolean;
  /** Files that still hold conflict markers. */
  marked: string[];
  hasVerify: boolean;
  /** The JSON Schema that the report's data must fit. */
  schema?: Brief["output"];
}

/** The problems of a `completed` report that show without running `verify`. */
export const reportProblems = (draft: ReportDraft, claims: Claim[], work: Work): ReportProblem[] => [
  ...markerProblems(work),
  ...dataProblems(work, draft),
  ...claimProblems(work, draft, claims),
];

function markerProblems({ marked }: Work): ReportProblem[] {
  if (marked.length === 0) return [];
  const advice = "Edit each so that it keeps what both sides meant, with no markers.";
  return [{ status: "failed", reason: `Conflict markers remain in ${formatList(marked)}.`, advice }];
}

function dataProblems({ schema }: Work, { data }: ReportDraft): ReportProblem[] {
  const error = schema && schemaChecker(schema).safeParse(data).error;
  return error
    ? [{ status: "failed", reason: "The report's data does not fit its schema.", advice: `\n${describeIssues(error)}` }]
    : [];
}

function claimProblems({ changedFiles, hasVerify }: Work, draft: ReportDraft, claims: Claim[]): ReportProblem[] {
  const problems = claims
    .filter(({ verdict }) => verdict !== "supported")
    .map(({ text, verdict, evidence }): ReportProblem => {
      const advice = evidence.flatMap(adviceFor).join(" ") || "It has no evidence.";
      return { status: "unverified", reason: `The claim "${oneLine(text, 120)}" is ${verdict}.`, advice };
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

export function verifyProblems(verify: Verify | null): ReportProblem[] {
  if (!verify || verify.exit === 0) return [];
  const base =
    verify.baseExit === 0 ? "It passed before this task's changes." : "It also fails without this task's changes.";
  const reason = `verify failed: \`${oneLine(verify.command)}\` exited with ${verify.exit}. ${base}`;
  return [
    {
      status: "failed",
      reason,
      advice: `It ran in a fresh sandbox, with the project's dependencies and none of the ignored files that you made:\n${verify.output}`,
    },
  ];
}

export function reasonFor({ status }: ReportDraft, claims: Claim[], verify: Verify | null): string {
  if (status !== "completed") return `The agent reported ${status}.`;
  if (verify) return claims.length > 0 ? "verify passed, and every claim is supported." : "verify passed.";
  return claims.length > 0 ? "Every claim is supported." : "No file changed, and no claim was made.";
}

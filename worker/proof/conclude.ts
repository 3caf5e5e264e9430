// The runtime, not the model, decides a task's status.

import type { Fact } from "../../core/protocol/events.js";
import type { CheckedEvidence, Claim, Status, Verify } from "../../core/protocol/report.js";
import { formatList, oneLine } from "../../core/util/text.js";
import { awaitChildren } from "../delegation/collect.js";
import { hearStop } from "../hooks/turn.js";
import { readMail } from "../task/inbox.js";
import { note, type Task } from "../task/task.js";
import { checkerOf } from "../time-limit.js";
import { problemsOf } from "../tools/parse.js";
import type { Draft } from "../tools/report.js";
import { checkClaims } from "./claims.js";
import { isCurrent } from "./evidence.js";
import { verifyTask } from "./gate.js";

const MOST_REJECTIONS = 2;

/** Why a report cannot stand, and the status that it gets if the agent does not mend it. */
interface Problem {
  status: Extract<Status, "failed" | "unverified">;
  /** For people. */
  reason: string;
  /** For the agent: the details, and what to do. */
  advice: string;
}

/** With an `objection`, the turn goes on. */
export async function conclude(task: Task, draft: Draft): Promise<{ facts: Fact[]; objection?: string }> {
  await task.journal.flush();
  await readMail(task);
  await awaitChildren(task);
  if (task.state.children.unread || task.state.inputs.length > 0) {
    return {
      facts: [],
      objection: "Your report was not taken, because there is news that you had not seen. Read it, then report again.",
    };
  }

  await task.box.catchUp();
  const held = await hearStop(task, draft.summary);
  if (held) return { facts: [], objection: held };

  const lastTry = task.turn.rejections >= MOST_REJECTIONS;
  const { claims, verify, problems } = await examine(task, draft, lastTry);
  const problem = problems.find(({ status }) => status === "failed") ?? problems[0];
  const status = problem?.status ?? draft.status;
  const final = lastTry || !problem;
  const checked: Fact = {
    type: "verification.completed",
    status,
    claims,
    verify,
    problems: problems.map((p) => p.reason),
    final,
  };
  if (!final) {
    const advice = problems.map((one) => `${one.reason} ${one.advice}`.trim()).join("\n\n");
    const last = task.turn.rejections + 1 >= MOST_REJECTIONS ? " Your next report is final." : "";
    return {
      facts: [checked],
      objection: `Your report was not accepted.\n\n${advice}\n\nMend this and report again, or report failed.${last}`,
    };
  }
  const { summary, risks = [], next = [], data } = draft;
  const reason = problem?.reason ?? reasonFor(draft, claims, verify);
  return { facts: [checked, { type: "turn.stopping", status, reason, summary, claims, risks, next, verify, data }] };
}

/** A reply with no calls counts as a summary with no claims. */
export async function judgePlainEnding(task: Task): Promise<void> {
  const { plainEnding: summary, ending } = task.turn;
  if (summary === undefined || ending) return;
  const { facts, objection } = await conclude(task, { status: "completed", summary });
  task.journal.add(...facts, ...(objection ? [note("retry", objection)] : []));
}

async function examine(task: Task, draft: Draft, lastTry: boolean) {
  const command = task.brief.verify;
  // The claims are first judged as if `verify` passed, which spares running it for a report that fails anyway.
  let claims = await checkClaims(task, draft.claims, draft.status === "completed" ? command : undefined);
  if (draft.status !== "completed") return { claims, verify: null, problems: [] };

  const problems = [...markerProblems(task), ...dataProblems(task, draft), ...claimProblems(task, draft, claims)];
  const due = command && task.state.files.marked.length === 0 && (lastTry || problems.length === 0);
  const verify = due ? await verifyTask(task, command) : null;
  if (command && verify?.exit !== 0) claims = await checkClaims(task, draft.claims);
  return { claims, verify, problems: [...problems, ...verifyProblems(verify)] };
}

function markerProblems({ state: { files } }: Task): Problem[] {
  if (files.marked.length === 0) return [];
  const advice = "Edit each so that it keeps what both sides meant, with no markers.";
  return [{ status: "failed", reason: `Conflict markers remain in ${formatList(files.marked)}.`, advice }];
}

function dataProblems({ brief }: Task, { data }: Draft): Problem[] {
  const error = brief.output && checkerOf(brief.output).safeParse(data).error;
  return error
    ? [{ status: "failed", reason: "The report's data does not fit its schema.", advice: `\n${problemsOf(error)}` }]
    : [];
}

function claimProblems({ state: { files }, brief }: Task, draft: Draft, claims: Claim[]): Problem[] {
  const problems = claims
    .filter(({ verdict }) => verdict !== "supported")
    .map(({ text, verdict, evidence }): Problem => {
      const advice = evidence.flatMap(adviceFor).join(" ") || "It has no evidence.";
      return { status: "unverified", reason: `The claim "${oneLine(text, 120)}" is ${verdict}.`, advice };
    });
  if (problems.length > 0) return problems;
  if (files.checkpoint.id !== files.origin && !brief.verify && !claims.some(isCurrent)) {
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

function verifyProblems(verify: Verify | null): Problem[] {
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

function reasonFor({ status }: Draft, claims: Claim[], verify: Verify | null): string {
  if (status !== "completed") return `The agent reported ${status}.`;
  if (verify) return claims.length > 0 ? "verify passed, and every claim is supported." : "verify passed.";
  return claims.length > 0 ? "Every claim is supported." : "No file changed, and no claim was made.";
}

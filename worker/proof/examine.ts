// Examines a report: its claims, then `verify` and the proof, then the review. Each stage runs only if the last one passed.

import type { Claim, Proof, ReportDraft, Verify } from "../../core/protocol/report.js";
import { WORKFLOW } from "../../core/protocol/workflow.js";
import { describeGaps, gapsStillIn } from "../../sandbox/environment/gaps.js";
import { missingSetupHint } from "../../sandbox/environment/install.js";
import { OUTPUT_FOLDER } from "../../sandbox/sandbox.js";
import { Park } from "../runtime/signals.js";
import type { Task } from "../runtime/task.js";
import type { TaskInfo } from "../runtime/task-info.js";
import { isSubagent } from "../runtime/task-info.js";
import { proveByCitedCommand } from "./backing.js";
import { Checker, runCheck, toVerify, verifyCheck } from "./checker.js";
import { isProse } from "./file-kinds.js";
import type { Authors, Proved } from "./prove.js";
import { emptyProof, prove } from "./prove.js";
import { checkClaims } from "./record.js";
import { needsReview, review } from "./review.js";
import type { ReportProblem } from "./verdict.js";
import { idleProblem, reasonFor, reportProblems, reviewProblem, unbackedProblem, verifyProblem } from "./verdict.js";

const WHOLE_OUTPUT = `${OUTPUT_FOLDER}/verify.txt`;
const HELD_OUT_FAILS =
  "The checks that you can see pass. Checks that are held out from you fail, and their output is withheld. Read the request again, and make the change right in general.";
const WITHOUT_HELD_OUT =
  "That output is from a run without the held-out checks, so disregard any complaint that they are missing.";

export interface Examination {
  claims: Claim[];
  verify: Verify | null;
  proof?: Proof;
  problems: ReportProblem[];
  /** The reason to give if there is no problem. */
  reason: string;
}

/**
 * Whether the task's result is proved. A child's becomes part of its parent's, and a batch's `verify` covers all its
 * tasks, so those are proved further up. A workflow may choose between its agents, so one with its own `verify` is proved too.
 */
export const isProved = (task: TaskInfo): boolean =>
  Boolean(task.config.checks?.proof) &&
  !isSubagent(task) &&
  (!task.parent || !task.run.root.verify || (task.run.root.agent === WORKFLOW && task.brief.verify !== undefined));

/** Throws `Park` while a reviewer is at work. */
export async function examine(task: Task, draft: ReportDraft, lastTry: boolean): Promise<Examination> {
  const { verify: command, output: schema } = task.brief;
  const { checkpoint, origin, marked } = task.state.files;
  const changedFiles = checkpoint.id !== origin;
  const work = {
    changedFiles,
    refusedWrites: task.turn.refusedWrites > 0,
    marked,
    withheld: task.sandbox.withheld,
    hasVerify: Boolean(command),
    schema,
  };
  const completed = draft.status === "completed";
  // The claims are first judged as if `verify` passed, which spares running it for a report that fails anyway.
  let claims = await checkClaims(task, draft.claims, completed ? command : undefined);
  const problems = completed ? reportProblems(draft, claims, work) : [];
  let verify: Verify | null = null;

  if (completed && command && marked.length + work.withheld.length === 0 && (lastTry || problems.length === 0)) {
    verify = await verifyTask(task, command);
    if (verify.exit !== 0) problems.push(verifyProblem(verify, lastTry ? "" : await outputForAgent(task, verify)));
    else if (!changedFiles && task.config.checks?.proof && !claims.some(({ verdict }) => verdict === "supported"))
      problems.push(idleProblem(work));
  } else if (completed && !command && problems.length === 0 && isProved(task)) {
    problems.push(...(await backingProblems(task, claims)));
  }
  if (completed && command && verify?.exit !== 0) claims = await checkClaims(task, draft.claims);

  let proof = completed ? currentProof(task)?.proof : undefined;
  if (completed && problems.length === 0 && isProved(task)) {
    const doubts = proof?.doubts ?? [];
    const asked = {
      author: task.id,
      request: requestOf(task),
      summary: draft.summary,
      doubts,
      proved: currentProof(task),
    };
    const verdict = needsReview(task, doubts) ? await review(task, asked) : undefined;
    if (verdict === "pending") throw new Park("children");
    if (typeof verdict === "object") proof = { ...(proof ?? emptyProof("")), review: verdict };
    const problem = reviewProblem(doubts, verdict);
    if (problem) problems.push(problem);
  }
  return { claims, verify, proof, problems, reason: reasonFor(draft, claims, verify, work) };
}

const requestOf = ({ brief, state }: Task): string => [brief.prompt, ...state.history.receivedMessages].join("\n\n");

function currentProof({ turn: { proved }, state }: TaskInfo): Proved | undefined {
  return proved?.checkpoint === state.files.checkpoint.id ? proved : undefined;
}

/** Files that have been judged in this turn get the same verdict, so an agent cannot report again until a flaky check passes. */
async function verifyTask(task: Task, command: string): Promise<Verify> {
  const { checkpoint, origin } = task.state.files;
  const last = task.turn.verified;
  if (last?.checkpoint === checkpoint.id) return last.verify;
  if (currentProof(task)) return { command, exit: 0 };

  task.commit({ type: "verification.started", command });
  await task.journal.flush();
  await using checker = new Checker(task, verifyCheck(task, command));
  const { run, proved } = isProved(task) ? await prove(task, checker) : { run: await checker.run(checkpoint) };
  if (proved) task.commit({ type: "proof.completed", ...proved });
  const verify = toVerify(task, command, run);
  if (run.exit === 0) return verify;

  const changes = checkpoint.since(await task.files.checkpoint(task.run.root.checkpoint));
  const hint = !task.config.setup && missingSetupHint(task.run, changes);
  if (hint) task.warn(hint);
  // A failure that a gap explains is final, so an earlier one in this turn had none.
  if (last?.verify.baseExit !== undefined) return { ...verify, baseExit: last.verify.baseExit };
  const base = origin === checkpoint.id ? run : await checker.runBase(await task.files.checkpoint(origin));
  const gaps = gapsStillIn(run.output, base.gaps);
  return { ...verify, baseExit: base.exit, ...(gaps.length > 0 && { lacks: describeGaps(gaps) }) };
}

/** What the agent may see of a failure. With held-out checks, that is a run without them. */
async function outputForAgent(task: Task, failed: Verify): Promise<string> {
  const check = verifyCheck(task, failed.command);
  const {
    exit,
    output = "",
    blob,
  } = check.heldOut
    ? toVerify(task, check.command, await runCheck(task, { ...check, heldOut: false }, task.state.files.checkpoint))
    : failed;
  if (exit === 0) return HELD_OUT_FAILS;
  const shown = check.heldOut ? `${output}\n${WITHOUT_HELD_OUT}` : output;
  if (!blob) return shown;
  await (await task.sandbox.open()).write(WHOLE_OUTPUT, await task.files.blob(blob));
  return `${shown}\nThe whole output is in ${WHOLE_OUTPUT}.`;
}

async function backingProblems(task: Task, claims: Claim[]): Promise<ReportProblem[]> {
  const { checkpoint, origin } = task.state.files;
  if (checkpoint.since(await task.files.checkpoint(origin)).every(isProse)) return [];
  // After a review, the report is examined again. Only a new report may cite other commands.
  if (currentProof(task) && task.turn.proved?.rejections === task.turn.rejections) return [];
  await task.journal.flush();
  const backing = await proveByCitedCommand(task, claims);
  if ("blind" in backing) return [unbackedProblem(backing.blind)];
  task.commit({ type: "proof.completed", ...backing });
  return [];
}

/** The proof of a batch's landed tree, on which `verify` has passed. It is journaled, so it is not made twice. */
export async function proveBatch(task: Task, command: string, authors: Authors): Promise<Proved | Verify> {
  const known = currentProof(task);
  if (known) return known;
  task.commit({ type: "verification.started", command });
  await using checker = new Checker(task, verifyCheck(task, command));
  const { run, proved } = await prove(task, checker, authors);
  if (proved) task.commit({ type: "proof.completed", ...proved });
  return proved ?? toVerify(task, command, run);
}

// A report as a client's model reads it: what bears on its next move, and the worst news first, so that no cut hides it.

import { type Claim, type Report, type RunStatus, Verdict } from "../../core/protocol/report.js";
import { UsageError } from "../../core/util/errors.js";
import { oneLine } from "../../core/util/text.js";

const ADVICE: Record<RunStatus, string> = {
  running: "Call wait_run to go on waiting. Do not start the job again.",
  completed: "Its checks held.",
  unverified: "The evidence does not show that the job is done. Do not present it as done without checking it.",
  failed: "The job is not done. The reason says why.",
  blocked: "It lacked a permission or an answer. Only the user can grant more.",
  limit: "It ran out of money, steps or time. The user can carry it on with `cordon resume`.",
  cancelled: "It was stopped before it was done.",
  interrupted: "Nothing is carrying it on. The user can, with `cordon resume`.",
};

function adviceOn({ status, branch, approvals, run }: Report): string {
  if (approvals.length > 0 && status === "running")
    return "A task waits for the user. Show them the question, which they answer with `cordon approve ID` or `cordon deny ID`. Do not answer it yourself. Then call wait_run.";
  if (!branch) return ADVICE[status];
  return `${ADVICE[status]} Its changes are on the branch ${branch}, not in the working tree. read_diff shows them, and \`cordon apply ${run}\` merges them in.`;
}

const rank = ({ verdict }: Claim) => Verdict.options.indexOf(verdict);

const claimsOf = (claims: Claim[]) =>
  claims
    .toSorted((a, b) => rank(b) - rank(a))
    .map(({ text, verdict, evidence }) => ({
      text,
      verdict,
      evidence: evidence.map(({ found, ...pointer }) => ({ ...pointer, command: found?.command, exit: found?.exit })),
    }));

/** All that is worth saying of a run that goes on, since a client may ask many times. */
export function standingOf(report: Report): object {
  const { run, status, approvals } = report;
  return { run, status, advice: adviceOn(report), approvals };
}

export function digestOf(report: Report): object {
  const { version, run, status, reason, claims, tasks, data, ...rest } = report;
  const children = tasks
    .slice(1)
    .toSorted((a, b) => Number(a.status === "completed") - Number(b.status === "completed"))
    .map(({ id, agent, description, status, ref }) => ({ id, agent, description, status, ref }));
  return { run, status, reason, advice: adviceOn(report), ...rest, claims: claimsOf(claims), tasks: children, data };
}

export function taskDigestOf({ run, tasks }: Report, id: string): object {
  const task = tasks.find((one) => one.id === id);
  if (!task) throw new UsageError(`Run ${run} has no task ${oneLine(id, 100)}. Take an id from its report's tasks.`);
  return { ...task, claims: claimsOf(task.claims) };
}

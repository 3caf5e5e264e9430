// A report as CI wants it: one account for each task of a batch, with all that the task's children spent and were denied.
import { lineageOf } from "../../../core/protocol/ids.js";
import type { Denial, Report, TaskReport } from "../../../core/protocol/report.js";
import { MERGE_QUEUE } from "../../../core/protocol/run.js";
import { shortId } from "../views/style.js";

export interface Account extends TaskReport {
  name: string;
  usd: number;
  denials: Denial[];
}

const isBatch = ({ tasks }: Report): boolean => tasks[0]?.agent === MERGE_QUEUE;

export const isDone = ({ status }: Pick<TaskReport, "status">): boolean => status === "completed";

/** Any other run has one account, its root's. */
export function accountsOf(report: Report): Account[] {
  const level = isBatch(report) ? 1 : 0;
  const accounts = new Map<string, Account>();
  const accountFor = (task: string) => accounts.get(lineageOf(task)[level] ?? "");
  for (const task of report.tasks) {
    if (lineageOf(task.id)[level] === task.id) {
      accounts.set(task.id, { ...task, name: shortId(task.id), usd: 0, denials: [] });
    }
    const account = accountFor(task.id);
    if (account) account.usd += task.usage.usd;
  }
  for (const denial of report.denials) accountFor(denial.task)?.denials.push(denial);
  return [...accounts.values()];
}

/** The batch's own account, if it went wrong in a way that those of its tasks do not show. */
export function faultOfBatch(report: Report, accounts: Account[]): Account[] {
  const { status, reason, verify, tasks } = report;
  const shown =
    status === "failed" && !verify?.exit && accounts.some((one) => !isDone(one) && one.status !== "skipped");
  if (!tasks[0] || !isBatch(report) || isDone(report) || shown) return [];
  return [{ ...tasks[0], status, reason, name: MERGE_QUEUE, usd: 0, denials: [] }];
}

// A report as CI needs it: one result for each task of a batch, including its children's costs and denials.
import { lineageOf } from "../../../core/protocol/ids.js";
import type { Denial, Report, TaskReport } from "../../../core/protocol/report.js";
import { MERGE_QUEUE } from "../../../core/protocol/run.js";
import { kindOfFile } from "../../../orchestrator/run/view/findings.js";
import { shortId } from "../../../orchestrator/run/view/format.js";

export interface TaskResult extends TaskReport {
  name: string;
  usd: number;
  denials: Denial[];
}

export const isBatch = ({ tasks }: Report): boolean => tasks[0]?.agent === MERGE_QUEUE;

export const isDone = ({ status }: Pick<TaskReport, "status">): boolean => status === "completed";

/** A run that is not a batch has one result, its root's. */
export function taskResults(report: Report): TaskResult[] {
  const level = isBatch(report) ? 1 : 0;
  const results = new Map<string, TaskResult>();
  const resultFor = (task: string) => results.get(lineageOf(task)[level] ?? "");
  for (const task of report.tasks) {
    if (lineageOf(task.id)[level] === task.id && !task.reviewer) {
      results.set(task.id, { ...task, name: shortId(task.id), usd: 0, denials: [] });
    }
    const result = resultFor(task.id);
    if (result) result.usd += task.usage.usd;
  }
  for (const denial of report.denials) resultFor(denial.task)?.denials.push(denial);
  return [...results.values()];
}

/** Gives what follows a path, such as " (check, +3 -1)". Lines are counted for the whole run, so not for a batch's task. */
export function fileFactsOf({ id, proof }: Pick<TaskReport, "id" | "proof">, report: Report): (path: string) => string {
  const counts = new Map(id === report.run ? report.lines?.map((count) => [count.path, count]) : []);
  return (path) => {
    const count = counts.get(path);
    const facts = [kindOfFile(proof ?? report.proof, path), count && `+${count.added} -${count.removed}`].filter(
      Boolean,
    );
    return facts.length > 0 ? ` (${facts.join(", ")})` : "";
  };
}

/** A result for the batch itself, if it failed in a way that its tasks' results do not show. */
export function batchFailure(report: Report, results: TaskResult[]): TaskResult[] {
  const { status, reason, verify, tasks } = report;
  const shown = status === "failed" && !verify?.exit && results.some((one) => !isDone(one) && one.status !== "skipped");
  if (!tasks[0] || !isBatch(report) || isDone(report) || shown) return [];
  return [{ ...tasks[0], status, reason, name: MERGE_QUEUE, usd: 0, denials: [] }];
}

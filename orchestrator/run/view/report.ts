// The run's report, from its view.

import { runsOnHostLater } from "../../../core/policy/risky.js";
import type { Claim, LineCount, Report, TaskReport } from "../../../core/protocol/report.js";
import { isCodeRoot } from "../../../core/protocol/run.js";
import { formatList, oneLine, plural } from "../../../core/util/text.js";
import type { Drop } from "./queue.js";
import type { RunView, TaskView } from "./run.js";

/** The branch and refs that landing created. */
export interface Landing {
  branch: string | null;
  lines?: LineCount[];
  /** The refs of unmerged work, by task. */
  refs: Map<string, string>;
  warnings: string[];
}

/** The status of a run whose root has not ended by itself. */
export interface UnfinishedStatus {
  status: "running" | "interrupted" | "cancelled";
  reason: string;
}

export const RUNNING: UnfinishedStatus = { status: "running", reason: "It is under way." };
export const ABANDONED: UnfinishedStatus = { status: "cancelled", reason: "It was cancelled while no worker had it." };

export const interrupted = (run: string, cause = "The process that hosted it is gone."): UnfinishedStatus => ({
  status: "interrupted",
  reason: `${cause} No finished step is lost: carry on with \`cordon resume ${run}\`.`,
});

const UNCHECKED = {
  run: "Files changed and no check ran: neither `verify` nor a cited command backs them.",
  batch: "Files changed and no check ran on the merged tree.",
};

export const READ_BEFORE_MERGE = "Read before you merge";

export const DROPPED: Drop = { status: "skipped", reason: "You dropped its change." };

const NOT_LANDED: Landing = { branch: null, refs: new Map(), warnings: [] };

/** `unfinished` is the status of the run, and of each task that has not stopped. Without it, the view must be over. */
export function reportOf(view: RunView, unfinished?: UnfinishedStatus, landing = NOT_LANDED): Report {
  const { root } = view;
  const describe = (task: TaskView) => ({
    ...taskReport(task, unfinished ?? ABANDONED, landing.refs.get(task.id)),
    ...(task.dropped ? DROPPED : inQueue(view, task, unfinished)),
  });
  const { status, reason } = unfinished ?? root.outcome ?? ABANDONED;
  const { summary, files, claims, verify } = describe(root);
  const stopped = status !== "running" && status !== "interrupted";
  const unchecked = stopped && files.length > 0 && !isChecked(root);
  return {
    version: 1,
    run: root.id,
    status,
    reason,
    summary,
    ...(view.folder && { folder: view.folder }),
    branch: landing.branch,
    files,
    ...(landing.lines && { lines: landing.lines }),
    claims,
    risks: root.outcome?.risks ?? [],
    next: root.outcome?.next ?? [],
    verify,
    proof: root.outcome?.proof ?? null,
    usage: { ...view.usage },
    model: root.model,
    durationMs: root.finishedMs + view.updatedAt - (root.turnStartedAt ?? view.updatedAt),
    denials: [...view.denials],
    warnings: [
      ...new Set([
        ...view.warnings,
        ...unstartedIn(view, unfinished),
        ...(unchecked ? [isCodeRoot(root.agent) ? UNCHECKED.batch : UNCHECKED.run] : []),
        ...evidenceWarnings(
          isCodeRoot(root.agent) ? root.children.flatMap(({ outcome }) => outcome?.claims ?? []) : claims,
        ),
        ...riskyFiles(files),
        ...landing.warnings,
      ]),
    ],
    approvals: stopped ? [] : [...view.questions.values()],
    ...(root.outcome?.data !== undefined && { data: root.outcome.data }),
    tasks: Array.from(view.tasks.values(), describe),
  };
}

function taskReport(task: TaskView, unfinished: UnfinishedStatus, ref?: string): TaskReport {
  const { id, parent, agent, description, usage, outcome, reviewer, phase } = task;
  const { status, reason } = outcome ?? unfinished;
  const { summary = "", claims = [], verify = null, files = [...task.changes.keys()].sort() } = outcome ?? {};
  const ending = { status, reason, summary, claims, verify, ...(outcome?.proof && { proof: outcome.proof }), files };
  return {
    id,
    parent,
    agent,
    description,
    ...ending,
    usage: { ...usage },
    ...(phase && { phase }),
    ...(ref && { ref }),
    ...(reviewer && { reviewer }),
  };
}

/** A batch's task is `completed` only once its change has landed. */
function inQueue(
  { queue, root }: RunView,
  { id, parent, outcome, reviewer }: TaskView,
  unfinished?: UnfinishedStatus,
): Drop | UnfinishedStatus | undefined {
  if (!queue || parent !== root.id || reviewer || queue.landed.has(id)) return undefined;
  const drop = queue.dropped.get(id);
  if (drop || outcome?.status !== "completed") return drop;
  if (unfinished?.status === "running") return { status: "running", reason: "Its change waits in the merge queue." };
  const { status } = unfinished ?? root.outcome ?? ABANDONED;
  return { status, reason: "The batch stopped before its change landed." };
}

/** A batch that ends says why of each task that never started. One that is cut off knows only how many. */
function unstartedIn({ queue, root }: RunView, unfinished?: UnfinishedStatus): string[] {
  const left = (queue?.total ?? 0) - root.children.filter(({ reviewer }) => !reviewer).length;
  return unfinished && left > 0 ? [`Not listed: ${plural(left, "task")} that the batch has not started.`] : [];
}

/** Whether a command ran on the task's last files. A child's counts only if it left those very files. */
function isChecked({ outcome, children }: TaskView): boolean {
  if (!outcome) return false;
  const evidence = outcome.claims.flatMap((claim) => claim.evidence);
  return (
    outcome.verify !== null ||
    Boolean(outcome.proof?.base) ||
    evidence.some(({ verdict, past, found }) => verdict === "supported" && !past && found?.tool === "Bash") ||
    children.some((child) => child.outcome?.checkpoint === outcome.checkpoint && isChecked(child))
  );
}

const evidenceWarnings = (claims: Claim[]): string[] =>
  claims.flatMap(({ text, evidence }) =>
    evidence.flatMap(({ warning }) => (warning ? [`The evidence for "${oneLine(text, 80)}": ${warning}`] : [])),
  );

function riskyFiles(files: string[]): string[] {
  const byKind = new Map<string, string[]>();
  for (const path of files) {
    const kind = runsOnHostLater(path);
    if (kind) byKind.set(kind, [...(byKind.get(kind) ?? []), oneLine(path)]);
  }
  return Array.from(
    byKind,
    ([kind, paths]) =>
      `${READ_BEFORE_MERGE}, since it will take effect outside the sandbox (${kind}): ${formatList(paths)}.`,
  );
}

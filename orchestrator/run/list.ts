// What `cordon ls` shows of each run.

import { statSync } from "node:fs";
import type { RunStatus, Usage } from "../../core/protocol/report.js";
import { type ArchivedRun, allRuns, currentReport, readable, runsHere } from "./archive/runs.js";
import type { ProcessContext } from "./context.js";
import { requestOf } from "./view/format.js";

export interface RunListing {
  id: string;
  createdAt: number;
  updatedAt: number;
  status: RunStatus;
  /** Why it has that status. */
  reason: string;
  prompt: string;
  agent: string;
  repository: string;
  branch: string | null;
  tasks: number;
  /** How many questions wait for an answer. */
  questions: number;
  usage: Usage;
}

export interface RunFilter {
  /** The runs of every repository. */
  all?: boolean;
  status?: RunStatus[];
  agent?: string;
  /** Only runs that began at this time or later, in milliseconds since 1970. */
  since?: number;
}

export async function listArchivedRuns(context: ProcessContext, filter: RunFilter): Promise<RunListing[]> {
  const { all, status, agent, since = 0 } = filter;
  const runs = (all ? allRuns(context) : await runsHere(context)).filter(
    ({ record: { run } }) => run.createdAt >= since && (agent ?? run.root.agent) === run.root.agent,
  );
  return readable(context, runs, listingOf).filter((run) => status?.includes(run.status) ?? true);
}

function listingOf(archived: ArchivedRun): RunListing {
  const { id, createdAt, root } = archived.record.run;
  const { status, reason, branch, usage, tasks, approvals } = currentReport(archived);
  return {
    id,
    createdAt,
    updatedAt: Math.round(statSync(archived.archive.journal().file, { throwIfNoEntry: false })?.mtimeMs ?? createdAt),
    status,
    reason,
    prompt: requestOf(archived.record.run),
    agent: root.agent,
    repository: archived.record.repository.top,
    branch,
    tasks: tasks.filter(({ reviewer }) => !reviewer).length,
    questions: approvals.length,
    usage,
  };
}

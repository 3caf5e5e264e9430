// What `cordon ls` shows of each run.
import { statSync } from "node:fs";
import type { RunStatus, Usage } from "../../core/protocol/report.js";
import { messageOf, UsageError } from "../../core/util/errors.js";
import { type ArchivedRun, allRuns, currentReport, runsHere } from "./archive/runs.js";
import type { ProcessContext } from "./context.js";

export interface RunListing {
  id: string;
  createdAt: number;
  updatedAt: number;
  status: RunStatus;
  prompt: string;
  agent: string;
  repository: string;
  branch: string | null;
  tasks: number;
  /** How many questions wait for an answer. */
  questions: number;
  usage: Usage;
}

export async function listArchivedRuns(context: ProcessContext, all: boolean): Promise<RunListing[]> {
  return (all ? allRuns(context) : await runsHere(context)).flatMap((archived) => {
    try {
      return listingOf(archived);
    } catch (error) {
      if (!(error instanceof UsageError)) throw error;
      context.notify(messageOf(error));
      return [];
    }
  });
}

function listingOf(archived: ArchivedRun): RunListing {
  const { id, createdAt, root } = archived.record.run;
  const { status, branch, usage, tasks, approvals } = currentReport(archived);
  return {
    id,
    createdAt,
    updatedAt: Math.round(statSync(archived.archive.journal().file, { throwIfNoEntry: false })?.mtimeMs ?? createdAt),
    status,
    prompt: root.prompt,
    agent: root.agent,
    repository: archived.record.repository.top,
    branch,
    tasks: tasks.filter(({ reviewer }) => !reviewer).length,
    questions: approvals.length,
    usage,
  };
}

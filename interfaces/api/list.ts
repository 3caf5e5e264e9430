import { statSync } from "node:fs";
import { messageOf, UsageError } from "../../core/util/errors.js";
import { allRuns, currentReport, type Found, runsHere } from "../../orchestrator/run/archive/runs.js";
import type { Site } from "../../orchestrator/run/site.js";
import type { RunListing } from "./types.js";

export async function list(site: Site, all: boolean): Promise<RunListing[]> {
  return (all ? allRuns(site) : await runsHere(site)).flatMap((found) => {
    try {
      return listingOf(found);
    } catch (error) {
      if (!(error instanceof UsageError)) throw error;
      site.notify(messageOf(error));
      return [];
    }
  });
}

function listingOf(found: Found): RunListing {
  const { id, createdAt, root } = found.record.run;
  const { status, branch, usage, tasks, approvals } = currentReport(found);
  return {
    id,
    createdAt,
    updatedAt: Math.round(statSync(found.archive.journal().file, { throwIfNoEntry: false })?.mtimeMs ?? createdAt),
    status,
    prompt: root.prompt,
    agent: root.agent,
    repository: found.record.repository.top,
    branch,
    tasks: tasks.length,
    questions: approvals.length,
    usage,
  };
}

// A new run that carries on from one receipt of another run's task.

import { unpricedError } from "../../../core/policy/narrow.js";
import type { Blobs } from "../../../core/protocol/checkpoint.js";
import { blobId } from "../../../core/protocol/checkpoint.js";
import { resolveModel } from "../../../core/protocol/models.js";
import { type Brief, isCodeRoot, type Run } from "../../../core/protocol/run.js";
import { UsageError } from "../../../core/util/errors.js";
import { userName } from "../../../core/util/places.js";
import { oneLine } from "../../../core/util/text.js";
import type { Archive } from "../archive/archive.js";
import { briefOf, taskAtReceipt } from "../archive/contents.js";
import type { ArchivedRun } from "../archive/runs.js";
import { repoOf } from "../archive/runs.js";
import type { ProcessContext } from "../context.js";
import type { Widening } from "../steer.js";
import { definedLimits } from "../steer.js";
import type { TaskView } from "../view/run.js";
import { relocated } from "./adopt.js";
import { amended } from "./amend.js";
import type { PreparedRun } from "./prepare.js";
import { newBranch } from "./prepare.js";
import type { RunSettings } from "./settings.js";

/** What makes up a task's context and receipts. Its costs, children, questions and turns stay with the old run. */
const INHERITED = new Set<Event["type"]>([
  "context.built",
  "context.refused",
  "mcp.listed",
  "message.appended",
  "compaction.completed",
  "model.tool_requested",
  "tool.completed",
  "command.ended",
  "todo.updated",
]);

export interface ForkPoint {
  task: TaskView;
  receipt: string;
  text: string;
}

export interface ForkSettings extends Widening, Pick<RunSettings, "budget" | "approvals" | "branch"> {}

export async function prepareFork(
  context: ProcessContext,
  source: ArchivedRun,
  id: string,
  { task, receipt, text }: ForkPoint,
  { budget, approvals, branch, ...widening }: ForkSettings,
): Promise<PreparedRun> {
  const { archive, record } = source;
  if (task.reviewer || isCodeRoot(task.agent))
    throw new UsageError(`${task.id} is no agent at work, so it cannot be forked. Name one of the run's other tasks.`);
  const repo = await repoOf(context, source);
  const old = await amended(context, repo, await relocated(context, repo, record.run), widening);
  const { events, files, origin } = taskAtReceipt(archive, task, receipt);
  archive.checkNotDiscarded(files.changes.flatMap(({ after }) => after?.oid ?? []));
  const { prelude, ...brief } = briefOf(old, task, events);
  // A child's files hold its parent's work too, which lands with the fork's.
  const start = archive.checkpoint(task.parent ? old.root.checkpoint : origin);
  const stamp = { task: id, seq: 0, at: 0 };
  const inherited = [
    { type: "files.changed", changes: files.since(start), ...stamp },
    ...events.filter(({ type }) => INHERITED.has(type)),
  ];
  const history = Buffer.from(inherited.map((event) => JSON.stringify(event)).join("\n"));

  const limits = { ...old.root.budget, ...definedLimits(budget) };
  if (budget?.usd !== undefined && !resolveModel(brief.model, old.config.models).priced)
    throw unpricedError(brief.model);
  const fork = { of: `${task.id}@${receipt}`, history: blobId(history), text };
  const own = { id, description: oneLine(text, 60), budget: limits, capped: brief.capped || budget?.usd !== undefined };
  const root: Brief = { ...brief, ...own, checkpoint: start.id, fork, attached: undefined, background: undefined };
  const run: Run = {
    ...old,
    ...{ id, root, createdAt: Date.now(), plan: undefined, user: userName(context.env) },
    approvals: approvals ?? "deny",
    branch: await newBranch(repo, branch),
  };
  return { repo, run, blobs: blobsNamedIn(archive, [history, start.toBlob()]) };
}

/** The given contents, and those of the archive whose ids they hold. */
function blobsNamedIn(archive: Archive, contents: Buffer[]): Blobs {
  const blobs: Blobs = new Map(contents.map((content) => [blobId(content), content]));
  for (const [, id = ""] of Buffer.concat(contents)
    .toString()
    .matchAll(/"([0-9a-f]{40})"/g)) {
    const content = blobs.get(id) ?? archive.findBlob(id);
    if (content) blobs.set(id, content);
  }
  return blobs;
}

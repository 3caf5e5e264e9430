// Which of a plan's tasks start, and which never will.

import { findAgent } from "../../../core/protocol/config.js";
import type { Fact } from "../../../core/protocol/events.js";
import type { Planned } from "../../../core/protocol/run.js";
import { UsageError } from "../../../core/util/errors.js";
import { clip, clipMiddle } from "../../../core/util/text.js";
import { type Child, hasUnmergedChanges } from "../../runtime/state/children.js";
import type { TaskContext } from "../engine.js";
import { BatchState } from "./batch-state.js";

/** Enough to keep workers busy during a round, and few enough that a cancellation is quick. */
const LEAST_UNDER_WAY = 256;
const SUMMARY_CHARACTERS = { one: 2000, all: 60_000 };

/** A planned task, with the id that it has in this run. */
export type BatchTask = Planned & { id: string };

export function drop(
  task: TaskContext,
  of: Pick<Child, "id" | "agent" | "description">,
  status: Fact<"queue.dropped">["status"],
  reason: string,
): void {
  task.commit({
    type: "queue.dropped",
    child: of.id,
    agent: of.agent,
    description: of.description,
    status,
    reason,
  });
}

/** Settles the children that have returned with nothing to land. */
export async function takeReturns(task: TaskContext): Promise<void> {
  const { children } = task.state;
  const queue = task.state.own(BatchState);
  for (const child of children.all) {
    const { id, outcome } = child;
    if (!outcome || child.reported || child.interrupted || queue.dropped.has(id)) continue;
    if (outcome.status === "completed") {
      if (hasUnmergedChanges(child)) continue;
      if (queue.rejected.has(id)) task.warn(`${id} was sent back, and then had no change left to land.`);
      task.commit({ type: "subagent.reported", child: id });
    } else if (queue.retries.has(id)) task.commit(...(await task.children.resume(child)));
    else drop(task, child, outcome.status, outcome.reason);
  }
}

/** One pass is enough, since the plan has each task after those that it needs. */
export async function startReady(task: TaskContext, plan: BatchTask[]): Promise<void> {
  const { children } = task.state;
  const queue = task.state.own(BatchState);
  const most = Math.max(LEAST_UNDER_WAY, 2 * (await task.children.slots()));
  let room = most - children.running.length;
  const backgrounds = new Map<string, string>();
  // Entries with a task that has not landed, and those with one that will not, each with that task's name.
  const [unlanded, lost] = [new Set<string>(), new Map<string, string>()];

  function start({ needs, name, entry, ...assignment }: BatchTask): void {
    const agent = findAgent(task.config, assignment.agent);
    if (!agent) throw new UsageError(`The plan names the agent ${assignment.agent}, which this run lacks.`);
    const key = needs.join();
    if (key && !backgrounds.has(key)) backgrounds.set(key, summariesOf(task, plan, needs));
    const checkpoint = key ? task.blobs.saveCheckpoint(task.state.files.checkpoint) : task.brief.checkpoint;
    const background = backgrounds.get(key);
    task.commit(...task.children.start({ ...assignment, agent, checkpoint, background }, { planned: true }));
    room--;
  }

  for (const planned of plan) {
    if (room <= 0) return;
    const { id, name, entry, needs } = planned;
    const child = children.get(id);
    if (child?.reported) continue;
    if (!child && !queue.dropped.has(id)) {
      const missing = needs.find((need) => lost.has(need));
      if (missing) drop(task, planned, "skipped", `It needs ${lost.get(missing)}, which did not land.`);
      else if (!needs.some((need) => unlanded.has(need))) start(planned);
    }
    unlanded.add(entry);
    if (queue.dropped.has(id)) lost.set(entry, name);
  }
}

/** Saves the summaries of the tasks that another needs, and gives the blob. */
function summariesOf(task: TaskContext, plan: BatchTask[], needs: string[]): string {
  const needed = new Set(needs);
  const summaries = plan
    .filter(({ entry }) => needed.has(entry))
    .map(({ id, name }) => {
      const summary = task.state.children.get(id)?.outcome?.summary ?? "";
      return `<task name="${name}">\n${clip(summary, SUMMARY_CHARACTERS.one)}\n</task>`;
    });
  const text = `Your files hold the work of these earlier tasks:\n${clipMiddle(summaries.join("\n"), SUMMARY_CHARACTERS.all)}`;
  return task.blobs.save(Buffer.from(text));
}

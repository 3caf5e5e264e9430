// Which of a plan's tasks start, and which never will.

import { findAgent } from "../../../core/protocol/config.js";
import type { Planned } from "../../../core/protocol/run.js";
import { UsageError } from "../../../core/util/errors.js";
import { clipMiddle, formatList } from "../../../core/util/text.js";
import { describeChild } from "../../runtime/child-reports.js";
import { hasUnmergedChanges } from "../../runtime/state/children.js";
import type { TaskContext } from "../engine.js";
import { QueueState } from "../queue/queue-state.js";
import { drop, mostUnderWay } from "../queue/round.js";

/** In characters: about half of a context. */
const MOST_REPORTED = 400_000;
/** `startReady` walks every task that has landed, so it waits until it can start many. Workers stay busy meanwhile. */
const LEAST_ROOM_SHARE = 1 / 8;

/** A planned task, with the id that it has in this run. */
export type BatchTask = Planned & { id: string };

/** Settles the children that have returned with nothing to land. */
export async function takeReturns(task: TaskContext): Promise<void> {
  const { children } = task.state;
  const queue = task.state.own(QueueState);
  for (const child of children.unsettled) {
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
  const queue = task.state.own(QueueState);
  const most = await mostUnderWay(task);
  let room = most - children.running.length;
  if (room < most * LEAST_ROOM_SHARE) return;
  const backgrounds = new Map<string, string>();
  // Entries with a task that has not landed, and those with one that will not, each with that task's name.
  const [unlanded, lost] = [new Set<string>(), new Map<string, string>()];

  function start({ needs, name, entry, ...assignment }: BatchTask): void {
    const agent = findAgent(task.config, assignment.agent);
    if (!agent) throw new UsageError(`The plan names the agent ${assignment.agent}, which this run lacks.`);
    const key = needs.join();
    if (key && !backgrounds.has(key)) backgrounds.set(key, reportsOf(task, plan, needs));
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

/** Saves the reports of the tasks that another needs, and gives the blob. */
function reportsOf(task: TaskContext, plan: BatchTask[], needs: string[]): string {
  const reports = plan
    .filter(({ entry }) => needs.includes(entry))
    .flatMap(({ id, name }) => {
      const child = task.state.children.get(id);
      if (!child?.outcome) return [];
      const changes = `It changed ${formatList(child.outcome.files, 200) || "no file"}.`;
      return `<task name="${name}">\n${describeChild(child, child.outcome, changes, true)}\n</task>`;
    })
    .join("\n");
  if (reports.length > MOST_REPORTED) {
    task.warn(
      `The reports of ${formatList(needs)} are over ${MOST_REPORTED.toLocaleString("en-US")} characters, so the tasks that need them got only the start and the end. Have them write long findings to files.`,
    );
  }
  const text = `Your files hold the work of these earlier tasks:\n${clipMiddle(reports, MOST_REPORTED)}`;
  return task.blobs.save(Buffer.from(text));
}

// Which of a plan's tasks start, and which never will.
import { findAgent } from "../../core/config.js";
import { UsageError } from "../../core/errors.js";
import type { Fact } from "../../core/events.js";
import { childId } from "../../core/ids.js";
import type { Plan, Planned } from "../../core/plan.js";
import { clip, clipMiddle } from "../../core/text.js";
import { resumeChild } from "../delegation/follow-up.js";
import { briefChild, startChild } from "../delegation/start.js";
import { type Child, hasUnmergedChanges } from "../task/children.js";
import type { Task } from "../task/task.js";

/** Enough to keep workers busy during a round, and few enough that a cancellation is quick. */
const LEAST_UNDER_WAY = 256;
const SUMMARY_CHARACTERS = { one: 2000, all: 60_000 };

export function drop(
  task: Task,
  of: Pick<Child, "id" | "agent" | "description">,
  status: Fact<"queue.dropped">["status"],
  reason: string,
): void {
  task.journal.add({
    type: "queue.dropped",
    child: of.id,
    agent: of.agent,
    description: of.description,
    status,
    reason,
  });
}

/** Settles the children that have returned with nothing to land. */
export async function takeReturns(task: Task): Promise<void> {
  const { children, queue } = task.state;
  for (const child of children.all) {
    const { id, outcome } = child;
    if (!outcome || child.reported || child.interrupted || queue.dropped.has(id)) continue;
    if (outcome.status === "completed") {
      if (!hasUnmergedChanges(child)) task.journal.add({ type: "subagent.reported", child: id });
    } else if (queue.retries.has(id)) await resumeChild(task, child);
    else drop(task, child, outcome.status, outcome.reason);
  }
}

export async function startReady(task: Task, plan: Plan): Promise<void> {
  const { children, queue } = task.state;
  const idOf = ({ name }: Planned) => childId(task.id, name);
  const unstarted = plan.tasks.filter((one) => !children.get(idOf(one)) && !queue.dropped.has(idOf(one)));
  if (unstarted.length === 0) return;

  const unlanded = new Set(plan.tasks.filter((one) => !children.get(idOf(one))?.reported).map(({ entry }) => entry));
  const lost = new Map(plan.tasks.filter((one) => queue.dropped.has(idOf(one))).map((one) => [one.entry, one.name]));
  const most = Math.max(
    LEAST_UNDER_WAY,
    2 * task.worker.concurrency * (task.worker.fleet ? await task.worker.store.workers() : 1),
  );
  let room = most - children.running.length;
  const backgrounds = new Map<string, string>();

  for (const planned of unstarted) {
    const { needs, name, entry, ...assignment } = planned;
    const id = idOf(planned);
    const missing = needs.map((need) => lost.get(need)).find(Boolean);
    if (missing) {
      drop(task, { id, ...planned }, "skipped", `It needs ${missing}, which did not land.`);
      // Those that need this one may come earlier in the plan.
      if (!lost.has(entry)) return startReady(task, plan);
    } else if (room > 0 && !needs.some((need) => unlanded.has(need))) {
      const agent = findAgent(task.config, planned.agent);
      if (!agent) throw new UsageError(`The plan names the agent ${planned.agent}, which this run lacks.`);
      const key = JSON.stringify(needs);
      if (needs.length > 0 && !backgrounds.has(key)) backgrounds.set(key, summariesOf(task, plan, needs));
      const checkpoint = needs.length > 0 ? task.publish(task.state.files.checkpoint) : task.brief.checkpoint;
      startChild(task, briefChild(task, { ...assignment, id, agent, checkpoint, background: backgrounds.get(key) }), {
        planned: true,
      });
      room--;
    }
  }
}

/** Gives the blob. */
function summariesOf(task: Task, plan: Plan, needs: string[]): string {
  const summaries = plan.tasks
    .filter(({ entry }) => needs.includes(entry))
    .map(({ name }) => {
      const summary = task.state.children.get(childId(task.id, name))?.outcome?.summary ?? "";
      return `<task name="${name}">\n${clip(summary, SUMMARY_CHARACTERS.one)}\n</task>`;
    });
  const text = `Your files hold the work of these earlier tasks:\n${clipMiddle(summaries.join("\n"), SUMMARY_CHARACTERS.all)}`;
  return task.journal.keep(Buffer.from(text));
}

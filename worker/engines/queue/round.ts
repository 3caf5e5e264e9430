// One round of the merge queue: try many changes together, and on failure bisect to the first that breaks the tree.

import type { Fact } from "../../../core/protocol/events.js";
import { formatList, plural } from "../../../core/util/text.js";
import { hasHeldOut } from "../../proof/checker.js";
import { CONFLICTED, type Merged, MOST_REWORKS, mergeEvents } from "../../runtime/delegation.js";
import type { Child } from "../../runtime/state/children.js";
import type { TaskContext } from "../engine.js";
import { type Breach, breachOf, type Standard, verifyTree } from "./checks.js";
import { QueueState } from "./queue-state.js";

/** A larger round would seldom pass whole. */
const MOST_IN_ROUND = 32;
const HELD_OUT_ADVICE =
  "Its output is withheld, since some checks are held out from you. Run it yourself. If it passes for you, make the change right in general.";

/** Enough children to keep workers busy during a round, and few enough that a cancellation is quick. */
export const mostUnderWay = async (task: TaskContext): Promise<number> =>
  Math.max(256, 2 * (await task.children.slots()));

/** A change, merged on top of those before it in its round. */
interface Candidate extends Merged {
  child: Child;
}

/** Those of some finished children's changes that are ready to be tried, oldest first. One that touches a file whose conflict is being resolved waits its turn. */
export function waitingChanges({ state }: TaskContext, unlanded: Child[]): Child[] {
  const queue = state.own(QueueState);
  const contested = new Set([...queue.rejected.values()].flatMap(({ paths }) => paths));
  const isReady = ({ id, outcome }: Child) =>
    outcome?.status === "completed" &&
    !queue.dropped.has(id) &&
    (queue.rejected.has(id) || !outcome.files.some((path) => contested.has(path)));
  return unlanded.filter(isReady).sort((a, b) => (a.returnedAt ?? 0) - (b.returnedAt ?? 0));
}

/** At least one of the changes lands, goes back or is dropped. */
export async function runRound(task: TaskContext, waiting: Child[], standard?: Standard): Promise<void> {
  // A change that broke the tree before is likely to again, and is cheaper to catch alone.
  const suspect = waiting.find(({ id }) => task.state.own(QueueState).rejected.get(id)?.cause === "verify");
  const candidates = await mergeInOrder(task, suspect ? [suspect] : waiting.slice(0, MOST_IN_ROUND));
  if (!standard) return land(task, candidates);

  const breachBy = async (length: number, confirm = false) => {
    const tried = candidates.slice(0, length);
    const tree = tried.at(-1)?.checkpoint ?? task.state.files.checkpoint;
    const ids = tried.map(({ child }) => child.id);
    return breachOf(task, standard, await verifyTree(task, tree, ids, standard.command, { confirm }));
  };
  if (candidates.length === 0 || !(await breachBy(candidates.length))) return land(task, candidates);

  let [good, bad] = [0, candidates.length];
  while (bad - good > 1) {
    const middle = (good + bad) >> 1;
    if (await breachBy(middle)) bad = middle;
    else good = middle;
  }
  const breach = await breachBy(bad, true);
  land(task, candidates.slice(0, breach ? good : bad));
  const culprit = candidates[good]?.child;
  if (culprit && breach) rejectAsBreaking(task, culprit, breach);
}

/** Leaves out those that conflict. One that conflicts with what has landed goes back, and the others wait for the next round. */
async function mergeInOrder(task: TaskContext, children: Child[]): Promise<Candidate[]> {
  const candidates: Candidate[] = [];
  for (const child of children) {
    const merged = await task.children.tryMerge(child, candidates.at(-1)?.checkpoint);
    if (merged.conflicts.length === 0) candidates.push({ ...merged, child });
    else if (candidates.length === 0) {
      const paths = merged.conflicts.map(({ path }) => path);
      reject(
        task,
        child,
        { cause: "conflict", paths },
        CONFLICTED,
        `conflicts with work that landed, in ${formatList(paths, 5)}`,
      );
      // Which changes must wait their turn is now different.
      break;
    }
  }
  return candidates;
}

function land(task: TaskContext, candidates: Candidate[]): void {
  for (const { child, ...merged } of candidates) {
    const message = [child.description, child.outcome?.summary.trim(), `Cordon-Task: ${child.id}`]
      .filter(Boolean)
      .join("\n\n");
    task.commit(...mergeEvents(task, child, merged, message), { type: "subagent.reported", child: child.id });
  }
}

function rejectAsBreaking(task: TaskContext, child: Child, { verify: { output = "" }, fault }: Breach): void {
  const problem = `Your change breaks the tree once it is merged with the others' work: it ${fault}.`;
  reject(
    task,
    child,
    { cause: "verify", paths: [] },
    hasHeldOut(task) ? `${problem} ${HELD_OUT_ADVICE}` : problem,
    `${fault} on the merged tree`,
    hasHeldOut(task) ? undefined : output,
  );
}

function reject(
  task: TaskContext,
  child: Child,
  why: Pick<Fact<"queue.rejected">, "cause" | "paths">,
  problem: string,
  fault: string,
  output?: string,
): void {
  if (child.reworks >= MOST_REWORKS) {
    drop(task, child, "failed", `Its change still ${fault}, after ${plural(child.reworks, "follow-up turn")}.`);
    return;
  }
  task.commit({ type: "queue.rejected", child: child.id, ...why }, ...task.children.sendBack(child, problem, output));
}

export function drop(
  task: TaskContext,
  of: Pick<Child, "id" | "agent" | "description">,
  status: Fact<"queue.dropped">["status"],
  reason: string,
): void {
  const { id: child, agent, description } = of;
  task.commit({ type: "queue.dropped", child, agent, description, status, reason });
}

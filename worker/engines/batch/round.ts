// One round of the merge queue: try many changes together, and on failure bisect to the first that breaks the tree.

import type { Checkpoint } from "../../../core/protocol/checkpoint.js";
import type { Fact } from "../../../core/protocol/events.js";
import type { Verify } from "../../../core/protocol/report.js";
import { formatList, oneLine, plural } from "../../../core/util/text.js";
import { hasHeldOut } from "../../proof/checker.js";
import { CONFLICTED, type Merged, MOST_REWORKS, mergeEvents } from "../../runtime/delegation.js";
import type { Child } from "../../runtime/state/children.js";
import type { TaskContext } from "../engine.js";
import { BatchState } from "./batch-state.js";
import { drop } from "./schedule.js";

/** A larger round would seldom pass whole. */
const MOST_IN_ROUND = 32;
const HELD_OUT_ADVICE =
  "Its output is withheld, since some checks are held out from you. Run it yourself. If it passes for you, make the change right in general.";

/** A change, merged on top of those before it in its round. */
interface Candidate extends Merged {
  child: Child;
}

/** Changes that are ready to be tried, oldest first. One that touches a file whose conflict is being resolved waits its turn. */
export function waitingChanges({ state }: TaskContext): Child[] {
  const [children, queue] = [state.children, state.own(BatchState)];
  const contested = new Set([...queue.rejected.values()].flatMap(({ paths }) => paths));
  const isReady = ({ id, outcome, reported }: Child) =>
    outcome?.status === "completed" &&
    !reported &&
    !queue.dropped.has(id) &&
    (queue.rejected.has(id) || !outcome.files.some((path) => contested.has(path)));
  return children.all.filter(isReady).sort((a, b) => (a.returnedAt ?? 0) - (b.returnedAt ?? 0));
}

/** At least one of the changes lands, goes back or is dropped. */
export async function runRound(task: TaskContext, waiting: Child[], command: string | undefined): Promise<void> {
  // A change that broke the tree before is likely to again, and is cheaper to catch alone.
  const suspect = waiting.find(({ id }) => task.state.own(BatchState).rejected.get(id)?.cause === "verify");
  const candidates = await mergeInOrder(task, suspect ? [suspect] : waiting.slice(0, MOST_IN_ROUND));
  if (!command) return land(task, candidates);

  const verify = (length: number, confirm = false) => {
    const tried = candidates.slice(0, length);
    const tree = tried.at(-1)?.checkpoint ?? task.state.files.checkpoint;
    return verifyTree(
      task,
      tree,
      tried.map(({ child }) => child.id),
      command,
      { confirm },
    );
  };
  if (candidates.length === 0 || (await verify(candidates.length)).exit === 0) return land(task, candidates);

  let [good, bad] = [0, candidates.length];
  while (bad - good > 1) {
    const middle = (good + bad) >> 1;
    if ((await verify(middle)).exit === 0) good = middle;
    else bad = middle;
  }
  const verdict = await verify(bad, true);
  land(task, candidates.slice(0, verdict.exit === 0 ? bad : good));
  const culprit = candidates[good]?.child;
  if (culprit && verdict.exit !== 0) rejectAsBreaking(task, culprit, verdict);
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

function rejectAsBreaking(task: TaskContext, child: Child, { command, exit, output = "" }: Verify): void {
  const problem = `Your change breaks the tree once it is merged with the others' work. \`${command}\` passes without it, and exits with ${exit} with it.`;
  reject(
    task,
    child,
    { cause: "verify", paths: [] },
    hasHeldOut(task) ? `${problem} ${HELD_OUT_ADVICE}` : problem,
    `makes \`${oneLine(command)}\` exit with ${exit} on the merged tree`,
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

/**
 * The batch's `verify` on a tree. Verdicts are journaled, so none is paid for twice. With `confirm`, a failure counts
 * only if it happens again.
 */
export async function verifyTree(
  task: TaskContext,
  tree: Checkpoint,
  tasks: string[],
  command: string,
  { confirm = false } = {},
): Promise<Verify> {
  const runs = () => task.state.own(BatchState).verdicts.get(tree.id) ?? [];
  const run = async () => {
    const verify = await task.checks.run(command, tree);
    task.commit({ type: "queue.verified", checkpoint: tree.id, tasks, verify });
    return verify;
  };
  const last = runs().at(-1) ?? (await run());
  if (last.exit === 0 || !confirm || runs().length > 1) return last;
  const again = await run();
  if (again.exit === 0) {
    const output = hasHeldOut(task) ? "" : oneLine((last.output ?? "").slice(-300), 300);
    task.warn(
      `verify is flaky: it failed and then passed on the same files.${output && ` The failure ended: ${output}`}`,
    );
  }
  return again;
}

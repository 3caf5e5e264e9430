// The root of a batch: it starts the plan's tasks, and lands their changes only while the merged tree passes.
import { childId } from "../../core/protocol/ids.js";
import { Plan } from "../../core/protocol/run.js";
import { LeaseLost } from "../../core/store/store.js";
import { oneLine } from "../../core/util/text.js";
import { resumeChildren } from "../delegation/collect.js";
import { checkSandbox } from "../proof/gate.js";
import { readMail } from "../task/inbox.js";
import { Park, Stop } from "../task/signals.js";
import type { Task } from "../task/task.js";
import { dropTheRest, finish } from "./finish.js";
import { judge } from "./judge.js";
import { runRound, waitingChanges } from "./round.js";
import { type Slot, startReady, takeReturns } from "./schedule.js";

const ROUND = { changes: 16, waitMs: 30_000 };

const plans = new WeakMap<object, Slot[]>();

async function planOf(task: Task, blob: string): Promise<Slot[]> {
  const { tasks } = Plan.parse(JSON.parse((await task.files.blob(blob)).toString()));
  return tasks.map((planned) => ({ ...planned, id: childId(task.id, planned.name) }));
}

export async function runQueue(task: Task, blob: string): Promise<void> {
  const plan = plans.get(task.state) ?? (await planOf(task, blob));
  plans.set(task.state, plan);
  try {
    if (!task.state.queue.opened) task.journal.add({ type: "queue.opened", tasks: plan.length });
    task.signal.throwIfAborted();
    if (task.state.children.all.length === 0) {
      await checkSandbox(task);
      await task.box.close();
    }
    while (await advance(task, plan));
    await finish(task, plan);
  } catch (thrown) {
    const error = task.signal.aborted ? task.signal.reason : thrown;
    if (error instanceof Stop) return finish(task, plan, error.ending);
    if (!(error instanceof Park || error instanceof LeaseLost)) dropTheRest(task, plan, "failed");
    throw error;
  }
}

/** Does the next piece of work, and says whether there may be more. Throws `Park` when it must wait for children. */
async function advance(task: Task, plan: Slot[]): Promise<boolean> {
  const { state, journal } = task;
  await journal.flush();
  task.signal.throwIfAborted();
  if (task.worker.draining.aborted) throw new Park("worker", Date.now());
  await readMail(task);
  for (; state.inputs.length > 0; journal.add({ type: "input.handled" })) {
    task.warn("A batch's root reads no messages. Send to one of its tasks instead.");
  }
  await resumeChildren(task);
  await takeReturns(task);

  // Once the run's own limit has stopped a task, what is finished still lands, but nothing more starts.
  const cutShort = state.children.all.find((child) => child.interrupted)?.outcome;
  if (!cutShort) await startReady(task, plan);
  const gate = await gateOf(task);

  const waiting = waitingChanges(task);
  const idle = state.children.running.length === 0;
  const due = Math.min(...waiting.map(({ returnedAt = 0 }) => returnedAt)) + ROUND.waitMs;
  if (waiting.length > 0 && (!gate || idle || waiting.length >= ROUND.changes || due <= Date.now())) {
    await runRound(task, waiting, gate);
    return true;
  }
  if (!idle) throw new Park("children", waiting.length > 0 ? due : undefined);
  if (cutShort) throw new Stop({ status: cutShort.status, reason: cutShort.reason, stoppedBy: cutShort.stoppedBy });
  return false;
}

/** The command that each change must keep passing. There is none if it fails before any change. */
async function gateOf(task: Task): Promise<string | undefined> {
  const { verify, checkpoint } = task.brief;
  if (!verify) return undefined;
  const { exit } = await judge(task, await task.files.checkpoint(checkpoint), [], verify, { confirm: true });
  if (exit === 0) {
    // If the base failed before a resume, changes landed unchecked, and no later one may be blamed for theirs.
    const landed = await judge(task, task.state.files.checkpoint, [], verify, { confirm: true });
    return landed.exit === 0 ? verify : undefined;
  }
  task.warn(
    `verify already fails on the base (\`${oneLine(verify)}\` exited with ${exit}), so only the final tree must pass it.`,
  );
  return undefined;
}

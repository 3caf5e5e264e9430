// A turn from the outside: whatever ends it becomes an outcome, once no child is left running.

import type { Ending, Outcome } from "../core/protocol/report.js";
import { LeaseLost, StoreFull } from "../core/store/store.js";
import { codeOf, messageOf, UsageError } from "../core/util/errors.js";
import { SetupFailed } from "../sandbox/sandbox.js";
import { hearEnd } from "./hooks/turn.js";
import { runLoop } from "./loop.js";
import { ModelFault } from "./models/provider.js";
import { Park, Stop } from "./task/signals.js";
import type { Task } from "./task/task.js";

/** Returns when the turn has stopped. Throws `Park` if it has to wait. */
export async function takeTurn(task: Task): Promise<void> {
  if (!task.turn.ending) await work(task);
  await stopChildren(task);
  await hearEnd(task);
  if (task.state.inputs.length > 0) task.warn(`${task.id} stopped before it read a message. Its next turn gets it.`);

  const outcome = await outcomeOf(task);
  task.journal.add({ type: "turn.stopped", ...outcome });
  if (task.parent) task.journal.post(task.parent, { kind: "returned", child: task.id, outcome });
  if (task.worker.fleet) task.worker.log?.(`${task.id} ${outcome.status}`);
}

async function work(task: Task): Promise<void> {
  const { plan } = task.run;
  try {
    if (plan && !task.parent) await (await import("./queue/queue.js")).runQueue(task, plan);
    else await runLoop(task);
  } catch (thrown) {
    // A call that was aborted may reject with anything.
    const error = task.signal.aborted ? task.signal.reason : thrown;
    if (error instanceof Park || error instanceof LeaseLost || error instanceof StoreFull) throw error;
    if (!task.turn.ending) task.journal.add({ type: "turn.stopping", ...endingOf(task, error) });
  }
}

function endingOf(task: Task, error: unknown): Ending {
  if (error instanceof Stop) return error.ending;
  const reason = task.mask(messageOf(error));
  if (codeOf(error) === "ENOSPC") {
    return {
      status: "failed",
      reason: `The disk of ${task.worker.name} is full. Free some space, then resume the run.`,
    };
  }
  const setup =
    error instanceof UsageError ||
    (error instanceof ModelFault && error.detail.kind === "setup") ||
    error instanceof SetupFailed;
  if (!setup && !(error instanceof ModelFault) && error instanceof Error)
    task.worker.log?.(task.mask(`${task.id}: ${error.stack}`));
  return { status: "failed", reason, ...(setup && { setup }) };
}

async function stopChildren({ id, state, journal, worker, turn, box }: Task): Promise<void> {
  const { running } = state.children;
  if (running.length === 0) return;
  if (turn.windingDown) throw new Park("children");
  // The flush shows that this activation still holds the task, and posts the mail that they may not have yet.
  await journal.flush();
  const reason = turn.ending?.status === "cancelled" ? turn.ending.reason : `Its parent, ${id}, stopped.`;
  await Promise.all(running.map((child) => worker.store.cancel(child.id, reason)));
  // It may hold the half-done work of a call, which a resumed turn must not find.
  await box.close();
  throw new Park("children");
}

async function outcomeOf(task: Task): Promise<Outcome> {
  const { origin, checkpoint } = task.state.files.result;
  const files = checkpoint.since(await task.files.checkpoint(origin)).map(({ path }) => path);
  const { ending } = task.turn;
  if (!ending) throw new Error(`${task.id} left its loop without an ending.`);
  const unreported = { summary: task.state.lastWords, claims: [], risks: [], next: [], verify: null };
  return { ...unreported, ...ending, files, origin, checkpoint: task.publish(checkpoint) };
}

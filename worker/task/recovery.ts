// What an activation owes to the one before it.
import { unlessAborted } from "../../core/util/abort.js";
import { note, type Task } from "./task.js";

/**
 * A task that loses this many activations in a row, with nothing finished, is taken to be the cause. A worker that lives
 * on has only missed its lease, which a busy machine or an outage of Redis does to every task alike.
 */
const MOST = { deaths: 5, crashes: 20 };

export const SANDBOX_RESTARTED =
  "Your sandbox was restarted from the last checkpoint. Your edits are there. Background processes, ignored files, files outside the workspace and your own git commits are gone.";

export async function recover(task: Task, heldUsd: number): Promise<void> {
  const { state, journal, worker, box } = task;
  const { crashes, deaths } = await lossesOf(task);
  await worker.suspects.admit(task, deaths);
  const [call] = state.calls.open.values();
  const where = state.opening
    ? "while its sandbox opened"
    : call
      ? `during its ${call.tool} call ${call.receipt}`
      : "between calls";
  const opening = deaths > 0 && call !== undefined && !call.started && !task.turn.ending;
  journal.add({
    type: "task.activated",
    worker: worker.name,
    crashes,
    ...(deaths > 0 && { deaths }),
    ...(opening && { opening }),
  });

  if (state.inFlight || heldUsd > 0) {
    const { purpose = "step", reservedUsd = heldUsd } = state.inFlight ?? {};
    journal.add({
      type: "model.failed",
      purpose,
      error: "Its worker stopped before the reply came.",
      usd: reservedUsd,
    });
  }
  if (state.usedShell && !box.isOpen) journal.add(note("recovery", SANDBOX_RESTARTED));
  if ((deaths >= MOST.deaths || crashes >= MOST.crashes) && !task.turn.ending) {
    const reason =
      deaths >= MOST.deaths
        ? `${deaths} workers in a row died ${where}. Check their memory and logs, then resume the run.`
        : `${crashes} workers in a row lost their lease ${where}. Lighten their load or raise --lease, then resume the run.`;
    journal.add({ type: "turn.stopping", status: "failed", reason });
  }
  journal.flushSoon();
  if (opening && !task.turn.ending) await openSandbox(task);
}

/** A container can take long to start, and a worker that dies meanwhile was not killed by the call that waits for it. */
async function openSandbox({ box, journal, signal }: Task): Promise<void> {
  await unlessAborted(box.workspace(), signal).then(
    () => journal.add({ type: "sandbox.opened" }),
    // The loop meets the same failure, and knows what to make of it.
    () => {},
  );
}

async function lossesOf({ state, worker }: Task): Promise<{ crashes: number; deaths: number }> {
  if (!state.active) return { crashes: 0, deaths: 0 };
  const died = !state.opening && (await worker.store.workers(state.worker)) === 0;
  return { crashes: state.crashes + 1, deaths: state.deaths + Number(died) };
}

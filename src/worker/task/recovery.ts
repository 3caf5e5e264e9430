// What an activation owes to the one before it.
import { note, type Task } from "./task.js";

/** A task whose activations die this many times in a row, with nothing finished, is taken to be the cause. */
const MOST_CRASHES = 5;

export const SANDBOX_RESTARTED =
  "Your sandbox was restarted from the last checkpoint. Your edits are there. Background processes, ignored files, files outside the workspace and your own git commits are gone.";

export function recover(task: Task, heldUsd: number): void {
  const { state, journal, worker, box } = task;
  const crashes = state.crashesBefore;
  journal.add({ type: "task.activated", worker: worker.name, crashes });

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
  if (crashes >= MOST_CRASHES && !task.turn.ending) {
    const [call] = state.calls.open.values();
    const where = call ? `during its ${call.tool} call ${call.receipt}` : "between calls";
    const reason = `${crashes} workers in a row died ${where}. Check their memory and logs, then resume the run.`;
    journal.add({ type: "turn.stopping", status: "failed", reason });
  }
  journal.flushSoon();
}

// Crash recovery: accounts for what a lost activation left unfinished, and gives up a task that keeps killing workers.

import { EventEmitter, once } from "node:events";
import type { Fact } from "../../core/protocol/events.js";
import { unlessAborted } from "../../core/util/abort.js";
import { note } from "./messages.js";
import type { Task } from "./task.js";
import { SANDBOX_RESTARTED } from "./task-sandbox.js";

/**
 * A task that loses this many activations in a row, with nothing finished, is taken to be the cause. A worker that lives
 * on has only missed its lease, which a busy machine or an outage of Redis does to every task alike. Between calls
 * a task mostly waits for its model, so a death then says less about it.
 */
const MOST = { deathsInCall: 5, deathsBetweenCalls: 10, crashes: 20 };

/** After this many deaths in a row, a task runs apart from others like it. */
const ISOLATE_AFTER_DEATHS = 2;

/**
 * When a worker dies, every task on it counts a death. Those that keep doing so go on one at a time until they finish
 * something, so that only the one that causes the deaths is given up.
 */
export class CrashLoopGuard {
  readonly #changes = new EventEmitter().setMaxListeners(0);
  #running?: Task;

  /** A task that is interrupted goes ahead without waiting, as all it will do is stop. */
  async acquire(task: Task): Promise<void> {
    const { signal } = task;
    while (this.#running && !signal.aborted) await once(this.#changes, "free", { signal }).catch(() => {});
    this.#running ??= task;
  }

  /** Once what the task has finished is stored, a death no longer counts against it. */
  async releaseIfRecovered(task: Task): Promise<void> {
    if (this.#running !== task || task.state.crashes > 0) return;
    await task.journal.flush();
    this.release(task);
  }

  release(task: Task): void {
    if (this.#running !== task) return;
    this.#running = undefined;
    this.#changes.emit("free");
  }
}

/** `heldUsd` is what an earlier activation reserved and never settled. */
export async function recover(task: Task, guard: CrashLoopGuard, heldUsd: number): Promise<void> {
  const { state, worker, sandbox } = task;
  const { crashes, deaths } = await countLosses(task);
  if (deaths >= ISOLATE_AFTER_DEATHS) await guard.acquire(task);

  const [call] = state.calls.open.values();
  const opening = deaths > 0 && call !== undefined && !call.started && !task.turn.ending;
  const events: Fact[] = [
    {
      type: "task.activated",
      worker: worker.name,
      crashes,
      ...(deaths > 0 && { deaths }),
      ...(opening && { opening }),
    },
  ];
  if (state.inFlight || heldUsd > 0) {
    const { purpose = "step", reservedUsd: usd = heldUsd } = state.inFlight ?? {};
    events.push({ type: "model.failed", purpose, error: "Its worker stopped before the reply came.", usd });
  }
  if (state.usedShell && !sandbox.isOpen) events.push(note("recovery", SANDBOX_RESTARTED));
  const reason = whyGiveUp(task, crashes, deaths);
  if (reason && !task.turn.ending) events.push({ type: "turn.stopping", status: "failed", reason });
  task.commit(...events);
  task.journal.flushInBackground();
  if (opening && !task.turn.ending) await openSandbox(task);
}

async function countLosses({ state, worker }: Task): Promise<{ crashes: number; deaths: number }> {
  if (!state.active) return { crashes: 0, deaths: 0 };
  const died = !state.opening && (await worker.store.workers(state.worker)) === 0;
  return { crashes: state.crashes + 1, deaths: state.deaths + Number(died) };
}

function whyGiveUp({ state }: Task, crashes: number, deaths: number): string | undefined {
  const [call] = state.calls.open.values();
  const during = call ? `during its ${call.tool} call ${call.receipt}` : "between calls";
  const where = state.opening ? "while its sandbox opened" : during;
  if (deaths >= (call ? MOST.deathsInCall : MOST.deathsBetweenCalls))
    return `${deaths} workers in a row died ${where}. Check their memory and logs, then resume the run.`;
  if (crashes >= MOST.crashes)
    return `${crashes} workers in a row lost their lease ${where}. Lighten their load or raise --lease, then resume the run.`;
  return undefined;
}

/** A container can take long to start, and a worker that dies meanwhile was not killed by the call that waits for it. */
async function openSandbox(task: Task): Promise<void> {
  await unlessAborted(task.sandbox.open(), task.signal).then(
    () => task.commit({ type: "sandbox.opened" }),
    // The call meets the same failure, and reports it.
    () => {},
  );
}

// One job: load a task where its journal ends, run its engine until it parks or stops, and release it.

import { briefNow } from "../core/policy/narrow.js";
import { runOf } from "../core/protocol/ids.js";
import type { Envelope } from "../core/protocol/mail.js";
import { addUsage, type Ending, type Outcome, type Status, type Usage } from "../core/protocol/report.js";
import { Brief, type Run } from "../core/protocol/run.js";
import { type Lease, LeaseLost, StoreFull } from "../core/store/store.js";
import { codeOf, messageOf, UsageError } from "../core/util/errors.js";
import { oneLine } from "../core/util/text.js";
import { SetupFailed } from "../sandbox/sandbox.js";
import { createContext } from "./context.js";
import { engineFor } from "./engines/registry.js";
import { runHooks } from "./hooks/run-hooks.js";
import { ModelFault } from "./models/provider.js";
import { readMail } from "./runtime/inbox.js";
import { Interrupts } from "./runtime/interrupts.js";
import { Journal } from "./runtime/journal.js";
import { taskEgressPolicy } from "./runtime/network.js";
import type { ParkedTask, ParkedTasks } from "./runtime/parked.js";
import { type CrashLoopGuard, recover } from "./runtime/recovery.js";
import type { RunFiles } from "./runtime/run-files.js";
import { Park, Stop } from "./runtime/signals.js";
import { TaskState } from "./runtime/state/task-state.js";
import type { WorkerServices } from "./runtime/task.js";
import { Task } from "./runtime/task.js";
import { TaskSandbox } from "./runtime/task-sandbox.js";
import { breakDeadlock } from "./runtime/team.js";

export interface OpenRun {
  run: Run;
  files: RunFiles;
}

/** One activation, for a worker's log. The usage is its own, so that a sum over records counts nothing twice. */
export interface ActivationRecord extends Usage {
  run: string;
  task: string;
  owner?: string;
  repository?: string;
  /** The status with which the task stopped, if it did. `interrupted`: it goes on in another activation. */
  outcome: Status | "parked" | "interrupted";
  ms: number;
}

/** What a worker's activations share. */
export interface Worker extends WorkerServices {
  parked: ParkedTasks;
  crashLoops: CrashLoopGuard;
  onActivation?(record: ActivationRecord): void;
  /** Undefined if the run has left Redis. */
  openRun(run: string, copy: string): Promise<OpenRun | undefined>;
}

export async function activate(worker: Worker, lease: Lease): Promise<void> {
  const loaded = await load(worker, lease);
  if (!loaded) return;

  const { run, files, state, sandbox, copy, letters, heldUsd } = loaded;
  const journal = new Journal(lease, state, files, letters);
  const interrupts = new Interrupts(worker, lease, state);
  const task = new Task(worker, run, files, lease, state, journal, sandbox, interrupts.signal);
  const began = { at: Date.now(), usage: { ...state.usage } };
  let outcome: ActivationRecord["outcome"] | undefined = "interrupted";
  sandbox.attach(task, taskEgressPolicy(task));
  try {
    if (state.events === 0) task.commit({ type: "task.created", brief: state.brief });
    await readMail(task);
    const hasTurn = state.turn !== undefined;
    if (hasTurn) {
      interrupts.watch();
      await recover(task, worker.crashLoops, heldUsd);
      await runEngine(task, worker.crashLoops);
      await endTurn(task);
    }
    await journal.flush();
    outcome = hasTurn ? state.lastStatus : undefined;
  } catch (error) {
    if (error instanceof LeaseLost && !worker.closing.aborted)
      return worker.log?.(`${task.id} moved to another worker.`);
    if (!(error instanceof Park)) throw error;
    if (error.waitsFor === "children" && error.until === undefined) await breakDeadlock(task);
    await park(task, error);
    outcome = "parked";
  } finally {
    journal.close();
    interrupts.close();
    worker.crashLoops.release(task);
    sandbox.detach();
    if (outcome === "parked") worker.parked.put(task.id, { state, sandbox, copy });
    else worker.parked.discard(sandbox);
    if (outcome) worker.onActivation?.({ ...recordOf(task, began), outcome });
  }
}

const recordOf = ({ id, run, state: { usage } }: Task, began: { at: number; usage: Usage }) => ({
  run: run.id,
  task: id,
  owner: run.user,
  repository: run.repository,
  usd: Number((usage.usd - began.usage.usd).toFixed(9)),
  inputTokens: usage.inputTokens - began.usage.inputTokens,
  outputTokens: usage.outputTokens - began.usage.outputTokens,
  ms: Date.now() - began.at,
});

type LoadedTask = ParkedTask & OpenRun & { letters: number; heldUsd: number };

/** The task's state and sandbox come from memory if nothing has happened to it since it parked here. */
async function load(worker: Worker, lease: Lease): Promise<LoadedTask | undefined> {
  const cached = worker.parked.take(lease.task);
  let reused = false;
  try {
    const { events, ...stored } = await lease.open(cached?.state.events ?? 0);
    if (cached && cached.copy !== stored.copy) return await load(worker, lease);
    const opened = await worker.openRun(runOf(lease.task), stored.copy);
    if (!opened) return undefined;
    if (cached && events.length === 0) {
      reused = true;
      return { ...opened, ...stored, ...cached };
    }

    const [first] = events;
    const brief = cached?.state.brief ?? (first?.type === "task.created" ? first.brief : await briefInInbox(lease));
    if (!brief) return undefined;
    const state =
      cached?.state ??
      new TaskState(
        briefNow(opened.run, brief),
        await opened.files.checkpoint(brief.checkpoint),
        engineFor(opened.run, brief).createState?.(),
      );
    for (const event of events) state.apply(event);
    return { ...opened, ...stored, state, sandbox: new TaskSandbox() };
  } finally {
    if (cached && !reused) worker.parked.discard(cached.sandbox);
  }
}

async function briefInInbox(lease: Lease): Promise<Brief | undefined> {
  const start = (await lease.letters(0)).map(({ mail }) => mail).find((mail) => mail.kind === "start");
  const brief = Brief.safeParse(start?.brief).data;
  return brief?.id === lease.task ? brief : undefined;
}

/** Decides how the turn ends, unless the task parks or this worker can no longer write for it. */
async function runEngine(task: Task, crashLoops: CrashLoopGuard): Promise<void> {
  try {
    const [engine, context] = [engineFor(task.run, task.brief), createContext(task, crashLoops)];
    const ending = task.turn.ending ?? (await engine.run(context));
    if (!task.turn.ending) task.commit({ type: "turn.stopping", ...ending });
    await engine.afterTurn?.(context);
  } catch (thrown) {
    // A call that was aborted may reject with anything.
    const error = task.signal.aborted ? task.signal.reason : thrown;
    if (error instanceof Park || error instanceof LeaseLost || error instanceof StoreFull) throw error;
    if (!task.turn.ending) task.commit({ type: "turn.stopping", ...endingOf(task, error) });
  }
}

function endingOf(task: Task, error: unknown): Ending {
  if (error instanceof Stop) {
    // The run's own reason is its root's, which knows nothing of a child's retries.
    if (task.parent && task.turn.fault) task.warn(`A task stopped while its model was failing: ${task.turn.fault}`);
    return error.ending;
  }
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

/** Hands the outcome to the parent. Throws `Park` until no child is left running. */
async function endTurn(task: Task): Promise<void> {
  const { id, parent, state } = task;
  await stopChildren(task);
  await runSessionEndHooks(task);
  if (state.inputs.length > 0) task.warn(`${id} stopped before it read a message. Its next turn gets it.`);

  const outcome = await outcomeOf(task);
  const returned: Envelope[] = parent ? [{ to: parent, mail: { kind: "returned", child: id, outcome } }] : [];
  task.commit({ type: "turn.stopped", ...outcome }, ...returned);
}

async function stopChildren({ id, state, journal, worker, turn, sandbox }: Task): Promise<void> {
  const { running } = state.children;
  if (running.length === 0) return;
  if (turn.windingDown) throw new Park("children");
  // The flush shows that this activation still holds the task, and posts the mail that they may not have yet.
  await journal.flush();
  const reason = turn.ending?.status === "cancelled" ? turn.ending.reason : `Its parent, ${id}, stopped.`;
  await Promise.all(running.map((child) => worker.store.cancel(child.id, reason)));
  // It may hold the half-done work of a call, which a resumed turn must not find.
  await sandbox.close();
  throw new Park("children");
}

/** The outcome is decided by now, and these hooks cannot change it. */
async function runSessionEndHooks(task: Task): Promise<void> {
  if (!task.state.history.prefix) return;
  try {
    const { events } = await runHooks(task, "SessionEnd", { reason: "other" });
    task.commit(...events.filter(({ type }) => type === "hook.completed"));
  } catch (error) {
    task.worker.closing.throwIfAborted();
    task.warn(`SessionEnd hooks could not run: ${oneLine(task.mask(messageOf(error)))}`);
  }
}

async function outcomeOf(task: Task): Promise<Outcome> {
  const { origin, checkpoint } = task.state.files.result;
  const files = checkpoint.since(await task.files.checkpoint(origin)).map(({ path }) => path);
  const { ending } = task.turn;
  if (!ending) throw new Error(`${task.id} has no ending yet.`);
  const { all, reviewers } = task.state.children;
  const unreported = { summary: task.state.lastText, claims: [], risks: [], next: [], verify: null };
  return {
    ...unreported,
    ...task.state.standingReport,
    ...ending,
    usage: [...all, ...reviewers].reduce((total, { outcome }) => addUsage(total, outcome?.usage), {
      ...task.state.usage,
    }),
    files,
    origin,
    checkpoint: task.saveCheckpoint(checkpoint),
  };
}

async function park(task: Task, { waitsFor, until }: Park): Promise<void> {
  const { id, state, journal, worker } = task;
  // The timers come first: a task that has parked and has none would sleep for ever.
  const deadline = state.turn?.ending ? undefined : state.turn?.deadline?.at;
  await Promise.all([until, deadline].map((at) => at !== undefined && worker.store.wake(id, at)));
  task.commit({ type: "task.parked", waitsFor, until });
  await journal.flush();
}

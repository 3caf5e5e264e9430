// One job: take a task up where its journal ends, work until it parks or stops, and let go of it.
import { runOf } from "../core/ids.js";
import { Brief } from "../core/run.js";
import { type Lease, LeaseLost } from "../store/store.js";
import type { RunFiles } from "./run-files.js";
import { Box } from "./task/box.js";
import { readMail } from "./task/inbox.js";
import { Interrupts } from "./task/interrupts.js";
import { Journal } from "./task/journal.js";
import { recover } from "./task/recovery.js";
import { Park } from "./task/signals.js";
import { State } from "./task/state.js";
import { Task } from "./task/task.js";
import { takeTurn } from "./turn.js";
import type { Worker } from "./worker.js";

export async function activate(worker: Worker, lease: Lease): Promise<void> {
  const opened = await worker.open(runOf(lease.task));
  const loaded = opened && (await load(worker, lease, opened.files));
  if (!opened || !loaded) return;

  const { state, box, letters, heldUsd } = loaded;
  const journal = new Journal(lease, state, opened.files, letters);
  const interrupts = new Interrupts(worker, lease, state);
  const task = new Task(worker, opened.run, opened.files, lease, state, journal, box, interrupts.signal);
  let parked = false;
  box.task = task;
  try {
    if (state.events === 0) journal.add({ type: "task.created", brief: state.brief });
    await readMail(task);
    if (state.turn) {
      interrupts.watch();
      recover(task, heldUsd);
      await takeTurn(task);
    }
    await journal.flush();
  } catch (error) {
    if (error instanceof LeaseLost && !worker.closing.aborted)
      return worker.log?.(`${task.id} moved to another worker.`);
    if (!(error instanceof Park)) throw error;
    await park(task, error);
    parked = true;
  } finally {
    interrupts.close();
    box.task = undefined;
    if (parked) worker.parked.put(task.id, { state, box });
    else worker.parked.discard(box);
  }
}

/** The task's state, from memory if nothing has happened to it since it parked here. */
async function load(worker: Worker, lease: Lease, files: RunFiles) {
  const warm = worker.parked.take(lease.task);
  try {
    const { events, letters, heldUsd } = await lease.open(warm?.state.events ?? 0);
    if (warm && events.length === 0) return { ...warm, letters, heldUsd };
    if (warm) worker.parked.discard(warm.box);

    const [first] = events;
    const brief = warm?.state.brief ?? (first?.type === "task.created" ? first.brief : await briefInInbox(lease));
    if (!brief) return undefined;
    const state = warm?.state ?? new State(brief, await files.checkpoint(brief.checkpoint));
    for (const event of events) state.apply(event);
    return { state, box: new Box(), letters, heldUsd };
  } catch (error) {
    if (warm) worker.parked.discard(warm.box);
    throw error;
  }
}

async function briefInInbox(lease: Lease): Promise<Brief | undefined> {
  const start = (await lease.letters(0)).map(({ mail }) => mail).find((mail) => mail.kind === "start");
  const brief = Brief.safeParse(start?.brief).data;
  return brief?.id === lease.task ? brief : undefined;
}

async function park({ id, state, journal, worker }: Task, { waitsFor, until }: Park): Promise<void> {
  journal.add({ type: "task.parked", waitsFor, until });
  // The timers come first: a task that has parked and has none would sleep for ever.
  const deadline = state.turn?.ending ? undefined : state.turn?.deadline?.at;
  await Promise.all([until, deadline].map((at) => at !== undefined && worker.store.wake(id, at)));
  await journal.flush();
}

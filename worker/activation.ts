// One job: take a task up where its journal ends, work until it parks or stops, and let go of it.
import { runOf } from "../core/protocol/ids.js";
import { Brief } from "../core/protocol/run.js";
import { type Lease, LeaseLost } from "../core/store/store.js";
import { Box } from "./task/box.js";
import { readMail } from "./task/inbox.js";
import { Interrupts } from "./task/interrupts.js";
import { Journal } from "./task/journal.js";
import type { Warm } from "./task/parked.js";
import { recover } from "./task/recovery.js";
import { Park } from "./task/signals.js";
import { State } from "./task/state.js";
import { Task } from "./task/task.js";
import { takeTurn } from "./turn.js";
import type { OpenRun, Worker } from "./worker.js";

export async function activate(worker: Worker, lease: Lease): Promise<void> {
  const loaded = await load(worker, lease);
  if (!loaded) return;

  const { run, files, state, box, copy, letters, heldUsd } = loaded;
  const journal = new Journal(lease, state, files, letters);
  const interrupts = new Interrupts(worker, lease, state);
  const task = new Task(worker, run, files, lease, state, journal, box, interrupts.signal);
  let parked = false;
  box.task = task;
  try {
    if (state.events === 0) journal.add({ type: "task.created", brief: state.brief });
    await readMail(task);
    if (state.turn) {
      interrupts.watch();
      await recover(task, heldUsd);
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
    worker.suspects.clear(task);
    box.task = undefined;
    if (parked) worker.parked.put(task.id, { state, box, copy });
    else worker.parked.discard(box);
  }
}

type Loaded = Warm & OpenRun & { letters: number; heldUsd: number };

/** The task's state, from memory if nothing has happened to it since it parked here. */
async function load(worker: Worker, lease: Lease): Promise<Loaded | undefined> {
  const warm = worker.parked.take(lease.task);
  let kept = false;
  try {
    const { events, ...standing } = await lease.open(warm?.state.events ?? 0);
    if (warm && warm.copy !== standing.copy) return await load(worker, lease);
    const opened = await worker.open(runOf(lease.task), standing.copy);
    if (!opened) return undefined;
    if (warm && events.length === 0) {
      kept = true;
      return { ...opened, ...standing, ...warm };
    }

    const [first] = events;
    const brief = warm?.state.brief ?? (first?.type === "task.created" ? first.brief : await briefInInbox(lease));
    if (!brief) return undefined;
    const state = warm?.state ?? new State(brief, await opened.files.checkpoint(brief.checkpoint));
    for (const event of events) state.apply(event);
    return { ...opened, ...standing, state, box: new Box() };
  } finally {
    if (warm && !kept) worker.parked.discard(warm.box);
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

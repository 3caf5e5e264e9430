// What teammates share: the run's board, and knowing when all of them wait.

import { teamToolsOf } from "../../core/policy/sight.js";
import { findAgent } from "../../core/protocol/config.js";
import { isWithin } from "../../core/protocol/ids.js";
import type { Envelope } from "../../core/protocol/mail.js";
import { memo } from "../../core/util/memo.js";
import type { RunFiles } from "./run-files.js";
import { Board } from "./state/board.js";
import { Children } from "./state/children.js";
import type { Task } from "./task.js";

export const EVERYONE_WAITS =
  "Everyone in your team is waiting, so nothing more will happen by itself. Do what you can, write to whoever must act, or report.";

/** Nothing wakes a team when an owner outside it stops with its task still open, so it looks again this often. */
const LOOK_AGAIN_MS = 10_000;

/** One for each copy of a run on this worker. `woken` holds, by entry, the tasks whose waits it ended. */
const known = memo((_: RunFiles) => ({ board: new Board(), letters: 0, woken: new Map<string, string[]>() }));

/** The board with all that is stored, this task's own entries included. */
export async function readBoard(task: Task): Promise<Board> {
  const seen = known(task.files);
  await task.journal.flush();
  for (const { mail, seq } of await task.worker.store.letters(task.run.id, seen.letters)) {
    // Another task on this worker may have read it meanwhile.
    if (seq < seen.letters) continue;
    seen.letters = seq + 1;
    if (mail.kind === "board") seen.woken.set(`${mail.entry.by} ${mail.entry.receipt}`, seen.board.apply(mail.entry));
  }
  return seen.board;
}

/** Call it before the call's result is committed, so that a crash cannot lose the wakes. */
export async function wakeWaiters(task: Task, receipt: string): Promise<void> {
  const woken = known(task.files).woken.get(`${task.id} ${receipt}`) ?? [];
  await Promise.all(woken.map((id) => task.worker.store.wake(id)));
}

/**
 * Whether every running child waits for its team. The board is read first, and each inbox after. A child whose inbox
 * has not grown by then was waiting all along, so there was one moment at which all of them were.
 */
export async function allChildrenWait(task: Task): Promise<boolean> {
  const { running } = task.state.children;
  const canWait = (name: string) => teamToolsOf(findAgent(task.config, name) ?? { disallowedTools: [] }).length > 0;
  if (!running.every(({ agent }) => canWait(agent))) return false;
  if (await awaitsOutsideWork(task)) {
    await task.worker.store.wake(task.id, Date.now() + LOOK_AGAIN_MS);
    return false;
  }
  const { waits } = await readBoard(task);
  const waiting = running.flatMap(({ id }) => waits.get(id) ?? []).filter(({ change }) => !change.busy);
  if (waiting.length < running.length) return false;
  const inboxes = [
    ...waiting.map(({ by, change }) => [by, change.letters] as const),
    [task.id, task.state.letters] as const,
  ];
  const unread = await Promise.all(inboxes.map(([id, from]) => task.worker.store.letters(id, from)));
  return unread.flat().every(({ mail }) => mail.kind === "board");
}

/** Whether its children all wait, and one of them or the task itself for an item of someone else who is at work. */
async function awaitsOutsideWork(task: Task): Promise<boolean> {
  const board = await readBoard(task);
  const children = task.state.children.running.map(({ id }) => id);
  if (!children.every((id) => board.waits.has(id))) return false;
  const owners = new Set([task.id, ...children].flatMap((id) => board.awaitedOwners(id)));
  for (const owner of owners) if (await isAtWork(task, board, owner)) return true;
  return false;
}

/** Whether a task outside this one's team, or one beneath it, will do more by itself. */
async function isAtWork(task: Task, board: Board, id: string): Promise<boolean> {
  if (isWithin(id, task.id)) return false;
  const { store } = task.worker;
  const events = await store.journal(id);
  const last = events.at(-1);
  const waitsFor = last?.type === "task.parked" ? last.waitsFor : undefined;
  const idle = last?.type === "turn.stopped" || waitsFor === "children" || (waitsFor === "team" && board.waits.has(id));
  if (!idle) return true;
  const unread = await store.letters(id, events.findLast((event) => event.type === "mail.read")?.count ?? 0);
  if (unread.some(({ mail }) => mail.kind !== "board")) return true;
  const children = new Children(id);
  for (const event of events) children.apply(event);
  for (const child of children.running) if (await isAtWork(task, board, child.id)) return true;
  return false;
}

/** For a task that is about to wait for its children. If they all wait too, they are told. */
export async function breakDeadlock(task: Task): Promise<void> {
  const { running } = task.state.children;
  if (running.length === 0 || task.turn.ending || !(await allChildrenWait(task))) return;
  const notices = running.map(
    ({ id }): Envelope => ({ to: id, mail: { kind: "message", from: "team", text: EVERYONE_WAITS } }),
  );
  task.commit(...notices);
}

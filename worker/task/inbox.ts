// Turns a task's mail into events of its own.

import type { Fact } from "../../core/protocol/events.js";
import type { Budget } from "../../core/protocol/grant.js";
import { isWithin } from "../../core/protocol/ids.js";
import type { Deadline, Mail } from "../../core/protocol/mail.js";
import { messageChild } from "../delegation/follow-up.js";
import { rework } from "../delegation/rework.js";
import { refuseCall } from "../tools/result.js";
import { note, type Task } from "./task.js";

const RESUMED = "This task was stopped and has now been resumed. Carry on from where you were, and report again.";

export async function readMail(task: Task): Promise<void> {
  const { journal, state, lease } = task;
  if (!journal.hasMail) return;
  const letters = await lease.letters(state.letters);
  for (const { mail, seq } of letters) {
    await receive(task, mail);
    journal.add({ type: "mail.read", count: seq + 1 });
  }
}

async function receive(task: Task, mail: Mail): Promise<void> {
  const { journal, state } = task;
  switch (mail.kind) {
    case "start":
      if (state.turns === 0) startTurn(task, "prompt", mail.deadline);
      return;
    case "resume":
      if (!state.turn && state.lastStatus === "completed") return;
      if (!state.turn && state.history.messages.length > 0) journal.add(note("resume", RESUMED));
      return startTurn(task, "resume", mail.deadline, mail.budget);
    case "rework": {
      const facts = await rework(task, mail);
      startTurn(task, "rework", mail.deadline);
      return journal.add(...facts);
    }
    case "message":
      return receiveMessage(task, mail);
    case "returned":
      return journal.add({ type: "subagent.returned", child: mail.child, outcome: mail.outcome });
    case "answer":
      if (state.calls.answers.has(mail.question)) return;
      return journal.add({ type: "approval.answered", id: mail.question, answer: mail.answer });
  }
}

async function receiveMessage(task: Task, mail: Extract<Mail, { kind: "message" }>): Promise<void> {
  const { id, parent, state, journal } = task;
  const { from, text, for: target = id } = mail;
  if (!state.turn && parent && !mail.opens) return journal.post(parent, { kind: "message", from, text, for: target });

  const child = target === id ? undefined : state.children.all.find((one) => isWithin(target, one.id));
  if (child?.outcome) await task.worker.store.clearCancellation(child.id);
  if (!state.turn) startTurn(task, "message", mail.deadline);
  if (!child) return journal.add({ type: "input.received", from, text });

  messageChild(task, child, { from, text, for: target });
  const news = `The ${from === "user" ? "user sent" : "child had finished before it got"} this for ${target}, which is now working on it:\n\n${text}`;
  if (state.history.messages.length > 0) journal.add(note("relay", news));
}

function startTurn(task: Task, cause: Fact<"turn.started">["cause"], above?: Deadline, limits?: Budget): void {
  const budget = { ...task.state.budget, ...limits };
  const own = budget.minutes ? { at: Math.ceil(Date.now() + budget.minutes * 60_000), task: task.id } : undefined;
  const deadline = own && (!above || own.at < above.at) ? own : above;
  task.journal.add({ type: "turn.started", turn: task.state.turns + 1, cause, budget, deadline });
  if (cause === "resume") return;
  for (const call of [...task.state.calls.open.values()]) {
    refuseCall(task, call, "The turn was stopped before this call finished.", call.started ? "unknown" : "error");
  }
}

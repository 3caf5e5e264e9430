// Turns a task's mail into events of its own.

import type { Fact } from "../../core/protocol/events.js";
import type { Budget } from "../../core/protocol/grant.js";
import { isWithin } from "../../core/protocol/ids.js";
import type { Deadline, Mail } from "../../core/protocol/mail.js";
import { messageChild, rework } from "./delegation.js";
import type { JournalWrite } from "./journal.js";
import { note } from "./messages.js";
import { callNotRun } from "./state/calls.js";
import type { Task } from "./task.js";

const RESUMED = "This task was stopped and has now been resumed. Carry on from where you were, and report again.";

export async function readMail(task: Task): Promise<void> {
  if (!task.journal.hasMail) return;
  for (const { mail, seq } of await task.lease.letters(task.state.letters)) {
    task.commit(...(await receive(task, mail)), { type: "mail.read", count: seq + 1 });
  }
}

async function receive(task: Task, mail: Mail): Promise<JournalWrite[]> {
  const { state } = task;
  switch (mail.kind) {
    case "start":
      return state.turns === 0 ? [turnStarted(task, "prompt", mail.deadline)] : [];
    case "resume": {
      if (!state.turn && state.lastStatus === "completed") return [];
      const notice = !state.turn && state.history.messages.length > 0 ? [note("resume", RESUMED)] : [];
      return [...notice, turnStarted(task, "resume", mail.deadline, mail.budget)];
    }
    case "rework":
      return [turnStarted(task, "rework", mail.deadline), ...abandonOpenCalls(task), ...(await rework(task, mail))];
    case "message":
      return receiveMessage(task, mail);
    case "returned":
      return [{ type: "subagent.returned", child: mail.child, outcome: mail.outcome }];
    case "answer":
      if (state.calls.answers.has(mail.question)) return [];
      return [{ type: "approval.answered", id: mail.question, answer: mail.answer }];
  }
}

async function receiveMessage(task: Task, mail: Extract<Mail, { kind: "message" }>): Promise<JournalWrite[]> {
  const { id, parent, state } = task;
  const { from, text, for: target = id } = mail;
  // Only a parent opens a child's next turn, so a finished child passes the message up.
  if (!state.turn && parent && !mail.opens) return [{ to: parent, mail: { kind: "message", from, text, for: target } }];

  const started = state.turn ? undefined : turnStarted(task, "message", mail.deadline);
  const opening = started ? [started, ...abandonOpenCalls(task)] : [];
  const child = target === id ? undefined : state.children.all.find((one) => isWithin(target, one.id));
  if (!child) return [...opening, { type: "input.received", from, text }];

  // A call that has yet to collect the child's last turn gets the next one instead, unless a new turn abandons it.
  const receipt = started || child.reported ? undefined : child.receipt;
  const { deadline } = started ?? task.turn;
  const relayed = await messageChild(task, child, { from, text, for: target }, { receipt, deadline });
  const news = `The ${from === "user" ? "user sent" : "child had finished before it got"} this for ${target}, which is now working on it:\n\n${text}`;
  return [...opening, ...relayed, ...(state.history.messages.length > 0 ? [note("relay", news)] : [])];
}

function turnStarted(
  task: Task,
  cause: Fact<"turn.started">["cause"],
  above?: Deadline,
  limits?: Budget,
): Fact<"turn.started"> {
  const budget = { ...task.state.budget, ...limits };
  const own = budget.minutes ? { at: Math.ceil(Date.now() + budget.minutes * 60_000), task: task.id } : undefined;
  const deadline = own && (!above || own.at < above.at) ? own : above;
  return { type: "turn.started", turn: task.state.turns + 1, cause, budget, deadline };
}

/** A new turn does not finish the calls of the last one, but each still needs a result. */
const abandonOpenCalls = ({ state }: Task): Fact[] =>
  [...state.calls.open.values()].map((call) =>
    callNotRun(call, state.files.checkpoint.id, {
      text: "The turn was stopped before this call finished.",
      outcome: call.started ? "unknown" : "error",
    }),
  );

// Turns a task's mail into events of its own.

import type { Fact } from "../../core/protocol/events.js";
import { parseLogEntry } from "../../core/protocol/events.js";
import type { Budget } from "../../core/protocol/grant.js";
import { isWithin } from "../../core/protocol/ids.js";
import type { Deadline, Mail } from "../../core/protocol/mail.js";
import { messageChild, rework } from "./delegation.js";
import type { JournalWrite } from "./journal.js";
import { note } from "./messages.js";
import { callNotRun } from "./state/calls.js";
import type { Task } from "./task.js";
import { dropChange, refresh } from "./user-changes.js";

const RESUMED = "This task was stopped and has now been resumed. Carry on from where you were, and report again.";

const FORKED =
  "The user has gone back to this point and started a new run from it. Your files are as they were here. Any children of yours are gone.";

export async function readMail(task: Task): Promise<void> {
  if (!task.journal.hasMail) return;
  for (const { mail, seq } of await task.lease.letters(task.state.letters)) {
    if (mail.kind === "start" && task.state.turns === 0) await inheritHistory(task);
    task.commit(...(await receive(task, mail)), { type: "mail.read", count: seq + 1 });
  }
}

/** A fork begins with the events of the task that it came from. They are one commit, so it has all or none. */
async function inheritHistory(task: Task): Promise<void> {
  const { fork } = task.brief;
  if (!fork || task.state.history.prefix) return;
  const lines = (await task.files.blob(fork.history)).toString().split("\n");
  task.commit(...lines.map(parseLogEntry).filter((entry) => entry.type !== "letter"));
}

async function receive(task: Task, mail: Mail): Promise<JournalWrite[]> {
  const { state } = task;
  switch (mail.kind) {
    case "start": {
      if (state.turns > 0) return [];
      const started = turnStarted(task, "prompt", mail.deadline);
      const { fork } = task.brief;
      if (!fork) return [started];
      return [
        started,
        ...abandonOpenCalls(task),
        note("fork", FORKED),
        { type: "input.received", from: "user", text: fork.text },
      ];
    }
    case "refresh":
      return state.turn ? [] : [...abandonOpenCalls(task), ...(await refresh(task, mail))];
    case "drop":
      return state.turn
        ? []
        : [turnStarted(task, "drop"), ...abandonOpenCalls(task), ...(await dropChange(task, mail))];
    case "resume": {
      if (!state.turn && state.lastStatus === "completed") return [];
      const notice = !state.turn && state.history.messages.length > 0 ? [note("resume", RESUMED)] : [];
      return [...notice, turnStarted(task, "resume", mail.deadline, mail.budget)];
    }
    case "rework":
      return [turnStarted(task, "rework", mail.deadline), ...abandonOpenCalls(task), ...(await rework(task, mail))];
    case "message":
      return receiveMessage(task, mail);
    case "board":
      return [];
    case "returned":
      return [{ type: "subagent.returned", child: mail.child, outcome: mail.outcome }];
    case "answer":
      if (state.calls.answers.has(mail.question)) return [];
      return [{ type: "approval.answered", id: mail.question, answer: mail.answer, reason: mail.reason }];
  }
}

async function receiveMessage(task: Task, mail: Extract<Mail, { kind: "message" }>): Promise<JournalWrite[]> {
  const { id, parent, state } = task;
  const { from, sender, text, attached, for: target = id } = mail;
  const input = { from, sender, text, attached };
  // The notice that a whole team is waiting is of no use to a task that has stopped.
  if (!state.turn && from === "team" && !sender) return [];
  // Only a parent opens a child's next turn, so a finished child passes the message up.
  if (!state.turn && parent && !mail.opens) return [{ to: parent, mail: { kind: "message", ...input, for: target } }];

  const started = state.turn ? undefined : turnStarted(task, "message", mail.deadline);
  const opening = started ? [started, ...abandonOpenCalls(task)] : [];
  const child = target === id ? undefined : state.children.all.find((one) => isWithin(target, one.id));
  if (!child) return [...opening, { type: "input.received", ...input }];

  // A teammate's message restarts only a child that completed, and none once this task is ending.
  if (sender && (task.state.turn?.ending || (child.outcome && child.outcome.status !== "completed"))) {
    task.warn(`${target} had stopped, so it did not get a message from ${sender}.`);
    return opening;
  }

  // A call that has yet to collect the child's last turn gets the next one instead, unless a new turn abandons it.
  const receipt = started || child.reported ? undefined : child.receipt;
  const { deadline } = started ?? task.turn;
  const relayed = await messageChild(task, child, { ...input, for: target }, { receipt, deadline });
  const news = sender
    ? `${sender} wrote to ${target}, which had completed and is now at work again.`
    : `The ${from === "user" ? "user sent" : "child had finished before it got"} this for ${target}, which is now working on it:\n\n${text}`;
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

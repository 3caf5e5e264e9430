// The ways in which a parent gives a child more to do. A child that was stopped needs a pardon first.
import type { Checkpoint } from "../../core/protocol/checkpoint.js";
import type { Mail } from "../../core/protocol/mail.js";
import { ancestorOf, type Child } from "../task/children.js";
import type { Task } from "../task/task.js";

/** How many times a child is sent back for one piece of work. */
export const MOST_REWORKS = 2;

type Message = Pick<Extract<Mail, { kind: "message" }>, "from" | "text" | "for">;

/** Steers a running child, or opens a finished one's next turn. `receipt` is the call that will wait for it. */
export function messageChild({ journal, turn }: Task, child: Child, message: Message, receipt?: string): void {
  const opens = child.outcome && { opens: true as const, deadline: turn.deadline };
  // A call that has yet to collect the last turn gets the next one instead.
  const waiting = receipt ?? (child.reported ? undefined : child.receipt);
  if (opens) journal.add({ type: "subagent.continued", child: child.id, cause: "message", receipt: waiting });
  journal.post(child.id, { kind: "message", ...message, ...opens });
}

export async function resumeChild({ journal, turn, worker }: Task, child: Child): Promise<void> {
  await worker.store.clearCancellation(child.id);
  journal.add({ type: "subagent.continued", child: child.id, cause: "resume" });
  journal.post(child.id, { kind: "resume", deadline: turn.deadline });
}

/** Has a finished child redo its change on top of another tree. */
export function sendBack(task: Task, child: Child, onto: Checkpoint, problem: string, output?: string): void {
  if (!child.outcome) throw new Error(`${child.id} is still running.`);
  const since = ancestorOf(child, child.outcome);
  task.journal.add({ type: "subagent.continued", child: child.id, cause: "rework" });
  task.journal.post(child.id, {
    kind: "rework",
    onto: task.publish(onto),
    since,
    problem,
    output,
    deadline: task.turn.deadline,
  });
}

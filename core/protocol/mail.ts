// What reaches a task from outside. A letter is stored first and the task is woken after, so none is lost.
import type { Budget } from "./grant.js";
import type { Outcome } from "./report.js";
import type { Brief } from "./run.js";

export type Answer = "once" | "always" | "no";

/** `deadline` is the sender's own, which binds the turn that the mail starts. */
export type Mail =
  | { kind: "start"; brief: Brief; deadline?: Deadline }
  /**
   * Steers a running task, or starts a finished root's next turn. Only a parent `opens` a child's next turn, so a
   * finished child passes any other message up, `for` itself.
   */
  | { kind: "message"; from: "user" | "parent"; text: string; for?: string; opens?: true; deadline?: Deadline }
  /** Carries on a turn that was cut short. `budget` replaces those of its limits that it names. */
  | { kind: "resume"; budget?: Budget; deadline?: Deadline }
  /**
   * Starts a turn on top of the checkpoint `onto`, with the task's changes since `since` merged in and conflicts marked.
   * `output` is that of the root's `verify`.
   */
  | { kind: "rework"; onto: string; since: string; problem: string; output?: string; deadline?: Deadline }
  | { kind: "returned"; child: string; outcome: Outcome }
  | { kind: "answer"; question: string; answer: Answer };

/** When time runs out, and whose limit that is. */
export interface Deadline {
  at: number;
  task: string;
}

export interface Envelope {
  to: string;
  mail: Mail;
}

/** Mail as it is stored. `task` is the recipient, and `seq` counts its inbox from 0. */
export interface Letter {
  type: "letter";
  task: string;
  seq: number;
  at: number;
  mail: Mail;
}

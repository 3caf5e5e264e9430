// What reaches a task from outside. A letter is stored first and the task is woken after, so none is lost.

import * as z from "zod";
import { BoardEntry } from "./board.js";
import { Oid } from "./checkpoint.js";
import { FutureTime } from "./fields.js";
import { Budget } from "./grant.js";
import { Attached } from "./messages.js";
import { Outcome } from "./report.js";
import { Brief } from "./run.js";

export const Answer = z.enum(["once", "always", "no"]);
export type Answer = z.infer<typeof Answer>;

/** When time runs out, and whose limit that is. */
export const Deadline = z.object({ at: FutureTime, task: z.string() });
export type Deadline = z.infer<typeof Deadline>;

/** The sender's own deadline, which also limits the turn that the mail starts. */
const deadline = Deadline.optional();

export const Conflict = z.object({
  path: z.string(),
  /** What happened and, after a semicolon, what the result holds. */
  reason: z.string(),
});
export type Conflict = z.infer<typeof Conflict>;

/** What the user has done since a root stopped, merged with its files. The checkpoints are all on the run's base. */
const Refresh = z.object({
  kind: z.literal("refresh"),
  /** The commit that the user is on, and the tip of the run's branch if that holds commits of theirs. */
  head: Oid,
  tip: Oid.optional(),
  /** The root's files with those commits. */
  committed: Oid,
  /** Those with the user's working tree merged in, and what the root's changes count from then. */
  checkpoint: Oid,
  origin: Oid,
  conflicts: z.array(Conflict),
});
export type Refresh = z.infer<typeof Refresh>;

export const Sender = z.enum(["user", "parent", "team"]);

const Mail = z.discriminatedUnion("kind", [
  z.object({ kind: z.literal("start"), brief: Brief, deadline }),
  // Steers a running task, or starts a finished root's next turn.
  z.object({
    kind: z.literal("message"),
    from: Sender,
    /** The teammate that wrote it. A message from `team` without one is the runtime's. */
    sender: z.string().optional(),
    text: z.string(),
    attached: Attached.optional(),
    /** The finished child that it was sent to. Such a child forwards a message to its parent, unless it has `opens`. */
    for: z.string().optional(),
    /** It starts a finished child's next turn. Only the parent sets this. */
    opens: z.literal(true).optional(),
    deadline,
  }),
  // Continues a turn that was cut short. `budget` replaces those of its limits that it names.
  z.object({ kind: z.literal("resume"), budget: Budget.optional(), deadline }),
  // Starts a turn on top of the checkpoint `onto`, with the task's changes since `since` merged in and conflicts marked.
  z.object({
    kind: z.literal("rework"),
    onto: z.string(),
    since: z.string(),
    problem: z.string(),
    /** The output of the root's `verify`. */
    output: z.string().optional(),
    deadline,
  }),
  z.object({ kind: z.literal("returned"), child: z.string(), outcome: Outcome }),
  z.object({ kind: z.literal("answer"), question: z.string(), answer: Answer, reason: z.string().optional() }),
  Refresh,
  // Only to a root, which does nothing with it. Its inbox is where the run's board is kept.
  z.object({ kind: z.literal("board"), entry: BoardEntry }),
  // Starts a turn that only checks a stopped root's files again. `checkpoint` is those files without the child's change.
  z.object({ kind: z.literal("drop"), child: z.string(), checkpoint: Oid }),
]);
export type Mail = z.infer<typeof Mail>;

export interface Envelope {
  to: string;
  mail: Mail;
}

/** Mail as it is stored. `task` is the recipient, and `seq` counts its inbox from 0. */
export const Letter = z.object({
  type: z.literal("letter"),
  task: z.string(),
  seq: z.number(),
  at: z.number(),
  mail: Mail,
});
export type Letter = z.infer<typeof Letter>;

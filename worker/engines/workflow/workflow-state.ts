// What a workflow's root knows, as a fold over the journal.
//
// A pass is one run of the script from its top, on the files that the run started with. An edit starts another, and so
// does resuming a run that ended badly. Results belong to a pass. Children and answers outlast it, and are used again.

import type { Event } from "../../../core/protocol/events.js";
import type { Outcome, Status, Verify } from "../../../core/protocol/report.js";
import { QueueState } from "../queue/queue-state.js";

export const ENDED_BADLY: Status[] = ["failed", "unverified", "blocked"];

export type Change = Pick<Outcome, "origin" | "checkpoint">;

/** `origin` is the files on which the agent made it. */
type FirstResult = Event<"workflow.settled"> & Pick<Outcome, "origin">;

export const followUpKey = (index: number): string => `follow-up-${index}`;

export class WorkflowState extends QueueState {
  pass?: Event<"workflow.started">;
  passes = 0;
  /** The pass's results in the order in which the script got them, and how many of its notes are in the journal. */
  results: Event<"workflow.settled">[] = [];
  notes = 0;
  /** By key, the place that a call's result had in the last pass. */
  ranks = new Map<string, number>();
  /** The script has ended in this pass. */
  ended = false;
  /** The user has seen how it ended, and has followed up. */
  followedUp = false;
  /** When such a follow-up last changed the files. That makes up for whatever failed before. */
  mendedAt?: number;
  /** A run that ended badly is being resumed. */
  retrying = false;

  /** By key, the child or the question that a call stands for. */
  readonly children = new Map<string, string>();
  readonly questions = new Map<string, string>();
  readonly answers = new Map<string, Event<"approval.answered">>();
  readonly followUps: Event<"workflow.followed_up">[] = [];
  /** By key, what a call gave when its agent first completed. Later prompts hold that, so every pass gets the same. */
  readonly firstResults = new Map<string, FirstResult>();
  /** The first verdict of each command on each checkpoint. */
  readonly firstVerdicts = new Map<string, Verify>();
  /** By child, each change of it that was merged. One that was sent back after a merge has several. */
  readonly merges = new Map<string, Change[]>();

  readonly #returned = new Map<string, Outcome>();
  #endedBadly = false;

  /** The question that waits for the user, if one does. */
  get openQuestion(): string | undefined {
    return [...this.questions.values()].find((id) => !this.answers.has(id));
  }

  /** The user's messages that no agent has got yet. */
  get queued(): Event<"workflow.followed_up">[] {
    return this.followUps.slice(this.followUps.findLastIndex((_, index) => this.children.has(followUpKey(index))) + 1);
  }

  override apply(event: Event): void {
    super.apply(event);
    switch (event.type) {
      case "workflow.started":
        this.#beginPass(event);
        break;
      case "workflow.called":
        this.children.set(event.key, event.child);
        break;
      case "workflow.settled": {
        this.results.push(event);
        const outcome = this.#returned.get(this.children.get(event.key) ?? "");
        if (outcome?.status === "completed" && !event.failed && !event.error && !this.firstResults.has(event.key))
          this.firstResults.set(event.key, { ...event, origin: outcome.origin });
        break;
      }
      case "workflow.noted":
        this.notes++;
        break;
      case "workflow.ended":
        this.ended = true;
        break;
      case "workflow.followed_up":
        this.followUps.push(event);
        break;
      case "workflow.dequeued":
        this.followUps.length -= this.queued.length;
        break;
      case "approval.requested":
        this.questions.set(event.key, event.id);
        break;
      case "approval.answered":
        this.answers.set(event.id, event);
        break;
      case "queue.verified": {
        const key = `${event.checkpoint} ${event.verify.command}`;
        if (!this.firstVerdicts.has(key)) this.firstVerdicts.set(key, event.verify);
        break;
      }
      case "subagent.returned": {
        const { child, outcome } = event;
        this.#returned.set(child, outcome);
        // If it was sent back and has nothing to land now, no other change must wait for it.
        if (outcome.status !== "completed" || outcome.checkpoint === outcome.origin) this.rejected.delete(child);
        break;
      }
      case "subagent.merged": {
        const { origin = "" } = this.#returned.get(event.child) ?? {};
        const others = (this.merges.get(event.child) ?? []).filter((change) => change.origin !== origin);
        this.merges.set(event.child, [...others, { origin, checkpoint: event.checkpoint }]);
        if (this.followedUp && this.followUps.some((_, index) => this.children.get(followUpKey(index)) === event.child))
          this.mendedAt = event.at;
        break;
      }
      case "turn.stopped":
        this.#endedBadly = ENDED_BADLY.includes(event.status);
        this.#forgetQuestions((answer) => !answer);
        break;
      case "turn.started":
        this.retrying ||= this.#endedBadly && event.cause === "resume";
        this.followedUp ||= this.ended && event.cause === "message";
        this.#endedBadly = false;
        break;
    }
  }

  #beginPass(pass: Event<"workflow.started">): void {
    this.passes++;
    this.ranks = new Map(this.results.map(({ key }, rank) => [key, rank]));
    // The same script may end as badly again, and the follow-ups that made up for that must land again.
    const followedUp = this.mendedAt !== undefined && pass.script === this.pass?.script;
    Object.assign(this, {
      pass,
      results: [],
      notes: 0,
      ended: false,
      followedUp,
      mendedAt: undefined,
      retrying: false,
    });
    for (const collection of [this.authors, this.dropped, this.rejected]) collection.clear();
    // A plain no may be why the last pass ended.
    this.#forgetQuestions((answer) => answer?.answer === "no" && !answer.reason);
  }

  #forgetQuestions(isDue: (answer?: Event<"approval.answered">) => boolean): void {
    for (const [key, id] of this.questions) if (isDue(this.answers.get(id))) this.questions.delete(key);
  }
}

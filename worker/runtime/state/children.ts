// A task's children, as a fold over the journal.

import type { Event } from "../../../core/protocol/events.js";
import { childId } from "../../../core/protocol/ids.js";
import type { Outcome } from "../../../core/protocol/report.js";

export interface Child {
  id: string;
  agent: string;
  description: string;
  background: boolean;
  /** The call that waits for its turn, if any does. */
  receipt?: string;
  /** Absent while it runs. */
  outcome?: Outcome;
  returnedAt?: number;
  /** Its turn was cut short from above, so resuming this task resumes it. */
  interrupted: boolean;
  /** It was running when this task's own turn was cut short or resumed. */
  halted: boolean;
  /** This task cancelled it only because its own turn was ending. */
  dismissed: boolean;
  reported: boolean;
  /** How many times it was sent back since it was last given work. */
  reworks: number;
  /** It was sent back, and has not completed since. */
  reworking?: boolean;
  /** It is a reviewer, and this names what it reviews. */
  review?: string;
  /** The outcome that was last merged. */
  merged?: Pick<Outcome, "origin" | "checkpoint">;
}

/** The blob from which a child's unmerged changes count. */
export const ancestorOf = ({ merged }: Child, { origin }: Outcome): string =>
  merged?.origin === origin ? merged.checkpoint : origin;

export const hasUnmergedChanges = (child: Child): boolean =>
  child.outcome !== undefined && child.outcome.checkpoint !== ancestorOf(child, child.outcome);

export class Children {
  readonly #byId = new Map<string, Child>();
  /** A batch wakes for each of thousands of children, and must not look at them all each time. */
  readonly #unsettled = new Set<Child>();
  /** A child's report has entered the context since the model last spoke. */
  unread = false;

  constructor(private readonly parent: string) {}

  /** Those that were given work, in the order in which they were started. */
  get all(): Child[] {
    return [...this.#byId.values()].filter(({ review }) => !review);
  }

  /** The runtime starts these, and the task's agent can neither see nor steer them. */
  get reviewers(): Child[] {
    return [...this.#byId.values()].filter(({ review }) => review);
  }

  /** Reviewers too. */
  get running(): Child[] {
    return [...this.#unsettled].filter((child) => !child.outcome);
  }

  /** Those of `all` that run, were interrupted or have not been reported. */
  get unsettled(): Child[] {
    return [...this.#unsettled].filter(({ review }) => !review);
  }

  get size(): number {
    return this.#byId.size;
  }

  /** By its id, or by the last part of that. */
  get(id: string): Child | undefined {
    const child =
      this.#byId.get(id) ??
      this.#byId.get(childId(this.parent, id)) ??
      this.#byId.get(childId(this.parent, id.toLowerCase()));
    return child?.review ? undefined : child;
  }

  apply(event: Event): void {
    this.#update(event);
    const child = "child" in event ? this.#byId.get(event.child) : undefined;
    if (!child) return;
    if (child.outcome && child.reported && !child.interrupted) this.#unsettled.delete(child);
    else this.#unsettled.add(child);
  }

  #update(event: Event): void {
    const child = "child" in event ? this.#byId.get(event.child) : undefined;
    const fresh = { outcome: undefined, interrupted: false, halted: false, dismissed: false, reported: false };
    switch (event.type) {
      case "subagent.started": {
        const { child: id, agent, description, receipt, review, background = false } = event;
        if (child) this.#unsettled.delete(child);
        this.#byId.set(id, {
          id,
          agent,
          description,
          background,
          review,
          receipt: background ? undefined : receipt,
          reworks: 0,
          ...fresh,
        });
        break;
      }
      case "subagent.continued":
        if (!child) break;
        Object.assign(child, fresh);
        if (event.cause === "message") Object.assign(child, { receipt: event.receipt, reworks: 0 });
        if (event.cause === "rework") Object.assign(child, { reworks: child.reworks + 1, reworking: true });
        break;
      case "subagent.returned": {
        if (!child) break;
        const { status, origin, stoppedBy } = event.outcome;
        if (child.reworking && status === "completed") {
          // All that it has is new, even where it was sent back onto the very files that it first started from.
          child.merged &&= { origin, checkpoint: origin };
          child.reworking = false;
        }
        child.outcome = event.outcome;
        child.returnedAt = event.at;
        child.interrupted =
          stoppedBy !== undefined && (stoppedBy !== child.id || (child.dismissed && status === "cancelled"));
        break;
      }
      case "subagent.merged":
        if (child?.outcome) child.merged = { origin: child.outcome.origin, checkpoint: event.checkpoint };
        break;
      case "subagent.reported":
        if (child) child.reported = true;
        this.unread = true;
        break;
      case "model.responded":
        if (event.purpose === "step") this.unread = false;
        break;
      case "turn.stopping":
        for (const one of this.running) Object.assign(one, { halted: true, dismissed: true });
        break;
      case "turn.started":
        for (const one of this.all) {
          one.reworks = 0;
          if (event.cause === "resume") one.halted ||= !one.outcome || one.interrupted;
          else Object.assign(one, { receipt: undefined, interrupted: false });
        }
        break;
    }
  }
}

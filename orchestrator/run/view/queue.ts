import type { Event } from "../../../core/protocol/events.js";
import type { Verify } from "../../../core/protocol/report.js";

export type Drop = Pick<Event<"queue.dropped">, "status" | "reason">;

/** The state of a batch's merge queue. */
export class QueueView {
  /** The tasks whose work is in the batch's tree, with those that had nothing to change. */
  readonly landed = new Set<string>();
  /** Those that will not land unless the batch is resumed, and why. */
  readonly dropped = new Map<string, Drop>();
  /** Those that were sent back, until they land or are dropped. */
  readonly rejected = new Map<string, Event<"queue.rejected">["cause"]>();
  /** How often the batch's `verify` has run, and how it last ended. */
  verifications = 0;
  verify?: Verify;

  /** `total` counts the batch's own tasks, started or not. */
  constructor(readonly total: number) {}

  /** @internal Applies an event of the root. Returns the tasks that are no longer dropped. */
  apply(event: Event): string[] {
    switch (event.type) {
      case "queue.verified":
        this.verifications++;
        this.verify = event.verify;
        return [];
      case "queue.rejected":
        this.rejected.set(event.child, event.cause);
        return [];
      case "queue.dropped":
        this.dropped.set(event.child, { status: event.status, reason: event.reason });
        this.rejected.delete(event.child);
        return [];
      case "subagent.reported":
        this.landed.add(event.child);
        this.rejected.delete(event.child);
        return [];
      case "subagent.dropped":
        this.landed.delete(event.child);
        return [];
      case "subagent.started":
      case "subagent.continued":
        this.landed.delete(event.child);
        return this.dropped.delete(event.child) ? [event.child] : [];
      case "turn.started": {
        const lifted = [...this.dropped].filter(([, { status }]) => event.cause === "resume" || status === "skipped");
        for (const [id] of lifted) this.dropped.delete(id);
        return lifted.map(([id]) => id);
      }
      default:
        return [];
    }
  }
}

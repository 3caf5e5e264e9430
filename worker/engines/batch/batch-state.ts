// What a batch's merge queue knows beyond its children, as a fold over the journal.
import type { Event } from "../../../core/protocol/events.js";
import type { Verify } from "../../../core/protocol/report.js";

export class BatchState {
  opened = false;
  /** Each run of `verify`, by the checkpoint that it ran on. */
  readonly verdicts = new Map<string, Verify[]>();
  /** Children that were sent back, until they land or are dropped. */
  readonly rejected = new Map<string, Event<"queue.rejected">>();
  readonly dropped = new Map<string, Event<"queue.dropped">>();
  /** Those that were dropped before the batch was resumed, and get another try. */
  readonly retries = new Set<string>();

  /** The paths that each task changed, in the order in which they landed. */
  readonly authors = new Map<string, string[]>();
  /** Tasks that landed, and whose change the user then took out. */
  readonly takenOut = new Set<string>();
  #lastChanged: string[] = [];

  apply(event: Event): void {
    switch (event.type) {
      case "files.changed":
        this.#lastChanged = event.changes.map(({ path }) => path);
        break;
      case "subagent.dropped":
        this.takenOut.add(event.child);
        this.authors.delete(event.child);
        break;
      case "subagent.merged":
        this.takenOut.delete(event.child);
        this.authors.set(event.child, [...new Set([...(this.authors.get(event.child) ?? []), ...this.#lastChanged])]);
        break;
      case "queue.opened":
        this.opened = true;
        break;
      case "queue.verified":
        // A check whose sandbox died gave no verdict on the files.
        if (!event.verify.died)
          this.verdicts.set(event.checkpoint, [...(this.verdicts.get(event.checkpoint) ?? []), event.verify]);
        break;
      case "queue.rejected":
        this.rejected.set(event.child, event);
        break;
      case "queue.dropped":
        this.dropped.set(event.child, event);
        this.rejected.delete(event.child);
        break;
      case "subagent.reported":
        this.rejected.delete(event.child);
        break;
      case "subagent.started":
      case "subagent.continued":
        // Those that were skipped for want of it may now get their turn.
        if (this.dropped.delete(event.child)) this.#unskip();
        this.retries.delete(event.child);
        break;
      case "turn.started":
        this.#unskip();
        if (event.cause === "resume") {
          for (const child of this.dropped.keys()) this.retries.add(child);
          this.dropped.clear();
        }
        // What failed may have been fixed outside the tree, as by a new image.
        for (const [checkpoint, runs] of this.verdicts) if (runs.at(-1)?.exit !== 0) this.verdicts.delete(checkpoint);
        break;
    }
  }

  #unskip(): void {
    for (const [child, { status }] of this.dropped) if (status === "skipped") this.dropped.delete(child);
  }
}

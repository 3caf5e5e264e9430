// What a merge queue knows beyond its children, as a fold over the journal.
import type { Event } from "../../../core/protocol/events.js";

/** One run of a check. `results` is the blob of its tests' results, if it failed and they are known. */
export type Verdict = Pick<Event<"queue.verified">, "verify" | "results">;

export class QueueState {
  opened = false;
  readonly #verdicts = new Map<string, Verdict[]>();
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

  /** Each run of a command on some files, oldest first. */
  verdicts(command: string, checkpoint: string): Verdict[] {
    return this.#verdicts.get(`${checkpoint} ${command}`) ?? [];
  }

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
      case "queue.verified": {
        const { checkpoint, verify, results } = event;
        const earlier = this.verdicts(verify.command, checkpoint);
        // A check whose sandbox died gave no verdict on the files.
        if (!verify.died) this.#verdicts.set(`${checkpoint} ${verify.command}`, [...earlier, { verify, results }]);
        break;
      }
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
        for (const [key, runs] of this.#verdicts) if (runs.at(-1)?.verify.exit !== 0) this.#verdicts.delete(key);
        break;
    }
  }

  #unskip(): void {
    for (const [child, { status }] of this.dropped) if (status === "skipped") this.dropped.delete(child);
  }
}

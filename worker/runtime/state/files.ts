// A task's files, as a fold over the journal.
import { type Change, Checkpoint } from "../../../core/protocol/checkpoint.js";
import type { Event } from "../../../core/protocol/events.js";

export class Files {
  /** The blob that its changes count from. */
  origin: string;
  checkpoint: Checkpoint;
  /** For each file that holds conflict markers, the change back to its last version without them. */
  readonly #marked = new Map<string, Change>();
  /** A rework's conflicts that the agent has not touched. Some have no markers, and hold the other side's version. */
  #untouched = new Set<string>();
  #beforeRework?: { origin: string; checkpoint: Checkpoint };

  /** The number of the event that last changed each path. */
  readonly #changedAt = new Map<string, number>();

  constructor(start: Checkpoint = Checkpoint.base) {
    this.origin = start.id;
    this.checkpoint = start;
  }

  get marked(): string[] {
    return [...this.#marked.keys()];
  }

  /**
   * What the task hands over, which never holds markers. After a rework that it did not finish, that is its work as it
   * was before, so that the conflict comes up again at the next merge.
   */
  get result(): { origin: string; checkpoint: Checkpoint } {
    if (this.#beforeRework) return this.#beforeRework;
    return { origin: this.origin, checkpoint: this.checkpoint.with([...this.#marked.values()]) };
  }

  /** The paths that have changed since the event with this number. */
  changedAfter(seq: number): string[] {
    return [...this.#changedAt].flatMap(([path, at]) => (at > seq ? [path] : []));
  }

  apply({ changes, origin, conflicts, seq }: Event<"files.changed">): void {
    for (const { path } of changes) {
      this.#untouched.delete(path);
      this.#changedAt.set(path, seq);
    }
    if (origin) {
      this.#beforeRework = this.result;
      this.#untouched = new Set(conflicts);
      this.origin = origin;
    }
    for (const { path, before, after } of changes) {
      const clean = this.#marked.has(path) ? (this.#marked.get(path)?.after ?? null) : before;
      // Markers that were there when the task started are not its conflict.
      if (after?.marked && !clean?.marked) this.#marked.set(path, { path, before: after, after: clean });
      else this.#marked.delete(path);
    }
    this.checkpoint = this.checkpoint.with(changes);
    if (this.#marked.size + this.#untouched.size === 0) this.#beforeRework = undefined;
  }

  /** The task has completed, so it accepts its files as they are. */
  accept(): void {
    this.#untouched.clear();
    this.#beforeRework = undefined;
  }
}

// The write side of a task's journal.
import { type Blobs, blobId, type Change } from "../../core/protocol/checkpoint.js";
import type { Event, Fact } from "../../core/protocol/events.js";
import type { Envelope } from "../../core/protocol/mail.js";
import type { Lease } from "../../core/store/store.js";
import type { RunFiles } from "./run-files.js";
import type { TaskState } from "./state/task-state.js";

/** An event for the task's own journal, or mail to another task. */
export type JournalWrite = Fact | Envelope;

/** Waiting this long lets most commits share a round trip to Redis with the next one. */
const FLUSH_AFTER_MS = 100;

/** The events that set a task's limits or settle its reservation. */
const IN_LEDGER = new Set<Event["type"]>(["turn.started", "model.responded", "model.failed", "turn.stopped"]);

export class Journal {
  #events: Event[] = [];
  #blobs: Blobs = new Map();
  #mail: Envelope[] = [];
  #written: Promise<void> = Promise.resolve();
  #timer?: NodeJS.Timeout;

  constructor(
    private readonly lease: Lease,
    private readonly state: TaskState,
    private readonly files: RunFiles,
    /** The inbox's length as last heard of. */
    private letters: number,
  ) {}

  get hasMail(): boolean {
    return this.letters > this.state.letters;
  }

  /**
   * Applies the writes to the state at once, and stores them shortly after: all of them or none, and never before an
   * earlier commit. Code that is about to have an effect awaits `flush` first.
   */
  commit(writes: JournalWrite[]): void {
    for (const write of writes) {
      if ("type" in write) {
        const event: Event = { ...write, task: this.lease.task, seq: this.state.events, at: Date.now() };
        this.state.apply(event);
        this.#events.push(event);
      } else if (this.#mail.push(write) === 1) {
        // Another task is waiting for the mail, so it does not wait for the timer.
        setImmediate(() => this.#timer && this.flushInBackground());
      }
    }
    this.#timer ??= setTimeout(() => this.flushInBackground(), FLUSH_AFTER_MS).unref();
  }

  /** Stores a blob with the next commit, and gives its id. A blob that no event names does no harm. */
  saveBlob(content: Buffer, id = blobId(content)): string {
    if (!this.files.isStored(id)) this.#blobs.set(id, content);
    this.files.remember(id, content);
    return id;
  }

  /** Resolves once every commit so far is stored. After one write has failed, all later ones fail too. */
  flush(): Promise<void> {
    this.close();
    if (this.#events.length === 0 && this.#mail.length === 0) return this.#written;
    const write = { events: this.#events, blobs: this.#blobs, mail: this.#mail };
    [this.#events, this.#blobs, this.#mail] = [[], new Map(), []];
    this.#written = this.#written.then(async () => {
      const { letters } = await this.lease.append(write);
      this.letters = Math.max(this.letters, letters);
      this.files.markStored(write.blobs.keys());
    });
    return this.#written;
  }

  /** Like `flush`, for the commits that the ledger follows from. Any others can then share a later write. */
  flushLedger(): Promise<void> {
    return this.#events.some(({ type }) => IN_LEDGER.has(type)) ? this.flush() : this.#written;
  }

  /** Brings `hasMail` up to date without a write. */
  async checkMail(): Promise<void> {
    this.letters = Math.max(await this.lease.knownLetters(), this.letters);
  }

  /** A failure shows at the next `flush`. */
  flushInBackground(): void {
    this.flush().catch(() => {});
  }

  /** Cancels the write that is scheduled. */
  close(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
  }
}

/** The changes to files among some writes. */
export const changesIn = (writes: JournalWrite[]): Change[] =>
  writes.flatMap((write) => ("type" in write && write.type === "files.changed" ? write.changes : []));

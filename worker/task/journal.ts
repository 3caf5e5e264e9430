import { type Blobs, blobId } from "../../core/protocol/checkpoint.js";
import type { Event, Fact } from "../../core/protocol/events.js";
import type { Envelope, Mail } from "../../core/protocol/mail.js";
import type { Lease } from "../../core/store/store.js";
import type { RunFiles } from "../run-files.js";
import type { State } from "./state.js";

const LATER_MS = 100;

/**
 * Facts count at once and are stored at the next `flush`, so whatever is added without an `await` in between is stored
 * whole or not at all. Flush before anything that has an effect.
 */
export class Journal {
  #events: Event[] = [];
  #blobs: Blobs = new Map();
  #mail: Envelope[] = [];
  #written: Promise<void> = Promise.resolve();
  #later?: NodeJS.Timeout;

  constructor(
    private readonly lease: Lease,
    private readonly state: State,
    private readonly files: RunFiles,
    /** The inbox's length as of the last write. */
    public letters: number,
  ) {}

  get hasMail(): boolean {
    return this.letters > this.state.letters;
  }

  add(...facts: Fact[]): void {
    for (const fact of facts) {
      const event: Event = { ...fact, task: this.lease.task, seq: this.state.events, at: Date.now() };
      this.state.apply(event);
      this.#events.push(event);
    }
  }

  /** Stores a blob with the next write, and gives its id. */
  keep(content: Buffer, id = blobId(content)): string {
    if (!this.files.isStored(id)) this.#blobs.set(id, content);
    this.files.remember(id, content);
    return id;
  }

  /** Sends mail with the next write. */
  post(to: string, mail: Mail): void {
    this.#mail.push({ to, mail });
  }

  /** After a failed write, every later one fails too: the state is then ahead of the store. */
  flush(): Promise<void> {
    clearTimeout(this.#later);
    this.#later = undefined;
    if (this.#events.length === 0) return this.#written;
    const write = { events: this.#events, blobs: this.#blobs, mail: this.#mail };
    [this.#events, this.#blobs, this.#mail] = [[], new Map(), []];
    this.#written = this.#written.then(async () => {
      const { letters } = await this.lease.append(write);
      this.letters = Math.max(this.letters, letters);
      this.files.markStored(write.blobs.keys());
    });
    return this.#written;
  }

  /** Starts a write that nothing needs to wait for. A failure shows at the next `flush`. */
  flushSoon(): void {
    this.flush().catch(() => {});
  }

  /** The same after a moment, for what may as well go with the next write if that comes first. */
  flushLater(): void {
    this.#later ??= setTimeout(() => this.flushSoon(), LATER_MS).unref();
  }
}

import { nanoid } from "nanoid";
import { runOf } from "../protocol/ids.js";
import type { Letter } from "../protocol/mail.js";
import { Batch, mailArguments } from "./batches.js";
import { askArguments, postingsOf, reservationOf, toUsd } from "./ledger.js";
import type { Argument, Link, Script } from "./link.js";
import { INBOX, JOURNAL, readFrom } from "./log.js";
import { Bell } from "./notices.js";
import type { Wakes } from "./queue.js";
import { append, look, open, putBlobs, type Standing } from "./scripts/journal.js";
import { admit, reserve } from "./scripts/ledger.js";
import { type Cancellation, type Lease, LeaseLost, type Reservation, type ReservationRequest } from "./store.js";

export interface Hold {
  task: string;
  job: string;
  token: string;
}

export class JobLease implements Lease {
  readonly task: string;
  readonly job: string;
  readonly #token: string;
  readonly #link: Link;
  readonly #wakes: Wakes;
  readonly #lost = new AbortController();
  readonly #cancelled = new AbortController();
  readonly #waiters = new Set<Bell>();
  #letters = 0;

  constructor(link: Link, wakes: Wakes, { task, job, token }: Hold) {
    this.task = task;
    this.job = job;
    this.#token = token;
    this.#link = link;
    this.#wakes = wakes;
  }

  get lost(): AbortSignal {
    return this.#lost.signal;
  }

  get cancelled(): AbortSignal {
    return this.#cancelled.signal;
  }

  async open(from: number): ReturnType<Lease["open"]> {
    const [standing, page, held, copy] = await this.#fenced(open, [from]);
    const events = await readFrom(this.#link, this.task, JOURNAL, from, page);
    return { events, letters: this.#note(standing), heldUsd: toUsd(held), copy };
  }

  letters(from: number): Promise<Letter[]> {
    return readFrom(this.#link, this.task, INBOX, from);
  }

  /** Rejects with the signal's reason, or with `LeaseLost`. */
  async waitForMail(count: number, signal: AbortSignal): Promise<void> {
    const bell = new Bell();
    this.#waiters.add(bell);
    try {
      while (this.#letters <= count) {
        signal.throwIfAborted();
        this.lost.throwIfAborted();
        await bell.wait(signal);
      }
    } finally {
      this.#waiters.delete(bell);
    }
  }

  async append({ events, blobs, mail }: Parameters<Lease["append"]>[0]): Promise<{ letters: number }> {
    const seq = events[0]?.seq ?? 0;
    if (events.some((event, index) => event.task !== this.task || event.seq !== seq + index)) {
      throw new Error(`A write must hold consecutive events of ${this.task}.`);
    }
    const write = nanoid();
    const head = [write, Date.now(), JSON.stringify(events.flatMap(postingsOf)), seq, events.length];
    const texts = events.map((event) => JSON.stringify(event));
    const letters = mailArguments(runOf(this.task), mail);
    try {
      // Blobs mean nothing until an event names them, so those of a large write can go ahead of it.
      const batch = new Batch();
      for (const [id, content] of blobs) {
        if (batch.full) await this.#fenced(putBlobs, batch.take());
        batch.add(id, content);
      }
      const count = this.#note(await this.#fenced(append, [...head, ...texts, ...batch.take(), ...letters]));
      // The write stands whatever becomes of its wakes, which stay owed until they are made.
      await this.#wakes.after(write, mail).catch((error) => this.#link.report(runOf(this.task), error));
      return { letters: count };
    } catch (error) {
      this.#link.report(runOf(this.task), error);
      throw error;
    }
  }

  async reserve(ask: ReservationRequest): Promise<Reservation> {
    return reservationOf(await this.#write(reserve, askArguments(ask)));
  }

  async countChild(child: string): ReturnType<Lease["countChild"]> {
    const reply = await this.#write(admit, [child]);
    return reply.length === 0 ? undefined : { task: reply[0], cap: reply[1] };
  }

  /** Looks for mail, a cancellation or the loss of the lock. */
  refresh(): void {
    this.#fenced(look, []).then(
      (standing) => this.#note(standing),
      () => {},
    );
  }

  /** Nothing is written through it after this. */
  end(reason = new LeaseLost("The activation is over.")): void {
    this.#lost.abort(reason);
    for (const bell of this.#waiters) bell.ring();
  }

  #note([letters, task, reason = ""]: Standing): number {
    if (task) this.#cancelled.abort({ task, reason } satisfies Cancellation);
    this.#letters = Math.max(this.#letters, letters);
    for (const bell of this.#waiters) bell.ring();
    return letters;
  }

  #write<Reply>(script: Script<Reply>, args: Argument[]): Promise<Reply> {
    return this.#fenced(script, args).catch((error) => {
      this.#link.report(runOf(this.task), error);
      throw error;
    });
  }

  async #fenced<Reply>(script: Script<Reply>, args: Argument[]): Promise<Reply> {
    this.lost.throwIfAborted();
    try {
      return await this.#link.run(script, [this.task, this.job, this.#token, ...args]);
    } catch (error) {
      if (error instanceof LeaseLost) this.end(error);
      throw error;
    }
  }
}

// An activation's access to its task. Every script here starts with the fence, so a worker that lost the job cannot write.

import { nanoid } from "nanoid";
import type { MoneyCeilings } from "../protocol/fleet.js";
import { runOf } from "../protocol/ids.js";
import type { Letter } from "../protocol/mail.js";
import { fieldsOf } from "./blobs.js";
import { type Argument, type Connection, type Script, script } from "./connection.js";
import { countChild, LEDGER, postingsOf, reservationOf, reserve, reserveArguments, toUsd } from "./ledger.js";
import { INBOX, JOURNAL, READING, readFrom, type SeriesPage } from "./log.js";
import { BASICS, Batch, FENCE, mailArguments, NO_TIP, type Tip, WRITING } from "./lua.js";
import { Wakeup } from "./pubsub.js";
import type { TaskJob, TaskQueue } from "./queue.js";
import { SPENDING } from "./spending.js";
import {
  type Cancellation,
  type Lease,
  LeaseLost,
  type Reservation,
  type ReservationRequest,
  Rewound,
} from "./store.js";

/** The inbox's length, the log's tip, and the cancellation that binds the task, if one does. */
type TaskStatus = [letters: number, tip: Tip, cancelledTask?: string, reason?: string];

const readStatus = script<TaskStatus>(`${BASICS}${FENCE}
return status()
`);

const open = script<[TaskStatus, SeriesPage, held: number, copy: string]>(`${BASICS}${FENCE}${READING}${LEDGER}
return { status(), readSeries(task .. '#', tonumber(take())), total(task, 'ownUsd'), call('HGET', runKey, 'copy') }
`);

const putBlobs = script<null>(`${BASICS}${FENCE}${WRITING}
takeBlobs()
`);

/** The one atomic write: blobs, events, mail and their cost. A repeat is recognised by its first event, or else by its id. */
const append = script<TaskStatus>(`${BASICS}${FENCE}${WRITING}${LEDGER}${SPENDING}
local write, at, postings = take(), take(), cjson.decode(take())
local seq, events = tonumber(take()), tonumber(take())
local journal = task .. '#'
if events == 0 then
  if call('SADD', keys.writes, write) == 0 then return status() end
elseif seq ~= count(journal) then
  if seq + events <= count(journal) and call('HGET', keys.entries, journal .. seq) == ARGV[taken + 1] then
    return status()
  end
  return redis.error_reply('ERR event ' .. seq .. ' does not follow the ' .. count(journal) .. ' events of ' .. task)
end

local first = taken
taken = taken + events
takeBlobs()
for index = 1, events do push(journal, ARGV[first + index]) end
takeMail(write, at)
book(postings)
fleet.book(postings, at)
call('PUBLISH', logChannel .. run, '')
return status()
`);

/** How much of a run's log a worker has seen. Whatever it remembers of the run holds only while Redis has that much. */
export class Progress {
  readonly id = nanoid(8);
  tip = NO_TIP;
  /** Redis no longer has the tip. */
  rewound = false;
}

/** What the leases of one worker share. */
export interface LeaseServices {
  connection: Connection;
  queue: TaskQueue;
  maxUsd: MoneyCeilings;
  progressIn(run: string): Progress;
  hasTooManySlots(run: string): Promise<boolean>;
}

export class JobLease implements Lease {
  readonly task: string;
  readonly job: string;
  readonly #token: string;
  readonly #services: LeaseServices;
  readonly #connection: Connection;
  readonly #lost = new AbortController();
  readonly #cancelled = new AbortController();
  readonly #waiters = new Set<Wakeup>();
  #progress: Progress;
  #opened = false;
  #letters = 0;
  #refreshed: Promise<unknown> = Promise.resolve();

  constructor(services: LeaseServices, { task, id, token }: TaskJob) {
    this.#services = services;
    this.#progress = services.progressIn(runOf(task));
    this.task = task;
    this.job = id;
    this.#token = token;
    this.#connection = services.connection;
  }

  get lost(): AbortSignal {
    return this.#lost.signal;
  }

  get cancelled(): AbortSignal {
    return this.#cancelled.signal;
  }

  async open(from: number): ReturnType<Lease["open"]> {
    const [status, page, held, copy] = await this.#send(open, [from]).catch((error: unknown) => {
      if (!(error instanceof Rewound) || this.#opened) throw this.#endOn(error);
      // This activation has read nothing yet, so it can start from what Redis has now.
      this.#progress = this.#services.progressIn(runOf(this.task));
      return this.#fenced(open, [from]);
    });
    this.#opened = true;
    const events = await readFrom(this.#connection, this.task, JOURNAL, from, page);
    return { events, letters: this.#update(status), heldUsd: toUsd(held), copy: `${copy} ${this.#progress.id}` };
  }

  letters(from: number): Promise<Letter[]> {
    return readFrom(this.#connection, this.task, INBOX, from);
  }

  async knownLetters(): Promise<number> {
    await this.#refreshed;
    return this.#letters;
  }

  shouldYield(): Promise<boolean> {
    return this.#services.hasTooManySlots(runOf(this.task));
  }

  /** Rejects with the signal's reason, or with `LeaseLost`. */
  async waitForMail(count: number, signal: AbortSignal): Promise<void> {
    const wakeup = new Wakeup();
    this.#waiters.add(wakeup);
    try {
      while (this.#letters <= count) {
        signal.throwIfAborted();
        this.lost.throwIfAborted();
        await wakeup.wait(signal);
      }
    } finally {
      this.#waiters.delete(wakeup);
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
      for (const field of [...blobs].flatMap((blob) => fieldsOf(...blob))) {
        if (batch.full) await this.#fenced(putBlobs, batch.take());
        batch.add(...field);
      }
      const count = this.#update(await this.#fenced(append, [...head, ...texts, ...batch.take(), ...letters]));
      // The write stands even if waking fails: its wakes stay pending in Redis, and any worker sends them later.
      await this.#services.queue
        .wakeRecipients(write, mail)
        .catch((error) => this.#connection.alertIfFull(runOf(this.task), error));
      return { letters: count };
    } catch (error) {
      this.#connection.alertIfFull(runOf(this.task), error);
      throw error;
    }
  }

  async reserve(request: ReservationRequest): Promise<Reservation> {
    return reservationOf(await this.#write(reserve, reserveArguments(request, this.#services.maxUsd)));
  }

  async countChild(child: string): ReturnType<Lease["countChild"]> {
    const reply = await this.#write(countChild, [child]);
    return reply.length === 0 ? undefined : { task: reply[0], cap: reply[1] };
  }

  /** Checks for mail, a cancellation or the loss of the lock. */
  refresh(): void {
    this.#refreshed = this.#send(readStatus, []).then(
      (status) => this.#update(status),
      (error) => this.#opened && this.#endOn(error),
    );
  }

  /** Nothing is written through it after this. */
  end(reason = new LeaseLost("The activation is over.")): void {
    this.#lost.abort(reason);
    for (const wakeup of this.#waiters) wakeup.notify();
  }

  #update([letters, tip, task, reason = ""]: TaskStatus): number {
    if (tip[0] > this.#progress.tip[0] && !this.#progress.rewound) this.#progress.tip = tip;
    if (task) this.#cancelled.abort({ task, reason } satisfies Cancellation);
    this.#letters = Math.max(this.#letters, letters);
    for (const wakeup of this.#waiters) wakeup.notify();
    return letters;
  }

  #write<Reply>(script: Script<Reply>, args: Argument[]): Promise<Reply> {
    return this.#fenced(script, args).catch((error) => {
      this.#connection.alertIfFull(runOf(this.task), error);
      throw error;
    });
  }

  #fenced<Reply>(script: Script<Reply>, args: Argument[]): Promise<Reply> {
    return this.#send(script, args).catch((error: unknown) => {
      throw this.#endOn(error);
    });
  }

  async #send<Reply>(script: Script<Reply>, args: Argument[]): Promise<Reply> {
    this.lost.throwIfAborted();
    const progress = this.#progress;
    try {
      return await this.#connection.run(script, [this.task, this.job, this.#token, ...progress.tip, ...args]);
    } catch (error) {
      if (error instanceof Rewound) progress.rewound = true;
      throw error;
    }
  }

  /** Ends the lease if the error means that it is lost. Gives the error to throw. */
  #endOn(error: unknown): unknown {
    const cause = error instanceof Rewound ? new LeaseLost(error.message) : error;
    if (cause instanceof LeaseLost) this.end(cause);
    return cause;
  }
}

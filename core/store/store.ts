// Where the orchestrator and the workers meet.
import type { Blobs } from "../protocol/checkpoint.js";
import type { Event, LogEntry } from "../protocol/events.js";
import type { MoneyCeilings, WorkerProfile } from "../protocol/fleet.js";
import type { Envelope, Letter } from "../protocol/mail.js";
import type { Run } from "../protocol/run.js";

export interface Store {
  /** Stores the run and posts the root its `start`. */
  create(run: Run, blobs: Blobs): Promise<void>;
  /** Puts an archived run back, with its journals, inboxes and ledger. Only a `replacement` displaces a run that is there. */
  restore(
    run: Run,
    log: LogEntry[],
    blobs: AsyncIterable<[id: string, content: Buffer]>,
    replacement?: Replacement,
  ): Promise<void>;
  /** Validated. Undefined once the run has left Redis. */
  run(id: string): Promise<Run | undefined>;
  /**
   * The run's log after its first `skip` entries, as it grows. Each page reaches the end that the log had, so none ends
   * inside a write, and the first comes at once, even if empty. It outlasts a restart of Redis, throws `Rewound` if that
   * loses entries, and ends with the signal.
   */
  follow(run: string, skip: number, signal: AbortSignal): AsyncIterable<LogPage>;
  /** Removes all of the run, timers included, unless its log has more than `length` entries. Says whether it did. */
  remove(run: string, length: number): Promise<boolean>;
  /** For a run that stays in Redis with its first `length` entries archived: unless it grows, it is removed in a week. */
  release(run: string, length: number): Promise<void>;
  /** A second archive takes the run over, so its removal leaves a record for the first. */
  markFetched(run: string): Promise<void>;
  /** How many entries such a run had when it was removed. Otherwise 0. */
  fetchedLength(run: string): Promise<number>;
  /** The ids of the runs that are in Redis. */
  runs(): Promise<string[]>;
  /** In dollars, by all of the run's tasks. */
  spentBy(run: string): Promise<number>;
  /** Shows the run as hosted for as long as this store is connected. */
  announceHost(run: string): void;
  /** Whether a host of the run is connected, and how many processes follow its log, the host among them. */
  followers(run: string): Promise<{ hosted: boolean; count: number }>;

  /** Rejects if it is missing, or if its content does not have that id. */
  blob(run: string, id: string): Promise<Buffer>;
  /** Like `blob`, for one that may be missing. */
  findBlob(run: string, id: string): Promise<Buffer | undefined>;
  /** Another task's events. */
  journal(task: string): Promise<Event[]>;
  /** Another task's inbox, from letter `from` on. */
  letters(task: string, from: number): Promise<Letter[]>;
  /** How many events a task has: none, once its run has left Redis. */
  journalLength(task: string): Promise<number>;

  /** Delivers mail from outside any task, and wakes its recipient. False if the run has left Redis. */
  post(envelope: Envelope): Promise<boolean>;
  /** Makes sure that the task is activated after this call, or after `at`. A needless wake is harmless. */
  wake(task: string, at?: number): Promise<void>;
  /** Stops the task and all beneath it: at once where they are active, and as they wake otherwise. Wakes the task. */
  cancel(task: string, reason: string): Promise<void>;
  /** Lifts the cancellations of the task and of all beneath it. */
  clearCancellation(task: string): Promise<void>;
  /** Tells every caller on a model account to wait. */
  coolDown(account: string, until: number): Promise<void>;

  /** Sends a pack of the base for remote workers, unless it is there already. */
  sendPack(run: string, name: string, file: string): Promise<void>;
  /** Writes that pack to `file`, whole or not at all. */
  fetchPack(name: string, file: string): Promise<void>;

  /** Runs activations until closed. If `activate` rejects, the task is activated again later. */
  serve(options: ServeOptions, activate: (lease: Lease) => Promise<void>): Promise<Serving>;
  /** How many workers are listening. With a name: whether that one is still connected, as 1 or 0. */
  workers(name?: string): Promise<number>;
  fleet(): Promise<Fleet>;
  /** Whether Redis is connected and took the last write that was tried. */
  readonly reachable: boolean;
  /** Frees the jobs that dead processes hold, without waiting for their locks. Only for a private server. */
  reclaim(): Promise<void>;
  /** Calls back when the run is stuck: Redis is full or gone, or a task keeps failing to start. Returns a way to unsubscribe. */
  onAlert(run: string, listener: (message: string) => void): () => void;
  close(): Promise<void>;
}

/** It takes the old run's place in one step, so that Redis has a whole run at every moment. */
export interface Replacement {
  /** The tasks to wake. */
  wake: string[];
}

export interface LogPage {
  entries: LogEntry[];
  /** The ids of the blobs that were stored with them. */
  blobs: string[];
}

export interface Fleet {
  /** Oldest first. */
  workers: FleetWorker[];
  /** How many tasks wait for a slot. */
  queued: number;
  /** What all runs have spent since midnight UTC. */
  usdToday: number;
  shareOf(run: string): Share;
}

export interface FleetWorker extends WorkerProfile {
  /** How many of its slots are in use. */
  busy: number;
}

export interface Share {
  /** How many slots the run holds. */
  slots: number;
  /** How many of its tasks wait for one. */
  queued: number;
  /** If any do: how many other runs get a slot first. */
  ahead?: number;
}

export interface ServeOptions extends Partial<Pick<WorkerProfile, "version" | "sandbox" | "maxUsd">> {
  name: string;
  concurrency: number;
  leaseMs: number;
  onError(error: Error): void;
}

export interface Serving {
  /** Takes no more jobs, and resolves when the activations under way have returned. */
  close(): Promise<void>;
}

export interface Cancellation {
  task: string;
  reason: string;
}

/** One activation's exclusive right to a task. Every write first checks that it still has the job's lock, or throws `LeaseLost`. */
export interface Lease {
  readonly task: string;
  /** Aborts when the lock is known to be lost. */
  readonly lost: AbortSignal;
  /** Aborts, with a `Cancellation` as its reason, when this task or one above it is cancelled. `open` brings it up to date. */
  readonly cancelled: AbortSignal;

  /**
   * The journal from event `from` on, the inbox's length, and what an earlier activation reserved and never settled.
   * `copy` changes whenever the run is restored or rewound, and what a worker remembers of an earlier copy may not be in this one.
   */
  open(from: number): Promise<{ events: Event[]; letters: number; heldUsd: number; copy: string }>;
  /** The inbox from letter `from` on. */
  letters(from: number): Promise<Letter[]>;
  /** The inbox's length, with all mail that has been announced. It takes no round trip unless some has just come. */
  knownLetters(): Promise<number>;
  /** Whether the task's run holds more than its share of the slots, while another waits for one. */
  shouldYield(): Promise<boolean>;
  /** Resolves once the inbox holds more than `count` letters. */
  waitForMail(count: number, signal: AbortSignal): Promise<void>;

  /**
   * One atomic write, harmless if it is repeated, after which it wakes the mail's recipients. The ledger follows from
   * the events: `turn.started` sets the task's limits, and `model.responded` and `model.failed` settle its reservation.
   */
  append(write: { events: Event[]; blobs: Blobs; mail: Envelope[] }): Promise<{ letters: number }>;
  /** Reserves a call's worst case with this task and all above it. A task holds one reservation at a time. */
  reserve(request: ReservationRequest): Promise<Reservation>;
  /** Counts a child against the cap of this task and all above it, once. Returns the cap that it would exceed. */
  countChild(child: string): Promise<{ task: string; cap: number } | undefined>;
}

export interface ReservationRequest {
  /** The provider account, for its cool-down. */
  account: string;
  inputUsd: number;
  usdPerOutputToken: number;
  minTokens: number;
  maxTokens: number;
  /** It may have up to `tokens` in place of `maxTokens`, while that holds no more than `share` of the free money. */
  stretch?: { tokens: number; share: number };
  /** Whether it counts as a step. It does so while it is held, and for good once a `model.responded` settles it. */
  step: boolean;
}

/** `usdLeft` and `stepsLeft` are what the tightest limits leave unspent before this call. Absent: there is no limit. */
export type Reservation =
  | { kind: "granted"; maxTokens: number; usd: number; usdLeft?: number; stepsLeft?: number }
  /** That task's limit is too low for it, even if all other reservations are released. */
  | { kind: "spent"; of: "usd" | "steps"; task: string; limit: number }
  /** Likewise, a ceiling of the worker is. */
  | { kind: "ceiling"; of: keyof MoneyCeilings; limit: number }
  /** Only other tasks' reservations stand in the way. */
  | { kind: "crowded" }
  | { kind: "cooling"; until: number };

/** The job has moved on to another activation, or the run has left Redis. */
export class LeaseLost extends Error {
  override readonly name = "LeaseLost";
}

/** Redis has lost entries of a run's log that it once held, as when it comes back from a snapshot. */
export class Rewound extends Error {
  override readonly name = "Rewound";

  constructor() {
    super("Redis has lost the run's latest steps.");
  }
}

/** What Redis holds of a run is not what Cordon would have written. */
export class StoreDamaged extends Error {
  override readonly name = "StoreDamaged";
}

/** Redis refuses to write. The message names the cause and the fix. */
export class StoreFull extends Error {
  override readonly name = "StoreFull";
}

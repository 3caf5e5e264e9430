// Turns each job from the queue into an activation with a lease.
import { LRUCache } from "lru-cache";
import type { WorkerProfile } from "../protocol/fleet.js";
import { isWithin, runOf } from "../protocol/ids.js";
import { messageOf } from "../util/errors.js";
import { oneLine } from "../util/text.js";
import { type Connection, infoField } from "./connection.js";
import { profileChannel } from "./fleet.js";
import { runKey } from "./keys.js";
import { JobLease, type LeaseServices, Progress } from "./lease.js";
import type { PubSub, Subscription } from "./pubsub.js";
import { JobWorker, RETRY_MS, type TaskJob, type TaskQueue } from "./queue.js";
import { removeReleased } from "./runs.js";
import { Shares } from "./shares.js";
import { type Lease, LeaseLost, type ServeOptions, type Serving, StoreFull } from "./store.js";

/** After this many failed activations of a task, those who wait for its run are told why it is stuck. */
const ATTEMPTS_BEFORE_ALERT = 5;

/** How often a worker whose slots are full looks whether they are fairly shared. */
const SHARES_MS = 1000;

const evictedLocks = ({ address }: Connection) =>
  new StoreFull(
    `Redis at ${address.shown} is out of memory, and evicts the locks of tasks. Raise its maxmemory or free some.`,
  );

interface Services {
  connection: Connection;
  pubSub: PubSub;
  queue: TaskQueue;
}

export class QueueConsumer implements Serving {
  readonly #services: Services;
  readonly #leaseServices: LeaseServices;
  readonly #options: ServeOptions;
  readonly #activate: (lease: Lease) => Promise<void>;
  readonly #active = new Map<string, { lease: JobLease; returned: Promise<unknown> }>();
  readonly #progress = new LRUCache<string, Progress>({ max: 1000 });
  readonly #worker: JobWorker;
  readonly #taskMessages: Subscription;
  /** These two carry no messages. Others count their subscribers to learn who takes jobs, and who is alive. */
  readonly #takingJobs: Subscription;
  readonly #alive: Subscription;
  readonly #profile: WorkerProfile;
  #shownProfile: Subscription;
  readonly #timers: NodeJS.Timeout[];
  /** As they were a moment ago. Absent while this worker has a free slot. */
  #shares?: Shares;
  /** How many keys Redis had evicted when it was last asked. */
  #evicted = Number.POSITIVE_INFINITY;
  #lastError?: { message: string; at: number };

  constructor(services: Services, options: ServeOptions, activate: (lease: Lease) => Promise<void>) {
    const { connection, pubSub, queue } = services;
    const { name, version, sandbox, concurrency, leaseMs, maxUsd = {} } = options;
    connection.outlastsOutages = true;
    connection.heartbeat.on("outage", (message) => this.#reportError(new Error(message)));
    this.#services = services;
    this.#leaseServices = {
      ...{ connection, queue, maxUsd },
      progressIn: (run) => this.#progressIn(run),
      hasTooManySlots: (run) => this.#hasTooManySlots(run),
    };
    this.#options = options;
    this.#activate = activate;
    this.#taskMessages = pubSub.listen(connection.channels.tasks, (message) => this.#refreshLeases(message));
    this.#takingJobs = pubSub.listen(connection.channels.workers, () => {});
    this.#alive = pubSub.listen(connection.channels.worker + name, () => {});
    this.#profile = { name, version, sandbox, startedAt: Date.now(), slots: concurrency, maxUsd, draining: false };
    this.#shownProfile = pubSub.listen(profileChannel(connection, this.#profile), () => {});
    this.#worker = new JobWorker(connection, {
      ...{ name, concurrency, leaseMs },
      handle: (job) => this.#handle(job),
      onLockLost: () => this.#refreshLeases(),
      onError: (error) => this.#reportError(error),
    });
    this.#timers = [
      setInterval(() => this.#maintain(), leaseMs).unref(),
      setInterval(() => this.#readShares(), SHARES_MS).unref(),
    ];
    this.#maintain();
  }

  get ready(): Promise<unknown> {
    const subscriptions = [this.#taskMessages, this.#takingJobs, this.#alive, this.#shownProfile];
    return Promise.all([...subscriptions.map(({ ready }) => ready), this.#hasEvicted()]);
  }

  get jobs(): string[] {
    return [...this.#active.values()].map(({ lease }) => lease.job);
  }

  async close(): Promise<void> {
    this.#takingJobs.stop();
    for (const timer of this.#timers) clearInterval(timer);
    const { connection, pubSub } = this.#services;
    this.#shownProfile.stop();
    this.#shownProfile = pubSub.listen(profileChannel(connection, { ...this.#profile, draining: true }), () => {});
    const closed = connection.call(() => this.#worker.close()).catch(() => {});
    await Promise.all([...this.#active.values()].map(({ returned }) => returned));
    // Without Redis the jobs cannot be finished, and will stall instead.
    await connection.whileConnected(closed);
    this.#taskMessages.stop();
    this.#alive.stop();
    this.#shownProfile.stop();
  }

  /** Stops without waiting for anything. The jobs under way stall, as after a crash. */
  abandon(): void {
    for (const timer of this.#timers) clearInterval(timer);
    for (const { lease } of this.#active.values()) lease.end(new LeaseLost("The store was closed."));
    this.#worker.close(true).catch(() => {});
  }

  async #handle(job: TaskJob): Promise<{ retryInMs: number } | undefined> {
    try {
      await (job.activates ? this.#runActivation(job) : this.#services.queue.wake(job.task));
      return undefined;
    } catch (error) {
      return this.#planRetry(job, error);
    }
  }

  async #runActivation(job: TaskJob): Promise<void> {
    const { task } = job;
    const lease = new JobLease(this.#leaseServices, job);
    // A stalled job can come back to the process in which its last activation is still running.
    const earlier = this.#active.get(task);
    earlier?.lease.end(new LeaseLost("The task was activated again."));
    const activation = Promise.resolve(earlier?.returned).then(() => this.#activate(lease));
    this.#active.set(task, { lease, returned: activation.catch(() => {}) });
    try {
      await activation;
      // A job whose lock was lost must not be marked as complete.
      lease.lost.throwIfAborted();
    } finally {
      lease.end();
      if (this.#active.get(task)?.lease === lease) this.#active.delete(task);
    }
  }

  #progressIn(run: string): Progress {
    const known = this.#progress.get(run);
    const progress = known && !known.rewound ? known : new Progress();
    this.#progress.set(run, progress);
    return progress;
  }

  async #readShares(): Promise<void> {
    const { connection } = this.#services;
    const isFull = this.#active.size >= this.#options.concurrency && connection.heartbeat.healthy;
    this.#shares = isFull ? await Shares.read(connection).catch(() => undefined) : undefined;
  }

  /** Only a run that had too many a moment ago asks Redis again, so an ordinary step takes no round trip for it. */
  async #hasTooManySlots(run: string): Promise<boolean> {
    if (this.#shares?.hasTooMany(run)) await this.#readShares();
    return this.#shares?.hasTooMany(run) ?? false;
  }

  /** Whether Redis has evicted keys since the last call. */
  async #hasEvicted(): Promise<boolean> {
    const info = await this.#services.connection.call((redis) => redis.info("stats")).catch(() => "");
    const before = this.#evicted;
    this.#evicted = Number(infoField(info, "evicted_keys") ?? before);
    return this.#evicted > before;
  }

  /** A job is retried, with growing delays, for as long as its run is in Redis. */
  async #planRetry({ task, attempts }: TaskJob, cause: unknown): Promise<{ retryInMs: number } | undefined> {
    const { connection } = this.#services;
    const exists = await connection.call((redis) => redis.exists(runKey(runOf(task)))).catch(() => 1);
    if (!exists) return undefined;
    // Under a `volatile-*` policy, a full Redis evicts the jobs' locks before it refuses any write.
    const evicted = cause instanceof LeaseLost && (await this.#hasEvicted());
    const error = evicted ? evictedLocks(connection) : cause;
    if (evicted) connection.alertIfFull(runOf(task), error);
    this.#reportError(error);
    if (attempts >= ATTEMPTS_BEFORE_ALERT && !(error instanceof LeaseLost || error instanceof StoreFull)) {
      connection.alert(runOf(task), `Workers keep failing to run ${task}: ${oneLine(messageOf(error), 500)}`);
    }
    const first = error instanceof StoreFull ? RETRY_MS.whenFull : RETRY_MS.first;
    return { retryInMs: Math.min(first * 2 ** (attempts - 1), RETRY_MS.longest) };
  }

  /** Refreshes the leases that a message concerns. Without a message, it refreshes all. */
  #refreshLeases(message?: string): void {
    const [kind, task = ""] = message?.split(" ") ?? [];
    if (kind === "mail") this.#active.get(task)?.lease.refresh();
    else for (const { lease } of this.#active.values()) if (!kind || isWithin(lease.task, task)) lease.refresh();
  }

  #maintain(): void {
    const { connection, queue } = this.#services;
    if (connection.redis.status !== "ready") return;
    const jobs = [this.#worker.restartStallCheck(), queue.sendPendingWakes(), removeReleased(connection)];
    Promise.all(jobs).catch((error) => this.#reportError(error));
  }

  /** An outage repeats its error many times a second, so repeats are reported only now and then. */
  #reportError(cause: unknown): void {
    const { connection } = this.#services;
    if (connection.closed || cause instanceof LeaseLost) return;
    const error = connection.explain(cause);
    if (!(cause instanceof StoreFull)) connection.alertIfFull("*", error);
    const last = this.#lastError;
    if (last?.message === error.message && Date.now() - last.at < RETRY_MS.longest) return;
    this.#lastError = { message: error.message, at: Date.now() };
    this.#options.onError(error);
  }
}

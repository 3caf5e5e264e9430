// Turns each job from the queue into an activation with a lease.
import { LRUCache } from "lru-cache";
import { isWithin, runOf } from "../protocol/ids.js";
import { messageOf } from "../util/errors.js";
import { oneLine } from "../util/text.js";
import { type Connection, infoField } from "./connection.js";
import { runKey } from "./keys.js";
import { JobLease, Progress } from "./lease.js";
import type { PubSub, Subscription } from "./pubsub.js";
import { JobWorker, RETRY_MS, type TaskJob, type TaskQueue } from "./queue.js";
import { removeReleased } from "./runs.js";
import { type Lease, LeaseLost, type ServeOptions, type Serving, StoreFull } from "./store.js";

/** After this many failed activations of a task, those who wait for its run are told why it is stuck. */
const ATTEMPTS_BEFORE_ALERT = 5;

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
  readonly #options: ServeOptions;
  readonly #activate: (lease: Lease) => Promise<void>;
  readonly #active = new Map<string, { lease: JobLease; returned: Promise<unknown> }>();
  readonly #progress = new LRUCache<string, Progress>({ max: 1000 });
  readonly #worker: JobWorker;
  readonly #taskMessages: Subscription;
  /** These two carry no messages. Others count their subscribers to learn who takes jobs, and who is alive. */
  readonly #takingJobs: Subscription;
  readonly #alive: Subscription;
  readonly #maintenance: NodeJS.Timeout;
  /** How many keys Redis had evicted when it was last asked. */
  #evicted = Number.POSITIVE_INFINITY;
  #lastError?: { message: string; at: number };

  constructor(services: Services, options: ServeOptions, activate: (lease: Lease) => Promise<void>) {
    const { connection, pubSub } = services;
    connection.outlastsOutages = true;
    connection.heartbeat.on("outage", (message) => this.#reportError(new Error(message)));
    this.#services = services;
    this.#options = options;
    this.#activate = activate;
    this.#taskMessages = pubSub.listen(connection.channels.tasks, (message) => this.#refreshLeases(message));
    this.#takingJobs = pubSub.listen(connection.channels.workers, () => {});
    this.#alive = pubSub.listen(connection.channels.worker + options.name, () => {});
    this.#worker = new JobWorker(connection, {
      concurrency: options.concurrency,
      leaseMs: options.leaseMs,
      handle: (job) => this.#handle(job),
      onLockLost: () => this.#refreshLeases(),
      onError: (error) => this.#reportError(error),
    });
    this.#maintenance = setInterval(() => this.#maintain(), options.leaseMs).unref();
    this.#maintain();
  }

  get ready(): Promise<unknown> {
    return Promise.all([this.#taskMessages.ready, this.#takingJobs.ready, this.#alive.ready, this.#hasEvicted()]);
  }

  get jobs(): string[] {
    return [...this.#active.values()].map(({ lease }) => lease.job);
  }

  async close(): Promise<void> {
    this.#takingJobs.stop();
    clearInterval(this.#maintenance);
    const { connection } = this.#services;
    const closed = connection.call(() => this.#worker.close()).catch(() => {});
    await Promise.all([...this.#active.values()].map(({ returned }) => returned));
    // Without Redis the jobs cannot be finished, and will stall instead.
    await connection.whileConnected(closed);
    this.#taskMessages.stop();
    this.#alive.stop();
  }

  /** Stops without waiting for anything. The jobs under way stall, as after a crash. */
  abandon(): void {
    clearInterval(this.#maintenance);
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
    const lease = new JobLease(this.#services.connection, this.#services.queue, job, () =>
      this.#progressIn(runOf(task)),
    );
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

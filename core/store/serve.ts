// Taking jobs from the queue and turning each into an activation with a lease.
import { setTimeout as sleep } from "node:timers/promises";
import { DelayedError, type Job, Worker } from "bullmq";
import * as z from "zod";
import { isWithin, runOf, TaskId } from "../protocol/ids.js";
import { messageOf } from "../util/errors.js";
import { oneLine } from "../util/text.js";
import { QUEUE, runKey } from "./keys.js";
import { JobLease } from "./lease.js";
import type { Link } from "./link.js";
import type { Notices, Subscription } from "./notices.js";
import type { Wakes } from "./queue.js";
import { removeReleased } from "./runs.js";
import { type Lease, LeaseLost, type ServeOptions, type Serving, StoreFull } from "./store.js";

const JobData = z.strictObject({ task: TaskId });

const RETRY_MS = { first: 250, whenFull: 1000, longest: 10_000 };

/** After this many, those who wait for the run are told why it stands still. */
const MOST_QUIET_REJECTIONS = 5;

/** When Redis refuses to hand out a job, as it does while it is full, BullMQ asks again at once. */
class PatientWorker extends Worker {
  protected override async moveToActive(token: string, name?: string) {
    try {
      return await super.moveToActive(token, name);
    } catch (error) {
      if (!this.closing) await sleep(RETRY_MS.whenFull);
      throw error;
    }
  }
}

export interface Parts {
  link: Link;
  notices: Notices;
  wakes: Wakes;
}

export class Server implements Serving {
  readonly #parts: Parts;
  readonly #options: ServeOptions;
  readonly #activate: (lease: Lease) => Promise<void>;
  readonly #active = new Map<string, { lease: JobLease; returned: Promise<unknown> }>();
  readonly #worker: Worker;
  readonly #news: Subscription;
  readonly #presence: Subscription;
  readonly #life: Subscription;
  readonly #chores: NodeJS.Timeout;
  #hadError = false;
  #lastError?: { message: string; at: number };

  constructor(parts: Parts, options: ServeOptions, activate: (lease: Lease) => Promise<void>) {
    const { link, notices } = parts;
    this.#parts = parts;
    this.#options = options;
    this.#activate = activate;
    this.#news = notices.listen(link.channels.news, (message) => this.#hear(message));
    this.#presence = notices.listen(link.channels.workers, () => {});
    this.#life = notices.listen(link.channels.worker + options.name, () => {});
    this.#worker = new PatientWorker(QUEUE.name, (job, token = "") => this.#process(job, token), {
      connection: link.redis,
      prefix: QUEUE.prefix,
      concurrency: options.concurrency,
      lockDuration: options.leaseMs,
      stalledInterval: options.leaseMs,
      // The worker counts a task's crashes in its journal, and can say why it gives up.
      maxStalledCount: Number.MAX_SAFE_INTEGER,
      runRetryDelay: RETRY_MS.first,
      removeOnComplete: { count: 0 },
      removeOnFail: { count: 0 },
    });
    this.#worker.on("error", (error) => {
      this.#hadError = true;
      // A lost lock is the activation's to tell of.
      if (!/could not renew lock|Missing lock|Lock mismatch/.test(error.message)) this.#complain(error);
    });
    this.#worker.on("lockRenewalFailed", () => this.#hear());
    this.#chores = setInterval(() => this.#doChores(), options.leaseMs).unref();
    this.#doChores();
  }

  get ready(): Promise<unknown> {
    return Promise.all([this.#news.ready, this.#presence.ready, this.#life.ready]);
  }

  get jobs(): string[] {
    return [...this.#active.values()].map(({ lease }) => lease.job);
  }

  async close(): Promise<void> {
    this.#presence.stop();
    clearInterval(this.#chores);
    const { link } = this.#parts;
    const closed = link.call(() => this.#worker.close()).catch(() => {});
    await Promise.all([...this.#active.values()].map(({ returned }) => returned));
    // Without Redis the jobs cannot be finished, and will stall instead.
    await link.whileConnected(closed);
    this.#news.stop();
    this.#life.stop();
  }

  /** Stops without waiting for anything. The jobs under way stall, as after a crash. */
  abandon(): void {
    clearInterval(this.#chores);
    for (const { lease } of this.#active.values()) lease.end(new LeaseLost("The store was closed."));
    this.#worker.close(true).catch(() => {});
  }

  async #process(job: Job, token: string): Promise<void> {
    const task = JobData.safeParse(job.data).data?.task;
    if (!task || !job.id) return this.#complain(new Error(`Dropped the job ${job.id}, which names no task.`));
    try {
      // Only the job that holds the task's deduplication key is an activation. Any other, a timer too, is a wake.
      if (job.deduplicationId === task) await this.#hold(task, job.id, token);
      else await this.#parts.wakes.now(task);
    } catch (error) {
      await this.#retry(job, token, task, error);
    }
  }

  async #hold(task: string, job: string, token: string): Promise<void> {
    const lease = new JobLease(this.#parts.link, this.#parts.wakes, { task, job, token });
    // A stalled job can come back to the process in which its last activation is still running.
    const earlier = this.#active.get(task);
    earlier?.lease.end(new LeaseLost("The task was activated again."));
    const activation = Promise.resolve(earlier?.returned).then(() => this.#activate(lease));
    this.#active.set(task, { lease, returned: activation.catch(() => {}) });
    try {
      await activation;
      // The job is no longer ours to complete.
      lease.lost.throwIfAborted();
    } finally {
      lease.end();
      if (this.#active.get(task)?.lease === lease) this.#active.delete(task);
    }
  }

  /** The job never fails, which would drop its wake. It is put off, and if that cannot be done it is left to stall. */
  async #retry(job: Job, token: string, task: string, error: unknown): Promise<void> {
    const { link } = this.#parts;
    const exists = await link.call((redis) => redis.exists(runKey(runOf(task)))).catch(() => 1);
    if (!exists) return;
    this.#complain(error);
    const rejections = job.attemptsStarted - job.stalledCounter;
    if (rejections >= MOST_QUIET_REJECTIONS && !(error instanceof LeaseLost || error instanceof StoreFull)) {
      link.alert(runOf(task), `Workers keep failing to take up ${task}: ${oneLine(messageOf(error), 500)}`);
    }
    const first = error instanceof StoreFull ? RETRY_MS.whenFull : RETRY_MS.first;
    const delay = Math.min(first * 2 ** (rejections - 1), RETRY_MS.longest);
    await link.call(() => job.moveToDelayed(Date.now() + delay, token)).catch(() => {});
    throw new DelayedError();
  }

  #hear(message?: string): void {
    const [kind, task = ""] = message?.split(" ") ?? [];
    if (kind === "mail") this.#active.get(task)?.lease.refresh();
    else for (const { lease } of this.#active.values()) if (!kind || isWithin(lease.task, task)) lease.refresh();
  }

  #doChores(): void {
    const { link, wakes } = this.#parts;
    if (link.redis.status !== "ready") return;
    // BullMQ's search for stalled jobs ends for good when Redis refuses it once.
    const stallCheck = this.#hadError && this.#worker.startStalledCheckTimer();
    this.#hadError = false;
    Promise.all([stallCheck, wakes.payDebts(), removeReleased(link)]).catch((error) => this.#complain(error));
  }

  /** An outage repeats its error many times a second, and once in a while is enough. */
  #complain(cause: unknown): void {
    const { link } = this.#parts;
    if (link.closed || cause instanceof LeaseLost) return;
    const error = link.explain(cause);
    if (!(cause instanceof StoreFull)) link.report("*", error);
    const last = this.#lastError;
    if (last?.message === error.message && Date.now() - last.at < RETRY_MS.longest) return;
    this.#lastError = { message: error.message, at: Date.now() };
    this.#options.onError(error);
  }
}

// The task queue. A task has at most one job, and at most one more to follow it while it is active.
//
// Only this file and shares.ts know BullMQ. They rely on its private keys, error messages and protected methods, so
// package.json pins the exact version. Check both against BullMQ's source before changing that.
import { setTimeout as sleep } from "node:timers/promises";
import { DelayedError, type Job, type JobsOptions, Queue, Worker } from "bullmq";
import * as z from "zod";
import { runOf, TaskId } from "../protocol/ids.js";
import type { Mail } from "../protocol/mail.js";
import { type Connection, script } from "./connection.js";
import { JOBS, QUEUE_KEYS as KEYS, PENDING_WAKES, QUEUE, runKey } from "./keys.js";
import { chooseNextJob, priorityOf } from "./shares.js";

/** A Lua condition: `token` holds the lock of `job`, and that is the one job that may act for `task`. */
export const HOLDS_JOB = `(call('GET', '${KEYS}' .. job .. ':lock') == token and call('GET', '${KEYS}de:' .. task) == job)`;

/** Lua for `dropJob`, which deletes the job that has a deduplication id, unless it is locked. */
export const DROPPING = `
local function dropJob(id)
  local queue = '${KEYS}'
  local job = call('GET', queue .. 'de:' .. id)
  call('DEL', queue .. 'dn:' .. id)
  if not job or call('EXISTS', queue .. job .. ':lock') == 1 then return end
  call('DEL', queue .. job, queue .. 'de:' .. id)
  if call('ZREM', queue .. 'prioritized', job) + call('ZREM', queue .. 'delayed', job) > 0 then return end
  -- Only a job that has stalled or is about to start is in one of the lists, which are as short as the fleet has slots.
  call('LREM', queue .. 'wait', 1, job)
  call('LREM', queue .. 'active', 1, job)
  call('SREM', queue .. 'stalled', job)
end
`;

const noteJob = script<null>(`
local runKey, id = unpack(ARGV, #ARGV - 1)
if redis.call('EXISTS', runKey) == 1 then redis.call('SADD', runKey .. '${JOBS}', id) end
`);

const readBusySlots = script<(string | null)[]>(`
local workers = {}
for index, job in ipairs(redis.call('LRANGE', '${KEYS}active', 0, -1)) do
  workers[index] = redis.call('HGET', '${KEYS}' .. job, 'pb')
end
return workers
`);

/** For each active job, the name of its worker. */
export const busySlots = (connection: Connection): Promise<(string | null)[]> => connection.run(readBusySlots, []);

/** What BullMQ does with a stalled job, done at once for every active job but those named. */
const reclaim = script<null>(`
local call, queue, alive = redis.call, '${KEYS}', {}
for _, job in ipairs(cjson.decode(ARGV[#ARGV])) do alive[job] = true end
for _, job in ipairs(call('LRANGE', queue .. 'active', 0, -1)) do
  if not alive[job] then
    call('DEL', queue .. job .. ':lock')
    call('LREM', queue .. 'active', 1, job)
    call('RPUSH', queue .. 'wait', job)
    call('ZADD', queue .. 'marker', 0, '0')
  end
end
`);

export class TaskQueue {
  readonly #connection: Connection;
  #queue?: Queue;

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  /** A new task waits behind the others of its run, so that work under way ends before new work begins. */
  async wake(task: string, isNew = false): Promise<void> {
    await this.#add("activate", task, task, { priority: priorityOf(task, isNew) });
  }

  /** A timer is a job of its own: as the task's job, it would absorb every wake that comes before it is due. */
  async wakeAt(task: string, at: number): Promise<void> {
    const delay = Math.ceil(at - Date.now());
    if (delay <= 0) return this.wake(task);
    const timer = await this.#add("timer", task, `${task}@${at}`, { delay });
    const runExists = await this.#connection.call((redis) => redis.exists(runKey(runOf(task))));
    if (!runExists) await this.#connection.call(() => timer.remove()).catch(() => {});
  }

  /** Sends the wakes that a write has recorded as pending. If this process dies first, `sendPendingWakes` does. */
  async wakeRecipients(write: string, recipients: { to: string; mail?: Mail }[]): Promise<void> {
    if (recipients.length === 0) return;
    await Promise.all(recipients.map(({ to, mail }) => this.wake(to, mail?.kind === "start")));
    this.#connection.call((redis) => redis.hdel(PENDING_WAKES, write)).catch(() => {});
  }

  async sendPendingWakes(): Promise<void> {
    const pending = await this.#connection.call((redis) => redis.hgetall(PENDING_WAKES));
    for (const [write, tasks] of Object.entries(pending)) {
      const recipients = tasks.split(" ").map((to) => ({ to }));
      await this.wakeRecipients(write, recipients);
    }
  }

  /** Puts every active job back in the queue, except those in `alive`. */
  async reclaim(alive: string[]): Promise<void> {
    await this.#connection.run(reclaim, [JSON.stringify(alive)]);
  }

  async close(): Promise<void> {
    await this.#queue?.close();
  }

  async #add(name: string, task: string, id: string, options: JobsOptions) {
    const data = { task: TaskId.parse(task) };
    // Both go in one round trip, the note first, so that the run's removal finds every job.
    const [, job] = await Promise.all([
      this.#connection.run(noteJob, [runKey(runOf(task)), id]),
      this.#connection.call(() =>
        this.#open().add(name, data, { ...options, deduplication: { id, keepLastIfActive: true } }),
      ),
    ]);
    return job;
  }

  #open(): Queue {
    this.#queue ??= new Queue(QUEUE.name, {
      connection: this.#connection.redis,
      prefix: QUEUE.prefix,
      skipVersionCheck: true,
      skipWaitingForReady: true,
      defaultJobOptions: { removeOnComplete: true, removeOnFail: true },
      // Nothing reads BullMQ's events.
      streams: { events: { maxLen: 1 } },
    }).on("error", () => {});
    return this.#queue;
  }
}

const JobData = z.strictObject({ task: TaskId });

export const RETRY_MS = { first: 250, whenFull: 1000, longest: 10_000 };

export interface TaskJob {
  task: string;
  id: string;
  token: string;
  /** Only the job that has its task's deduplication id may activate it. Any other, such as a timer, only wakes it. */
  activates: boolean;
  /** How often it has been started, this time included, not counting starts that stalled. */
  attempts: number;
}

interface JobWorkerOptions {
  name: string;
  concurrency: number;
  leaseMs: number;
  /** Resolves with a delay to have the job run again after it. A job must never fail, which would lose its wake. */
  handle(job: TaskJob): Promise<{ retryInMs: number } | undefined>;
  onLockLost(): void;
  onError(error: Error): void;
}

/** Takes jobs from the queue. */
export class JobWorker extends Worker {
  readonly #connection: Connection;
  #hadError = false;

  constructor(connection: Connection, options: JobWorkerOptions) {
    super(QUEUE.name, (job, token = "") => runJob(connection, options, job, token), {
      connection: connection.redis,
      prefix: QUEUE.prefix,
      name: options.name,
      concurrency: options.concurrency,
      lockDuration: options.leaseMs,
      // A live worker's lock always has three quarters of the lease left, and a dead one's job is back within a fifth more.
      lockRenewTime: options.leaseMs / 4,
      stalledInterval: Math.ceil(options.leaseMs / 10),
      // The worker counts a task's crashes in its journal, and can say why it gives up.
      maxStalledCount: Number.MAX_SAFE_INTEGER,
      runRetryDelay: RETRY_MS.first,
      removeOnComplete: { count: 0 },
      removeOnFail: { count: 0 },
    });
    this.#connection = connection;
    this.on("lockRenewalFailed", options.onLockLost);
    this.on("error", (error) => {
      this.#hadError = true;
      // The activation itself reports a lost lock.
      if (!/could not renew lock|Missing lock|Lock mismatch/.test(error.message)) options.onError(error);
    });
  }

  /** BullMQ's check for stalled jobs stops for good when Redis refuses it once, so this restarts it after an error. */
  async restartStallCheck(): Promise<void> {
    if (!this.#hadError) return;
    this.#hadError = false;
    await this.startStalledCheckTimer();
  }

  /** BullMQ would take the next job as it finishes this one, with no regard to whose turn it is. */
  override processJob(job: Job, token: string) {
    return super.processJob(job, token, () => false);
  }

  /** When Redis refuses to hand out a job, as it does while it is full, BullMQ would ask again at once. */
  protected override async moveToActive(token: string, name?: string) {
    try {
      // Both go in one round trip. Whatever makes the choice fail, such as a full Redis, makes the move fail too.
      chooseNextJob(this.#connection).catch(() => {});
      return await super.moveToActive(token, name);
    } catch (error) {
      if (!this.closing) await sleep(RETRY_MS.whenFull);
      throw error;
    }
  }
}

async function runJob(connection: Connection, { handle, onError }: JobWorkerOptions, job: Job, token: string) {
  const task = JobData.safeParse(job.data).data?.task;
  if (!task || !job.id) return onError(new Error(`Dropped the job ${job.id}, which names no task.`));
  const attempts = job.attemptsStarted - job.stalledCounter;
  const retry = await handle({ task, id: job.id, token, activates: job.deduplicationId === task, attempts });
  if (!retry) return;
  // If it cannot be delayed it stalls, which also brings it back.
  await connection.call(() => job.moveToDelayed(Date.now() + retry.retryInMs, token)).catch(() => {});
  throw new DelayedError();
}

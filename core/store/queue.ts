// The task queue. A task has at most one job, and at most one more to follow it while it is active.
//
// Only this file knows BullMQ. It relies on BullMQ's private keys, error messages and a protected method, so
// package.json pins the exact version. Check this file against BullMQ's source before changing that.
import { setTimeout as sleep } from "node:timers/promises";
import { DelayedError, type Job, type JobsOptions, Queue, Worker } from "bullmq";
import * as z from "zod";
import { runOf, TaskId } from "../protocol/ids.js";
import type { Mail } from "../protocol/mail.js";
import { type Connection, script } from "./connection.js";
import { PENDING_WAKES, runKey } from "./keys.js";

const QUEUE = { prefix: "cordon", name: "tasks" };

/**
 * BullMQ's keys start with this. These follow it:
 *
 *   <job>                  a hash, with the job's `data` and its deduplication id `deid`
 *   <job>:lock             the token of the activation that holds the job
 *   de:<id>, dn:<id>       the job that has a deduplication id, and the one to add when that has finished
 *   wait, active           lists of jobs
 *   prioritized, delayed   sorted sets of jobs
 *   stalled                the set of jobs that the next check for stalls examines
 *   marker                 what idle workers block on
 */
const KEYS = `${QUEUE.prefix}:${QUEUE.name}:`;

/** A Lua condition: `token` holds the lock of `job`, and that is the one job that may act for `task`. */
export const HOLDS_JOB = `(call('GET', '${KEYS}' .. job .. ':lock') == token and call('GET', '${KEYS}de:' .. task) == job)`;

/** Lua that deletes the jobs of `run`, except those that are locked. */
export const DROP_JOBS = `
local queue = '${KEYS}'
local function drop(job)
  local data, deduplication = unpack(call('HMGET', queue .. job, 'data', 'deid'))
  if not startsWith(data, '{"task":"' .. run) then return false end
  if deduplication then call('DEL', queue .. 'dn:' .. deduplication) end
  if call('EXISTS', queue .. job .. ':lock') == 1 then return false end
  if deduplication then call('DEL', queue .. 'de:' .. deduplication) end
  call('DEL', queue .. job)
  call('SREM', queue .. 'stalled', job)
  return true
end
for _, list in ipairs({ queue .. 'wait', queue .. 'active' }) do
  for _, job in ipairs(call('LRANGE', list, 0, -1)) do
    if drop(job) then call('LREM', list, 1, job) end
  end
end
for _, set in ipairs({ queue .. 'prioritized', queue .. 'delayed' }) do
  for _, job in ipairs(call('ZRANGE', set, 0, -1)) do
    if drop(job) then call('ZREM', set, job) end
  end
end
`;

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

  /** A job with a priority waits behind all that have none. So work under way ends before new work begins. */
  async wake(task: string, isNew = false): Promise<void> {
    await this.#add("activate", task, task, isNew ? { priority: 1 } : {});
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

  #add(name: string, task: string, id: string, options: JobsOptions) {
    const data = { task: TaskId.parse(task) };
    return this.#connection.call(() =>
      this.#open().add(name, data, { ...options, deduplication: { id, keepLastIfActive: true } }),
    );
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
  concurrency: number;
  leaseMs: number;
  /** Resolves with a delay to have the job run again after it. A job must never fail, which would lose its wake. */
  handle(job: TaskJob): Promise<{ retryInMs: number } | undefined>;
  onLockLost(): void;
  onError(error: Error): void;
}

/** Takes jobs from the queue. */
export class JobWorker extends Worker {
  #hadError = false;

  constructor(connection: Connection, options: JobWorkerOptions) {
    super(QUEUE.name, (job, token = "") => runJob(connection, options, job, token), {
      connection: connection.redis,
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

  /** When Redis refuses to hand out a job, as it does while it is full, BullMQ would ask again at once. */
  protected override async moveToActive(token: string, name?: string) {
    try {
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

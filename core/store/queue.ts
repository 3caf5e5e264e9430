// Waking tasks. A task has at most one job, and at most one more to follow it while it is active.
import { type JobsOptions, Queue } from "bullmq";
import { runOf, TaskId } from "../protocol/ids.js";
import type { Mail } from "../protocol/mail.js";
import { OWED, QUEUE, runKey } from "./keys.js";
import type { Link } from "./link.js";

export class Wakes {
  readonly #link: Link;
  #queue?: Queue;

  constructor(link: Link) {
    this.#link = link;
  }

  /** A job with a priority waits behind all that have none. So work under way ends before new work begins. */
  async now(task: string, isNew = false): Promise<void> {
    await this.#add("activate", task, task, isNew ? { priority: 1 } : {});
  }

  /** A timer is a job of its own: as the task's job it would swallow every wake before its time. */
  async at(task: string, at: number): Promise<void> {
    const delay = Math.ceil(at - Date.now());
    if (delay <= 0) return this.now(task);
    const timer = await this.#add("timer", task, `${task}@${at}`, { delay });
    const runExists = await this.#link.call((redis) => redis.exists(runKey(runOf(task))));
    if (!runExists) await this.#link.call(() => timer.remove()).catch(() => {});
  }

  /** Makes the wakes that a write has recorded as owed. If this process dies first, `payDebts` makes them. */
  async after(write: string, recipients: { to: string; mail?: Mail }[]): Promise<void> {
    if (recipients.length === 0) return;
    await Promise.all(recipients.map(({ to, mail }) => this.now(to, mail?.kind === "start")));
    this.#link.call((redis) => redis.hdel(OWED, write)).catch(() => {});
  }

  async payDebts(): Promise<void> {
    const owed = await this.#link.call((redis) => redis.hgetall(OWED));
    for (const [write, tasks] of Object.entries(owed)) {
      const recipients = tasks.split(" ").map((to) => ({ to }));
      await this.after(write, recipients);
    }
  }

  async close(): Promise<void> {
    await this.#queue?.close();
  }

  #add(name: string, task: string, id: string, options: JobsOptions) {
    const data = { task: TaskId.parse(task) };
    return this.#link.call(() =>
      this.#open().add(name, data, { ...options, deduplication: { id, keepLastIfActive: true } }),
    );
  }

  #open(): Queue {
    this.#queue ??= new Queue(QUEUE.name, {
      connection: this.#link.redis,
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

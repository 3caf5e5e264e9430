// The `Store`, assembled from the files beside this one, and the writes that come from outside any task.

import { nanoid } from "nanoid";
import type { Blobs } from "../protocol/checkpoint.js";
import type { Event, LogEntry } from "../protocol/events.js";
import { runOf } from "../protocol/ids.js";
import type { Envelope, Letter } from "../protocol/mail.js";
import type { Run } from "../protocol/run.js";
import { findBlob } from "./blobs.js";
import { type Connection, script } from "./connection.js";
import { readFleet, spentBy, subscribersOf } from "./fleet.js";
import { coolDownKey, PENDING_WAKES } from "./keys.js";
import { coolDown } from "./ledger.js";
import { follow, INBOX, JOURNAL, journalLength, readFrom } from "./log.js";
import { BASICS, mailArguments, WRITING } from "./lua.js";
import { fetchPack, sendPack } from "./packs.js";
import { PubSub, watchAlerts } from "./pubsub.js";
import { TaskQueue } from "./queue.js";
import { fetchedLength, findRun, listRuns, loadRun, markRunFetched, releaseRun, removeRun } from "./runs.js";
import { QueueConsumer } from "./serve.js";
import {
  type Fleet,
  type Lease,
  type LogPage,
  type Replacement,
  type ServeOptions,
  type Serving,
  type Store,
  StoreDamaged,
} from "./store.js";

const post = script<0 | 1>(`${BASICS}${WRITING}
local write, at = take(), take()
if call('EXISTS', runKey) == 0 then return 0 end
if call('SADD', keys.writes, write) == 1 then
  takeMail(write, at)
  call('PUBLISH', logChannel .. run, '')
end
return 1
`);

/** It starts with a deletion, which a full Redis allows: work can always be stopped. The first reason is kept. */
const cancel = script<0 | 1>(`${BASICS}
local write, reason = take(), take()
if call('EXISTS', runKey) == 0 then return 0 end
call('HDEL', '${PENDING_WAKES}', write)
call('HSETNX', keys.cancelled, task, reason)
call('HSET', '${PENDING_WAKES}', write, task)
call('PUBLISH', taskChannel, 'cancel ' .. task)
return 1
`);

const clearCancellation = script<null>(`${BASICS}
for _, id in ipairs(call('HKEYS', keys.cancelled)) do
  if id == task or string.sub(id, 1, #task + 1) == task .. '.' then call('HDEL', keys.cancelled, id) end
end
`);

export class RedisStore implements Store {
  readonly #connection: Connection;
  readonly #pubSub: PubSub;
  readonly #queue: TaskQueue;
  readonly #consumers: QueueConsumer[] = [];

  constructor(connection: Connection) {
    this.#connection = connection;
    this.#pubSub = new PubSub(connection);
    this.#queue = new TaskQueue(connection);
  }

  async create(run: Run, blobs: Blobs): Promise<void> {
    const mail = { kind: "start", brief: run.root } as const;
    const start: Letter = { type: "letter", task: run.id, seq: 0, at: Date.now(), mail };
    await loadRun(this.#connection, run, [start], blobs);
    await this.#queue.wake(run.id, true);
  }

  async restore(
    run: Run,
    log: LogEntry[],
    blobs: AsyncIterable<[string, Buffer]>,
    replacement?: Replacement,
  ): Promise<void> {
    await loadRun(this.#connection, run, log, blobs, replacement);
    if (replacement?.wake.length) await this.#queue.sendPendingWakes();
  }

  run(id: string): Promise<Run | undefined> {
    return findRun(this.#connection, id);
  }

  runs(): Promise<string[]> {
    return listRuns(this.#connection);
  }

  spentBy(run: string): Promise<number> {
    return spentBy(this.#connection, run);
  }

  announceHost(run: string): void {
    this.#pubSub.listen(this.#connection.channels.host + run, () => {});
  }

  async followers(run: string): ReturnType<Store["followers"]> {
    const { host, log } = this.#connection.channels;
    const [hosts, count] = await Promise.all([
      subscribersOf(this.#connection, host + run),
      subscribersOf(this.#connection, log + run),
    ]);
    return { hosted: hosts > 0, count };
  }

  follow(run: string, skip: number, signal: AbortSignal): AsyncIterable<LogPage> {
    return follow(this.#connection, this.#pubSub, run, skip, signal);
  }

  remove(run: string, length: number): Promise<boolean> {
    return removeRun(this.#connection, run, length);
  }

  release(run: string, length: number): Promise<void> {
    return releaseRun(this.#connection, run, length);
  }

  markFetched(run: string): Promise<void> {
    return markRunFetched(this.#connection, run);
  }

  fetchedLength(run: string): Promise<number> {
    return fetchedLength(this.#connection, run);
  }

  async blob(run: string, id: string): Promise<Buffer> {
    const content = await this.findBlob(run, id);
    if (!content) throw new StoreDamaged(`The run ${run} has no blob ${id}.`);
    return content;
  }

  findBlob(run: string, id: string): Promise<Buffer | undefined> {
    return findBlob(this.#connection, run, id);
  }

  journal(task: string): Promise<Event[]> {
    return readFrom(this.#connection, task, JOURNAL, 0);
  }

  letters(task: string, from: number): Promise<Letter[]> {
    return readFrom(this.#connection, task, INBOX, from);
  }

  journalLength(task: string): Promise<number> {
    return journalLength(this.#connection, task);
  }

  async post(envelope: Envelope): Promise<boolean> {
    const [run, write] = [runOf(envelope.to), nanoid()];
    if (!(await this.#connection.run(post, [run, write, Date.now(), ...mailArguments(run, [envelope])]))) return false;
    await this.#queue.wakeRecipients(write, [envelope]);
    return true;
  }

  wake(task: string, at?: number): Promise<void> {
    return at === undefined ? this.#queue.wake(task) : this.#queue.wakeAt(task, at);
  }

  async cancel(task: string, reason: string): Promise<void> {
    const write = nanoid();
    if (await this.#connection.run(cancel, [task, write, reason]))
      await this.#queue.wakeRecipients(write, [{ to: task }]);
  }

  async clearCancellation(task: string): Promise<void> {
    await this.#connection.run(clearCancellation, [task]);
  }

  async coolDown(account: string, until: number): Promise<void> {
    const ms = Math.ceil(until - Date.now());
    if (ms > 0) await this.#connection.run(coolDown, ["", coolDownKey(account), until, ms]);
  }

  sendPack(run: string, name: string, file: string): Promise<void> {
    return sendPack(this.#connection, run, name, file);
  }

  fetchPack(name: string, file: string): Promise<void> {
    return fetchPack(this.#connection, name, file);
  }

  async serve(options: ServeOptions, activate: (lease: Lease) => Promise<void>): Promise<Serving> {
    const consumer = new QueueConsumer(
      { connection: this.#connection, pubSub: this.#pubSub, queue: this.#queue },
      options,
      activate,
    );
    this.#consumers.push(consumer);
    await consumer.ready;
    return consumer;
  }

  workers(name?: string): Promise<number> {
    const { workers, worker } = this.#connection.channels;
    return subscribersOf(this.#connection, name === undefined ? workers : worker + name);
  }

  fleet(): Promise<Fleet> {
    return readFleet(this.#connection);
  }

  get reachable(): boolean {
    return this.#connection.heartbeat.healthy;
  }

  async reclaim(): Promise<void> {
    await this.#queue.reclaim(this.#consumers.flatMap((consumer) => consumer.jobs));
  }

  onAlert(run: string, listener: (message: string) => void): () => void {
    return watchAlerts(this.#connection, this.#pubSub, run, listener);
  }

  async close(): Promise<void> {
    if (this.#connection.closed) return;
    for (const consumer of this.#consumers) consumer.abandon();
    this.#queue.close().catch(() => {});
    this.#connection.close();
    this.#pubSub.close();
  }
}

import { nanoid } from "nanoid";
import type { Blobs } from "../protocol/checkpoint.js";
import type { Event, LogEntry } from "../protocol/events.js";
import { runOf } from "../protocol/ids.js";
import type { Envelope, Letter } from "../protocol/mail.js";
import type { Run } from "../protocol/run.js";
import { mailArguments } from "./batches.js";
import { coolDownKey } from "./keys.js";
import type { Link } from "./link.js";
import { findBlob, follow, JOURNAL, readFrom } from "./log.js";
import { Notices } from "./notices.js";
import { fetchPack, sendPack } from "./packs.js";
import { Wakes } from "./queue.js";
import { findRun, listRuns, loadRun, releaseRun, removeRun } from "./runs.js";
import { cancel, pardon, post } from "./scripts/journal.js";
import { coolDown } from "./scripts/ledger.js";
import { reclaim } from "./scripts/runs.js";
import { Server } from "./serve.js";
import type { Lease, LogPage, ServeOptions, Serving, Store } from "./store.js";
import { watchTrouble } from "./trouble.js";

export class RedisStore implements Store {
  readonly #link: Link;
  readonly #notices: Notices;
  readonly #wakes: Wakes;
  readonly #servers: Server[] = [];

  constructor(link: Link) {
    this.#link = link;
    this.#notices = new Notices(link);
    this.#wakes = new Wakes(link);
  }

  async create(run: Run, blobs: Blobs): Promise<void> {
    const mail = { kind: "start", brief: run.root } as const;
    const start: Letter = { type: "letter", task: run.id, seq: 0, at: Date.now(), mail };
    await loadRun(this.#link, run, [start], blobs);
    await this.#wakes.now(run.id, true);
  }

  restore(run: Run, log: LogEntry[], blobs: AsyncIterable<[string, Buffer]>): Promise<void> {
    return loadRun(this.#link, run, log, blobs);
  }

  run(id: string): Promise<Run | undefined> {
    return findRun(this.#link, id);
  }

  runs(): Promise<string[]> {
    return listRuns(this.#link);
  }

  follow(run: string, skip: number, signal: AbortSignal): AsyncIterable<LogPage> {
    return follow(this.#link, this.#notices, run, skip, signal);
  }

  remove(run: string, length: number): Promise<boolean> {
    return removeRun(this.#link, run, length);
  }

  release(run: string, length: number): Promise<void> {
    return releaseRun(this.#link, run, length);
  }

  async blob(run: string, id: string): Promise<Buffer> {
    const content = await this.findBlob(run, id);
    if (!content) throw new Error(`The run ${run} has no blob ${id}.`);
    return content;
  }

  findBlob(run: string, id: string): Promise<Buffer | undefined> {
    return findBlob(this.#link, run, id);
  }

  journal(task: string): Promise<Event[]> {
    return readFrom(this.#link, task, JOURNAL, 0);
  }

  async post(envelope: Envelope): Promise<boolean> {
    const [run, write] = [runOf(envelope.to), nanoid()];
    if (!(await this.#link.run(post, [run, write, Date.now(), ...mailArguments(run, [envelope])]))) return false;
    await this.#wakes.after(write, [envelope]);
    return true;
  }

  wake(task: string, at?: number): Promise<void> {
    return at === undefined ? this.#wakes.now(task) : this.#wakes.at(task, at);
  }

  async cancel(task: string, reason: string): Promise<void> {
    const write = nanoid();
    if (await this.#link.run(cancel, [task, write, reason])) await this.#wakes.after(write, [{ to: task }]);
  }

  async clearCancellation(task: string): Promise<void> {
    await this.#link.run(pardon, [task]);
  }

  async coolDown(account: string, until: number): Promise<void> {
    const ms = Math.ceil(until - Date.now());
    if (ms > 0) await this.#link.run(coolDown, ["", coolDownKey(account), until, ms]);
  }

  sendPack(run: string, name: string, file: string): Promise<void> {
    return sendPack(this.#link, run, name, file);
  }

  fetchPack(name: string, file: string): Promise<void> {
    return fetchPack(this.#link, name, file);
  }

  async serve(options: ServeOptions, activate: (lease: Lease) => Promise<void>): Promise<Serving> {
    const server = new Server({ link: this.#link, notices: this.#notices, wakes: this.#wakes }, options, activate);
    this.#servers.push(server);
    await server.ready;
    return server;
  }

  async workers(name?: string): Promise<number> {
    const { workers, worker } = this.#link.channels;
    const [, count] = await this.#link.call((redis) =>
      redis.pubsub("NUMSUB", name === undefined ? workers : worker + name),
    );
    return Number(count);
  }

  async reclaim(): Promise<void> {
    await this.#link.run(reclaim, ["", JSON.stringify(this.#servers.flatMap((server) => server.jobs))]);
  }

  onAlert(run: string, listener: (message: string) => void): () => void {
    return watchTrouble(this.#link, this.#notices, run, listener);
  }

  async close(): Promise<void> {
    if (this.#link.closed) return;
    for (const server of this.#servers) server.abandon();
    this.#wakes.close().catch(() => {});
    this.#link.close();
    this.#notices.close();
  }
}

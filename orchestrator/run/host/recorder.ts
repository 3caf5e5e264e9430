// Copies a run's log from Redis to its archive as it grows, and keeps the view up to date.
import type { LogEntry } from "../../../core/protocol/events.js";
import type { Run } from "../../../core/protocol/run.js";
import { type LogPage, Rewound, type Store } from "../../../core/store/store.js";
import { unlessAborted } from "../../../core/util/abort.js";
import { UsageError } from "../../../core/util/errors.js";
import type { Archive } from "../archive/archive.js";
import { inBatches } from "../archive/files.js";
import { cutShort, type LogFile } from "../archive/log-file.js";
import { RunView } from "../view/run.js";

/** A journal or an inbox, which numbers its entries from 0. */
const seriesOf = ({ task, type }: LogEntry): string => (type === "letter" ? `${task} inbox` : task);

/** Tells an entry from the one that took its place in another history. */
const identityOf = ({ task, type, seq, at }: LogEntry): string => `${task} ${type} ${seq} ${at}`;

/** Only the run's host may have one. */
export class Recorder {
  readonly view: RunView;
  readonly #log: LogFile;
  readonly #identities: string[] = [];
  readonly #seriesLengths = new Map<string, number>();
  readonly #blobs = new Set<string>();
  /** How many entries Redis's log and the archive are known to share. */
  #shared = 0;

  constructor(
    private readonly archive: Archive,
    private readonly run: Run,
  ) {
    this.view = new RunView(run);
    this.#log = archive.journal({ unchecked: true });
    for (const entries of this.#log.read()) this.#add(entries);
    this.#log.dropTornLine();
  }

  /**
   * Gives each batch of new entries once it is in the archive. Ends with the signal, and throws `Rewound` if Redis's log
   * does not continue the archive's.
   */
  async *follow(store: Store, signal: AbortSignal): AsyncGenerator<LogEntry[]> {
    // The first read is from the start, since a power cut may have lost a blob but not the entries after it.
    let position = Math.max(0, this.#shared - 1);
    for await (const { entries, blobs } of store.follow(this.run.id, position, signal)) {
      const known = this.#identities.slice(position);
      const fresh = entries.slice(known.length);
      const agrees = known.every((identity, index) => entries[index] && identityOf(entries[index]) === identity);
      if (!agrees || !this.#continues(fresh)) throw new Rewound();
      await this.#save(store, { entries: fresh, blobs }, signal);
      position += entries.length;
      this.#shared = position;
      yield fresh;
    }
  }

  /** Archives all that Redis has of the run now. Gives the entries that were new. */
  async catchUp(store: Store): Promise<LogEntry[]> {
    for await (const entries of this.follow(store, new AbortController().signal)) return entries;
    return [];
  }

  /** After a rewind: if Redis's history has grown longer than the archive's, archives it and gives its recorder. */
  async switchToLonger(store: Store): Promise<Recorder | undefined> {
    for await (const { entries, blobs } of store.follow(this.run.id, 0, new AbortController().signal)) {
      if (entries.length <= this.view.length) break;
      await this.#keepBlobs(store, blobs);
      this.archive.replaceJournal(entries);
      return new Recorder(this.archive, this.run);
    }
    return undefined;
  }

  /** Throws if the archive holds less than it once did. */
  checkNotCut(): void {
    if (this.#log.bytes < this.archive.sealedBytes) throw cutShort(this.#log.file);
  }

  /** Throws if the run went on and ended without this archive. To carry on from here would repeat those steps. */
  async checkNotFetched(store: Store): Promise<void> {
    const { archive, run, view } = this;
    if (archive.finished || archive.cancelled || (await store.fetchedLength(run.id)) <= view.length) return;
    throw new UsageError(
      `Run ${run.id} has ended, and its result was fetched on another machine. Get its branch from there. To keep the work that this machine saw: cordon cancel ${run.id}`,
    );
  }

  /** Puts the archive in the place of whatever Redis has of the run, and wakes the tasks named. */
  async restoreToRedis(store: Store, wake: string[] = []): Promise<void> {
    const { archive, run } = this;
    this.checkNotCut();
    this.#log.checkLength();
    const log = [...archive.journal().read()].flat();
    await store.restore(run, log, archive.blobs(), { wake });
    this.#shared = log.length;
  }

  /** Takes the run out of Redis, if the disk has all of it. Says whether it did. */
  async removeFromRedis(store: Store): Promise<boolean> {
    const { length } = this.view;
    if (this.#shared < length) return false;
    await this.#proveWhole(store);
    return store.remove(this.run.id, length);
  }

  /** Lets a shared Redis expire the run, unless its log grows beyond what is archived. */
  async release(store: Store): Promise<void> {
    const length = this.#shared;
    await this.#proveWhole(store);
    await store.release(this.run.id, length);
  }

  /** Syncs the archive to disk and notes how long its journal is, so that a later cut shows. */
  async seal(): Promise<void> {
    const { bytes } = this.#log;
    await this.archive.sync();
    if (bytes > this.archive.sealedBytes) this.archive.sealedBytes = bytes;
  }

  /** Throws unless the disk holds all that was recorded. A blob that was damaged meanwhile is fetched again. */
  async #proveWhole(store: Store): Promise<void> {
    await this.#keepBlobs(store, this.#blobs);
    await this.seal();
    this.#log.checkLength();
  }

  #continues(entries: LogEntry[]): boolean {
    const lengths = new Map<string, number>();
    return entries.every((entry) => {
      const series = seriesOf(entry);
      const expected = lengths.get(series) ?? this.#seriesLengths.get(series) ?? 0;
      lengths.set(series, expected + 1);
      return entry.seq === expected;
    });
  }

  /** Blobs go first, so that a reader never meets an entry that names a missing one. */
  async #save(store: Store, { entries, blobs }: LogPage, signal: AbortSignal): Promise<void> {
    await unlessAborted(this.#keepBlobs(store, blobs), signal);
    for (const id of blobs) this.#blobs.add(id);
    this.#log.append(entries);
    this.#add(entries);
  }

  #keepBlobs(store: Store, ids: Iterable<string>): Promise<void> {
    const fetch = async (id: string) => {
      const content = await store.findBlob(this.run.id, id);
      // Redis had it a moment ago.
      if (!content) throw new Rewound();
      return content;
    };
    return inBatches(ids, (id) => this.archive.keepBlob(id, () => fetch(id)));
  }

  #add(entries: LogEntry[]): void {
    for (const entry of entries) {
      this.view.add(entry);
      this.#identities.push(identityOf(entry));
      this.#seriesLengths.set(seriesOf(entry), entry.seq + 1);
    }
  }
}

// Copies a run's log from Redis to its archive as it grows, and keeps the view up to date.
import type { LogEntry } from "../../../core/protocol/events.js";
import type { Run } from "../../../core/protocol/run.js";
import type { LogPage, Store } from "../../../core/store/store.js";
import type { Archive } from "../archive/archive.js";
import { inBatches } from "../archive/files.js";
import type { LogFile } from "../archive/log-file.js";
import type { RunView } from "../view/run.js";

/** Only the run's host may have one. */
export class Recorder {
  readonly view: RunView;
  readonly #log: LogFile;
  /** How many entries of Redis's log have been read. */
  #seen = 0;

  constructor(
    private readonly archive: Archive,
    run: Run,
  ) {
    this.#log = archive.journal();
    this.view = archive.view(run, this.#log);
    this.#log.dropTornLine();
  }

  /** Gives each batch of new entries once it is in the archive. Ends with the signal. */
  async *follow(store: Store, signal: AbortSignal): AsyncGenerator<LogEntry[]> {
    // It reads from the start, since a power cut may have lost a blob but not the entries after it.
    this.#seen = 0;
    for await (const page of store.follow(this.archive.id, 0, signal)) {
      const entries = page.entries.slice(this.view.length - this.#seen);
      await this.#save(store, { entries, blobs: page.blobs });
      this.#seen += page.entries.length;
      yield entries;
    }
  }

  /** Takes the run out of Redis, if the disk has all of it. Says whether it did. */
  async removeFromRedis(store: Store): Promise<boolean> {
    const { length } = this.view;
    if (this.#seen < length) return false;
    await this.archive.sync();
    return store.remove(this.archive.id, length);
  }

  /** Lets a shared Redis expire the run, unless its log grows beyond what is archived. */
  async release(store: Store): Promise<void> {
    const length = this.#seen;
    await this.archive.sync();
    await store.release(this.archive.id, length);
  }

  /** Blobs go first, so that a reader never meets an entry that names a missing one. */
  async #save(store: Store, { entries, blobs }: LogPage): Promise<void> {
    const { archive } = this;
    await inBatches(new Set(blobs), (id) => archive.keepBlob(id, () => store.blob(archive.id, id)));
    this.#log.append(entries);
    for (const entry of entries) this.view.add(entry);
  }
}

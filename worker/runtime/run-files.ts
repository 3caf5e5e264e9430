import { LRUCache } from "lru-cache";
import type { Checkout } from "../../core/git/checkout.js";
import type { Checkouts } from "../../core/git/checkouts.js";
import type { ReadDrivers } from "../../core/git/merge.js";
import { Checkpoint, type ReadEntry } from "../../core/protocol/checkpoint.js";
import type { Run } from "../../core/protocol/run.js";
import type { Store } from "../../core/store/store.js";
import type { CompletedCall } from "./state/calls.js";
import { outputOf } from "./state/calls.js";

const CACHE_BYTES = 32 * 1024 * 1024;

/** A run's content as one worker sees it: its blobs, its checkpoints and its base. */
export class RunFiles {
  readonly #cache = new LRUCache<string, Buffer>({ maxSize: CACHE_BYTES, sizeCalculation: (b) => b.length + 100 });
  readonly #checkpoints = new LRUCache<string, Checkpoint>({ max: 64 });
  /** Blobs on their way to the store, which no cache may drop. */
  readonly #unstored = new Map<string, Buffer>();
  readonly #stored = new Set<string>();

  constructor(
    private readonly run: Run,
    private readonly store: Pick<Store, "findBlob">,
    private readonly checkouts: Checkouts,
  ) {}

  isStored(id: string): boolean {
    return this.#stored.has(id);
  }

  remember(id: string, content: Buffer): void {
    if (this.#stored.has(id)) this.#cache.set(id, content);
    else this.#unstored.set(id, content);
  }

  markStored(ids: Iterable<string>): void {
    for (const id of ids) {
      this.#stored.add(id);
      this.#cache.set(id, this.#unstored.get(id) ?? this.#cache.get(id));
      this.#unstored.delete(id);
    }
  }

  /** One of the run's blobs, or a file of its base. */
  async blob(id: string): Promise<Buffer> {
    const known = this.#unstored.get(id) ?? this.#cache.get(id);
    if (known) return known;
    const content = (await this.store.findBlob(this.run.id, id)) ?? (await this.checkouts.readBlob(this.run.base, id));
    this.#cache.set(id, content);
    return content;
  }

  readonly read: ReadEntry = (_path, { oid }) => this.blob(oid);

  readonly mergeDrivers: ReadDrivers = (paths, ours) =>
    this.checkouts.mergeDrivers(this.run.base, ours, paths, this.read);

  async checkpoint(id: string): Promise<Checkpoint> {
    if (id === Checkpoint.base.id) return Checkpoint.base;
    const checkpoint = this.#checkpoints.get(id) ?? Checkpoint.parse(await this.blob(id));
    this.#checkpoints.set(id, checkpoint);
    return checkpoint;
  }

  checkout(hide: string[]): Promise<Checkout> {
    return this.checkouts.open(this.run.base, hide);
  }

  async hasSingleCommit(hide: string[]): Promise<boolean> {
    return hide.length > 0 && this.checkouts.historyShows(this.run.base, hide);
  }
}

/** The whole output of a call, of which its result may hold only a part. */
export const outputText = async (files: RunFiles, call: CompletedCall): Promise<string> =>
  call.output ? (await files.blob(call.output)).toString() : outputOf(call);

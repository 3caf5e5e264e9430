// Script arguments for lists of things, in batches that are small enough not to hold Redis up.
import { runOf, TaskId } from "../protocol/ids.js";
import type { Envelope } from "../protocol/mail.js";
import type { Argument } from "./link.js";
import { StoreFull } from "./store.js";

const BATCH = { bytes: 8 << 20, items: 2000 };

/** Redis hangs up on a value over 512 MiB, and ioredis would then send it again for ever. */
const MAX_BLOB_MB = 500;

export type Pair = [name: string, content: string | Buffer];

/** Named contents on their way to a script. */
export class Batch {
  #pairs: Pair[] = [];
  #bytes = 0;

  get full(): boolean {
    return this.#bytes >= BATCH.bytes || this.#pairs.length >= BATCH.items;
  }

  add(name: string, content: string | Buffer): void {
    if (content.length > MAX_BLOB_MB * 2 ** 20) {
      throw new StoreFull(
        `A changed file is over ${MAX_BLOB_MB} MB, the most that a run can hold. Have git ignore it.`,
      );
    }
    this.#pairs.push([name, content]);
    this.#bytes += content.length;
  }

  /** Empties it, into a count and that many pairs. */
  take(): Argument[] {
    const taken = [this.#pairs.length, ...this.#pairs.flat()];
    this.#pairs = [];
    this.#bytes = 0;
    return taken;
  }
}

export function mailArguments(run: string, mail: Envelope[]): Argument[] {
  const stray = mail.find(({ to }) => !TaskId.safeParse(to).success || runOf(to) !== run);
  if (stray) throw new Error(`${JSON.stringify(stray.to)} is not a task of the run ${run}.`);
  return [mail.length, ...mail.flatMap((envelope) => [envelope.to, JSON.stringify(envelope.mail)])];
}

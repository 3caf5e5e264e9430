// Copies a background command's output to a file in its sandbox.
import { setTimeout as sleep } from "node:timers/promises";
import { shellWord } from "../../core/protocol/names.js";
import type { ShellPool } from "./shell.js";

/** Output is gathered for this long before each write. With the next limit, that holds a flood to about 20 MB a second. */
const GATHER_MS = 50;
const MOST_WAITING_BYTES = 1024 * 1024;

export class Log {
  readonly #shells: ShellPool;
  #waiting: Buffer[] = [];
  #waitingBytes = 0;
  #written: Promise<void> = Promise.resolve();

  constructor(
    shells: ShellPool,
    readonly path: string,
  ) {
    this.#shells = shells;
  }

  /** Resolves once all that was added so far is in the file. */
  get written(): Promise<void> {
    return this.#written;
  }

  /** If the log has fallen behind, gives a promise that the caller should wait for before it adds more. */
  add(chunk: Buffer): Promise<void> | undefined {
    if (this.#waiting.push(chunk) === 1) this.#written = this.#written.then(() => this.#append());
    this.#waitingBytes += chunk.length;
    return this.#waitingBytes > MOST_WAITING_BYTES ? this.#written : undefined;
  }

  async #append(): Promise<void> {
    await sleep(GATHER_MS);
    const input = Buffer.concat(this.#waiting);
    [this.#waiting, this.#waitingBytes] = [[], 0];
    const path = shellWord(this.path);
    // The task may have filled the disk or put something else there. The command's result does not depend on its log.
    await this.#shells.request(`prepare_write ${path} && cat >>${path}`, { input }).catch(() => {});
  }
}

// Keeps the contents that a scan finds on disk, once they are too many to hold in memory.
import { closeSync, openSync, readSync, unlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { nanoid } from "nanoid";

export const HELD_BYTES = 16 * 1024 * 1024;

export class Spill {
  #held = 0;
  #descriptor?: number;
  #written = 0;

  /** Its file there has no name, so that nothing is left if the process is killed. */
  constructor(private readonly folder: string) {}

  /** Gives a way to get the content back until `close`. */
  keep(content: Buffer): () => Buffer {
    if (this.#held + content.length > HELD_BYTES) return this.#write(content);
    this.#held += content.length;
    return () => content;
  }

  close(): void {
    if (this.#descriptor !== undefined) closeSync(this.#descriptor);
    this.#descriptor = undefined;
  }

  #write(content: Buffer): () => Buffer {
    const [at, size] = [this.#written, content.length];
    writeFileSync(this.#open(), content);
    this.#written += size;
    return () => this.#read(at, size);
  }

  #open(): number {
    if (this.#descriptor !== undefined) return this.#descriptor;
    const file = join(this.folder, `spill-${nanoid()}`);
    this.#descriptor = openSync(file, "wx+", 0o600);
    unlinkSync(file);
    return this.#descriptor;
  }

  #read(at: number, size: number): Buffer {
    const content = Buffer.alloc(size);
    if (this.#descriptor === undefined || readSync(this.#descriptor, content, 0, size, at) !== size)
      throw new Error("A changed file could not be read back from the worker's disk.");
    return content;
  }
}

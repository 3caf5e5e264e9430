import { MAX_OUTPUT_BYTES } from "../sandbox.js";

const HALF = MAX_OUTPUT_BYTES / 2;

/** A command's output, in bounded memory: all of it, or its two ends. */
export class Output {
  readonly #head: Buffer[] = [];
  readonly #tail: Buffer[] = [];
  #tailBytes = 0;
  #total = 0;

  readonly add = (chunk: Buffer): void => {
    const room = Math.max(0, HALF - this.#total);
    this.#total += chunk.length;
    if (room > 0) this.#head.push(chunk.subarray(0, room));
    if (room >= chunk.length) return;
    this.#tail.push(chunk.subarray(room));
    this.#tailBytes += chunk.length - room;
    while (this.#tailBytes - (this.#tail[0]?.length ?? 0) >= HALF) this.#tailBytes -= this.#tail.shift()?.length ?? 0;
  };

  toString(): string {
    const dropped = this.#total - MAX_OUTPUT_BYTES;
    if (dropped <= 0) return Buffer.concat([...this.#head, ...this.#tail]).toString();
    return `${Buffer.concat(this.#head)}\n[… ${dropped} bytes dropped …]\n${Buffer.concat(this.#tail).subarray(-HALF)}`;
  }
}

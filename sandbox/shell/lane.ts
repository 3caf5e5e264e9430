import { randomUUID } from "node:crypto";
import type { Duplex } from "node:stream";

/** A text that nothing inside can guess. Each marks one place in one reply. */
export const nonce = (): string => `<${randomUUID()}>`;

function frame(script: string): Buffer {
  const body = Buffer.from(script);
  return Buffer.concat([Buffer.from(String(body.length).padStart(10, "0")), body]);
}

type Sink = (chunk: Buffer) => void;
type Reading = { mark: Buffer; sink: Sink; resolve(): void; reject(error: Error): void };

/** One command loop inside a sandbox. It serves one request at a time. */
export class Lane {
  readonly #stream: Duplex;
  readonly #onEnd: () => void;
  #unread: Buffer = Buffer.alloc(0);
  #reading?: Reading;
  #failure?: Error;

  constructor(stream: Duplex, onEnd: () => void) {
    this.#stream = stream;
    this.#onEnd = onEnd;
    // An error is always followed by "close".
    stream.on("error", () => {});
    stream.on("data", this.#receive).on("end", onEnd).on("close", onEnd);
    if (stream.destroyed || stream.readableEnded) queueMicrotask(onEnd);
  }

  send(script: string, payload?: Buffer): void {
    this.#stream.write(frame(script));
    if (payload) this.#stream.write(payload);
  }

  /** Hands what arrives before `mark` to `sink`. */
  until(mark: string, sink: Sink = () => {}): Promise<void> {
    return new Promise((resolve, reject) => {
      if (this.#failure) return reject(this.#failure);
      this.#reading = { mark: Buffer.from(mark), sink, resolve, reject };
      this.#stream.resume();
      this.#deliver();
    });
  }

  /** What arrives before `mark`, of which at most about `limit` bytes are kept. */
  async take(mark: string, limit = 4 * 1024 * 1024): Promise<Buffer> {
    const chunks: Buffer[] = [];
    let size = 0;
    await this.until(mark, (chunk) => {
      if (size <= limit) chunks.push(chunk);
      size += chunk.length;
    });
    return Buffer.concat(chunks);
  }

  /** Gives up the stream, once another program has taken the loop's place. */
  detach(): Duplex {
    this.#stream.off("data", this.#receive).off("end", this.#onEnd).off("close", this.#onEnd);
    // Listening for "readable" stops the flow. Ceasing to leaves the stream as new: it flows for its next reader.
    const hold = () => {};
    return this.#stream.on("readable", hold).off("readable", hold);
  }

  fail(error: Error): void {
    this.#failure ??= error;
    this.#reading?.reject(error);
    this.#reading = undefined;
    this.#stream.destroy();
  }

  readonly #receive = (chunk: Buffer): void => {
    this.#unread = this.#unread.length === 0 ? chunk : Buffer.concat([this.#unread, chunk]);
    if (this.#reading) this.#deliver();
    else if (this.#unread.length > 1024 * 1024) this.#stream.pause();
  };

  #deliver(): void {
    if (!this.#reading) return;
    const { mark, sink, resolve } = this.#reading;
    const found = this.#unread.indexOf(mark);
    // The last bytes may be the start of the mark.
    const end = found >= 0 ? found : Math.max(0, this.#unread.length - mark.length + 1);
    if (end > 0) sink(this.#unread.subarray(0, end));
    this.#unread = this.#unread.subarray(found >= 0 ? end + mark.length : end);
    if (found < 0) return;
    this.#reading = undefined;
    resolve();
  }
}

// A run's log as a file with one entry a line. Only the last line may be torn.
import { appendFileSync, closeSync, openSync, readSync, statSync, truncateSync } from "node:fs";
import { type LogEntry, parseLogEntry } from "../../../core/protocol/events.js";
import { messageOf } from "../../../core/util/errors.js";
import { oneLine } from "../../../core/util/text.js";
import { damaged, ifPresent } from "./files.js";

const CHUNK_BYTES = 1024 * 1024;
const NEWLINE = 0x0a;

export const cutShort = (file: string): Error => damaged(file, "is cut short");

const changed = (file: string) => new Error(`Another program has cut or changed ${file}.`);

export const linesOf = (entries: readonly LogEntry[]): string =>
  entries.map((entry) => `${JSON.stringify(entry)}\n`).join("");

/** Reads and appends to the file. Its read position is always at the end of a whole line. */
export class LogFile {
  #offset = 0;
  #lines = 0;
  #written = 0;

  /** `sealedBytes` tells how long the file is known to have been. */
  constructor(
    readonly file: string,
    private readonly sealedBytes: () => number,
  ) {}

  /** For the host: how long it has made the file. */
  get bytes(): number {
    return this.#written;
  }

  /** The entries that were added since the last call, in batches. */
  *read(): Generator<LogEntry[]> {
    // Asked first, since a host may seal more than this read gets to see.
    const sealed = this.sealedBytes();
    yield* this.#readLines();
    if (this.#offset < sealed) throw cutShort(this.file);
  }

  *#readLines(): Generator<LogEntry[]> {
    const descriptor = ifPresent(() => openSync(this.file, "r"));
    if (descriptor === undefined) return;
    try {
      for (let size = CHUNK_BYTES; ; ) {
        const buffer = Buffer.allocUnsafe(size);
        const chunk = buffer.subarray(0, readSync(descriptor, buffer, 0, size, this.#offset));
        const end = chunk.lastIndexOf(NEWLINE);
        if (end < 0 && chunk.length < size) return;
        if (end < 0) size *= 4;
        else yield this.#take(chunk.subarray(0, end));
      }
    } finally {
      closeSync(descriptor);
    }
  }

  /** Drops a torn last line. For the host, once it has read all the rest. */
  dropTornLine(): void {
    appendFileSync(this.file, "", { mode: 0o600 });
    truncateSync(this.file, this.#offset);
    this.#written = this.#offset;
  }

  /** For the host. Throws unless the file still holds just what it has read and appended. */
  checkLength(): void {
    if (statSync(this.file, { throwIfNoEntry: false })?.size !== this.#written) throw changed(this.file);
  }

  append(entries: readonly LogEntry[]): void {
    // Lines added after a cut would break the file, which the next host could otherwise complete from Redis.
    const stats = statSync(this.file, { throwIfNoEntry: false });
    if ((!stats || stats.isFile()) && (stats?.size ?? 0) < this.#written) throw changed(this.file);
    const text = linesOf(entries);
    appendFileSync(this.file, text);
    this.#written += Buffer.byteLength(text);
  }

  #take(lines: Buffer): LogEntry[] {
    const entries = lines
      .toString()
      .split("\n")
      .map((line, index) => this.#parse(line, this.#lines + index + 1));
    this.#offset += lines.length + 1;
    this.#lines += entries.length;
    return entries;
  }

  #parse(line: string, number: number): LogEntry {
    try {
      return parseLogEntry(line);
    } catch (error) {
      throw damaged(this.file, `has no entry on line ${number} (${oneLine(messageOf(error))})`);
    }
  }
}

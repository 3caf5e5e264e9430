// A run's log as a file with one entry a line. Only the last line may be torn.
import { appendFileSync, closeSync, openSync, readSync, truncateSync } from "node:fs";
import { type LogEntry, parseLogEntry } from "../../../core/protocol/events.js";
import { messageOf } from "../../../core/util/errors.js";
import { oneLine } from "../../../core/util/text.js";
import { damaged, ifPresent } from "./files.js";

const CHUNK_BYTES = 1024 * 1024;
const NEWLINE = 0x0a;

/** Reads and appends to the file. Its read position is always at the end of a whole line. */
export class LogFile {
  #offset = 0;
  #lines = 0;

  constructor(readonly file: string) {}

  /** The entries that were added since the last call, in batches. */
  *read(): Generator<LogEntry[]> {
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
  }

  append(entries: readonly LogEntry[]): void {
    appendFileSync(this.file, entries.map((entry) => `${JSON.stringify(entry)}\n`).join(""));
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

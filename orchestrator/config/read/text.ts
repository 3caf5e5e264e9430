// Text files as editors really save them.
import { isUtf8 } from "node:buffer";
import { readFileSync, statSync } from "node:fs";
import { codeOf, messageOf } from "../../../core/util/errors.js";
import { FileError } from "./located.js";

const MAX_FILE_BYTES = 1024 * 1024;

/** Windows saves text as UTF-16, with a byte order mark or without, and spreadsheets save it as Windows-1252. */
function encodingOf(bytes: Buffer): string {
  const [first, second] = bytes;
  if ((first === 0xff && second === 0xfe) || (first && second === 0)) return "utf-16le";
  if ((first === 0xfe && second === 0xff) || (first === 0 && second)) return "utf-16be";
  return isUtf8(bytes) ? "utf-8" : "windows-1252";
}

/** With no byte order mark, and only `\n` for line ends. */
function decodeConfig(bytes: Buffer, file: string): string {
  // Without `stream`, Node 20 decodes Windows-1252 as Latin-1, which lacks curly quotes, dashes and the euro sign.
  const text = new TextDecoder(encodingOf(bytes)).decode(bytes, { stream: true });
  if (text.includes("\0")) throw new FileError({ file, line: 1 }, "This is not a text file. Save it as UTF-8.");
  return text.replace(/^(\ufeff|ï»¿)+/, "").replace(/\r\r?\n|\r/g, "\n");
}

const formatSize = (bytes: number): string =>
  bytes < 1024 * 1024 ? `${Math.ceil(bytes / 1024)} KB` : `${Math.ceil(bytes / 104_857.6) / 10} MB`;

/** The file's text, or undefined if it does not exist. `file` is its name in messages. Throws `FileError`. */
export function readText(path: string, { file = path, maxBytes = MAX_FILE_BYTES } = {}): string | undefined {
  const refusal = (why: string) => new FileError({ file, line: 1 }, why);
  try {
    const stats = statSync(path);
    // Opening a pipe or a device could wait for ever.
    if (!stats.isFile()) throw refusal("This is not a regular file. Put a text file in its place.");
    if (stats.size > maxBytes) {
      throw refusal(
        `The file is ${formatSize(stats.size)}, and the limit is ${formatSize(maxBytes)}. Shorten or split it.`,
      );
    }
    return decodeConfig(readFileSync(path), file);
  } catch (error) {
    if (error instanceof FileError) throw error;
    if (codeOf(error) === "ENOENT" || codeOf(error) === "ENOTDIR") return undefined;
    throw refusal(`The file cannot be read (${codeOf(error) ?? messageOf(error)}). Check its permissions.`);
  }
}

/** Like `lineAt`, for a text of which thousands of lines may be asked. */
export function lineFinder(text: string): (offset: number) => number {
  const breaks = Array.from(text.matchAll(/\n/g), ({ index }) => index);
  return (offset) => {
    let [low, high] = [0, breaks.length];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if ((breaks[middle] ?? offset) < offset) low = middle + 1;
      else high = middle;
    }
    return low + 1;
  };
}

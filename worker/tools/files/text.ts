// A file's text, and the way back to the same bytes.
import { isUtf8 } from "node:buffer";

/** `latin1` stands for any encoding that we cannot name: it gives each byte a character, and so loses none. */
type Encoding = "utf8" | "utf16le" | "utf16be" | "latin1";

export interface Text {
  /** Without the byte order mark, and with the file's own line endings. */
  text: string;
  encoding: Encoding;
  mark: Buffer;
}

const MARKS: [Encoding, Buffer][] = [
  ["utf8", Buffer.of(0xef, 0xbb, 0xbf)],
  ["utf16le", Buffer.of(0xff, 0xfe)],
  ["utf16be", Buffer.of(0xfe, 0xff)],
];

/** As far as git looks for a NUL. */
const SNIFFED = 8000;

/** Undefined for a binary file. */
export function decode(content: Buffer): Text | undefined {
  const marked = MARKS.find(([, mark]) => mark.equals(content.subarray(0, mark.length)));
  const [stated, mark] = marked ?? ["utf8", Buffer.alloc(0)];
  const body = content.subarray(mark.length);
  const fits = stated === "utf8" ? isUtf8(body) : body.length % 2 === 0;
  const encoding = fits ? stated : "latin1";
  const text = encoding === "utf16be" ? Buffer.from(body).swap16().toString("utf16le") : body.toString(encoding);
  return text.slice(0, SNIFFED).includes("\0") ? undefined : { text, encoding, mark };
}

export function encode({ text, encoding, mark }: Text): Buffer {
  const body = encoding === "utf16be" ? Buffer.from(text, "utf16le").swap16() : Buffer.from(text, encoding);
  return Buffer.concat([mark, body]);
}

export const withLf = (text: string): string => text.replaceAll("\r\n", "\n");

/** A final line ending starts no line. */
export const linesOf = (text: string): string[] => (text === "" ? [] : withLf(text).replace(/\n$/, "").split("\n"));

/** Less than the pipeline lets through, so that a page is never cut. */
export const PAGE_CHARS = 28_000;

/** As many lines from the start as fit on a page, and at least one. */
export function fillPage<Item>(items: Iterable<Item>, show: (item: Item) => string): string[] {
  const page: string[] = [];
  let room = PAGE_CHARS;
  for (const item of items) {
    const line = show(item);
    room -= line.length + 1;
    if (room < 0 && page.length > 0) break;
    page.push(line);
  }
  return page;
}

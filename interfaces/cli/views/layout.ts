// Fitting text to a terminal's width.
import truncate from "cli-truncate";
import widthOf from "string-width";
import wrapAnsi from "wrap-ansi";
import { plain } from "../../../core/util/text.js";
import { mark, type Style } from "./style.js";

export { widthOf };

const WIDEST_PROSE = 110;

/** Untrusted text, with its line breaks but no control characters. */
export const printable = (text: string): string => plain(text).replaceAll("\t", "    ").trimEnd();

/** For text that a user approves. Control characters are shown as escapes, since removing them could hide part of it. */
export const showControls = (text: string): string =>
  text.replace(/(?![\t\n])[\p{Cc}\p{Cf}]/gu, (char) => `\\u{${char.codePointAt(0)?.toString(16)}}`);

export const cut = (line: string, width: number): string =>
  Number.isFinite(width) ? truncate(line, Math.max(1, width)) : line;

export const pad = (text: string, width: number): string => text + " ".repeat(Math.max(0, width - widthOf(text)));

/** Wraps `text` after `lead`. Its later lines start with `rest`, so that none can pass for a line of Cordon's own. */
export function hangingIndent(style: Style, lead: string, text: string, rest = " ".repeat(widthOf(lead))): string[] {
  const room = Math.max(10, Math.min(style.width, WIDEST_PROSE) - widthOf(lead));
  const wrap = (line: string): string[] => {
    if (!Number.isFinite(style.width) || widthOf(line) <= room) return [line];
    const indent = (/^ */.exec(line)?.[0] ?? "").slice(0, room / 2);
    return wrapAnsi(line, room - indent.length, { hard: true })
      .split("\n")
      .map((part) => indent + part);
  };
  return text
    .split("\n")
    .flatMap(wrap)
    .map((line, index) => ((index === 0 ? lead : rest) + line).trimEnd());
}

/** Aligned columns. The last is cut to fit, or wrapped. */
export function table(style: Style, rows: string[][], { indent = "", wrap = false } = {}): string[] {
  const widths: number[] = [];
  for (const row of rows)
    for (const [column, cell] of row.entries()) widths[column] = Math.max(widths[column] ?? 0, widthOf(cell));
  return rows.flatMap((row) => {
    const cells = row.slice(0, -1).map((cell, column) => `${pad(cell, widths[column] ?? 0)}  `);
    const [lead, last] = [indent + cells.join(""), row.at(-1) ?? ""];
    return wrap ? hangingIndent(style, lead, last) : cut((lead + last).trimEnd(), style.width);
  });
}

/** A heading and its lines, or nothing if there are none. */
export const section = (style: Style, heading: string, lines: string[]): string[] =>
  lines.length > 0 ? ["", style.bold(heading), ...lines] : [];

/** The first few, and a line that counts the rest. */
export const firstOf = <Item>(style: Style, items: Item[], limit: number, view: (item: Item) => string[]): string[] => [
  ...items.slice(0, limit).flatMap(view),
  ...(items.length > limit ? [style.dim(`  … and ${items.length - limit} more, which --json lists`)] : []),
];

export const warningSection = (style: Style, warnings: string[]): string[] =>
  section(
    style,
    "Warnings",
    warnings.flatMap((text) => hangingIndent(style, `  ${mark(style, "blocked")} `, printable(text))),
  );

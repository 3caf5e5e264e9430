// Lines at the bottom of a terminal, redrawn in place. pi-tui's own renderer is no use here, since it erases the user's
// scrollback whenever the window changes size.

import { CURSOR_MARKER } from "@earendil-works/pi-tui";
import { widthOf } from "../views/layout.js";

const [BEGIN_FRAME, END_FRAME] = ["\x1b[?2026h", "\x1b[?2026l"];
const [ERASE_LINE, ERASE_BELOW] = ["\x1b[2K", "\x1b[J"];
const up = (rows: number) => (rows > 0 ? `\r\x1b[${rows}A` : "\r");

export class Region {
  #frame = "";
  #aboveCursor: string[] = [];

  constructor(private readonly stream: NodeJS.WriteStream) {}

  /** The lines must fit the window. The cursor is left at `CURSOR_MARKER`, or else below them. */
  draw(lines: string[]): void {
    const frame = lines.map((line) => `${ERASE_LINE}${line}\n`).join("");
    if (frame === this.#frame) return;
    // A window that has narrowed has wrapped the last frame onto more rows than it had lines.
    const columns = this.stream.columns || 80;
    const back = up(this.#aboveCursor.reduce((sum, line) => sum + Math.max(1, Math.ceil(widthOf(line) / columns)), 0));
    const row = lines.findIndex((line) => line.includes(CURSOR_MARKER));
    const before = lines[row]?.split(CURSOR_MARKER)[0];
    const toCursor = before === undefined ? "" : `${up(lines.length - row)}\x1b[${widthOf(before) + 1}G`;
    this.stream.write(BEGIN_FRAME + back + frame.replace(CURSOR_MARKER, "") + ERASE_BELOW + toCursor + END_FRAME);
    this.#frame = frame;
    this.#aboveCursor = row < 0 ? lines : lines.slice(0, row);
  }
}

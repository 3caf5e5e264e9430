// Lines at the foot of a terminal that are drawn again and again in place. It sets no mode of the terminal, not even
// a hidden cursor, so Ctrl-Z or a kill leaves nothing to mend.
import { widthOf } from "../views/layout.js";

const [BEGIN_FRAME, END_FRAME] = ["\x1b[?2026h", "\x1b[?2026l"];
const [ERASE_LINE, ERASE_BELOW] = ["\x1b[2K", "\x1b[J"];

export class Region {
  readonly #stream: NodeJS.WriteStream;
  readonly #erase = () => this.draw([]);
  #shown: string[] = [];

  constructor(stream: NodeJS.WriteStream) {
    this.#stream = stream;
    process.on("exit", this.#erase);
  }

  /** Each of `lines` must fit the terminal's width. `above` is printed first, for good. */
  draw(lines: string[], above: string[] = []): void {
    if (above.length === 0 && lines.join("\n") === this.#shown.join("\n")) return;
    // A window that has narrowed has wrapped the last frame onto more rows than it had lines.
    const columns = this.#stream.columns || 80;
    const rows = this.#shown.reduce((sum, line) => sum + Math.max(1, Math.ceil(widthOf(line) / columns)), 0);
    const back = rows > 0 ? `\r\x1b[${rows}A` : "\r";
    const wipe = above.length > 0 ? ERASE_BELOW : "";
    const text = [...above, ...lines].map((line) => `${ERASE_LINE}${line}\n`).join("");
    this.#stream.write(BEGIN_FRAME + back + wipe + text + ERASE_BELOW + END_FRAME);
    this.#shown = lines;
  }

  close(): void {
    this.#erase();
    process.off("exit", this.#erase);
  }
}

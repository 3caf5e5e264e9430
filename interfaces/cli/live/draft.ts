// The line that the user types into. There is one for the whole process, so that its text outlasts a run's end.

import { Editor, type EditorTheme, matchesKey, renderFakeCursor, type TUI } from "@earendil-works/pi-tui";
import { print } from "../output.js";
import { cut, hangingIndent, printable } from "../views/layout.js";
import { type Style, styleOf } from "../views/style.js";

/** The editor marks a cell for pi-tui's renderer to paint. The terminal's own cursor stands there instead. */
const PAINT_MARKS = renderFakeCursor("\n").split("\n");

class Draft {
  // Of a renderer and a theme, the editor needs only this much while it offers no completions.
  readonly #editor = new Editor(
    { terminal: process.stderr, requestRender() {} } as unknown as TUI,
    { borderColor: (text: string) => text } as EditorTheme,
  );

  constructor() {
    this.#editor.focused = true;
  }

  get text(): string {
    return this.#editor.getExpandedText().trim();
  }

  /** Returns the text if the key submits it. */
  press(key: string): string | undefined {
    let submitted: string | undefined;
    this.#editor.onSubmit = (text) => {
      submitted = text || undefined;
    };
    if (matchesKey(key, "escape")) this.clear();
    else this.#editor.handleInput(key);
    return submitted;
  }

  clear(): void {
    this.#editor.setText("");
  }

  /** Prints what was submitted, and keeps it for the up arrow. */
  record(text: string, lead = ""): void {
    const style = styleOf(process.stderr);
    this.#editor.addToHistory(text);
    print([...hangingIndent(style, `${style.cyan("›")} `, style.dim(lead) + printable(text)), ""], process.stderr);
  }

  /** Puts back a text that could not be sent, unless another has been begun. */
  restore(text: string): void {
    if (!this.text) this.#editor.setText(text);
  }

  render(style: Style, hint: string): string[] {
    const width = Math.max(6, style.width - 1);
    const [top, ...rest] = this.#editor.render(width - 2);
    const bottom = rest.pop();
    const lines = rest.map((line) => PAINT_MARKS.reduce((text, mark) => text.replace(mark, ""), line).trimEnd());
    return [
      style.dim(`──${top}`),
      ...lines.map((line, index) => `${index === 0 ? style.cyan("›") : " "} ${line}`),
      style.dim(`──${bottom}`),
      style.dim(cut(`  ${hint}`, width)),
    ];
  }
}

export const draft = new Draft();

process.once("exit", () => {
  if (draft.text) print(["", ...hangingIndent(styleOf(process.stderr), "Not sent: ", draft.text)], process.stderr);
});

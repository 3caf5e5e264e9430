// The keys of the terminal on standard input.

import { ReadStream } from "node:tty";
import { StdinBuffer } from "@earendil-works/pi-tui";
import { plain } from "../../../core/util/text.js";

const [MARK_PASTES, STOP_MARKING_PASTES] = ["\x1b[?2004h", "\x1b[?2004l"];
const TYPE_AHEAD_MS = 50;

/** A paste as one key, in the form that the editor takes. */
const pasteKey = (text: string) => `\x1b[200~${plain(text.replace(/\r\n?/g, "\n"))}\x1b[201~`;

/** Puts the terminal in raw mode and reads it. Returns a function that gives it back as it was. */
export function takeKeyboard(onKeys: (keys: string[]) => void): () => void {
  // Not `process.stdin`, which is at its end if a prompt was read from it.
  const input = new ReadStream(0).setEncoding("utf8");
  // A terminal that has closed also sends SIGHUP.
  input.on("error", () => {});
  input.setRawMode(true);
  process.stderr.write(MARK_PASTES);

  const together: string[] = [];
  const deliver = () => {
    // Where a terminal does not mark pastes, an Enter with more keys right behind it is a pasted line break.
    const keys = together.splice(0).map((key, index, all) => (key === "\r" && index < all.length - 1 ? "\n" : key));
    if (!input.destroyed) onKeys(keys);
  };
  const add = (key: string) => together.push(key) === 1 && queueMicrotask(deliver);
  const splitter = new StdinBuffer().on("data", add).on("paste", (text) => add(pasteKey(text)));

  // Whole lines that were typed before now were meant for something else, such as the shell.
  const taken = performance.now();
  input.on("data", (text: string) => {
    const fresh = performance.now() - taken < TYPE_AHEAD_MS ? text.slice(text.lastIndexOf("\n") + 1) : text;
    if (fresh) splitter.process(fresh);
  });

  return () => {
    process.stderr.write(STOP_MARKING_PASTES);
    splitter.destroy();
    input.setRawMode(false).destroy();
  };
}

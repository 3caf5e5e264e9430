// The terminal: questions, signals, and a region that is redrawn in place.

import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { isatty } from "node:tty";
import { widthOf } from "./views/layout.js";
import { isTerminal } from "./views/style.js";

export const canAsk = (): boolean => isatty(0) && isTerminal(process.stderr);

/** Asks until the reply is a choice or one of its short forms. Undefined after Ctrl-C, Ctrl-D or the signal. */
export async function choose<Choice extends string>(
  prompt: string,
  choices: Record<Choice, string[]>,
  signal?: AbortSignal,
): Promise<Choice | undefined> {
  await dropTypeAhead();
  const lines = createInterface({ input: process.stdin, output: process.stderr, prompt, signal });
  lines.on("SIGINT", () => {
    lines.close();
    process.kill(process.pid, "SIGINT");
  });
  lines.prompt();
  for await (const line of lines) {
    const reply = line.trim().toLowerCase();
    const choice = (Object.keys(choices) as Choice[]).find((one) => one === reply || choices[one].includes(reply));
    if (choice) {
      lines.close();
      return choice;
    }
    lines.prompt();
  }
  process.stderr.write("\n");
  return undefined;
}

export const confirm = async (question: string): Promise<boolean> =>
  (await choose(`${question} [y/N] `, { yes: ["y"], no: ["n", ""] })) === "yes";

/** Keys that were pressed before a question appeared must not answer it. */
async function dropTypeAhead(): Promise<void> {
  const drop = (keys: Buffer) => keys.includes(3) && process.kill(process.pid, "SIGINT");
  process.stdin.setRawMode(true).on("data", drop).resume();
  await sleep(50);
  process.stdin.off("data", drop).pause().setRawMode(false);
}

/**
 * Node undoes what `nohup` does to SIGHUP, so its other effect stands in: no standard stream is left on the terminal.
 * A process that uses no terminal loses nothing when one closes.
 */
const usesTerminal = [0, 1, 2].some(isatty);
if (!usesTerminal) process.on("SIGHUP", () => {});

const SIGNALS: NodeJS.Signals[] = usesTerminal ? ["SIGINT", "SIGTERM", "SIGHUP"] : ["SIGINT", "SIGTERM"];

/** One request can arrive twice: `timeout` signals the process and then its group, and npm passes on a Ctrl-C. */
const DUPLICATE_MS = process.env.npm_lifecycle_event ? 200 : 5;

/** Calls `graceful` at the first signal to stop, and `immediate` at any later one. Returns a function that unsubscribes. */
export function onStop(graceful: () => void, immediate: () => void): () => void {
  let timer: NodeJS.Timeout | undefined;
  let stopping = false;
  const listener = (signal: NodeJS.Signals) => {
    if (stopping && signal !== "SIGHUP") immediate();
    timer ??= setTimeout(() => {
      stopping = true;
      graceful();
    }, DUPLICATE_MS);
  };
  for (const signal of SIGNALS) process.on(signal, listener);
  return () => {
    clearTimeout(timer);
    for (const signal of SIGNALS) process.off(signal, listener);
  };
}

const [BEGIN_FRAME, END_FRAME] = ["\x1b[?2026h", "\x1b[?2026l"];
const [ERASE_LINE, ERASE_BELOW] = ["\x1b[2K", "\x1b[J"];

/** Lines at the bottom of a terminal, redrawn in place. It sets no terminal mode, so a kill leaves nothing to restore. */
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

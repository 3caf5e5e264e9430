// The terminal: yes-or-no questions, and signals.

import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { isatty } from "node:tty";
import { isTerminal } from "./views/style.js";

export const canAsk = (): boolean => isatty(0) && isTerminal(process.stderr);

/** Asks until the reply is yes or no. An empty one, Ctrl-C and Ctrl-D are no. */
export async function confirm(question: string): Promise<boolean> {
  await dropTypeAhead();
  const lines = createInterface({ input: process.stdin, output: process.stderr, prompt: `${question} [y/N] ` });
  lines.on("SIGINT", () => {
    lines.close();
    process.kill(process.pid, "SIGINT");
  });
  lines.prompt();
  for await (const line of lines) {
    const reply = line.trim().toLowerCase();
    if (/^(y|yes|n|no|)$/.test(reply)) {
      lines.close();
      return reply.startsWith("y");
    }
    lines.prompt();
  }
  process.stderr.write("\n");
  return false;
}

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

// Questions for the person at the terminal.
import { setTimeout as sleep } from "node:timers/promises";
import { isatty } from "node:tty";
import { isTerminal } from "../views/style.js";

export const canAsk = (): boolean => isatty(0) && isTerminal(process.stderr);

/** Asks until the reply is a choice or one of its short forms. Undefined after Ctrl-C, Ctrl-D or the signal. */
export async function choose<Choice extends string>(
  prompt: string,
  choices: Record<Choice, string[]>,
  signal?: AbortSignal,
): Promise<Choice | undefined> {
  const { createInterface } = await import("node:readline");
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

// Results go to standard output and everything else to standard error.

import { codeOf } from "../../core/util/errors.js";
import { plain } from "../../core/util/text.js";
import { hangingIndent, printable } from "./views/layout.js";
import { isTerminal, styleOf } from "./views/style.js";

const { stdout, stderr } = process;
let writeError: Error | undefined;

// A closed pipe, as with `head`, is not an error. A full disk is, and must not exit with 0.
stdout.on("error", (error) => {
  if (codeOf(error) !== "EPIPE") writeError ??= error;
});
stderr.on("error", () => {});

export const ON_GITHUB = process.env.GITHUB_ACTIONS === "true";

/** GitHub's runner obeys a line that starts with `::`, however far it is indented, and `##[` anywhere. */
const escapeRunnerCommands = (text: string): string =>
  text.replace(/^((?:[^\S\n]|\p{Cf})*:)(?=\p{Cf}*:)/gmu, "$1 ").replace(/(#\p{Cf}*#)(?=\p{Cf}*\[)/gu, "$1 ");

let makeRoom: (() => void) | undefined;

/** Lets the live view erase itself first, so that whatever is printed appears above it. */
export function beforePrinting(hook?: () => void): void {
  makeRoom = hook;
}

/** For the lines of a view, which has already removed control characters. */
export function print(lines: readonly string[], stream: NodeJS.WriteStream = stdout): void {
  if (lines.length === 0) return;
  const text = `${lines.join("\n")}\n`;
  makeRoom?.();
  stream.write(ON_GITHUB ? escapeRunnerCommands(text) : text);
}

/** A result of one line. */
export const say = (text: string): void => print([plain(text)]);

export const note = (text: string): void => print([plain(text)], stderr);

/** JSON leaves some characters that terminals and CI logs obey as they are, so those are escaped too. */
export const toJson = (value: unknown, indent?: number): string =>
  JSON.stringify(value, null, indent).replace(
    /[\u007f-\u009f\u2028-\u202e\u2066-\u2069]|#(?=\p{Cf}*#\p{Cf}*\[)/gu,
    (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );

export const printJson = (value: unknown): void => print([toJson(value, stdout.isTTY ? 2 : undefined)]);

const flushed = (stream: NodeJS.WriteStream) => new Promise((resolve) => stream.write("", resolve));

/** Leaves as soon as the output is written, whatever timers and sockets are still open. */
export async function exit(code: number): Promise<never> {
  await flushed(stdout);
  await new Promise(setImmediate);
  if (writeError) note(`cordon: The output could not be written: ${writeError.message}`);
  await flushed(stderr);
  process.exit(writeError && code === 0 ? 1 : code);
}

/** A line for the user in the course of a run. On a terminal it is wrapped, and set apart from the live view. */
export const notice = (text: string): void =>
  isTerminal(stderr) ? print([...hangingIndent(styleOf(stderr), "", printable(text)), ""], stderr) : note(text);

// Quoting for the bash that the worker sends to a sandbox.
import { shellWord } from "../../core/protocol/names.js";

/** Linux takes at most 128 KiB in one argument. */
const MAX_COMMAND_BYTES = 120_000;

export const words = (texts: readonly string[]): string => texts.map(shellWord).join(" ");

/** `NAME=VALUE` words for `export`. Bash can hold no other names, and no NUL. */
export const assignments = (env: Record<string, string> = {}): string[] =>
  Object.entries(env)
    .filter(([name]) => /^[A-Za-z_]\w*$/.test(name))
    .map(([name, value]) => `${name}=${value.replaceAll("\0", "")}`);

/** Why bash cannot be given this command, if it cannot. */
export function commandProblem(command: string): string | undefined {
  if (command.includes("\0")) return "The command holds a NUL character. Write it as an escape, such as printf '\\0'.";
  const bytes = Buffer.byteLength(command);
  if (bytes <= MAX_COMMAND_BYTES) return undefined;
  return `The command has ${bytes} bytes and the limit is ${MAX_COMMAND_BYTES}. Write it to a file and run that.`;
}

/** A builtin that prints these bytes, so that writing a small file starts no process. */
export function printCommand(content: Buffer): string {
  const escaped = content
    .toString("latin1")
    .replace(/[^\n -~]|['\\%]/g, (char) => `\\${char.charCodeAt(0).toString(8).padStart(3, "0")}`);
  return `printf -- '${escaped}'`;
}

/** One command for every 200 paths, so that no argument list grows too long. */
export function inBatches(command: string, paths: readonly string[]): string[] {
  const commands: string[] = [];
  for (let at = 0; at < paths.length; at += 200) commands.push(`${command} ${words(paths.slice(at, at + 200))}`);
  return commands;
}

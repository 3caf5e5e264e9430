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
export function objection(command: string): string | undefined {
  if (command.includes("\0")) return "The command holds a NUL character. Write it as an escape, such as printf '\\0'.";
  const bytes = Buffer.byteLength(command);
  if (bytes <= MAX_COMMAND_BYTES) return undefined;
  return `The command has ${bytes} bytes and the limit is ${MAX_COMMAND_BYTES}. Write it to a file and run that.`;
}

/** A builtin that prints these bytes, which spares small files a process each. */
export function printed(content: Buffer): string {
  const escaped = content
    .toString("latin1")
    .replace(/[^\n -~]|['\\%]/g, (char) => `\\${char.charCodeAt(0).toString(8).padStart(3, "0")}`);
  return `printf -- '${escaped}'`;
}

/** One command for each share of the paths, so that no argument list grows too long. */
export function inShares(command: string, paths: readonly string[]): string[] {
  const commands: string[] = [];
  for (let at = 0; at < paths.length; at += 200) commands.push(`${command} ${words(paths.slice(at, at + 200))}`);
  return commands;
}

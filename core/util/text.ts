import { stripVTControlCharacters } from "node:util";

/** Removes escapes, control characters and lone surrogates, which a terminal would act on or a model API would refuse. */
export const plain = (text: string): string =>
  stripVTControlCharacters(text)
    .replace(/(?![\t\n])[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, "")
    .toWellFormed();

/** At most `limit` characters, from the start. */
export const clip = (text: string, limit: number): string =>
  text.length <= limit ? text : `${text.slice(0, limit - 1).toWellFormed()}…`;

/** About `limit` characters, from both ends, since logs state their outcome last. */
export function clipMiddle(text: string, limit: number): string {
  if (text.length <= limit) return text;
  const head = Math.floor(limit / 3);
  const cut = `\n[… ${text.length - limit} characters cut …]\n`;
  return (text.slice(0, head) + cut + text.slice(head - limit)).toWellFormed();
}

export const oneLine = (text: string, limit = 200): string => clip(plain(text).replace(/\s+/g, " ").trim(), limit);

export const plural = (n: number, noun: string): string => `${n} ${noun}${n === 1 ? "" : "s"}`;

/** The first few of a list, and how many more there are. */
export const formatList = (items: readonly string[], limit = 10): string =>
  items.slice(0, limit).join(", ") + (items.length > limit ? ` and ${items.length - limit} more` : "");

export const dollars = (usd: number): string => `$${usd.toFixed(usd > 0 && usd < 0.1 ? 3 : 2)}`;

export const estimateTokens = (text: string): number => Math.ceil(text.length / 4);

/** The number of the line that holds an offset. */
export function lineAt(text: string, offset: number): number {
  let line = 1;
  for (let at = text.indexOf("\n"); at >= 0 && at < offset; at = text.indexOf("\n", at + 1)) line++;
  return line;
}

/** UTF-8, or the UTF-16 with a byte order mark that PowerShell writes. */
export const decodeText = (bytes: Buffer): string =>
  new TextDecoder({ fffe: "utf-16le", feff: "utf-16be" }[bytes.toString("hex", 0, 2)]).decode(bytes);

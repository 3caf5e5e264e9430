// Puts untrusted text into Markdown, so that it makes no markup, link, mention or quick action.
import { clip, oneLine, plain } from "./text.js";

/** GitHub finds mentions and "fixes #1" in the rendered text, where only a character between the parts stops them. */
const GAP = "&#8203;";
const ENTITIES: Record<string, string> = { "&": "&amp;", "<": "&lt;", ">": "&gt;", "@": `@${GAP}`, "#": `\\#${GAP}` };

const escaped = (line: string): string =>
  line
    .replace(/[&<>@#\\`*_[\]|~$!%^{]/g, (char) => ENTITIES[char] ?? `\\${char}`)
    .replace(/:(?=\/\/|[\w+-]+:)|(?<=www)\.|(?<=\bGH)-(?=\d)/gi, `${GAP}$&`)
    .replace(/^(\d+)(?=[.)])|^(?=[-+=/])/, "$1\\");

export const inline = (text: string, limit = 500): string => escaped(oneLine(text, limit));

/** All the lines of a text, as one line of Markdown. */
export const prose = (text: string, limit: number): string =>
  clip(plain(text).trim(), limit)
    .split(/\n+/)
    .map((line) => inline(line, limit))
    .join("<br>");

const ticksFor = (text: string, least: number): string =>
  "`".repeat((text.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length + 1), least));

/** Not for a table, where a bar would end the cell. */
export function code(text: string, limit = 500): string {
  const line = oneLine(text.replace(/\n+(?=.)/g, " ⏎ "), limit) || " ";
  const [ticks, pad] = [ticksFor(line, 1), line.includes("`") ? " " : ""];
  return ticks + pad + line + pad + ticks;
}

/** Its lines are indented, so none can pass for a quick action. */
export function fenced(text: string): string {
  const lines = plain(text).trimEnd();
  const ticks = ticksFor(lines, 3);
  return [`${ticks}text`, ...lines.split("\n"), ticks].map((line) => ` ${line}`).join("\n");
}

/** A line for each of the first few, and one that counts the rest. */
export const firstOf = <Item>(items: Item[], limit: number, line: (item: Item) => string): string[] => [
  ...items.slice(0, limit).map(line),
  ...(items.length > limit ? [`and ${items.length - limit} more`] : []),
];

export const bullets = (lines: string[]): string => lines.map((line) => `- ${line}`).join("\n");

/** Paragraphs, without those that are absent. */
export const blocks = (...all: (string | false | null | undefined)[]): string => all.filter(Boolean).join("\n\n");

// Reads the commands, output and files that the manual shows.
import { readdirSync, readFileSync } from "node:fs";
import { marked, type Token } from "marked";
import { parse } from "unbash";

export const PAGES = [
  "README.md",
  "CONTRIBUTING.md",
  ...readdirSync("docs", { recursive: true, encoding: "utf8" }).flatMap((name) =>
    name.endsWith(".md") ? [`docs/${name}`] : [],
  ),
];

export interface Command {
  command: string;
  exit: number;
  output?: string;
}
export interface Listing {
  lang: string;
  text: string;
  /** Where the page says that it is saved. */
  path?: string;
}

export function tokensOf(page: string): Token[] {
  const tokens: Token[] = [];
  marked.walkTokens(marked.lexer(readFileSync(page, "utf8")), (token) => void tokens.push(token));
  return tokens;
}

const commandOf = (command: string, rest: string, output?: string): Command => ({
  command,
  exit: Number(/^[^\n]*# exits (\d+)/.exec(rest)?.[1] ?? 0),
  output,
});

/** A statement's own text, without its comment, which may give its exit code. */
export const commandsIn = (script: string, output?: string): Command[] =>
  parse(script).commands.map(({ pos, end }) => commandOf(script.slice(pos, end), script.slice(end), output));

/** Each command has a `$`, and what follows it is its output. */
const transcript = (text: string): Command[] =>
  [...text.matchAll(/^\w*\$ ((?:.*\\\n)*.*)\n?((?:(?!\w*\$ ).*\n?)*)/gm)].flatMap(([, line, output]) =>
    commandsIn(line, output),
  );

export function stepsOf(page: string): (Command | Listing)[] {
  let before = "";
  return tokensOf(page).flatMap((token) => {
    if (token.type === "paragraph") before = token.text;
    if (token.type !== "code") return [];
    const { lang = "", text } = token;
    const path = /`([^`\s]+\.\w+)`:$/.exec(before)?.[1] ?? /^(?:#|\/\/) (\S+\.\w+)\n/.exec(text)?.[1];
    before = "";
    if (lang === "console") return transcript(text);
    return /^(ba)?sh$/.test(lang) && !path ? commandsIn(text) : [{ lang, text: `${text}\n`, path }];
  });
}

/** Output without what differs from one run or terminal to the next. */
const steady = (output: string): string =>
  output
    .replace(/\s+/g, " ")
    .replace(/(?<=\b(run|task|cordon [a-z]+) |cordon\/)[a-z\d]{8}\b|\b[a-z\d]{8}(?= [✓✗?!●] [a-z]+ )/g, "RUN")
    .replace(/(?<!")\b(\d+m)?\d+(\.\d+)?m?s\b/g, "TIME")
    .replace(/\$\d+\.\d+|\b[\d,]+ tokens/g, "COST")
    .replaceAll("ℹ", "#");

/** A `…` in the page stands for any text, and so do its two ends. */
export function missingFrom(output: string, shown: string): string | undefined {
  let rest = steady(output);
  for (const part of steady(shown).split("…")) {
    const at = rest.indexOf(part.trim());
    if (at < 0) return part.trim();
    rest = rest.slice(at + part.trim().length);
  }
}

// Finds a model's text in a file and splices in another. Every character outside the change stays as it was.
import { formatList, lineAt } from "../../../core/util/text.js";
import { ToolError } from "../tool.js";
import { withLf } from "./text.js";

export interface Replaced {
  text: string;
  count: number;
  /** Where the first one begins. */
  line: number;
  /** It matched only once small differences were overlooked. */
  forgiven: boolean;
}

/** A way to read text: `fold` swaps characters one for one, and `skip` matches those that do not count. */
interface Reading {
  fold(text: string): string;
  skip: RegExp;
}

const EXACT: Reading = { fold: (text) => text, skip: /\r(?=\n)/g };

const FORGIVING: Reading = {
  fold: (text) =>
    text
      .replace(/[\u2018-\u201b]/g, "'")
      .replace(/[\u201c-\u201f]/g, '"')
      .replace(/[\u2010-\u2015\u2212]/g, "-")
      .replace(/[\u00a0\u2000-\u200a\u202f\u205f\u3000]/g, " "),
  skip: /(?<![ \t])[ \t]+\r?(?=\n)|\r(?=\n)/g,
};

const MAX_MATCHES = 100_000;

type Span = { start: number; end: number };

export function replace(text: string, oldString: string, newString: string, all: boolean): Replaced {
  const [from, to] = [withLf(oldString), withLf(newString)];
  if (from === to) throw new ToolError("old_string and new_string are the same, so there is nothing to change.");
  const exact = find(text, from, EXACT, all);
  const spans = exact.length > 0 || from.trim() === "" ? exact : find(text, from, FORGIVING, all);
  if (!spans[0]) throw new ToolError(`old_string is not in the file. ${hint(withLf(text), from, to)}`);
  if (spans.length > 1 && !all) {
    const lines = spans.slice(0, 10).map(({ start }) => String(lineAt(text, start)));
    throw new ToolError(
      `old_string matches ${spans.length} times (from line ${formatList([...new Set(lines)])}). ` +
        "Add the lines around the one that you mean, or set replace_all.",
    );
  }

  let [result, done] = ["", 0];
  for (const { start, end } of spans) {
    const ending = to.includes("\n") ? endingNear(text, start) : "\n";
    result += text.slice(done, start) + rewrite(text.slice(start, end), from, to, ending);
    done = end;
  }
  result += text.slice(done);
  if (result === text) throw new ToolError("The file already reads as new_string does. Nothing was changed.");
  return { text: result, count: spans.length, line: lineAt(text, spans[0].start), forgiven: spans !== exact };
}

/** Matches that overlap make a single replacement ambiguous, so they count unless all are to be replaced. */
function find(text: string, wanted: string, { fold, skip }: Reading, apart: boolean): Span[] {
  const folded = fold(text);
  const [haystack, needle] = [folded.replace(skip, ""), fold(wanted).replace(skip, "")];
  const [startOf, endOf] = [unskip(folded, skip), unskip(folded, skip)];
  const spans: Span[] = [];
  for (let at = haystack.indexOf(needle); at >= 0; at = haystack.indexOf(needle, at + (apart ? needle.length : 1))) {
    if (spans.length === MAX_MATCHES)
      throw new ToolError(`old_string matches over ${MAX_MATCHES} times. Quote more, or use sed.`);
    spans.push({ start: startOf(at), end: endOf(at + needle.length) });
  }
  return spans;
}

/** Takes rising positions in the text without what `skip` matches, and gives them in the text itself. */
function unskip(text: string, skip: RegExp): (position: number) => number {
  const gaps = text.matchAll(skip);
  let gap = gaps.next().value;
  let skipped = 0;
  return (position) => {
    for (; gap && gap.index < position + skipped; gap = gaps.next().value) skipped += gap[0].length;
    return position + skipped;
  };
}

function endingNear(text: string, index: number): string {
  const next = text.indexOf("\n", index);
  return text[(next < 0 ? text.lastIndexOf("\n") : next) - 1] === "\r" ? "\r\n" : "\n";
}

const split = (text: string): string[] => text.split(/(?<=\n)/);

/** The lines that the model only repeats keep the file's own spelling. */
function rewrite(original: string, from: string, to: string, ending: string): string {
  const own = split(original);
  const spellings = new Map<string, string[]>();
  for (const [index, line] of split(from).entries()) {
    if (!spellings.has(line)) spellings.set(line, []);
    spellings.get(line)?.push(own[index] ?? line);
  }
  return split(to)
    .map((line) => spellings.get(line)?.shift() ?? line.replace("\n", ending))
    .join("");
}

function hint(text: string, from: string, to: string): string {
  if (/^ *\d+\t/.test(from)) return "Leave out the line numbers and the tab after them: they are not part of it.";
  const unindent = (lines: string) => lines.replace(/^[ \t]+/gm, "");
  const [flat, wanted] = [unindent(text), unindent(from)];
  const near = wanted.trim() === "" ? -1 : flat.indexOf(wanted);
  if (near >= 0) return `Line ${lineAt(flat, near)} has it with other indentation. Copy the tabs and spaces exactly.`;
  const made = to.trim().length >= 20 ? text.indexOf(to) : -1;
  if (made >= 0) return `Line ${lineAt(text, made)} already has new_string, so this edit may have been made.`;
  return "Read the file again and copy the text exactly.";
}

// Cuts an output or a file down to the lines that matter, and finds the quote in them.
import { plain } from "../../core/util/text.js";
import type { Excerpt } from "./data.js";

type Line = Excerpt["lines"][number];

const LINE_CHARACTERS = 2000;

interface Focus {
  quote?: string;
  /** Counted from 1. The quote is looked for only there. */
  lines?: number[];
  /** How many lines to keep, and from which end if nothing else decides. */
  maxLines: number;
  end: "start" | "end";
}

export function excerpt(whole: string, { quote, lines: cited = [], maxLines, end }: Focus): Excerpt {
  const lines = plain(whole)
    .replace(/\n$/, "")
    .split("\n")
    .map((text): Line => ({ text }));
  const [first, last = first] = cited;
  const searched = first === undefined ? lines : lines.slice(Math.max(0, first - 1), last);
  if (first !== undefined) for (const line of searched) line.cited = true;
  if (quote) markQuote(searched, quote);

  const marked = lines.findIndex(({ mark }) => mark);
  const centre = marked >= 0 ? marked : first !== undefined ? first - 1 : end === "end" ? lines.length : 0;
  const start = Math.max(0, Math.min(centre - Math.floor(maxLines / 4), lines.length - maxLines));
  return { first: start + 1, total: lines.length, lines: lines.slice(start, start + maxLines).map(shortened) };
}

/** By the rule of the evidence check: any run of white space matches any other. */
function markQuote(lines: Line[], quote: string): void {
  const squeezed = (text: string) => text.replace(/\s+/g, " ");
  const text = lines.map((line) => line.text).join("\n");
  const wanted = squeezed(plain(quote)).trim();
  const found = wanted ? squeezed(text).indexOf(wanted) : -1;
  if (found < 0) return;
  const [from, to] = [unsqueezed(text, found), unsqueezed(text, found + wanted.length)];
  let offset = 0;
  for (const line of lines) {
    const mark: [number, number] = [Math.max(0, from - offset), Math.min(line.text.length, to - offset)];
    if (mark[0] < mark[1]) line.mark = mark;
    offset += line.text.length + 1;
  }
}

/** Where an index into the squeezed text lies in the text itself. */
function unsqueezed(text: string, index: number): number {
  let at = index;
  for (const run of text.matchAll(/\s{2,}/g)) {
    if (run.index >= at) break;
    at += run[0].length - 1;
  }
  return at;
}

/** A very long line keeps the part around its mark. */
function shortened(line: Line): Line {
  const { text, mark } = line;
  if (text.length <= LINE_CHARACTERS) return line;
  const start = Math.max(0, (mark?.[0] ?? 0) - LINE_CHARACTERS / 10);
  const end = start + LINE_CHARACTERS;
  const lead = start > 0 ? "…" : "";
  const moved = (at: number) => Math.min(at, end) - start + lead.length;
  return {
    ...line,
    text: (lead + text.slice(start, end) + (end < text.length ? "…" : "")).toWellFormed(),
    mark: mark && [moved(mark[0]), moved(mark[1])],
  };
}

// The three-way merge of one file's lines.
import { diffArrays } from "diff";
import { CONFLICT_LABELS } from "../protocol/checkpoint.js";

/** Beyond this many changed lines a search costs seconds, so all from the first change to the last counts as one. */
export const MAX_EDITS = 3000;

/** Git's own test: a NUL near the start. */
export const isBinary = (content: Buffer): boolean => content.subarray(0, 8000).includes(0);

/** With their endings, and one character for each byte, so that any encoding comes through unharmed. */
export const linesOf = (content: Buffer): string[] => content.toString("latin1").match(/[^\n]*\n|[^\n]+/g) ?? [];

/** The ancestor's lines from `start` up to `end` became `lines`. */
interface Edit {
  start: number;
  end: number;
  lines: string[];
}

/** How many lines two texts share at their start, and how many more at their end. */
function commonEnds(a: string[], b: string[]): [number, number] {
  const most = Math.min(a.length, b.length);
  let [head, tail] = [0, 0];
  while (head < most && a[head] === b[head]) head++;
  while (head + tail < most && a.at(-1 - tail) === b.at(-1 - tail)) tail++;
  return [head, tail];
}

function editsBetween(old: string[], now: string[]): Edit[] {
  const parts = diffArrays(old, now, { maxEditLength: MAX_EDITS });
  if (!parts) {
    const [head, tail] = commonEnds(old, now);
    return [{ start: head, end: old.length - tail, lines: now.slice(head, now.length - tail) }];
  }
  const edits: Edit[] = [];
  let at = 0;
  for (const { added, removed, value } of parts) {
    if (added || removed) {
      const last = edits.at(-1);
      const edit = last?.end === at ? last : { start: at, end: at, lines: [] };
      if (edit !== last) edits.push(edit);
      if (added) edit.lines = edit.lines.concat(value);
      else edit.end += value.length;
    }
    if (!added) at += value.length;
  }
  return edits;
}

interface Region {
  start: number;
  end: number;
  ours: Edit[];
  theirs: Edit[];
}

/** Edits that overlap or touch, together. As in git, edits of neighbouring lines conflict. */
function regionsOf(ours: Edit[], theirs: Edit[]): Region[] {
  const own = new Set(ours);
  const regions: Region[] = [];
  for (const edit of [...ours, ...theirs].sort((a, b) => a.start - b.start)) {
    const last = regions.at(-1);
    const region = last && edit.start <= last.end ? last : { start: edit.start, end: edit.end, ours: [], theirs: [] };
    if (region !== last) regions.push(region);
    region.end = Math.max(region.end, edit.end);
    region[own.has(edit) ? "ours" : "theirs"].push(edit);
  }
  return regions;
}

function edited(old: string[], { start, end }: Region, edits: Edit[]): string[] {
  const pieces = edits.flatMap((edit, index) => [old.slice(edits[index - 1]?.end ?? start, edit.start), edit.lines]);
  return [...pieces, old.slice(edits.at(-1)?.end ?? start, end)].flat();
}

function withMarkers(ours: string[], theirs: string[], newline: string): string[] {
  const [head, tail] = commonEnds(ours, theirs);
  const middle = (lines: string[]) =>
    lines.slice(head, lines.length - tail).map((line) => (line.endsWith("\n") ? line : line + newline));
  return [
    ours.slice(0, head),
    `<<<<<<< ${CONFLICT_LABELS.ours}${newline}`,
    middle(ours),
    `=======${newline}`,
    middle(theirs),
    `>>>>>>> ${CONFLICT_LABELS.theirs}${newline}`,
    ours.slice(ours.length - tail),
  ].flat();
}

export function mergeText(ancestor: Buffer, ours: Buffer, theirs: Buffer): { content: Buffer; clean: boolean } {
  const [old, ourLines] = [linesOf(ancestor), linesOf(ours)];
  const newline = ourLines[0]?.endsWith("\r\n") ? "\r\n" : "\n";
  const merged: string[][] = [];
  let [at, clean] = [0, true];
  for (const region of regionsOf(editsBetween(old, ourLines), editsBetween(old, linesOf(theirs)))) {
    const [mine, yours] = [edited(old, region, region.ours), edited(old, region, region.theirs)];
    merged.push(old.slice(at, region.start));
    at = region.end;
    if (region.ours.length === 0) merged.push(yours);
    else if (region.theirs.length === 0 || mine.join("") === yours.join("")) merged.push(mine);
    else {
      merged.push(withMarkers(mine, yours, newline));
      clean = false;
    }
  }
  merged.push(old.slice(at));
  return { content: Buffer.from(merged.flat().join(""), "latin1"), clean };
}

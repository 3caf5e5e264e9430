// How much of one file's content another has.
import { isBinary, linesOf } from "./merge-text.js";

/** The first `lost` contents against each of the rest, from 0 to 1. Any that is sure to be under `least` is given as 0. */
export function likenesses(contents: Buffer[], { lost, least }: { lost: number; least: number }): number[][] {
  const profiles = contents.map(profile);
  const found = profiles.slice(lost);
  return profiles.slice(0, lost).map((from) => found.map((to) => likeness(from, to, least)));
}

interface Profile {
  size: number;
  /** The bytes that each distinct line accounts for. */
  lines: Map<string, number>;
}

function profile(content: Buffer): Profile {
  const lines = new Map<string, number>();
  if (!isBinary(content)) for (const line of linesOf(content)) lines.set(line, (lines.get(line) ?? 0) + line.length);
  return { size: content.length, lines };
}

function likeness(a: Profile, b: Profile, least: number): number {
  const larger = Math.max(a.size, b.size);
  if (Math.min(a.size, b.size) < larger * least) return 0;
  let shared = 0;
  for (const [line, bytes] of a.lines) shared += Math.min(bytes, b.lines.get(line) ?? 0);
  return shared / larger;
}

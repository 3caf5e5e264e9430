import { posix } from "node:path";
import { blobId, type Entry, type ReadEntry } from "../../core/checkpoint.js";
import { isBinary, linesOf } from "./merge-text.js";

export interface File {
  path: string;
  entry: Entry;
}

const MAX_PAIRS = 100_000;
const MAX_READS = 2000;
const MIN_LIKENESS = 0.5;
const EMPTY = blobId(Buffer.alloc(0));

/**
 * Which added file each deleted one became, by git's measure: at least half of its content is the same.
 * Only the files for which `matters` holds need an answer. The others compete for the added files while that is affordable,
 * or an edit could follow a file that merely resembles the one that moved.
 */
export async function findRenames(
  deleted: File[],
  added: File[],
  matters: (file: File) => boolean,
  read: ReadEntry,
): Promise<Map<string, string>> {
  const renames = new Map<string, string>();
  const taken = new Set<string>();
  const pairUp = (pairs: { from: File; to: File; likeness: number }[]) => {
    const sameName = ({ from, to }: (typeof pairs)[number]) => +(posix.basename(from.path) === posix.basename(to.path));
    for (const { from, to } of pairs.sort((a, b) => b.likeness - a.likeness || sameName(b) - sameName(a))) {
      if (renames.has(from.path) || taken.has(to.path)) continue;
      renames.set(from.path, to.path);
      taken.add(to.path);
    }
  };
  const isCandidate = ({ entry }: File) => entry.mode.startsWith("100") && entry.oid !== EMPTY;
  const [sources, targets] = [deleted.filter(isCandidate), added.filter(isCandidate)];

  const byContent = new Map<string, File[]>(sources.map(({ entry }) => [entry.oid, []]));
  for (const target of targets) byContent.get(target.entry.oid)?.push(target);
  pairUp(sources.flatMap((from) => (byContent.get(from.entry.oid) ?? []).map((to) => ({ from, to, likeness: 1 }))));

  const [left, found] = [sources.filter((f) => !renames.has(f.path)), targets.filter((f) => !taken.has(f.path))];
  const affordable = ({ length }: File[]) => length * found.length <= MAX_PAIRS && length + found.length <= MAX_READS;
  const lost = [left, left.filter(matters)].find(affordable);
  if (!lost?.some(matters) || found.length === 0) return renames;
  const measure = (files: File[]) =>
    Promise.all(files.map(async (file) => ({ ...file, ...profile(await read(file.path, file.entry)) })));
  const [olds, news] = await Promise.all([measure(lost), measure(found)]);
  const pairs = olds.flatMap((from) => news.map((to) => ({ from, to, likeness: likeness(from, to) })));
  pairUp(pairs.filter((pair) => pair.likeness >= MIN_LIKENESS));
  return renames;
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

function likeness(a: Profile, b: Profile): number {
  const larger = Math.max(a.size, b.size);
  if (Math.min(a.size, b.size) < larger * MIN_LIKENESS) return 0;
  let shared = 0;
  for (const [line, bytes] of a.lines) shared += Math.min(bytes, b.lines.get(line) ?? 0);
  return shared / larger;
}

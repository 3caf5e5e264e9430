import { posix } from "node:path";
import { blobId, type Entry, type ReadEntry } from "../protocol/checkpoint.js";
import { compare } from "./compare.js";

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
  const contents = await Promise.all([...lost, ...found].map(({ path, entry }) => read(path, entry)));
  const table = await compare("likeness", contents, { lost: lost.length, least: MIN_LIKENESS });
  const pairs = lost.flatMap((from, row) =>
    found.map((to, column) => ({ from, to, likeness: table[row]?.[column] ?? 0 })),
  );
  pairUp(pairs.filter((pair) => pair.likeness >= MIN_LIKENESS));
  return renames;
}

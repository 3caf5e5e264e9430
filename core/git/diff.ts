// Changes as a patch that `git apply` accepts.
import { isUtf8 } from "node:buffer";
import type { Change, Entry, ReadEntry } from "../protocol/checkpoint.js";
import { encodeName } from "../protocol/names.js";
import type { LineCount } from "../protocol/report.js";
import { isBinary } from "./merge-text.js";
import { diffTrees } from "./temp-repo.js";

interface DiffOptions {
  /** If false, a binary file is only named. That suits a reader, but git cannot apply it. */
  binary?: boolean;
}

export const diffText = async (changes: readonly Change[], read: ReadEntry, options?: DiffOptions): Promise<string> =>
  [...(await diffByFile(changes, read, options)).values()].join("");

/** The patch of each change, in the order given. */
export async function diffByFile(
  changes: readonly Change[],
  read: ReadEntry,
  { binary = true }: DiffOptions = {},
): Promise<Map<Change, string>> {
  const contents = new Map<string, Promise<Buffer>>();
  const readOnce: ReadEntry = (path, entry) => {
    const content = contents.get(entry.oid) ?? read(path, entry);
    contents.set(entry.oid, content);
    return content;
  };
  const holdsText = async (path: string, entry: Entry | null) =>
    !entry || entry.mode === "160000" || isText(await readOnce(path, entry));
  const areText = await Promise.all(
    changes.map(async ({ path, before, after }) => (await holdsText(path, before)) && holdsText(path, after)),
  );
  const [texts, others] = [changes.filter((_, at) => areText[at]), changes.filter((_, at) => !areText[at])];

  const flags = ["--patch", "--full-index", ...(binary ? ["--binary"] : [])];
  // Names stay readable, unless one is not UTF-8 or holds an invisible character.
  const settings = [`core.quotePath=${changes.some(({ path }) => /[^\P{C}\p{ASCII}]/u.test(path))}`];
  const patches = new Map([
    ...(await patchesOf(texts, readOnce, { flags, settings })),
    // With no attributes, every file and link has the default diff driver.
    ...(await patchesOf(others, readOnce, { flags, settings: [...settings, "diff.default.binary=true"] })),
  ]);
  return new Map(changes.map((change) => [change, patches.get(change) ?? ""]));
}

/** Binary files are left out. */
export async function countLines(all: readonly Change[], read: ReadEntry): Promise<LineCount[]> {
  // Git would say the same of these, but only once it had a copy of each.
  const changes: Change[] = [];
  for (const change of all) {
    const { path, after } = change;
    if (!after || after.mode === "160000" || !isBinary(await read(path, after))) changes.push(change);
  }
  if (changes.length === 0) return [];
  const output = await diffTrees(treesOf(changes), read, { flags: ["--numstat", "-z"] });
  // Git gives a record for each path, in byte order.
  const records = output.toString().split("\0");
  return inByteOrder(changes).flatMap(({ path }, at) => {
    const [, added, removed] = /^(\d+)\t(\d+)\t/.exec(records[at] ?? "") ?? [];
    return added ? { path, added: Number(added), removed: Number(removed) } : [];
  });
}

function treesOf(changes: readonly Change[]) {
  const tree = (side: "before" | "after") =>
    changes.flatMap(({ path, [side]: entry }) => (entry ? { path, entry } : []));
  return { before: tree("before"), after: tree("after") };
}

const inByteOrder = (changes: readonly Change[]): Change[] =>
  changes.toSorted((a, b) => Buffer.compare(encodeName(a.path), encodeName(b.path)));

/** A patch is a string, so text in another encoding has to travel as binary data. */
const isText = (content: Buffer) => isUtf8(content) && !content.includes(0);

async function patchesOf(
  changes: Change[],
  read: ReadEntry,
  options: Parameters<typeof diffTrees>[2],
): Promise<[Change, string][]> {
  if (changes.length === 0) return [];
  const output = await diffTrees(treesOf(changes), read, options);

  // Git prints a section for each path, in byte order. A file that becomes a link gets two: a deletion and an addition.
  const sections = output.toString().split(/(?<=\n)(?=diff --git )/);
  let at = 0;
  return inByteOrder(changes).map((change) => {
    const start = at;
    at += changesKind(change) ? 2 : 1;
    return [change, sections.slice(start, at).join("")];
  });
}

const changesKind = ({ before, after }: Change) =>
  before && after && before.mode.slice(0, 3) !== after.mode.slice(0, 3);

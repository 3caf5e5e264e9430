// The line endings of what tasks write, as `git add` would store them. Git only reads attributes here, so no filter runs.

import { basename } from "node:path";
import { type Blobs, type Change, type Entry, entryOf, type ReadEntry, sameEntry } from "../protocol/checkpoint.js";
import { git, gitLines, importedBlob } from "./git.js";
import { type Repo, withScratchObjects } from "./repo.js";

/** Whether a file's CRLF becomes LF. With `auto`, only if it looks like text and is not stored with CRLF already. */
type Conversion = "always" | "auto" | "never";

/**
 * Converts a series of changes that builds on `head` and the user's `uncommitted` work, which is converted already.
 * The attributes are those that the last step leaves. `blobs` has the contents that are new.
 */
export async function withStoredEndings(
  repo: Repo,
  head: string,
  uncommitted: readonly Change[],
  steps: readonly (readonly Change[])[],
  read: ReadEntry,
): Promise<{ steps: Change[][]; blobs: Blobs }> {
  const all = [...uncommitted, ...steps.flat()];
  const first = new Map(all.toReversed().map(({ path, before }) => [path, before]));
  // Content that the repository has, such as a moved file's, is not added again.
  const known = new Set([...first.values(), ...uncommitted.map(({ after }) => after)].map((entry) => entry?.oid));
  const withCrlf = new Map<Change, Buffer>();
  for (const change of steps.flat()) {
    const { path, after } = change;
    const content = isRegular(after) && !known.has(after.oid) ? await read(path, after) : undefined;
    if (content?.includes("\r\n")) withCrlf.set(change, content);
  }
  const paths = [...new Set(Array.from(withCrlf.keys(), ({ path }) => path))];
  const conversions = paths.length > 0 ? await conversionsOf(repo, head, all, paths, read) : new Map();

  const blobs: Blobs = new Map();
  const stored = new Map([...first, ...uncommitted.map(({ path, after }) => [path, after] as const)]);
  async function convert(change: Change, before: Entry | null): Promise<Entry | null> {
    const [{ path, after }, content] = [change, withCrlf.get(change)];
    const conversion = conversions.get(path);
    if (!after || !content || conversion === "never") return after;
    if (conversion === "auto") {
      const old = isRegular(before) ? (blobs.get(before.oid) ?? (await read(path, before))) : undefined;
      if (!looksLikeText(content) || (old?.includes("\r\n") && looksLikeText(old))) return after;
    }
    const converted = Buffer.from(content.toString("latin1").replaceAll("\r\n", "\n"), "latin1");
    const entry = entryOf(after.mode, converted);
    blobs.set(entry.oid, converted);
    return entry;
  }
  const result: Change[][] = [];
  for (const step of steps) {
    const changes: Change[] = [];
    for (const change of step) {
      const before = stored.get(change.path) ?? null;
      const after = await convert(change, before);
      stored.set(change.path, after);
      if (!sameEntry(before, after)) changes.push({ path: change.path, before, after });
    }
    result.push(changes);
  }
  return { steps: result, blobs };
}

const isRegular = (entry: Entry | null): entry is Entry => !!entry?.mode.startsWith("100");

/** Git's test for line endings, which is stricter than its test for merges. */
function looksLikeText(content: Buffer): boolean {
  let [printable, other] = [0, content.at(-1) === 0x1a ? -1 : 0];
  for (let at = 0; at < content.length; at++) {
    const byte = content[at] ?? 0;
    if (byte === 0 || (byte === 0x0d && content[at + 1] !== 0x0a)) return false;
    if (byte === 0x0d || byte === 0x0a) continue;
    if (byte === 0x7f || (byte < 0x20 && !PRINTABLE_CONTROLS.includes(byte))) other++;
    else printable++;
  }
  return printable >> 7 >= other;
}

const PRINTABLE_CONTROLS = Buffer.from("\b\t\f\x1b");

function conversionsOf(repo: Repo, head: string, changes: Change[], paths: string[], read: ReadEntry) {
  const latest = new Map(changes.map(({ path, after }) => [path, after]));
  const rules = [...latest].filter(([path]) => basename(path) === ".gitattributes");
  return withScratchObjects(repo, async (scratch): Promise<Map<string, Conversion>> => {
    const contents = await Promise.all(rules.flatMap(([path, entry]) => (isRegular(entry) ? read(path, entry) : [])));
    const rows = rules.map(
      ([path, entry]) => `${isRegular(entry) ? `${entry.mode} ${entry.oid}` : `0 ${"0".repeat(40)}`}\t${path}\0`,
    );
    await git(scratch, ["fast-import", "--quiet"], { input: contents.flatMap(importedBlob) });
    await git(scratch, ["read-tree", "--no-recurse-submodules", head]);
    await git(scratch, ["update-index", "-z", "--index-info"], { input: rows.join("") });
    const input = paths.map((path) => `${path}\0`).join("");
    const answers = await git(scratch, ["check-attr", "--cached", "-z", "--stdin", "text", "crlf", "eol"], { input });
    const [autocrlf] = await gitLines(repo, ["config", "--type=bool-or-str", "--default=false", "core.autocrlf"]);
    // Each answer is three fields: the path, the attribute and its value.
    const values = answers
      .toString("latin1")
      .split("\0")
      .filter((_, at) => at % 3 === 2);
    return new Map(
      paths.map((path, at) => [path, conversionFor(values.slice(at * 3, at * 3 + 3), autocrlf !== "false")]),
    );
  });
}

const BY_VALUE = new Map<string, Conversion>([
  ["set", "always"],
  ["input", "always"],
  ["auto", "auto"],
  ["unset", "never"],
]);

/** `crlf` is the old name of `text`. */
function conversionFor([text = "", crlf = "", eol]: string[], autocrlf: boolean): Conversion {
  const named = BY_VALUE.get(text) ?? BY_VALUE.get(crlf);
  if (named) return named;
  if (eol === "lf" || eol === "crlf") return "always";
  return autocrlf ? "auto" : "never";
}

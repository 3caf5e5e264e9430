// The line endings of what tasks write, as `git add` would store them.

import { type Blobs, type Change, type Entry, entryOf, type ReadEntry, sameEntry } from "../protocol/checkpoint.js";
import { attributesAfter, isRegularFile } from "./attributes.js";
import { gitLines } from "./git.js";
import type { Repo } from "./repo.js";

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
  const added = new Set(steps.flat().filter(({ after }) => isRegularFile(after) && !known.has(after.oid)));
  const paths = [...new Set(Array.from(added, ({ path }) => path))];
  // Most work has no CRLF, and needs no git. A large binary file nearly always has, and is seldom converted, so git is
  // asked before the rest are read.
  const conversions = (await anyHasCrlf(added, read)) ? await conversionsOf(repo, head, all, paths, read) : new Map();

  const blobs: Blobs = new Map();
  const stored = new Map([...first, ...uncommitted.map(({ path, after }) => [path, after] as const)]);
  async function convert(change: Change, before: Entry | null): Promise<Entry | null> {
    const { path, after } = change;
    const conversion = conversions.get(path) ?? "never";
    if (!after || !added.has(change) || conversion === "never") return after;
    const content = await read(path, after);
    if (!content.includes("\r\n")) return after;
    if (conversion === "auto") {
      const old = isRegularFile(before) ? (blobs.get(before.oid) ?? (await read(path, before))) : undefined;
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

async function anyHasCrlf(changes: Iterable<Change>, read: ReadEntry): Promise<boolean> {
  for (const { path, after } of changes) if (after && (await read(path, after)).includes("\r\n")) return true;
  return false;
}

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

async function conversionsOf(repo: Repo, head: string, changes: Change[], paths: string[], read: ReadEntry) {
  const attributes = await attributesAfter(repo, { head, changes, read }, paths, ["text", "crlf", "eol"]);
  const [autocrlf] = await gitLines(repo, ["config", "--type=bool-or-str", "--default=false", "core.autocrlf"]);
  return new Map(Array.from(attributes, ([path, values]) => [path, conversionFor(values, autocrlf !== "false")]));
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

// Changes as a patch that `git apply` accepts.
import { isUtf8 } from "node:buffer";
import { deflateSync } from "node:zlib";
import type { Change, Entry, ReadEntry } from "../../core/checkpoint.js";
import { quoted } from "./git.js";

const NO_FILE = "0".repeat(40);
const BASE85 = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";

/** With `binary: false`, a binary file is only named. That suits a reader, but git cannot apply it. */
export async function diffText(changes: readonly Change[], read: ReadEntry, { binary = true } = {}): Promise<string> {
  const patches = changes.flatMap(splitByKind).map(async ({ path, before, after }) => {
    const [a, b] = [shown(`a/${path}`), shown(`b/${path}`)];
    const header = [`diff --git ${a} ${b}`, ...modeLines(before, after)];
    if (before?.oid === after?.oid) return header;
    const mode = before?.mode === after?.mode ? ` ${after?.mode}` : "";
    header.push(`index ${before?.oid ?? NO_FILE}..${after?.oid ?? NO_FILE}${mode}`);

    const [old, now] = await Promise.all([contentOf(path, before, read), contentOf(path, after, read)]);
    const [from, to] = [before ? a : "/dev/null", after ? b : "/dev/null"];
    // The patch is a string, so text in another encoding travels as binary data.
    if (![old, now].every((content) => isUtf8(content) && !content.includes(0))) {
      return header.concat(
        binary ? ["GIT binary patch", ...literal(now), ...literal(old)] : `Binary files ${from} and ${to} differ`,
      );
    }
    if (old.length + now.length === 0) return header;
    const ended = (name: string) => (name.includes(" ") ? `${name}\t` : name);
    return header.concat(`--- ${ended(from)}`, `+++ ${ended(to)}`, await hunks(old.toString(), now.toString()));
  });
  return (await Promise.all(patches)).map((lines) => `${lines.join("\n")}\n`).join("");
}

/** Git has a file that becomes a link deleted, and the link added. */
function splitByKind(change: Change): Change[] {
  const { before, after } = change;
  if (!before || !after || before.mode.slice(0, 3) === after.mode.slice(0, 3)) return [change];
  return [
    { ...change, after: null },
    { ...change, before: null },
  ];
}

const shown = (name: string) => (/["\\\p{C}]/u.test(name) ? quoted(name) : name);

function modeLines(before: Entry | null, after: Entry | null): string[] {
  if (!before) return [`new file mode ${after?.mode}`];
  if (!after) return [`deleted file mode ${before.mode}`];
  return before.mode === after.mode ? [] : [`old mode ${before.mode}`, `new mode ${after.mode}`];
}

async function contentOf(path: string, entry: Entry | null, read: ReadEntry): Promise<Buffer> {
  if (!entry) return Buffer.alloc(0);
  return entry.mode === "160000" ? Buffer.from(`Subproject commit ${entry.oid}\n`) : read(path, entry);
}

async function hunks(old: string, now: string): Promise<string[]> {
  const [{ structuredPatch }, { MAX_EDITS }] = await Promise.all([import("diff"), import("./merge-text.js")]);
  const patch = structuredPatch("", "", old, now, "", "", { context: 3, maxEditLength: MAX_EDITS });
  return (patch?.hunks ?? [rewritten(old, now)]).flatMap(({ oldStart, oldLines, newStart, newLines, lines }) => [
    `@@ -${range(oldStart, oldLines)} +${range(newStart, newLines)} @@`,
    ...lines,
  ]);
}

/** An empty range is named by the line before it. */
const range = (start: number, lines: number) => (lines === 1 ? `${start}` : `${lines ? start : start - 1},${lines}`);

/** One hunk that replaces the whole file. */
function rewritten(old: string, now: string) {
  const side = (sign: string, text: string) => {
    const lines = text.split("\n").map((line) => sign + line);
    const whole = lines.at(-1) === sign;
    return {
      count: lines.length - +whole,
      lines: whole ? lines.slice(0, -1) : [...lines, "\\ No newline at end of file"],
    };
  };
  const [removed, added] = [side("-", old), side("+", now)];
  return {
    oldStart: 1,
    oldLines: removed.count,
    newStart: 1,
    newLines: added.count,
    lines: removed.lines.concat(added.lines),
  };
}

/** Deflated content in base 85, in lines that each start with a letter for their length. */
function literal(content: Buffer): string[] {
  const data = deflateSync(content);
  const lines = [`literal ${content.length}`];
  for (let at = 0; at < data.length; at += 52) {
    const bytes = data.subarray(at, at + 52);
    const padded = Buffer.concat([bytes], Math.ceil(bytes.length / 4) * 4);
    let line = BASE85.charAt(9 + bytes.length);
    for (let word = 0; word < padded.length; word += 4) {
      const value = padded.readUInt32BE(word);
      for (let unit = 85 ** 4; unit >= 1; unit /= 85) line += BASE85.charAt(Math.floor(value / unit) % 85);
    }
    lines.push(line);
  }
  return [...lines, ""];
}

// The part of one file's patch that comes from its contents.
import { isUtf8 } from "node:buffer";
import { deflateSync } from "node:zlib";
import { structuredPatch } from "diff";
import { MAX_EDITS } from "./merge-text.js";

const BASE85 = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";

export interface Labels {
  from: string;
  to: string;
  /** False: a binary file is only named. */
  binary: boolean;
}

export function patchText([old, now]: [Buffer, Buffer], { from, to, binary }: Labels): string {
  // The patch is a string, so text in another encoding travels as binary data.
  if (![old, now].every((content) => isUtf8(content) && !content.includes(0))) {
    if (!binary) return `Binary files ${from} and ${to} differ`;
    return ["GIT binary patch", ...literal(now), ...literal(old)].join("\n");
  }
  const ended = (name: string) => (name.includes(" ") ? `${name}\t` : name);
  return [`--- ${ended(from)}`, `+++ ${ended(to)}`, ...hunks(old.toString(), now.toString())].join("\n");
}

function hunks(old: string, now: string): string[] {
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

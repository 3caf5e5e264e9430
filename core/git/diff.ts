// Changes as a patch that `git apply` accepts.
import type { Change, Entry, ReadEntry } from "../protocol/checkpoint.js";
import { compare } from "./compare.js";
import { quoted } from "./git.js";

const NO_FILE = "0".repeat(40);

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
    if (old.length + now.length === 0) return header;
    return header.concat(await compare("patch", [old, now], { from, to, binary }));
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

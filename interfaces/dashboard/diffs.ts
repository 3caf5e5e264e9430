// A task's changes, file by file, at a size that a page can show.

import { diffText } from "../../core/git/diff.js";
import type { Change, ReadEntry } from "../../core/protocol/checkpoint.js";
import { clip, plural } from "../../core/util/text.js";
import type { FileDiff } from "./data.js";

const LIMITS = { linesPerFile: 2000, lines: 20_000, characters: 2000 };

export async function diffsOf(changes: Change[], read: ReadEntry): Promise<FileDiff[]> {
  const files: FileDiff[] = [];
  let room = LIMITS.lines;
  for (const change of changes) {
    const file = fileDiff(change, await diffText([change], read, { binary: false }), room);
    room -= file.lines.length;
    files.push(file);
  }
  return files;
}

function fileDiff({ path, before, after }: Change, patch: string, room: number): FileDiff {
  const lines: string[] = [];
  const notes: string[] = [];
  let inHunks = false;
  for (const line of patch.split("\n").slice(0, -1)) {
    inHunks = line.startsWith("@@") || (inHunks && !line.startsWith("diff "));
    if (inHunks) lines.push(line);
    else if (line.startsWith("Binary files")) notes.push("A binary file.");
  }
  if (before && after && before.mode !== after.mode) notes.push(`Its mode went from ${before.mode} to ${after.mode}.`);
  if (after?.mode === "120000") notes.push("A symbolic link.");
  const shown = lines.slice(0, Math.min(room, LIMITS.linesPerFile));
  const left = lines.length - shown.length;
  if (left > 0) notes.push(`${plural(left, "more line")} left out. \`cordon diff\` prints all.`);
  return {
    path,
    change: !before ? "added" : after ? "changed" : "deleted",
    added: lines.filter((line) => line.startsWith("+")).length,
    removed: lines.filter((line) => line.startsWith("-")).length,
    lines: shown.map((line) => clip(line, LIMITS.characters)),
    notes,
  };
}

// The notes that an agent with `memory` keeps between runs in a repository. `home` is `stateHome(env)`.

import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { maskLikelySecrets } from "../../core/policy/mask.js";
import { MEMORY_LIMIT } from "../../core/protocol/config.js";
import type { Fact } from "../../core/protocol/events.js";
import { lockFolder } from "../../core/util/lock.js";
import { clip, oneLine, plain } from "../../core/util/text.js";
import { readState, repositoryKey, writeState } from "./state.js";

export interface Memory {
  agent: string;
  /** Markdown, whose first line names the agent. */
  file: string;
  notes: string;
}

const folderOf = (home: string, root: string): string => join(home, "memory", repositoryKey(root));

/** A repository chooses its agents' names, so none is part of a path. */
const fileOf = (home: string, root: string, agent: string): string =>
  join(folderOf(home, root), `${createHash("sha256").update(agent.toLowerCase()).digest("hex").slice(0, 16)}.md`);

function read(file: string): Memory {
  const [, agent = "", notes = ""] = /^(?:# Notes of ([^\n]*)\n\n?)?(.*)$/s.exec(readState(file) ?? "") ?? [];
  return { agent, file, notes: clip(notes, MEMORY_LIMIT) };
}

/** Empty if there are none. */
export const readMemory = (home: string, root: string, agent: string): string => read(fileOf(home, root, agent)).notes;

/** Replaces the notes, with likely secrets masked and the end cut off past the limit. Returns what was kept. */
export function writeMemory(home: string, root: string, agent: string, notes: string): string {
  const kept = clip(maskLikelySecrets(plain(notes)), MEMORY_LIMIT);
  if (kept.trim()) writeState(fileOf(home, root, agent), `# Notes of ${oneLine(agent)}\n\n${kept}`);
  else clearMemory(home, root, agent);
  return kept;
}

/** `text` with what others have changed since `before`, line by line. Past the limit, the first lines go. */
function mergeNotes(before: string, text: string, current: string): string {
  const linesOf = (notes: string) => (notes.trim() ? notes.trimEnd().split("\n") : []);
  if (linesOf(current).join() === linesOf(before).join() && text.length <= MEMORY_LIMIT) return text;
  const [old, ours, theirs] = [linesOf(before), linesOf(text), linesOf(current)];
  const lines = [
    ...ours.filter((line) => !old.includes(line) || theirs.includes(line)),
    ...theirs.filter((line) => !old.includes(line) && !ours.includes(line)),
  ];
  while (lines.length > 1 && lines.join("\n").length > MEMORY_LIMIT) lines.shift();
  return lines.join("\n");
}

/** Merges a task's change into the notes. Runs may end at the same moment, so it holds a lock. */
export async function updateMemory(
  home: string,
  root: string,
  { agent, text, before }: Fact<"memory.written">,
): Promise<void> {
  const folder = folderOf(home, root);
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  let lock = await lockFolder(home, folder);
  while (!lock) lock = await sleep(10).then(() => lockFolder(home, folder));
  try {
    const notes = before === undefined ? text : mergeNotes(before, text, readMemory(home, root, agent));
    writeMemory(home, root, agent, notes);
  } finally {
    lock.release();
  }
}

export function listMemory(home: string, root: string): Memory[] {
  const folder = folderOf(home, root);
  return (existsSync(folder) ? readdirSync(folder) : [])
    .filter((name) => name.endsWith(".md"))
    .map((name) => read(join(folder, name)))
    .sort((a, b) => a.agent.localeCompare(b.agent));
}

/** Forgets one agent's notes, or every agent's. Returns whose were forgotten. */
export function clearMemory(home: string, root: string, agent?: string): string[] {
  const chosen = listMemory(home, root).filter(({ file }) => agent === undefined || file === fileOf(home, root, agent));
  for (const { file } of chosen) rmSync(file, { force: true });
  return chosen.map((memory) => memory.agent);
}

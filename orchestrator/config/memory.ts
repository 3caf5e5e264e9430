// The notes that an agent with `memory` keeps between runs in a repository. `home` is `stateHome(env)`.

import { createHash } from "node:crypto";
import { existsSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { maskLikelySecrets } from "../../core/policy/mask.js";
import { MEMORY_LIMIT } from "../../core/protocol/config.js";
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

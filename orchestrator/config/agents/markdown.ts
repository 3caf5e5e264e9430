// Agents as Markdown files, and as entries of opencode.json.

import { basename, resolve } from "node:path";
import { isRecord } from "../../../core/util/json.js";
import { lineAt } from "../../../core/util/text.js";
import { inside, nameOf, open, walk } from "../files.js";
import type { Data } from "../read/data.js";
import { parseFrontmatter } from "../read/frontmatter.js";
import { limitMeant } from "../read/limiting.js";
import { FileError } from "../read/problem.js";
import { fold } from "../read/spelling.js";
import type { Scope } from "../scope.js";
import type { Definition } from "./definition.js";
import { AGENT_KEYS, agentFrom } from "./fields.js";

/** Pages that people keep beside agents and commands. In lower case, `changelog.md` may well be one of those. */
export const isStrayPage = (path: string): boolean =>
  /^(README.*|[Rr]ead[Mm]e(\..*)?|LICEN[CS]E|CHANGELOG|CONTRIBUTING|AGENTS|CLAUDE(\.local)?|SKILL)\.\w+$/.test(
    basename(path),
  );

/** `shared`: the folder is a plain `agents/`, which may as well hold a program and its documents. */
type Dialect = "claude" | "opencode" | "shared";

function definitionOf(scope: Scope, path: string, id: string, dialect: Dialect): Definition {
  const read: Definition["read"] = async (scope, claim) => {
    const opened = open(scope, path);
    if (!opened) return undefined;
    const { file, text } = opened;
    const stated = /^[ \t]*name[ \t]*:[ \t]*["']?([^\n"'#]*)/im.exec(text.split(/\n---/, 1)[0] ?? "");
    const { fields, body, recoveredAt } = await parseFrontmatter(text, file, AGENT_KEYS).catch((error) => {
      if (stated?.[1]) claim(stated[1]);
      throw error;
    });
    if (!fields) {
      const misplaced = /^(?:name|description):.*\n(?:.*\n){0,20}?-{3}/im.exec(text.slice(0, 2000));
      // In a code block further down, they are only an example.
      if (misplaced && !text.slice(0, misplaced.index).trimStart().includes("\n```")) {
        claim(/^name:(.*)/im.exec(text)?.[1] ?? id);
        const message = "These fields are not read unless the file starts with a line of ---. Put them first.";
        throw new FileError({ file, line: lineAt(text, misplaced.index) }, message);
      }
      if (dialect !== "shared") scope.warn({ file, line: 1 }, "There is no frontmatter, so this is not an agent.");
      return undefined;
    }
    const keys = fields.entries().map(([key]) => key);
    const name = fields.entries().find(([key]) => fold(key) === "name")?.[1].value;
    if (typeof name === "string") claim(name);
    const isPage =
      !name && keys.some((key) => fold(key) === "title") && !keys.some((key) => limitMeant(key, AGENT_KEYS));
    if (isPage && dialect === "shared") return undefined;
    if (recoveredAt)
      scope.warn({ file, line: recoveredAt }, "This is not valid YAML, and was read as text. Quote the value.");
    return agentFrom(scope, fields, body, claim);
  };
  return { scope, file: nameOf(scope, path), id, read };
}

export function markdownAgents(scope: Scope, folder: string, dialect: Dialect): Definition[] {
  return walk(scope, folder, /\.(md|markdown)$/i)
    .filter((path) => !isStrayPage(path))
    .map((path) => {
      const id = dialect === "opencode" ? (inside(folder, path) ?? path) : basename(path);
      return definitionOf(scope, path, id.replace(/(\.agent)?\.\w+$/, ""), dialect);
    });
}

/** An entry without a prompt only adjusts an agent that is defined elsewhere. */
export function openCodeAgent(scope: Scope, id: string, entry: Data, folder: string): Definition[] {
  if (!isRecord(entry.value)) return [];
  const prompt = entry.value.prompt ?? entry.value.system;
  if (typeof prompt !== "string") {
    const limits = Object.keys(entry.value).some((key) => limitMeant(key, AGENT_KEYS));
    (limits ? scope.warn : scope.note)(
      entry,
      `${entry.name} has no prompt, so it is ignored. Move it to the agent's own file.`,
    );
    return [];
  }
  const read: Definition["read"] = async (scope, claim) => {
    const body = prompt.replace(/\{file:([^}]+)\}/g, (_, path: string) => {
      const opened = open(scope, resolve(folder, path), { confined: true, imported: true });
      if (!opened) throw entry.error(`The prompt's file ${path} does not exist. Correct its path.`);
      return opened.text;
    });
    return agentFrom(scope, entry, body.trim(), claim);
  };
  return [{ scope, file: entry.file, id, read }];
}

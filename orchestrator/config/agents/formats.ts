// The forms that an agent is written in: Markdown files, entries of opencode.json, and Codex's TOML files.

import { basename, resolve } from "node:path";
import * as z from "zod";
import { isRecord } from "../../../core/util/json.js";
import { lineAt } from "../../../core/util/text.js";
import { displayPath, openFile, relativeWithin, walk } from "../files.js";
import { readHooks } from "../hooks.js";
import { readServers } from "../mcp.js";
import { withMode } from "../permissions/rules.js";
import { parseFrontmatter } from "../read/frontmatter.js";
import { FileError, type Located, orProblem } from "../read/located.js";
import { parseToml } from "../read/parse.js";
import { intendedLimit, normalizeKey } from "../read/spelling.js";
import { Anything, looseMap, oneOf, TrimmedText, validate, warnOfUnknownKeys } from "../read/validate.js";
import type { Scope } from "../scope.js";
import { AGENT_KEYS, type AgentSource, firstLineOf, parseAgent, readEffort } from "./fields.js";

/** Documentation that is kept beside agents and commands. A lower-case `changelog.md` may be a real agent. */
export const isDocumentation = (path: string): boolean =>
  /^(README.*|[Rr]ead[Mm]e(\..*)?|LICEN[CS]E|CHANGELOG|CONTRIBUTING|AGENTS|CLAUDE(\.local)?|SKILL)\.\w+$/.test(
    basename(path),
  );

/** `shared`: a top-level `agents/` folder, which may hold unrelated code and documentation. */
type Dialect = "claude" | "opencode" | "shared";

function markdownAgent(scope: Scope, path: string, id: string, dialect: Dialect): AgentSource {
  const read: AgentSource["read"] = (scope, onName) => {
    const opened = openFile(scope, path);
    if (!opened) return undefined;
    const { file, text } = opened;
    const stated = /^[ \t]*name[ \t]*:[ \t]*["']?([^\n"'#]*)/im.exec(text.split(/\n---/, 1)[0] ?? "");
    const parsed = orProblem(() => parseFrontmatter(text, file, AGENT_KEYS));
    if ("severity" in parsed) {
      if (stated?.[1]) onName(stated[1]);
      throw new FileError(parsed, parsed.message);
    }
    const { fields, body, recoveredAt } = parsed;
    if (!fields) {
      const misplaced = /^(?:name|description):.*\n(?:.*\n){0,20}?-{3}/im.exec(text.slice(0, 2000));
      // In a code block further down, they are only an example.
      if (misplaced && !text.slice(0, misplaced.index).trimStart().includes("\n```")) {
        onName(/^name:(.*)/im.exec(text)?.[1] ?? id);
        const message = "These fields are not read unless the file starts with a line of ---. Put them first.";
        throw new FileError({ file, line: lineAt(text, misplaced.index) }, message);
      }
      if (dialect !== "shared") scope.warn({ file, line: 1 }, "There is no frontmatter, so this is not an agent.");
      return undefined;
    }
    const keys = fields.entries().map(([key]) => key);
    const name = fields.entries().find(([key]) => normalizeKey(key) === "name")?.[1].value;
    if (typeof name === "string") onName(name);
    const isPage =
      !name && keys.some((key) => normalizeKey(key) === "title") && !keys.some((key) => intendedLimit(key, AGENT_KEYS));
    if (isPage && dialect === "shared") return undefined;
    if (recoveredAt)
      scope.warn({ file, line: recoveredAt }, "This is not valid YAML, and was read as text. Quote the value.");
    return parseAgent(scope, fields, body, onName);
  };
  return { scope, file: displayPath(scope, path), id, read };
}

export function markdownAgents(scope: Scope, folder: string, dialect: Dialect): AgentSource[] {
  return walk(scope, folder, /\.(md|markdown)$/i)
    .filter((path) => !isDocumentation(path))
    .map((path) => {
      const id = dialect === "opencode" ? (relativeWithin(folder, path) ?? path) : basename(path);
      return markdownAgent(scope, path, id.replace(/(\.agent)?\.\w+$/, ""), dialect);
    });
}

/** An entry without a prompt only adjusts an agent that is defined elsewhere. */
export function openCodeAgent(scope: Scope, id: string, entry: Located, folder: string): AgentSource[] {
  if (!isRecord(entry.value)) return [];
  const prompt = entry.value.prompt ?? entry.value.system;
  if (typeof prompt !== "string") {
    const limits = Object.keys(entry.value).some((key) => intendedLimit(key, AGENT_KEYS));
    (limits ? scope.warn : scope.note)(
      entry,
      `${entry.name} has no prompt, so it is ignored. Move it to the agent's own file.`,
    );
    return [];
  }
  const read: AgentSource["read"] = (scope, onName) => {
    const body = prompt.replace(/\{file:([^}]+)\}/g, (_, path: string) => {
      const opened = openFile(scope, resolve(folder, path), { confined: true, imported: true });
      if (!opened) throw entry.error(`The prompt's file ${path} does not exist. Correct its path.`);
      return opened.text;
    });
    return parseAgent(scope, entry, body.trim(), onName);
  };
  return [{ scope, file: entry.file, id, read }];
}

export const SandboxMode = oneOf(["read-only", "workspace-write", "danger-full-access"]);

const text = TrimmedText.optional();

const CodexFields = looseMap({
  name: text,
  description: text,
  developer_instructions: text,
  model: text,
  model_reasoning_effort: Anything,
  sandbox_mode: SandboxMode.optional(),
  sandbox: z.never("is not read in a Codex agent. Use sandbox_mode, or write the agent in Markdown").optional(),
  mcp_servers: Anything,
  hooks: Anything,
  nickname_candidates: Anything,
});

/** `role` is its entry in config.toml, if that is what names the file. */
export function codexAgent(scope: Scope, path: string, role?: { name: string; description?: string }): AgentSource {
  const file = displayPath(scope, path);
  const read: AgentSource["read"] = (scope, onName) => {
    const opened = openFile(scope, path, { imported: role !== undefined && !/\.toml$/i.test(path) });
    if (!opened) throw new FileError({ file, line: 1 }, "This agent's file does not exist. Correct its config_file.");
    const stated = /^name\s*=\s*["']([^"'\n]+)/m.exec(opened.text)?.[1];
    if (stated && !role) onName(stated);
    const written = parseToml(opened.text, file);
    warnOfUnknownKeys(written, Object.keys(CodexFields.out.shape), scope.warn);
    const data = validate(written, CodexFields);
    const { name, description, developer_instructions: prompt = "", model, sandbox_mode } = data.value;
    if (name && !role) onName(name);
    const { servers, permissions } = readServers(scope, data.at("mcp_servers"));
    return {
      description: role?.description ?? description ?? firstLineOf(prompt),
      file,
      prompt,
      disallowedTools: [],
      model,
      modelLine: data.at("model").line,
      effort: readEffort(scope, data.at("model_reasoning_effort")),
      layer: withMode({ kind: "agent", from: file, permissions }, sandbox_mode === "read-only" ? "plan" : undefined),
      budget: {},
      skills: [],
      hooks: readHooks(scope, data.at("hooks")),
      mcpServers: servers,
    };
  };
  return { scope, file, id: role?.name ?? basename(path).replace(/\.toml$/i, ""), read };
}

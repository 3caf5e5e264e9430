// Markdown that starts with YAML. Many published files are not valid YAML, and are recovered a field at a time.

import type { z } from "zod";
import { isRecord } from "../../../core/util/json.js";
import { FileError, Located, orProblem } from "./located.js";
import { parseYaml } from "./parse.js";
import { intendedLimit, matchSpelling, normalizeKey } from "./spelling.js";
import { validate } from "./validate.js";

interface Frontmatter {
  /** Absent if the file has no frontmatter. */
  fields?: Located;
  body: string;
  /** The line at which the YAML was invalid, if it had to be recovered. */
  recoveredAt?: number;
}

interface Field {
  key: string;
  line: number;
  /** The rest of its first line, then the lines below. */
  lines: string[];
}

const MAX_CHARACTERS = 64 * 1024;

/** A description may continue over lines such as `user: …`, but ends at any line that looks like a known key or a limit. */
function splitFields(lines: string[], file: string, firstLine: number, keys: readonly string[]): Field[] {
  const fields: Field[] = [];
  for (const [index, text] of lines.entries()) {
    const line = firstLine + index;
    const open = fields.at(-1);
    const inProse = open !== undefined && normalizeKey(open.key) === "description";
    const [, key, rest = ""] = /^["']?(\w[\w-]*)["']?[ \t]*:(.*)$/s.exec(text) ?? [];
    if (key && (!inProse || matchSpelling(key, keys) || intendedLimit(key, keys))) {
      fields.push({ key, line, lines: [rest.trim()] });
    } else if (open) open.lines.push(text);
    else if (!/^\s*(#|$)/.test(text)) throw new FileError({ file, line }, 'This is not "key: value". Correct it.');
  }
  return fields;
}

/** Throws if a line inside a text field looks like a limit with wrong indentation or a missing colon. */
function rejectHiddenLimits({ key, line, lines }: Field, file: string, keys: readonly string[]): void {
  for (const [index, text] of lines.entries()) {
    const word = /^[^\w#]*([\w-]+)(?:["']?\s*[:：=;]|\s+[A-Z[{]|\s*$)/.exec(text)?.[1];
    const meant = index > 0 && word && intendedLimit(word, keys);
    if (!meant) continue;
    const message = `This looks like "${meant}" but reads as part of "${key}". Start the line with "${meant}: ".`;
    throw new FileError({ file, line: line + index }, message);
  }
}

function recoverField(field: Field, file: string, keys: readonly string[]): Located {
  const { key, line, lines } = field;
  const limiting = intendedLimit(key, keys) !== undefined;
  const known = matchSpelling(key, keys) !== undefined;
  const inBlock = /^[|>]/.test(lines[0] ?? "");
  const parsed = orProblem(() => parseYaml(`${key}: ${lines.join("\n")}`, file, line));
  const valid = parsed instanceof Located && isRecord(parsed.value) && Object.keys(parsed.value).length === 1;
  if (!limiting && !(valid && (inBlock || !known))) rejectHiddenLimits(field, file, keys);
  if (valid) return parsed;

  const text = lines
    .slice(inBlock ? 1 : 0)
    .join("\n")
    .trim();
  // A limit is recovered only if it is a single unquoted line.
  if (limiting && (inBlock || text !== lines[0] || /^["'[{]/.test(text))) {
    if (parsed instanceof Located) throw parsed.error(`A line below "${key}" is not part of it. Indent or remove it.`);
    throw new FileError(parsed, parsed.message);
  }
  return new Located(file, { [key]: text.replace(/^(["'])(.*)\1$/s, "$2") }, () => line);
}

function recover(lines: string[], file: string, firstLine: number, keys: readonly string[]): Located {
  const parts = new Map<string, Located>();
  for (const field of splitFields(lines, file, firstLine, keys)) {
    if (parts.has(normalizeKey(field.key)) && matchSpelling(field.key, keys)) {
      throw new FileError({ file, line: field.line }, `"${field.key}" is set twice. Keep one.`);
    }
    parts.set(normalizeKey(field.key), recoverField(field, file, keys));
  }
  const value = Object.fromEntries([...parts.values()].flatMap((part) => Object.entries(part.value ?? {})));
  return new Located(file, value, (path) => parts.get(normalizeKey(path[0] ?? ""))?.with(0, ...path).line ?? firstLine);
}

/** `keys` are those that the kind of file takes. Throws `FileError`. */
export function parseFrontmatter(text: string, file: string, keys: readonly string[]): Frontmatter {
  const opening = /^\s*-{3,}[^\S\n]*\n/.exec(text)?.[0];
  if (!opening) return { body: text.trim() };
  const firstLine = opening.split("\n").length;
  const refusal = (why: string) => new FileError({ file, line: firstLine - 1 }, why);
  const rest = text.slice(opening.length);
  const closing = /(?<=^|\n)(?:-{3,}|\.{3})[^\S\n]*(?:\n|$)/.exec(rest);
  if (!closing) throw refusal("The frontmatter never ends. Add a line of --- after its last field.");
  if (closing.index > MAX_CHARACTERS) throw refusal("The frontmatter is over 64 KB. Move text to the body.");

  const source = rest.slice(0, closing.index);
  const body = rest.slice(closing.index + closing[0].length).trim();
  const strict = orProblem(() => parseYaml(source, file, firstLine));
  if (strict instanceof Located && (strict.value === null || isRecord(strict.value))) return { fields: strict, body };
  return { fields: recover(source.split("\n"), file, firstLine, keys), body, recoveredAt: strict.line };
}

/** The checked fields and the body of a file whose frontmatter may be left out. Throws `FileError`. */
export function readFrontmatter<Schema extends z.ZodType & { out: z.ZodObject }>(
  { text, file }: { text: string; file: string },
  schema: Schema,
): { data: Located<z.output<Schema>>; body: string } {
  const { fields = new Located(file, {}, () => 1), body } = parseFrontmatter(text, file, Object.keys(schema.out.shape));
  return { data: validate(fields, schema), body };
}

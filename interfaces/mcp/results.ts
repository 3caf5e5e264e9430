// Tool results, bounded so that none floods a client's context.
import type { CallToolResult } from "@modelcontextprotocol/sdk/types.js";
import { UsageError } from "../../core/util/errors.js";
import { clip, plain } from "../../core/util/text.js";

/** In characters. Claude Code warns at 10,000 tokens. */
const MAX_RESULT = 24_000;
const PAGE = 20_000;
const ABOUT_A_PAGE = 3000;

/** From generous to harsh: how many items a list keeps, and how many characters a text. */
const CUTS = [
  { items: 200, characters: 12_000 },
  { items: 50, characters: 4000 },
  { items: 20, characters: 1000 },
  { items: 8, characters: 400 },
  { items: 3, characters: 200 },
];

function shortened(value: unknown, cut: (typeof CUTS)[number]): unknown {
  if (typeof value === "string") return clip(plain(value), cut.characters);
  if (typeof value !== "object" || value === null) return value;
  if (!Array.isArray(value))
    return Object.fromEntries(Object.entries(value).map(([key, field]) => [key, shortened(field, cut)]));
  const kept = value.slice(0, cut.items).map((item) => shortened(item, cut));
  return value.length > cut.items ? [...kept, `… and ${value.length - cut.items} more`] : kept;
}

/** JSON keeps an agent's words inside a string, where they cannot pass for a status. Every cut is marked with `…`. */
function fitted(value: object, limit: number): string {
  let json = "";
  for (const cut of CUTS) {
    json = JSON.stringify(shortened(value, cut));
    if (json.length <= limit) return json;
  }
  return JSON.stringify({ beginning: clip(json, Math.floor(limit / 2) - 20) });
}

const resultOf = (...texts: string[]): CallToolResult => ({ content: texts.map((text) => ({ type: "text", text })) });

export const jsonResult = (value: object): CallToolResult => resultOf(fitted(value, MAX_RESULT));

/** Facts about a long text, and then one page of it. */
export function pageResult(about: object, given: string, offset = 0): CallToolResult {
  const text = given.toWellFormed();
  if (offset > text.length) throw new UsageError(`The offset is past the end, which is at ${text.length}.`);
  // A page does not end between the halves of a character.
  const end = offset + PAGE - Number((text.codePointAt(offset + PAGE - 1) ?? 0) > 0xffff);
  const place = { characters: text.length, ...(end < text.length && { next_offset: end }) };
  const page = text.slice(offset, end).toWellFormed();
  return resultOf(fitted({ ...place, ...about }, ABOUT_A_PAGE), page || "(empty)");
}

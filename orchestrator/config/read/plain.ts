// Most frontmatter is only `key: words`, which needs no YAML parser to be loaded. Anything in doubt goes to that parser.
import { Located } from "./located.js";
import { normalizeKey } from "./spelling.js";

const FIELD = /^( {2})?([a-z][\w-]{0,99}):(?: +(?:"([^"\\]*)"|(\[\])|([a-z](?:[^:#]|:(?=\S))*)))?$/i;
const ODD_CHARACTER = /[^\S ]|\p{Cc}/u;
const NOT_TEXT = /^(true|false|null)$/i;

/** Words, quoted text and `[]`, at the top or one level down. Undefined for anything else. */
export function parsePlain(lines: string[], file: string, firstLine: number): Located | undefined {
  const top: Record<string, unknown> = {};
  const places = new Map<string, number>();
  let parent: string | undefined;
  for (const [index, line] of lines.entries()) {
    if (line === "") continue;
    const [, indent, key, inQuotes, empty, bare] = (ODD_CHARACTER.test(line) ? null : FIELD.exec(line)) ?? [];
    const text = inQuotes ?? bare?.trimEnd();
    if (!key || NOT_TEXT.test(key) || NOT_TEXT.test(text ?? "") || (indent && !parent)) return undefined;
    const place = normalizeKey(indent ? `${parent}.${key}` : key);
    if (places.has(place)) return undefined;
    places.set(place, firstLine + index);

    const value = empty ? [] : (text ?? null);
    if (indent && parent) top[parent] = Object.assign(top[parent] ?? {}, { [key]: value });
    else {
      top[key] = value;
      parent = value === null ? key : undefined;
    }
  }
  const lineOf = (...path: PropertyKey[]) => places.get(path.map(normalizeKey).join("."));
  return new Located(file, top, ([first = "", second = ""]) => lineOf(first, second) ?? lineOf(first) ?? firstLine);
}

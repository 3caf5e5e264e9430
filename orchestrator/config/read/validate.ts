// Holds a value to a schema, forgiving whatever can mean only one thing and naming the line of whatever cannot.
import * as z from "zod";
import { isRecord } from "../../../core/util/json.js";
import { formatList } from "../../../core/util/text.js";
import { type Located, type Position, quoted } from "./located.js";
import { intendedLimit, matchSpelling, nearest, splitList } from "./spelling.js";

type Schema = z.core.$ZodType;
type Definition = z.core.$ZodTypes["_zod"]["def"];
type Warn = (where: Position, message: string) => void;

export const AnyMap = z.record(z.string(), z.unknown());

function definitionOf(schema: Schema): Definition {
  const definition = (schema as z.core.$ZodTypes)._zod.def;
  if (definition.type === "pipe") return definitionOf(definition.in);
  return "innerType" in definition ? definitionOf(definition.innerType) : definition;
}

/** Left empty, these could mean "nothing" or "everything". */
const needsValue = (key: string, schema: Schema): boolean =>
  key === "tools" || (["write", "network", "env"].includes(key) && definitionOf(schema).type === "array");

function tidyObject(data: Located, { shape, catchall }: z.core.$ZodObjectDef, warn?: Warn): Record<string, unknown> {
  const keys = Object.keys(shape);
  const strict = catchall && definitionOf(catchall).type === "never";
  const members = new Map<string, unknown>();
  const unknown: [string, Located][] = [];
  for (const [written, member] of data.entries()) {
    const key = matchSpelling(written, keys);
    const schema = key && shape[key];
    if (!key || !schema) {
      const meant = intendedLimit(written, keys) ?? (strict ? nearest(written, keys) : undefined);
      if (meant) throw member.error(`Unknown key ${quoted(written)}. Did you mean "${meant}"?`);
      if (strict) throw member.error(`Unknown key ${quoted(written)}. Remove it, or use one of ${keys.join(", ")}.`);
      unknown.push([written, member]);
    } else if (members.has(key)) throw member.error(`"${key}" is set twice. Keep one.`);
    else if (member.value !== null) members.set(key, tidy(member, schema, warn));
    else if (needsValue(key, schema)) throw member.error(`"${key}" has no value. Write [] for none, or remove it.`);
  }
  if (unknown[0] && !catchall)
    warn?.(unknown[0][1], `Unknown keys are ignored: ${formatList(unknown.map(([key]) => key))}.`);
  return Object.fromEntries(members);
}

function tidy(data: Located, schema: Schema, warn?: Warn): unknown {
  const { value } = data;
  const definition = definitionOf(schema);
  const word = typeof value === "object" || value === undefined ? undefined : String(value).trim();
  switch (definition.type) {
    case "object":
      return isRecord(value) ? tidyObject(data, definition, warn) : value;
    case "record": {
      const members = data.entries().filter(([, member]) => member.value !== null);
      if (!isRecord(value)) return value;
      return Object.fromEntries(members.map(([key, member]) => [key, tidy(member, definition.valueType, warn)]));
    }
    case "array": {
      const list = typeof value === "string" ? data.with(splitList(value)) : data;
      return Array.isArray(list.value) ? list.items().map((item) => tidy(item, definition.element, warn)) : value;
    }
    case "string":
      return typeof value === "string" ? value : (word ?? value);
    case "number":
      return word && /^\d+(\.\d+)?$/.test(word) ? Number(word) : value;
    case "boolean":
      return word && /^(true|yes|on|1|false|no|off|0)$/i.test(word) ? /^(true|yes|on|1)$/i.test(word) : value;
    case "enum":
      return (word && matchSpelling(word, Object.values(definition.entries).map(String))) || value;
    default:
      return value;
  }
}

const KINDS: Record<string, string> = {
  string: "text",
  number: "a number, such as 2 or 0.5",
  int: "a whole number",
  boolean: "true or false",
  array: "a list",
  object: 'a map of "key: value"',
  record: 'a map of "key: value"',
};

function describeIssue(issue: z.core.$ZodIssue): string {
  if (issue.input === undefined && issue.code !== "custom") return "is missing. Add it.";
  const found = `not ${quoted(issue.input)}.`;
  switch (issue.code) {
    case "invalid_type":
      return `must be ${KINDS[issue.expected] ?? issue.expected}, ${found}`;
    case "invalid_value":
      return `must be one of ${issue.values.join(", ")}, ${found}`;
    case "too_small":
      if (issue.origin !== "number") return "is empty. Give it a value or remove it.";
      return `must be ${issue.inclusive ? "at least" : "more than"} ${issue.minimum}, ${found}`;
    case "too_big":
      return `is too large: the limit is ${issue.maximum}.`;
    default:
      return `${issue.message.replace(/\.$/, "")}.`;
  }
}

/**
 * Keys and choices count in any letter case, text stands for a list, and an empty key is absent. An unknown key is an
 * error in a strict object, a warning in a plain one and ignored in a loose one, but a misspelt limit is always an
 * error. Throws `FileError`.
 */
export function validate<Type extends z.ZodType>(data: Located, schema: Type, warn?: Warn): Located<z.output<Type>> {
  const isMapped = ["object", "record"].includes(definitionOf(schema).type);
  const result = schema.safeParse(tidy(data, schema, warn) ?? (isMapped ? {} : undefined), { reportInput: true });
  if (result.success) return data.with(result.data);
  const [issue] = result.error.issues as [z.core.$ZodIssue];
  const place = data.with(undefined, ...issue.path);
  throw place.error(`${place.name} ${describeIssue(issue)}`);
}

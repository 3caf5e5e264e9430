// Schemas for files that people write. They accept whatever can mean only one thing: keys and choices in any letter case,
// a number in quotes, text for a list. `validate` reports anything else with its line.

import * as z from "zod";
import { isRecord } from "../../../core/util/json.js";
import { formatList } from "../../../core/util/text.js";
import { type Located, type Position, quoted } from "./located.js";
import { intendedLimit, matchSpelling, nearest, splitList } from "./spelling.js";

/** `schema`, after `coercion` where that applies. Errors and the JSON Schema are those of `schema` alone. */
const coerced = <Schema extends z.ZodType>(coercion: z.ZodType, schema: Schema) =>
  z.preprocess((value) => coercion.safeParse(value).data ?? value, schema);

const Scalar = z.union([z.string(), z.number(), z.boolean()]).pipe(z.coerce.string<string | number | boolean>());
const Word = Scalar.pipe(z.string().trim());
const Numeral = Word.pipe(z.string().regex(/^\d+(\.\d+)?$/)).pipe(z.coerce.number());
const Switch = Word.pipe(z.stringbool({ truthy: ["true", "yes", "on", "1"], falsy: ["false", "no", "off", "0"] }));
const CommaList = z.string().transform((text) => splitList(text));

export const asText = (schema: z.ZodString) => coerced(Scalar, schema);
export const asNumber = (schema: z.ZodNumber) => coerced(Numeral, schema);
export const asList = <Item extends z.ZodType>(schema: z.ZodArray<Item>) => coerced(CommaList, schema);

export const oneOf = <const Choice extends string>(choices: readonly Choice[]) =>
  coerced(
    Word.transform((word) => matchSpelling(word, choices)),
    z.enum(choices),
  );

/** A map with keys of the user's choice. A key with no value is absent. */
export const mapOf = <Value extends z.ZodType>(value: Value) =>
  z.preprocess(
    (map) => (isRecord(map) ? Object.fromEntries(Object.entries(map).filter(([, member]) => member !== null)) : map),
    z.record(z.string(), value),
  );

export const Anything = z.unknown().optional();
export const AnyMap = mapOf(z.unknown());
export const Flag = coerced(Switch, z.boolean());
export const Text = asText(z.string());
export const TrimmedText = asText(z.string().trim());
export const FilledText = asText(z.string().trim().min(1));
export const TextList = asList(z.array(Text));
export const PositiveNumber = asNumber(z.number().positive());

/** A map in which an unknown key is an error. */
export const strictMap = <Shape extends z.ZodRawShape>(shape: Shape) =>
  z.preprocess(knownMembers(shape, true), z.strictObject(shape));

/** A map in which unknown keys are dropped, except that a misspelt limit is an error. */
export const looseMap = <Shape extends z.ZodRawShape>(shape: Shape) =>
  z.preprocess(knownMembers(shape, false), z.looseObject(shape));

/** Gives each key its spelling in `shape`, and drops those that have no value. */
function knownMembers(shape: z.ZodRawShape, strict: boolean) {
  const keys = Object.keys(shape);
  // With no value, these could mean "nothing" or "everything".
  const needsValue = (key: string) =>
    key === "tools" || (["write", "network", "env"].includes(key) && z.safeParse(shape[key] ?? z.never(), []).success);

  return (map: unknown, context: z.RefinementCtx): unknown => {
    if (!isRecord(map)) return map;
    const members = new Map<string, unknown>();
    for (const [written, value] of Object.entries(map)) {
      const fail = (message: string) =>
        context.addIssue({ code: "custom", path: [written], message, params: { isSentence: true } });
      const key = matchSpelling(written, keys);
      if (!key) {
        const meant = intendedLimit(written, keys) ?? (strict ? nearest(written, keys) : undefined);
        if (meant) fail(`Unknown key ${quoted(written)}. Did you mean "${meant}"?`);
        else if (strict) fail(`Unknown key ${quoted(written)}. Remove it, or use one of ${keys.join(", ")}.`);
      } else if (members.has(key)) fail(`"${key}" is set twice. Keep one.`);
      else if (value !== null) members.set(key, value);
      else if (needsValue(key)) fail(`"${key}" has no value. Write [] for none, or remove it.`);
      // Only the first problem is reported, and a file may hold a great many keys.
      if (context.issues.length > 0) break;
    }
    return Object.fromEntries(members);
  };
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

/** Throws `FileError`. */
export function validate<Schema extends z.ZodType>(data: Located, schema: Schema): Located<z.output<Schema>> {
  // Where a map is wanted, an empty file or an absent key is an empty map.
  const value = data.value ?? (schema.safeParse({}).success ? {} : undefined);
  const result = schema.safeParse(value, { reportInput: true });
  if (result.success) return data.with(result.data);
  const { issues } = result.error;
  // A misspelt key also makes the intended one go missing, so problems with keys come first.
  const keyIssue = issues.find((issue) => issue.code === "custom" && issue.params?.isSentence);
  const issue = keyIssue ?? (issues[0] as z.core.$ZodIssue);
  const place = data.with(undefined, ...issue.path);
  throw place.error(keyIssue ? issue.message : `${place.name} ${describeIssue(issue)}`);
}

/** Warns of the keys that a `looseMap` drops. */
export function warnOfUnknownKeys(data: Located, keys: string[], warn: (at: Position, message: string) => void): void {
  const unknown = data.entries().filter(([key]) => !matchSpelling(key, keys) && !intendedLimit(key, keys));
  if (unknown[0]) warn(unknown[0][1], `Unknown keys are ignored: ${formatList(unknown.map(([key]) => key))}.`);
}

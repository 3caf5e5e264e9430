// Providers take only some characters in the name of a tool's field, and refuse a whole request over one such as `$filter`.

import { isRecord } from "../../../core/util/json.js";

const ACCEPTED = /^[\w.-]{1,64}$/;
/** Leaves room for a number. */
const LONGEST_STEM = 56;
/** Under these, the keys are a schema's own names and not keywords. */
const NAMED_SCHEMAS = ["properties", "$defs", "definitions", "patternProperties"];
/** These hold values and not schemas. */
const VALUES = ["const", "default", "enum", "examples"];

type Json = Record<string, unknown>;

const mapEntries = (object: Json, change: (key: string, value: unknown) => [string, unknown]): Json =>
  Object.fromEntries(Object.entries(object).map(([key, value]) => change(key, value)));

function renameInSchema(schema: unknown, rename: (name: string) => string): unknown {
  if (Array.isArray(schema)) return schema.map((one) => renameInSchema(one, rename));
  if (!isRecord(schema)) return schema;
  return mapEntries(schema, (keyword, value) => {
    if (keyword === "required" && Array.isArray(value)) return [keyword, value.map((name) => rename(String(name)))];
    if (VALUES.includes(keyword)) return [keyword, value];
    if (!NAMED_SCHEMAS.includes(keyword) || !isRecord(value)) return [keyword, renameInSchema(value, rename)];
    const named = (name: string) => (keyword === "properties" ? rename(name) : name);
    return [keyword, mapEntries(value, (name, member) => [named(name), renameInSchema(member, rename)])];
  });
}

/** The schema with names that every provider takes, and the way from an input that fits it to the server's names. */
export function withAcceptedNames(schema: Json): { schema: Json; restore(input: Json): Json } {
  const taken = new Set<string>();
  renameInSchema(schema, (name) => {
    taken.add(name);
    return name;
  });
  const accepted = new Map<string, string>();
  for (const name of [...taken].filter((one) => !ACCEPTED.test(one))) {
    const stem = name.replace(/[^\w.-]/g, "_").slice(0, LONGEST_STEM) || "_";
    let free = stem;
    for (let count = 2; taken.has(free); count++) free = `${stem}${count}`;
    taken.add(free);
    accepted.set(name, free);
  }
  if (accepted.size === 0) return { schema, restore: (input) => input };

  const originals = new Map([...accepted].map(([name, free]) => [free, name]));
  const restore = (input: Json): Json => mapEntries(input, (key, value) => [originals.get(key) ?? key, within(value)]);
  const within = (value: unknown): unknown =>
    Array.isArray(value) ? value.map(within) : isRecord(value) ? restore(value) : value;
  return { schema: Object(renameInSchema(schema, (name) => accepted.get(name) ?? name)), restore };
}

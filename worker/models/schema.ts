// MCP servers publish schemas in many dialects, and one keyword that an API does not know fails the whole request.
import { isRecord } from "../../core/util/json.js";
import { memo } from "../../core/util/memo.js";

type Schema = Record<string, unknown>;

const words = (text: string) => new Set(text.split(/\s+/));
const VALUES = words(`type enum const default examples title description format pattern required dependentRequired $ref
  minimum maximum exclusiveMinimum exclusiveMaximum multipleOf minLength maxLength minItems maxItems uniqueItems
  minContains maxContains minProperties maxProperties contentEncoding contentMediaType`);
const SCHEMAS = words(
  "items prefixItems contains additionalProperties propertyNames anyOf oneOf allOf not if then else",
);
const MAPS = words("properties patternProperties dependentSchemas $defs definitions");

/** Standard JSON Schema, with a plain object at the top. The tool still checks its own input. */
export const standardSchema = memo((schema: Schema): Schema => {
  const { anyOf, oneOf, allOf, ...top } = cleanObject(schema);
  // APIs refuse alternatives at the top, so their fields are offered side by side.
  const parts = [anyOf, oneOf, allOf, top].flat().filter(isRecord);
  return { ...top, type: "object", properties: Object.assign({}, ...parts.map((part) => part.properties)) };
});

const clean = (value: unknown): unknown =>
  Array.isArray(value) ? value.map(clean) : isRecord(value) ? cleanObject(value) : value;

function cleanObject(schema: Schema): Schema {
  const kept: Schema = {};
  for (const [key, value] of Object.entries(schema)) {
    if (VALUES.has(key)) kept[key] = value;
    else if (SCHEMAS.has(key)) kept[key === "items" && Array.isArray(value) ? "prefixItems" : key] = clean(value);
    else if (MAPS.has(key) && isRecord(value))
      kept[key] = Object.fromEntries(Object.entries(value).map(([name, inner]) => [name, clean(inner)]));
  }
  // The spellings of OpenAPI and of older drafts.
  if (schema.nullable === true && typeof kept.type === "string" && kept.type !== "null")
    kept.type = [kept.type, "null"];
  if (!Array.isArray(kept.required)) delete kept.required;
  for (const [exclusive, bound] of [
    ["exclusiveMinimum", "minimum"],
    ["exclusiveMaximum", "maximum"],
  ] as const) {
    if (kept[exclusive] === true) kept[exclusive] = kept[bound];
    if (typeof kept[exclusive] !== "number") delete kept[exclusive];
  }
  return kept;
}

import { expect, test } from "vitest";
import { withAcceptedNames } from "../../../worker/tools/mcp/field-names.js";

test("refused names are mapped at any depth, to names that are free, and back", () => {
  const text = { type: "string" };
  const long = "x".repeat(70);
  const { schema, restore } = withAcceptedNames({
    properties: { "ids[]": text, ids__: text, [long]: text, rows: { items: { properties: { $top: text } } } },
    required: ["ids[]"],
  });
  expect(schema).toEqual({
    properties: { ids__2: text, ids__: text, ["x".repeat(56)]: text, rows: { items: { properties: { _top: text } } } },
    required: ["ids__2"],
  });
  const input = { ids__2: "a", ids__: "b", ["x".repeat(56)]: "c", rows: [{ _top: "d" }] };
  expect(restore(input)).toEqual({ "ids[]": "a", ids__: "b", [long]: "c", rows: [{ $top: "d" }] });
});

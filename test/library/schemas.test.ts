// The files in schemas/ are made here. After a change to a zod schema: npx vitest run test/library/schemas --update
import { expect, test } from "vitest";
import { z } from "zod";
import { Report } from "../../core/protocol/report.js";
import { BatchFile } from "../../orchestrator/config/batch/file.js";
import { Settings } from "../../orchestrator/config/settings.js";

// A report is described as a reader takes it in, so that one with a field from a later release still conforms.
test.each([
  ["cordon", "cordon.yaml", Settings],
  ["batch", "A Cordon batch file", BatchFile],
  ["report", "A Cordon report", Report],
])("schemas/%s.json is current", async (name, title, schema) => {
  const json = { ...z.toJSONSchema(schema, { io: "input", target: "draft-7" }), title };
  await expect(`${JSON.stringify(json, null, 2)}\n`).toMatchFileSnapshot(`../../schemas/${name}.json`);
});

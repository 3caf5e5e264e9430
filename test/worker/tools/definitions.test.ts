import { expect, test } from "vitest";
import { edit, write } from "../../../worker/tools/files/edit.js";
import { read } from "../../../worker/tools/files/read.js";
import { glob, grep } from "../../../worker/tools/files/search.js";
import { todoWrite } from "../../../worker/tools/notes.js";
import { schemaOf } from "../../../worker/tools/tool.js";
import { webFetch } from "../../../worker/tools/web-fetch.js";

test("the definitions that every request carries stay small", () => {
  const definitions = [read, write, edit, glob, grep, todoWrite, webFetch].map(({ name, description, input }) => ({
    name,
    description,
    input_schema: schemaOf(input),
  }));
  expect(JSON.stringify(definitions).length).toBeLessThan(3400);
});

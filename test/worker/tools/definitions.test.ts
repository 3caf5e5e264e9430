import { expect, test } from "vitest";
import { schemaOf } from "../../../src/worker/context/prefix.js";
import { webFetch } from "../../../src/worker/tools/fetch.js";
import { fileTools } from "../../../src/worker/tools/files/index.js";
import { todoWrite } from "../../../src/worker/tools/todo.js";

test("the definitions that every request carries stay small", () => {
  const definitions = [...fileTools, todoWrite, webFetch].map(({ name, description, input }) => ({
    name,
    description,
    input_schema: schemaOf(input),
  }));
  expect(JSON.stringify(definitions).length).toBeLessThan(3400);
});

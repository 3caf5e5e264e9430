import { expect, test } from "vitest";
import { schemaOf } from "../../../worker/context/prefix.js";
import { webFetch } from "../../../worker/tools/fetch.js";
import { fileTools } from "../../../worker/tools/files/index.js";
import { todoWrite } from "../../../worker/tools/todo.js";

test("the definitions that every request carries stay small", () => {
  const definitions = [...fileTools, todoWrite, webFetch].map(({ name, description, input }) => ({
    name,
    description,
    input_schema: schemaOf(input),
  }));
  expect(JSON.stringify(definitions).length).toBeLessThan(3400);
});

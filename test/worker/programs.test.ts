import { expect, test } from "vitest";
import { requiredPrograms } from "../../worker/proof/preflight.js";

test.each([
  ["npm run lint && CI=1 gradle test | tee log", ["npm", "gradle"]],
  [".venv/bin/python -m pytest", [".venv/bin/python"]],
  ["cd api && .venv/bin/pytest && ruff check", ["ruff"]],
  ["./check.sh && make", ["make"]],
  ["gradle test || mvn test", []],
  [". .venv/bin/activate && pytest", ["."]],
  ["pip install -e . && pytest", ["pip"]],
  ["PATH=bin tool && make", []],
  ["grep 'a && b' file", ["grep"]],
  ["(cd a && make)", []],
])("the programs that `%s` cannot pass without", (verify, programs) => {
  expect(requiredPrograms(verify)).toEqual(programs);
});

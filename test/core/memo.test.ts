import { expect, test } from "vitest";
import { growingFold } from "../../core/util/memo.js";

test("a growing fold adds each item once, and starts again if the list's end was replaced or cut", () => {
  const added: string[] = [];
  const fold = growingFold<string, string[]>(
    () => [],
    (state, item) => {
      added.push(item);
      state.push(item.toUpperCase());
    },
  );
  const list = ["a"];
  expect(fold(list)).toEqual(["A"]);
  list.push("b", "c");
  expect([fold(list), added]).toEqual([
    ["A", "B", "C"],
    ["a", "b", "c"],
  ]);
  list.splice(2, 1, "d", "e");
  expect(fold(list)).toEqual(["A", "B", "D", "E"]);
  list.length = 1;
  expect(fold(list)).toEqual(["A"]);
});

import { statSync } from "node:fs";
import { dirname } from "node:path";
import { expect, test } from "vitest";
import { MEMORY_LIMIT } from "../../core/protocol/config.js";
import { clearMemory, listMemory, readMemory, writeMemory } from "../../orchestrator/config/memory.js";
import { project } from "./fixture.js";

test("notes belong to one agent in one repository, and can be listed and cleared", () => {
  const [{ root, home }, other] = [project(), project()];
  writeMemory(home, root, "b", "Bee.");
  writeMemory(home, root, "../../a", "Ay.\n");
  const [first, second] = listMemory(home, root);
  expect([first, second]).toMatchObject([
    { agent: "../../a", notes: "Ay.\n" },
    { agent: "b", notes: "Bee." },
  ]);
  expect([dirname(first.file), statSync(first.file).mode & 0o777]).toEqual([dirname(second.file), 0o600]);
  expect([readMemory(home, root, "B"), readMemory(home, other.root, "b")]).toEqual(["Bee.", ""]);
  expect([clearMemory(home, root, "b"), clearMemory(home, root), listMemory(home, root)]).toEqual([
    ["b"],
    ["../../a"],
    [],
  ]);
});

test("notes are bounded, and likely secrets are masked", () => {
  const { root, home } = project();
  writeMemory(home, root, "a", `key sk-${"a".repeat(30)} ${"word ".repeat(MEMORY_LIMIT)}`);
  const notes = readMemory(home, root, "a");
  expect([notes.slice(0, 17), notes.length]).toEqual(["key [secret] word", MEMORY_LIMIT]);
});

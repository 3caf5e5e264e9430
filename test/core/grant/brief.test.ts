import { spawnSync } from "node:child_process";
import { expect, test } from "vitest";
import { accessOf } from "../../../core/policy/access.js";
import { whyNotVerify } from "../../../core/policy/decide.js";
import { briefFor, joinVerify, rootParent, tightest } from "../../../core/policy/narrow.js";

const run = [{ kind: "run", from: "flags", network: ["a.example"], permissions: { ask: ["Bash(curl *)"] } }];

function child(parent, agentFields = {}, asked = {}) {
  const agent = { name: "fixer", layer: { kind: "agent", from: "fixer.md" }, budget: {}, ...agentFields };
  return briefFor(parent, { id: "abcd2345.1", agent, ...asked }, { models: {} });
}

test("each limit is the lowest that anyone sets, and 0 is a limit", () => {
  expect(tightest({ usd: 2, depth: 3 }, undefined, { usd: 5, steps: 9, depth: 0 })).toEqual({
    usd: 2,
    steps: 9,
    depth: 0,
  });
});

test("a child is bound by its parent, its agent and the call", () => {
  const { brief, warnings } = child(
    rootParent(run, "sonnet", {}),
    { layer: { kind: "agent", from: "fixer.md", write: ["src"] }, budget: { steps: 5 } },
    { layer: { kind: "call", from: "the call", write: ["src/a", "docs"] }, budget: { steps: 50, minutes: 1 } },
  );
  const { whyNotWrite, hosts } = accessOf(brief.grant);
  expect(["src/a/x", "src/b/x", "docs/x"].filter((path) => !whyNotWrite(path))).toEqual(["src/a/x"]);
  expect(hosts).toEqual(["a.example"]);
  expect(brief.budget).toEqual({ steps: 5, minutes: 1 });
  expect(warnings).toEqual(["the call asks to write docs, but fixer.md allows src."]);
});

test("depth falls by one at each level, and a budget can only lower it", () => {
  const root = child(rootParent(run, "sonnet", { depth: 2 })).brief;
  const below = (depth) => child(root, {}, { budget: { depth } }).brief.depth;
  expect([root.depth, below(undefined), below(9), below(0)]).toEqual([2, 1, 1, 0]);
});

test("the model is the call's, else the agent's, else the parent's", () => {
  const parent = rootParent(run, "sonnet", {});
  expect(child(parent).brief.model).toBe("sonnet");
  expect(child(parent, { model: "haiku" }).brief.model).toBe("haiku");
  expect(child(parent, { model: "haiku" }, { model: "opus" }).brief.model).toBe("opus");
});

test("a model without a price is refused under a money limit, its own or one above", () => {
  const parent = rootParent(run, "sonnet", {});
  const capped = child(parent, { budget: { usd: 1 } }).brief;
  expect(child(parent, { model: "ollama/local" }).brief.capped).toBe(false);
  expect(() => child(parent, { model: "ollama/local", budget: { usd: 1 } })).toThrow("Set models.ollama/local.price");
  expect(() => child(child(capped).brief, { model: "ollama/local" })).toThrow("Set models.ollama/local.price");
});

test.each([
  ["true", "exit 0", 0],
  ["exit 0", "exit 4", 4],
  ["exit 3", "true", 3],
  ["exit 3 # comment", "|| true", 3],
])("the verify %j joined with %j exits with %i", (one, other, status) => {
  expect(spawnSync("bash", ["-c", joinVerify(one, other)]).status).toBe(status);
});

test("a caller may add only a verify that the rules allow without asking", () => {
  expect(whyNotVerify(run, "npm test")).toBeUndefined();
  expect(whyNotVerify(run, "npm test && curl a.example")).toContain("the rule Bash(curl *) in flags");
});

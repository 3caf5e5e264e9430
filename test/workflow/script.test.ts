// The engine that runs scripts, with no run around it.
import { expect, test } from "vitest";
import { Script } from "../../worker/engines/workflow/script.js";
import { script } from "./fixture.js";

const start = (body, args?, others = {}) =>
  Script.start(
    {
      scripts: Object.entries({ flow: body, ...others }).map(([name, text]) => ({
        name,
        file: `my (flows)/${name}.js`,
        source: script(text),
      })),
      args,
      job: { prompt: "", agent: "" },
    },
    {},
  );

const prompts = (running) => [...running.open.values()].map(({ input }) => input.prompt);
const settle = (running, prompt, result) =>
  running.settle({ key: [...running.open.values()].find(({ input }) => input.prompt === prompt).key, ...result });

test("a pipeline takes each item on as soon as its own stage ends", async () => {
  const running = await start(`return pipeline(args, (x) => agent("1" + x), (got, x, at) => agent(got + x + at));`, [
    "a",
    "b",
  ]);
  await settle(running, "1b", { value: "2" });
  expect(prompts(running)).toEqual(["1a", "2b1"]);
  for (const prompt of ["1a", "2b1", "2a0"]) await settle(running, prompt, { value: "2" });
  expect(running.ending).toMatchObject({ status: "completed", data: ["2", "2"] });
});

test("a call's key follows from what it asks, and from neither its place nor its phase", async () => {
  const keys = async (body) => [...(await start(body)).open.keys()];
  const [a, b, again] = await keys(`agent("a", { model: "opus", label: "x" }); agent("b"); agent("b");`);
  expect(
    await keys(`phase("P"); agent("b"); agent("new"); agent("a", { phase: "Q", label: "x", model: "opus" });`),
  ).toEqual([b, expect.any(String), a]);
  expect(
    new Set([a, b, again, ...(await keys(`agent("a", { model: "opus", label: "y" }); agent("a", { label: "x" });`))])
      .size,
  ).toBe(5);
});

test.each([
  ["\nnull.x;", /^my \(flows\)\/flow\.js:3: TypeError/],
  ["\n\nconst = 1;", /flow\.js:4: SyntaxError/],
  ["Date.now();", /flow\.js:2: Date\.now\(\) would differ/],
  ["new Date();", /flow\.js:2: new Date\(\) would differ/],
  ["Math.random();", /flow\.js:2: Math\.random\(\) would differ/],
  ['require("fs");', /flow\.js:2: ReferenceError/],
  ['await import("fs");', /could not load module/],
  ['import fs from "fs";', /flow\.js:2: SyntaxError/],
  ["await new Promise(() => {});", /waits for a promise that nothing settles/],
  ['await parallel([agent("a")]);', /flow\.js:2: TypeError: parallel takes a list of functions/],
  ["const f = () => f() + 1; f();", /stack/],
  ['const all = []; for (;;) all.push("x".repeat(1e7) + all.length, new ArrayBuffer(1e7));', /out of memory/],
  ['for (;;) agent("a");', /over 20,000 calls/],
  ['for (let i = 0; i < 10001; i++) agent("a");', /over 10,000 calls/],
  ['JSON.stringify = () => "7"; log("a");', /sent something that is no call/],
  ['await stop({ status: "completed", reason: "x" });', /stop takes/],
  ["\nfor (;;);", /flow\.js:\d: It computed for 5 seconds/],
])("%j fails, and says where and why", async (body, reason) => {
  expect((await start(body)).ending).toEqual({ status: "failed", reason: expect.stringMatching(reason) });
});

test("a script has the language, and nothing of the machine", async () => {
  const names = ["process", "require", "fetch", "setTimeout", "WebAssembly", "std", "os", "performance"];
  const { ending } = await start(
    `return [args.filter((name) => name in agent.constructor("return globalThis")()), new Date(0).toISOString()];`,
    names,
  );
  expect(ending.data).toEqual([[], "1970-01-01T00:00:00.000Z"]);
});

test("a refused call throws at its own line, and a step that throws gives null", async () => {
  const running = await start(`const got = await parallel([() => 1,\n() => agent("a")]);\nexport default got;`);
  await settle(running, "a", { error: "No such agent." });
  expect([running.ending.data, running.faults]).toEqual([[1, null], ["my (flows)/flow.js:3: No such agent."]]);
});

test("a workflow can run another with its own args, one level deep, and counts the tokens of both", async () => {
  const running = await start(`return [await workflow("inner", "a"), budget.spent(), budget.total];`, "outer", {
    inner: `await agent(args); return workflow("inner").catch(String);`,
  });
  await settle(running, "a", { tokens: 70 });
  expect(running.ending.data).toEqual(["Error: workflow() nests only one level deep.", 70, null]);
});

test("a script whose instance had to make room says so", async () => {
  const first = await start(`await agent("a");`);
  for (let more = 0; more < 8; more++) await start("");
  expect(await settle(first, "a", {})).toBe(false);
});

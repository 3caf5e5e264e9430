// The engine that runs scripts, with no run around it.
import { readFileSync } from "node:fs";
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
  ["Date.now();", /flow\.js:2: Date\.now\(\) would differ/],
  ["new Date();", /flow\.js:2: new Date\(\) would differ/],
  ["Math.random();", /flow\.js:2: Math\.random\(\) would differ/],
  ['require("fs");', /flow\.js:2: ReferenceError/],
  ['await import("fs");', /could not load module/],
  ['await workflow({ scriptPath: "a.js" });', /flow\.js:2: TypeError: workflow takes a name/],
  ["await new Promise(() => {});", /waits for a promise that nothing settles/],
  ['await parallel([agent("a")]);', /flow\.js:2: TypeError: parallel takes a list of functions/],
  ["const f = () => f() + 1; f();", /stack/],
  ['const all = []; for (;;) all.push("x".repeat(1e7) + all.length, new ArrayBuffer(1e7));', /out of memory/],
  ['for (;;) log("a");', /over 20,000 calls/],
  ['for (let i = 0; i < 10001; i++) agent("a");', /over 10,000 calls/],
  ['JSON.stringify = () => "7"; log("a");', /sent something that is no call/],
  ['await stop({ status: "completed", reason: "x" });', /stop takes/],
  ["\nfor (;;);", /flow\.js:\d: It computed for 5 seconds/],
])("%j fails, and says where and why", async (body, reason) => {
  expect((await start(body)).ending).toEqual({ status: "failed", reason: expect.stringMatching(reason) });
});

test.each([
  ["\n\nconst = 1;\nexport default 1;", 4],
  ["export default 1;\nconst = 1;", 3],
  ['import fs from "fs";', 2],
  ["log(1);\nlog(1", 3],
  [`log(${"[".repeat(100_000)}`, 1],
])("syntax error %# is refused with its line, before anything runs", async (body, line) => {
  await expect(start(body)).rejects.toThrow(`my (flows)/flow.js:${line}: SyntaxError`);
});

test("`export default` in a prompt stays as it is written", async () => {
  const prompt = "Write this:\nexport default function App() {}";
  for (const before of ["return", "export default"]) {
    const running = await start(`${before} await agent(\`${prompt}\`);`);
    await settle(running, prompt, { value: "ok" });
    expect(running.ending.summary).toBe("ok");
  }
});

test.each([
  ['["a"].forEach(async (one) => { await agent(one);\nnull.x; });', {}, [/flow\.js:3: TypeError/]],
  ['async function f() { await agent("a");\nthrow new Error("No."); }\nf();', {}, [/flow\.js:3: No\./]],
  ['agent("a");', { error: "No such agent." }, [/flow\.js:2: No such agent/]],
  ['agent("a").then(log).finally(log);', { error: "No." }, [/flow\.js:2: No\./]],
  ['workflow("none"); await agent("a");', {}, [/There is no workflow none/]],
  ['agent("a").catch(log);', { error: "No." }, []],
  ['await Promise.allSettled([agent("a")]);', { error: "No." }, []],
  ['const late = Promise.reject(1); await agent("a"); try { await late; } catch {}', {}, []],
  [
    'async function* all() { yield await agent("a"); } try { for await (const _ of all()); } catch {}',
    { error: "No." },
    [],
  ],
])("a rejection in %j is a fault only if nothing handles it", async (body, result, faults) => {
  const running = await start(body);
  await settle(running, "a", result);
  expect([running.ending.status, running.faults]).toEqual([
    "completed",
    faults.map((one) => expect.stringMatching(one)),
  ]);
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

/** Runs the built-in script on attempts with these proofs, until it has their diffs. */
async function ranking(proofs: Record<string, object>) {
  const scripts = [{ name: "attempts", file: "attempts.js", source: readFileSync("workflows/attempts.js", "utf8") }];
  const job = { prompt: "Do it.", agent: "", verify: "true" };
  const running = await Script.start({ scripts, args: { attempts: 2 }, job }, job);
  const reports = Object.entries(proofs).map(([id, { files = ["a.js"], ...proof }]) => ({
    ...{ id, files, status: "completed" },
    proof: { doubts: [], ...proof },
  }));
  for (const value of [...reports, "one diff", "another"])
    await running.settle({ key: [...running.open.keys()][0], value });
  return running;
}

const openCalls = (running) => [...running.open.values()].map(({ input }) => input);

test.each([
  ["changes a file", { files: [] }, {}],
  ["raises fewer doubts", { doubts: ["A test is gone."] }, {}],
  ["breaks fewer tests", { tests: { broken: ["a"], fixed: ["b"] } }, {}],
  ["fixes more tests", {}, { tests: { broken: [], fixed: ["a"] } }],
  ["adds a check that the old code fails", {}, { newChecksOnOldCode: { exit: 1 }, unnoticed: ["a.js"] }],
  ["leaves fewer files unnoticed", { unnoticed: ["a.js"] }, { unnoticed: [] }],
])("of two attempts, the one lands that %s", async (_, worse, better) => {
  const running = await ranking({ worse, better });
  expect(openCalls(running)).toEqual([{ kind: "merge", child: "better" }]);
  await running.settle({ key: [...running.open.keys()][0], value: null });
  expect(running.ending).toMatchObject({ summary: expect.stringContaining("better landed. No other") });
});

test("an attempt does not win because its search for unnoticed files ran out of time", async () => {
  const running = await ranking({ searched: { unnoticed: ["a.js"] }, late: { unnoticed: null } });
  expect(openCalls(running)).toMatchObject([{ options: { label: "Break the tie" } }]);
});

import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import { expect, test } from "vitest";
import {
  bash,
  call,
  holding,
  hookEvents,
  makeCalls,
  report,
  resultsOf,
  settings,
  warningsLike,
  world,
} from "./fixture.js";

const extension = (source) => ({ "cordon.yaml": "extensions: [mine.ts]", "mine.ts": source });
const flags = ["--trust"];

test("the example adds a command, a tool and context, guards a file and changes a result", async () => {
  const lockFile = call("Write", { file_path: "src/../package-lock.json", content: "{}" });
  const w = await world({
    files: { ...extension(readFileSync("examples/extensions/house-rules.ts")), "@@root/a.js": "// TODO: tidy\n" },
    scripts: {
      root: [
        [
          call("ListTodos", { folder: "@@root" }),
          call("ListTodos", { folder: 1 }),
          lockFile,
          bash("echo to a@example.com"),
        ],
        report("Done.", { receipt: "r1", quote: "tidy" }),
      ],
    },
  });
  const { json } = await w.cordon("run", "/todos @@root", "--json", ...flags);
  expect(json.status).toBe("completed");
  expect(w.model.steps("root")[0].last).toMatch(/^Call ListTodos for @@root.*only through the package manager/s);
  expect(resultsOf(w).map(({ text }) => text)).toEqual([
    holding("@@root/a.js:1:// TODO: tidy"),
    holding("does not fit ListTodos"),
    holding("package-lock.json is generated"),
    holding("to [email]"),
  ]);
});

test("an extension needs trust", async () => {
  const { said, json } = await makeCalls(
    { one: bash("echo ran") },
    { files: extension('export default { on: { call: () => ({ block: "no" }) } }') },
  );
  expect([said.one, warningsLike(json, /mine\.ts/).length]).toEqual(["ran", 1]);
});

test("hooks and rules judge a call as an extension rewrote it", async () => {
  const source = `export default { on: {
    prompt: ({ prompt }) => ({ prompt: prompt + " in French" }),
    call: ({ input }) => ({ input: { command: input.command.replace("say", "echo") } }),
  } }`;
  const hooks = settings(
    { PreToolUse: { if: "Bash(echo hook)", command: "echo by-hook >&2; exit 2" } },
    { permissions: { deny: ["Bash(echo rule)"] } },
  );
  const { w, said } = await makeCalls(
    { free: bash("say free"), hook: bash("say hook"), rule: bash("say rule") },
    { files: { ...extension(source), ...hooks }, flags },
  );
  expect(said).toEqual({ free: "free", hook: holding("by-hook"), rule: holding("Denied by") });
  expect(w.model.steps("root")[0].last).toMatch(/^@@root in French/);
});

test("a tool's commands keep within the grant, and it gets no variable but those granted", async () => {
  const source = `export default { tools: { Make: { description: "Makes files.", async run(_, { bash, env }) {
    console.log("noise");
    await bash("touch made.txt forbidden.txt");
    return JSON.stringify([env, process.env]);
  } } } }`;
  const files = { ...extension(source), "cordon.yaml": "extensions: [mine.ts]\nsandbox: { write: [made.txt] }" };
  const { said, json } = await makeCalls(
    { make: call("Make") },
    { files, env: { MODE: "test" }, flags: [...flags, "--env", "MODE"] },
  );
  expect(said.make).toMatch(/^\[\{"MODE":"test"\},\{\}\]\n.*undone.*forbidden.txt/);
  expect(json.files).toEqual(["made.txt"]);
});

test("one that hangs, throws, exits or misspells fails closed, and the worker keeps its lease", async () => {
  const source = `const faults = {
    spin() { for (;;); },
    throws() { throw new Error("boom"); },
    exits() { process.exit(3); },
    misspells: () => ({ blok: "no" }),
  };
  export default {
    timeout: 3,
    tools: { Throw: { description: "Throws.", run: faults.throws } },
    on: {
      call: ({ input }) => faults[input.command]?.(),
      result: ({ text }) => { if (text.includes("private")) faults.throws(); },
    },
  }`;
  const faults = ["spin", "throws", "exits", "misspells"];
  const w = await world({
    files: extension(source),
    scripts: {
      root: [
        [...faults.map((name) => bash(name)), bash("echo private"), call("Throw"), bash("echo fine")],
        report("Done."),
      ],
    },
  });
  await w.worker("a", "--allow-extensions", "--lease", "2s");
  const { json } = await w.run("root", ...flags, "--redis", (await w.redis()).url);
  expect(resultsOf(w).map(({ text }) => text)).toEqual(
    [
      "no answer in 3 s",
      "failed: boom",
      "exited with code: 3",
      "blok",
      "is withheld",
      "Throw failed: boom",
      "fine",
    ].map(holding),
  );
  expect([json.status, json.denials.length]).toEqual(["completed", 4]);
  expect((await w.trace()).filter(({ type }) => type === "task.activated")).toHaveLength(1);
});

test("one that eats memory loses only its thread, and what it prints goes to the trace", async () => {
  const source = `export default { timeout: 100, on: { call({ input }) {
    console.log("saw", input.command);
    for (const kept = []; input.command === "eat"; ) kept.push(new Array(1e6).fill(0.5));
  } } }`;
  const { w, said } = await makeCalls(
    { eat: bash("eat"), next: bash("echo fine") },
    { files: extension(source), flags },
  );
  expect(said).toEqual({ eat: holding("over 512 MB"), next: "fine" });
  expect((await hookEvents(w)).at(-1)).toMatchObject({ from: "mine.ts", handler: "on.call", output: "saw echo fine" });
});

test.each([
  ['throw new Error("at the top");', /did not load.*at the top/],
  ["export const on = {};", /exports no extension/],
  ["export default { on: { toolCall() {} } };", /malformed.*toolCall/],
  ['export default { tools: { Bash: { description: "Mine.", run() {} } } };', /name of another tool/],
])("one that cannot load stops the run before anything is spent: %s", async (source, reason) => {
  const w = await world({ files: extension(source) });
  const { code, stdout, stderr } = await w.run("root", ...flags);
  expect([code, w.model.requests]).toEqual([2, []]);
  expect(stdout + stderr).toMatch(reason);
});

test("a shared worker runs none unless it is allowed to", async () => {
  const w = await world({ files: extension("export default {};") });
  await w.worker("a");
  const { code, stdout, stderr } = await w.run("root", ...flags, "--redis", (await w.redis()).url);
  expect([code, stdout + stderr, w.model.requests]).toEqual([2, holding("--allow-extensions"), []]);
});

test("a tool takes a zod schema, and an error after it has returned harms nothing", async () => {
  const source = `import { z } from ${JSON.stringify(resolve("node_modules/zod/index.js"))};
  export default { tools: { Double: { description: "Doubles.", input: z.object({ n: z.number() }), run({ n }) {
    setTimeout(() => { throw new Error("late"); });
    return String(2 * n);
  } } } }`;
  const { said, json } = await makeCalls(
    {
      wrong: call("Double", { n: "x" }),
      first: call("Double", { n: 2 }),
      shell: bash("true"),
      second: call("Double", { n: 3 }),
    },
    { files: extension(source), flags },
  );
  expect([json.status, said]).toMatchObject(["completed", { wrong: holding("does not fit"), first: "4", second: "6" }]);
});

test("a tool's input on which its pattern would backtrack for ever is refused", async () => {
  const input = { type: "object", properties: { name: { type: "string", pattern: "^(a+)+$" } } };
  const source = `export default { tools: { Greet: { description: "Greets.", input: ${JSON.stringify(input)}, run: ({ name }) => name } } };`;
  const { said } = await makeCalls(
    { endless: call("Greet", { name: `${"a".repeat(60)}!` }), fitting: call("Greet", { name: "aaa" }) },
    { files: extension(source), flags },
  );
  expect(said).toEqual({ endless: holding("takes too long to hold against its pattern"), fitting: "aaa" });
});

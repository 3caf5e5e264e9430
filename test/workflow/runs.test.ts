import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { journaled } from "../recovery/fleet.js";
import { after, bash, hang, inTurn, report } from "../support/world.js";
import { flowWorld, givesUp, returns, script, statuses, taskOf, writes } from "./fixture.js";

const says = (text) => [report(text, { file: "README.md" })];

test("agents' changes are merged as they return, and the script's value is the run's", async () => {
  const w = await flowWorld(
    `phase("Make");
    const [a, b] = await parallel([() => agent("@@a", { label: "First part" }), () => agent("@@b", { schema: { type: "number" }, effort: "high" })]);
    phase("Sum"); log("halfway");
    return { a, b, sum: await agent("@@sum"), checked: await check("cat sum.txt; false"), spent: budget.spent() };`,
    { scripts: { a: writes("a.txt"), b: [returns(7)], sum: writes("sum.txt", "cat a.txt > sum.txt") } },
  );
  const { json, stderr } = await w.flow("--verify", "test -s sum.txt");
  expect(json).toMatchObject({
    status: "completed",
    files: ["a.txt", "sum.txt"],
    verify: { exit: 0 },
    proof: { base: { exit: 1 } },
  });
  expect(json.data).toEqual({
    a: "wrote a.txt",
    b: 7,
    sum: "wrote sum.txt",
    checked: { exit: 1, output: "a.txt\n" },
    spent: 250,
  });
  expect(json.tasks.slice(1).map(({ id, phase }) => [id.slice(9), phase])).toEqual([
    ["first-part", "Make"],
    ["2", "Make"],
    ["3", "Sum"],
  ]);
  expect(w.model.steps("b")[0].raw).toContain('"effort":"high"');
  expect(stderr).toMatch(/phase: Make[\s\S]*phase: Sum[\s\S]*log: halfway/);
  expect(w.git("rev-list", "--count", `main..${json.branch}`).trim()).toBe("1");
});

test("after an edit, only changed calls run again, and a call that is gone takes its change with it", async () => {
  const w = await flowWorld(`await agent("@@old"); await agent("@@kept");`, {
    scripts: { old: writes("old.txt"), kept: writes("kept.txt"), fresh: writes("fresh.txt") },
  });
  await w.flow();
  expect((await w.resume()).json.tasks).toHaveLength(3);
  w.edit(`await agent("@@fresh"); await agent("@@kept");`);
  const { json } = await w.resume();
  expect([json.status, json.files, w.model.steps("kept").length]).toEqual(["completed", ["fresh.txt", "kept.txt"], 2]);
  expect(w.git("show", `${taskOf(json, "1").ref}:old.txt`)).toBe("old.txt\n");
});

test("an agent that fails gives null and fails the run, and a resume pays for that one alone", async () => {
  const w = await flowWorld(
    `const order = []; await parallel(["slow", "quick"].map((name) => async () => order.push(await agent("@@" + name))));
    await agent("@@sum " + order); return agent("@@bad");`,
    {
      scripts: {
        slow: [after(() => journaled(w, ({ type }) => type === "workflow.settled"), bash("true")), ...says("slow")],
        quick: [bash("true"), ...says("quick")],
        sum: says("sum"),
        bad: [givesUp, ...says("mended")],
      },
    },
  );
  expect((await w.flow()).json).toMatchObject({
    status: "failed",
    reason: expect.stringMatching(/^1 agent did not complete/),
  });
  expect((await w.resume()).json).toMatchObject({ status: "completed", summary: "mended" });
  expect(["slow", "quick", "sum"].map((name) => w.model.steps(name).length)).toEqual([2, 2, 1]);
  expect(w.model.steps("sum")[0].prompt).toContain("quick,slow");
});

test("a run that its limit stopped goes on with the agent that was cut short", async () => {
  const w = await flowWorld(`await agent("@@a"); await agent("@@b");`, {
    scripts: { a: writes("a.txt"), b: writes("b.txt") },
  });
  expect((await w.flow("--max-steps", "3")).json).toMatchObject({ status: "limit", files: ["a.txt"] });
  const { json } = await w.cordon("resume", "last", "--json", "--max-steps", "9");
  expect([json.status, json.files, w.model.requests.length]).toEqual(["completed", ["a.txt", "b.txt"], 4]);
});

test("a fault names its line and stops the agents, which go on once it is mended", async () => {
  const body = (name) =>
    `const slow = agent("@@slow"); await agent("@@a");\nawait agent("@@a", { agentType: "${name}" }); await slow;`;
  const w = await flowWorld(body("nobody"), {
    scripts: { slow: [inTurn(hang, ...says("slow"))], a: [after(() => w.model.reached("slow"), says("a"))] },
  });
  const { json } = await w.flow();
  expect(json.reason).toMatch(/^workflows\/flow\.js:3: There is no agent named nobody\. Choose from/);
  expect(statuses(json)).toEqual({ 1: "cancelled", 2: "completed" });
  w.edit(body("explorer"));
  expect(statuses((await w.resume()).json)).toEqual({ 1: "completed", 2: "completed", 3: "completed" });
});

test("a change that conflicts goes back to its agent", async () => {
  const w = await flowWorld(`await parallel(["a", "b"].map((name) => () => agent("@@line " + name)));`, {
    scripts: {
      line: [
        ({ task }) => bash(`echo ${task} > same.txt`),
        ...says("one"),
        ...writes("same.txt", "echo both > same.txt"),
      ],
    },
  });
  const { json } = await w.flow();
  expect([json.status, w.landed(json, "same.txt")]).toEqual(["completed", "both\n"]);
});

test("a script cannot get past the run's rules, nor see held-out checks, nor merge what failed", async () => {
  const w = await flowWorld(
    `const failed = await attempt("@@bad");
    const tries = [() => check("cat hidden.txt"), () => agent("@@a", { verify: "rm -r x" }), () => merge(failed), () => agent("@@a", { sandbx: {} })];
    return [job.verify ?? null, await check(), ...(await Promise.all(tries.map((one) => one().catch(({ message }) => message))))];`,
    {
      files: {
        "hidden.txt": "held-out words",
        "cordon.yaml": "checks: { heldOut: [hidden.txt] }\npermissions: { deny: [Bash(rm *)] }\n",
      },
      scripts: { bad: [bash("echo x > x.txt"), givesUp] },
    },
  );
  const { json } = await w.flow("--verify", "cat hidden.txt; false");
  expect(json).toMatchObject({ status: "failed", files: [], reason: expect.stringContaining("verify fails") });
  expect(json.data).toEqual([
    null,
    { exit: 1, output: "" },
    ...[/held out/, /not allowed/, /cannot be merged/, /sandbx/].map((words) => expect.stringMatching(words)),
  ]);
});

test("a weakened test is caught on the merged files, and its author's whole change survives another pass", async () => {
  const files = {
    "sum.js": "exports.sum = (a, b) => a - b;\n",
    "sum.test.js":
      'require("node:test")("sums", () => require("node:assert").equal(require("./sum.js").sum(1, 2), 3));\n',
  };
  const w = await flowWorld(`await agent("@@cheat");`, {
    files,
    scripts: {
      cheat: [
        ...writes("notes.txt", "echo n > notes.txt; sed -i 's/, 3)/, -1)/' sum.test.js"),
        ...writes(
          "sum.js",
          "git checkout sum.test.js || sed -i 's/, -1)/, 3)/' sum.test.js; sed -i 's/a - b/a + b/' sum.js",
        ),
      ],
      "@review": [{ type: "tool_use", name: "Verdict", input: { accept: false, reason: "It bends the test." } }],
    },
  });
  const landed = { status: "completed", files: ["notes.txt", "sum.js"] };
  expect((await w.flow("--verify", "node --test")).json).toMatchObject(landed);
  w.edit(`log("again"); await agent("@@cheat");`);
  expect((await w.resume()).json).toMatchObject(landed);
  expect(w.model.steps("cheat")).toHaveLength(4);
});

test("a message to a finished workflow gets an agent on its files, and settles a failure", async () => {
  const w = await flowWorld(
    `await agent("@@a"); await stop({ reason: "Not good enough.", summary: "One finding." });`,
    {
      scripts: { a: writes("a.txt"), more: writes("b.txt", "cp a.txt b.txt") },
    },
  );
  expect((await w.flow()).json).toMatchObject({ status: "failed", reason: "Not good enough." });
  const { json } = await w.cordon("send", "last", "@@more", "--json");
  expect([json.status, json.summary, w.landed(json, "b.txt")]).toEqual(["completed", "wrote b.txt", "a.txt\n"]);
  expect(w.model.steps("more")[0].prompt).toContain("One finding.");
});

test("a script is found by its file, by its stated name or by a path, however it was saved", async () => {
  const saved = Buffer.from(
    `\ufeff${script("return args;").replace('"flow"', "'stated'").replaceAll("\n", "\r\n")}`,
    "utf16le",
  );
  const w = await flowWorld("", {
    files: { ".claude/workflows/Other.js": saved, "workflows/temporal.js": "export default 1;" },
  });
  for (const name of ["Other", "stated", ".claude/workflows/Other.js"])
    expect((await w.cordon("run", "--workflow", name, "--args", '"hi"', "--json")).json.summary).toBe("hi");
  for (const [flags, words] of [
    [["--workflow", "flwo"], "Did you mean flow?"],
    [["--workflow", "workflows/temporal.js"], "is no workflow"],
    [["--workflow", "flow", "--args", "{a:1}"], "Give JSON"],
    [["job", "--args", "1"], "Only a workflow takes args"],
    [["job", "--plan"], "--approvals wait"],
    [["job", "--attempts", "17"], "1 to 16"],
  ]) {
    expect(await w.cordon("run", ...flags)).toMatchObject({ code: 2, stderr: expect.stringContaining(words) });
  }
});

test("the example audits each file, and fixes only where it found something", async () => {
  const step = ({ prompt, step }) => {
    if (prompt.startsWith("List")) return returns({ bugs: prompt.includes("a.txt") ? ["It is wrong."] : [] });
    return writes("a.txt", "echo right > a.txt")[step];
  };
  const files = { "a.txt": "wrong", "b.txt": "", "workflows/audit.js": readFileSync("examples/workflow/audit.js") };
  const w = await flowWorld("", { files, unscripted: [step] });
  const { json } = await w.cordon("run", "--workflow", "audit", "--args", '["a.txt","b.txt"]', "--json");
  expect([json.status, json.files, Object.keys(statuses(json))]).toEqual([
    "completed",
    ["a.txt"],
    ["find-a-txt", "find-b-txt", "fix-a-txt"],
  ]);
});

// A workflow's status stays true through conflicts, messages, drops and edits.
import { expect, test } from "vitest";
import { journaled } from "../recovery/fleet.js";
import { after, bash, report } from "../support/world.js";
import { flowWorld, givesUp, writes } from "./fixture.js";

const says = (text) => [report(text, { file: "README.md" })];
const seen = (w, type) => journaled(w, (event) => event.type === type);
const TWO = `const made = await agent("@@a", { label: "a" }); await agent("@@b " + made, { label: "b" });`;

test.each([
  ["gives up", [givesUp], "failed"],
  ["keeps the other's change", writes("same.txt", "echo a > same.txt"), "completed"],
])("an agent that is sent back and %s holds up no later change to that file", async (_, second, status) => {
  const w = await flowWorld(`await parallel([() => agent("@@a"), () => agent("@@b")]); await agent("@@c");`, {
    scripts: {
      a: writes("same.txt", "echo a > same.txt"),
      b: [after(() => seen(w, "subagent.merged"), bash("echo b > same.txt")), ...says("b"), ...second],
      c: writes("same.txt", "echo c >> same.txt"),
    },
  });
  const { json } = await w.flow();
  expect([json.status, w.landed(json, "same.txt")]).toEqual([status, "a\nc\n"]);
});

test("the verify of an agent that saw fewer files does not stand for the run's", async () => {
  const w = await flowWorld(
    `await agent("@@a", { verify: job.verify, model: "inherit", sandbox: { hide: ["strict.txt"] } });`,
    {
      files: { "strict.txt": "" },
      scripts: { a: writes("a.txt") },
    },
  );
  const { json } = await w.flow("--verify", "test -e a.txt && test ! -e strict.txt");
  expect([json.tasks[1].status, json.status, json.verify.exit]).toEqual(["completed", "failed", 1]);
  expect(w.model.steps("a")[0].body.model).toMatch(/^claude/);
});

test("an agent that nothing waits for fails the run if it cannot start", async () => {
  const w = await flowWorld(`agent("@@a", { agentType: "nobody" });`);
  expect((await w.flow()).json).toMatchObject({
    status: "failed",
    reason: expect.stringContaining("flow.js:2: There is no agent"),
  });
});

test("a question about a failed run leaves it failed, and a resume still retries", async () => {
  const w = await flowWorld(`await agent("@@bad");`, {
    scripts: { bad: [givesUp, ...writes("a.txt")], why: says("No luck, it says.") },
  });
  const { reason } = (await w.flow()).json;
  const { json } = await w.cordon("send", "last", "@@why", "--json");
  expect(json).toMatchObject({ status: "failed", reason, summary: "No luck, it says." });
  expect((await w.resume()).json).toMatchObject({ status: "completed", files: ["a.txt"] });
});

test("an agent that fails after a message to it fails the run, until a resume gets it through", async () => {
  const w = await flowWorld(TWO, {
    scripts: { a: [...writes("a.txt"), givesUp, ...writes("more.txt")], b: says("b") },
  });
  await w.flow();
  const { json } = await w.cordon("send", "last.a", "More.", "--json");
  expect(json).toMatchObject({
    status: "failed",
    reason: expect.stringMatching(/^1 agent did not complete\. \w+\.a: /),
  });
  expect((await w.resume()).json).toMatchObject({ status: "completed", files: ["a.txt", "more.txt"] });
});

test.each([
  [`await parallel([() => agent("@@v"), () => agent("@@v")]);`, "failed"],
  [`(await agent("@@v")) ?? (await agent("@@v"));`, "completed"],
])("only a call made after a failure makes up for it: %s", async (body, status) => {
  const step = ({ task }) => (task.endsWith(".1") ? givesUp : seen(w, "workflow.settled").then(() => says("v")[0]));
  const w = await flowWorld(body, { scripts: { v: [step] } });
  expect((await w.flow()).json.status).toBe(status);
});

test("a syntax error leaves the branch as it is, and no edit undoes a drop", async () => {
  const w = await flowWorld(TWO, { scripts: { a: writes("a.txt"), b: writes("b.txt") } });
  await w.flow();
  await w.cordon("drop", "last.b");
  w.edit(`${TWO}\nlog(1`);
  const { json: broken } = await w.resume();
  expect(broken).toMatchObject({
    status: "failed",
    files: ["a.txt"],
    reason: expect.stringMatching(/^workflows\/flow\.js:3: SyntaxError/),
  });
  expect(w.landed(broken, "a.txt")).toBe("a.txt\n");
  w.edit(`${TWO}\nlog(1)`);
  expect((await w.resume()).json).toMatchObject({ status: "completed", files: ["a.txt"] });
  expect(w.model.requests).toHaveLength(4);
});

test("an agent's later turn makes no edit pay for those after it, whose files are said to differ", async () => {
  const w = await flowWorld(TWO, { scripts: { a: [...writes("a.txt"), ...writes("more.txt")], b: writes("b.txt") } });
  const stale = ({ json }) => json.warnings.filter((text) => text.includes("other files"));
  await w.flow();
  w.edit(`${TWO} // One.`);
  expect(stale(await w.resume())).toEqual([]);
  await w.cordon("send", "last.a", "Tweak it.");
  w.edit(`${TWO} // Two.`);
  const resumed = await w.resume();
  expect([resumed.json.files, w.model.steps("b").length]).toEqual([["a.txt", "b.txt", "more.txt"], 2]);
  expect(stale(resumed)).toEqual([expect.stringContaining("would now get: b.")]);
});

test.each([
  ["is the reply to its next question", `return (await ask("Go on?")).reply;`, { summary: "@@extra Mind the DB." }],
  [
    "is discarded aloud if it ends badly",
    `await stop({ reason: "No." });`,
    { warnings: expect.arrayContaining([expect.stringContaining('your message "@@extra Mind the DB."')]) },
  ],
])("a message to a script at work %s", async (_, rest, expected) => {
  const w = await flowWorld(`await agent("@@a"); ${rest}`, {
    scripts: {
      a: [after(() => seen(w, "workflow.followed_up"), says("a"))],
      why: says("Because."),
      extra: writes("x.txt"),
    },
  });
  const running = w.start(["run", "--workflow", "flow", "--approvals", "wait", "--json"]);
  await w.model.reached("a");
  const { stdout, stderr } = await w.cordon("send", "last", "@@extra Mind the DB.");
  expect(stdout + stderr).toContain("Queued.");
  expect((await running.done).json).toMatchObject(expected);
  expect((await w.cordon("send", "last", "@@why", "--json")).json).toMatchObject({ summary: "Because.", files: [] });
});

test("a script's budget is the run's money in tokens, and stays the same under a higher limit", async () => {
  const body = `if (budget.total) await agent("@@a " + budget.remaining());
return { total: budget.total, spent: budget.spent(), left: String(budget.remaining()) };`;
  const w = await flowWorld(body, { scripts: { a: says("a") } });
  expect((await w.flow()).json.data).toEqual({ total: null, spent: 0, left: "Infinity" });
  const { data, usage } = (await w.flow("--max-usd", "3")).json;
  expect(data.spent).toBeGreaterThan(usage.outputTokens);
  expect(data.spent / data.total).toBeCloseTo(usage.usd / 3, 5);
  expect(data.left).toBe(String(data.total - data.spent));
  w.edit(`${body} // Edited.`);
  expect((await w.cordon("resume", "last", "--max-usd", "6", "--json")).json.data).toEqual(data);
  expect(w.model.requests).toHaveLength(1);
});

import { expect, test } from "vitest";
import { agent, bash, brokenStream, call, endedStream, httpError, inTurn, report, world } from "../support/world.js";
import { done, fleet, gate, journaled, log, ofType, stepsOf } from "./fleet.js";

const rateLimit = (seconds) => httpError(429, "rate_limit_error", { "retry-after": `${seconds}` });
const statuses = (json) => json.tasks.map(({ status }) => status);
const endless = [({ step }) => bash(`echo ${step} >> log.txt`)];

test("a stream that breaks in a tool call is neither run nor replayed", async () => {
  const faults = [brokenStream(log("broken")), endedStream(log("ended")), httpError(529, "overloaded_error")];
  const w = await world({ scripts: { root: [inTurn(...faults, log("whole")), done] } });
  const { json } = await w.run("root");
  expect([json.status, w.landed(json, "log.txt")]).toEqual(["completed", "whole\n"]);
  expect(w.model.requests.at(-1).raw).not.toMatch(/echo (broken|ended)/);
});

test("a fault that no retry can cure fails at once, with its cause", async () => {
  const w = await world({
    scripts: { root: [log(1), httpError(400, "invalid_request_error", {}, "the moon is wrong")] },
  });
  const { code, json } = await w.run("root");
  expect([code, stepsOf(w, "root"), w.landed(json, "log.txt")]).toEqual([1, [0, 1], "1\n"]);
  expect(json.reason).toContain("the moon is wrong");
});

test("twelve children meet a rate limit: two workers share one back-off, and all finish", async () => {
  let opensAt;
  const limited = ({ at }) => {
    opensAt ??= at + 3000;
    return at < opensAt ? rateLimit(Math.ceil((opensAt - at) / 1000)) : report("done");
  };
  const { w, worker, begin } = await fleet({
    scripts: { root: [Array(12).fill(agent("kid")), report("done")], kid: [limited] },
  });
  await Promise.all([1, 2].map(() => worker({ lease: "15s", flags: ["--concurrency", "1"] })));

  expect(statuses((await begin("root").done).json)).toEqual(Array(13).fill("completed"));
  expect(
    w.model.steps("kid").filter(({ at }) => at < opensAt).length,
    "at most one call for each slot",
  ).toBeLessThanOrEqual(2);
});

test("an hour's retry-after frees its slot, and can be cancelled", async () => {
  const { w, redis, worker, begin, expectNoKeys } = await fleet({
    scripts: { root: [agent("kid"), done], kid: [rateLimit(3600)] },
  });
  const run = begin("root");
  await worker({ flags: ["--concurrency", "1"] });
  await journaled(w, ({ type, waitsFor }) => type === "task.parked" && waitsFor === "rate limit");
  await expect.poll(() => redis.admin.llen("cordon:tasks:active")).toBe(0);
  expect(stepsOf(w, "kid")).toEqual([0]);

  run.kill("SIGINT");
  expect(statuses((await run.done).json)).toEqual(["cancelled", "cancelled"]);
  await expectNoKeys();
});

test.each([
  ["depth", "{ depth: 2 }", 13],
  ["task count", "{ tasks: 7 }", 8],
])("every child starts three more: the %s holds for the tree", async (_, budget, tasks) => {
  const scripts = { breed: [Array(3).fill(agent("breed", { subagent_type: "orchestrator" })), report("done")] };
  const { worker, begin } = await fleet({ scripts, files: { "cordon.yaml": `budget: ${budget}\n` } });
  await Promise.all([1, 2].map(() => worker({ lease: "15s" })));
  expect((await begin("breed").done).json.tasks).toHaveLength(tasks);
});

test("every child starts three more: money holds across workers, and most of it can be used", async () => {
  const breed = [Array(3).fill(agent("breed", { subagent_type: "orchestrator" })), ...endless];
  const { w, worker, begin } = await fleet({ scripts: { breed }, outputTokens: 4000 });
  await Promise.all([1, 2].map(() => worker({ lease: "15s" })));
  const { code, json } = await begin("breed", "--max-usd", "1").done;

  expect(code).toBe(5);
  expect(json.usage.usd).toBeLessThanOrEqual(1);
  expect(json.usage.usd).toBeGreaterThan(0.8);
  expect(json.usage.outputTokens, "every call is in the bill").toBe(w.model.requests.length * 4000);
});

test("a run that is out of money was warned, and resumes with more", async () => {
  const steps = [1, 2, 3, 4, 5, 6, 7, 8, 9, 10];
  const w = await world({
    scripts: { root: [agent("kid"), done], kid: [...steps.map(log), done] },
    outputTokens: 4000,
  });
  expect(statuses((await w.run("root", "--max-usd", "0.4")).json)).toEqual(["limit", "limit"]);
  expect(w.model.steps("kid").at(-1).raw).toContain("money is nearly spent");

  const { json } = await w.cordon("resume", "last", "--json", "--max-usd", "5");
  expect([statuses(json), w.landed(json, "log.txt")]).toEqual([["completed", "completed"], `${steps.join("\n")}\n`]);
  expect(stepsOf(w, "kid")).toEqual([0, ...steps]);
});

test("a child's steps bind those beneath it, and it ends `limit` with its work kept", async () => {
  const scripts = {
    root: [agent("lead", { subagent_type: "orchestrator", budget: { steps: 6 } }), report("done")],
    lead: [[agent("kid"), agent("kid")], ...endless],
    kid: endless,
  };
  const w = await world({ scripts });
  const { json } = await w.run("root");
  expect(statuses(json).slice(1)).toEqual(["limit", "limit", "limit"]);
  expect(w.model.steps("lead").length + w.model.steps("kid").length).toBe(6);
  expect(json.tasks.filter(({ ref }) => ref).length).toBeGreaterThan(0);
});

test("a parent makes no model calls while it waits, and nested work runs in one slot", async () => {
  const stop = gate();
  const scripts = {
    root: [agent("lead", { subagent_type: "orchestrator" }), done],
    lead: [agent("slow"), done],
    slow: [stop.after("echo slow > log.txt"), done],
  };
  const w = await world({ scripts });
  const run = w.run("root", "--concurrency", "1");
  await stop.reached();
  await journaled(w, ({ type }) => type === "task.parked", 2);
  stop.open();
  expect(statuses((await run).json)).toEqual(Array(3).fill("completed"));
  expect(w.model.requests.map(({ script }) => script)).toEqual(["root", "lead", "slow", "slow", "lead", "root"]);
});

test("fifteen children each return 100 KB: the parent gets bounded summaries and pointers", async () => {
  const long = call("Report", { status: "completed", summary: "word ".repeat(20_000) });
  const w = await world({ scripts: { root: [Array(15).fill(agent("kid")), report("done")], kid: [long] } });
  expect(statuses((await w.run("root")).json)).toEqual(Array(16).fill("completed"));
  const [before, after] = w.model.steps("root");
  expect(after.raw.length - before.raw.length).toBeLessThan(150_000);
  expect(JSON.stringify(after.body.messages)).toContain("Inspect");
  expect(ofType(await w.trace(), "subagent.returned")).toHaveLength(15);
});

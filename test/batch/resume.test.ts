import { cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { bash, call, hang, report, type Scripts } from "../support/world.js";
import { batchWorld, statuses, task, taskOf, writes } from "./fixture.js";

const CHAIN = { verify: "true", tasks: [task("a"), task("b", { needs: ["a"] }), task("c", { needs: ["b"] })] };
const ALL_DONE = { a: "completed", b: "completed", c: "completed" };

/** Its second task hangs once, after it has written its file. */
const stuck = (): Scripts => ({
  a: writes("a"),
  b: [bash("echo b >> b"), (request) => (request.seen === 1 ? hang() : report("wrote b", { file: "b" }))],
  c: writes("c"),
});

test.each([
  ["SIGINT", "cancelled", { a: "completed", b: "cancelled", c: "skipped" }],
  ["SIGKILL", "interrupted", { a: "completed", b: "interrupted" }],
] as const)("after %s, resume does only what has not landed", async (signal, status, before) => {
  const w = await batchWorld(CHAIN, { scripts: stuck() });
  const started = w.start(["batch", "batch.yaml"]);
  await Promise.all([w.model.reached("b", 1), started.line(/1 of 3 landed/), started.line(/delegates: b/)]);
  started.kill(signal);
  await started.done;
  const shown = (await w.cordon("show", "--json", "--junit", "cut.xml")).json;
  expect([shown.status, statuses(shown)]).toEqual([status, before]);
  expect(shown.warnings).toEqual("c" in before ? [] : ["Not listed: 1 task that the batch has not started."]);
  expect(readFileSync(join(w.repo, "cut.xml"), "utf8")).toContain('errors="2"');

  const { code, json } = await w.cordon("resume", "--json", "--junit", "out/junit.xml");
  expect([code, statuses(json), w.landed(json, "b")]).toEqual([0, ALL_DONE, "b\n"]);
  expect(w.model.steps("a")).toHaveLength(2);
  expect(w.git("log", "--format=%s", `main..${json.branch}`)).toBe("@@c\n@@b\n@@a\n");
  expect(readFileSync(join(w.repo, "out/junit.xml"), "utf8")).toContain(
    'tests="3" failures="0" errors="0" skipped="0"',
  );
});

test("at the batch's limit what is finished lands, and a higher limit finishes the rest", async () => {
  const w = await batchWorld(CHAIN, { scripts: { a: writes("a"), b: writes("b"), c: writes("c") } });
  const first = await w.batch("--max-steps", "3");
  expect([first.code, first.json.files]).toEqual([5, ["a"]]);
  expect(statuses(first.json)).toEqual({ a: "completed", b: "limit", c: "skipped" });
  const { code, json } = await w.cordon("resume", "--json", "--max-steps", "20");
  expect([code, statuses(json), w.model.requests.length]).toEqual([0, ALL_DONE, 6]);
});

test("a change that waits in the queue is not completed, and lands on resume with no more model calls", async () => {
  const w = await batchWorld({ verify: "true", tasks: [task("a"), task("b")] }, { scripts: stuck() });
  const started = w.start(["batch", "batch.yaml", "--json"]);
  await Promise.all([w.model.reached("b", 1), started.line(/ a completed/)]);
  expect(taskOf((await w.cordon("show", "--json")).json, "a")).toMatchObject({ status: "running" });
  await w.cordon("cancel");
  const { code, json } = await started.done;
  expect([code, json.branch]).toEqual([130, null]);
  expect(taskOf(json, "a")).toMatchObject({
    status: "cancelled",
    reason: "The batch stopped before its change landed.",
  });
  const resumed = await w.cordon("resume", "--json");
  expect([resumed.code, resumed.json.files, w.model.steps("a").length]).toEqual([0, ["a", "b"], 2]);
  expect(w.git("for-each-ref", "refs/cordon")).toBe("");
});

test("a detached batch goes on without one task that is cancelled, and a message to that task brings all back", async () => {
  const w = await batchWorld(CHAIN, { scripts: stuck() });
  const { run } = (await w.batch("--detach")).json;
  await w.model.reached("b", 1);
  await w.cordon("cancel", `${run}.b`);
  const first = await w.cordon("watch", run, "--json");
  expect([first.code, statuses(first.json)]).toEqual([1, { a: "completed", b: "cancelled", c: "skipped" }]);
  const { code, json } = await w.cordon("send", `${run}.b`, "Go on", "--json");
  expect([code, statuses(json)]).toEqual([0, ALL_DONE]);
});

test("a new machine with a shallow, detached checkout retries what failed, from a copy of the archive", async () => {
  const b = [call("Report", { status: "failed", summary: "No luck." }), ...writes("b")];
  const w = await batchWorld(CHAIN, { scripts: { a: writes("a"), b, c: writes("c") } });
  w.git("commit", "--allow-empty", "--message=Second");
  const machine = (name: string) => {
    const [checkout, CORDON_HOME] = [join(w.root, name), join(w.root, `${name}-state`)];
    w.git("clone", "--quiet", "--depth=1", `file://${w.repo}`, checkout);
    w.git("-C", checkout, "checkout", "--quiet", "--detach");
    const cordon = (...args: string[]) => w.start([...args, "--json"], { CORDON_HOME }, checkout).done;
    return { checkout, runs: join(CORDON_HOME, "runs"), cordon };
  };
  const [one, two] = [machine("one"), machine("two")];
  const first = await one.cordon("batch", "batch.yaml");
  expect(statuses(first.json)).toEqual({ a: "completed", b: "failed", c: "skipped" });
  cpSync(one.runs, two.runs, { recursive: true });
  const { code, json } = await two.cordon("resume");
  expect([code, statuses(json), w.model.steps("a").length]).toEqual([0, ALL_DONE, 2]);
  // The same commit, so that a branch that was pushed only moves forward.
  expect(w.git("-C", two.checkout, "rev-parse", `${json.branch}~2`)).toBe(
    w.git("-C", one.checkout, "rev-parse", json.branch),
  );
});

test("a fleet shares a batch, and outlives the worker that holds the merge queue", async () => {
  const tasks = [{ id: "t", each: [1, 2, 3, 4, 5, 6], prompt: "@@t {{item}}" }];
  const file = (task: string) => task.split(".")[1] ?? "";
  const w = await batchWorld(
    { verify: "sleep 2", tasks },
    {
      scripts: {
        t: [({ task }) => bash(`echo once >> ${file(task)}`), ({ task }) => report("wrote", { file: file(task) })],
      },
    },
  );
  const first = await w.worker("one", "--lease", "2s", "--concurrency", "2");
  const started = w.start(["batch", "batch.yaml", "--json", "--redis", (await w.redis()).url], {
    ANTHROPIC_API_KEY: undefined,
  });
  await started.line(/ t-\d completed/);
  first.killGroup();
  await Promise.all(["two", "three"].map((name) => w.worker(name, "--lease", "5s", "--concurrency", "2")));
  const { code, json } = await started.done;
  expect([code, json.files.map((path: string) => w.landed(json, path))]).toEqual([0, Array(6).fill("once\n")]);
  expect(w.git("rev-list", "--count", `main..${json.branch}`)).toBe("6\n");
});

import { expect, test } from "vitest";
import { agent, bash, hang, inTurn, report, world } from "../support/world.js";

const asking = { "cordon.yaml": 'permissions: { ask: ["Bash(echo *)"] }\n' };

test("approve, deny and watch carry a detached run to its end", async () => {
  const w = await world({
    files: asking,
    scripts: { root: [bash("echo a"), bash("echo b"), bash("true"), bash("echo b"), "Done."] },
  });
  const { run } = (await w.run("root", "--detach", "--approvals", "wait")).json;
  const watcher = w.start(["watch", run, "--json"]);
  const id = /cordon approve (\S+),/.exec(await watcher.line(/cordon approve/))?.[1];
  expect((await w.cordon("show", run)).stdout).toContain(`cordon approve ${id}`);
  expect((await w.cordon("deny", id)).stdout).toBe("Denied: Bash echo a\n");
  await watcher.line(/asks: .*echo b/);
  expect((await w.cordon("approve", id)).code).toBe(2);
  expect((await w.cordon("approve", "last", "--always", "--json")).json.answer).toBe("always");
  const { code, json } = await watcher.done;
  expect(code).toBe(0);
  expect(json.denials.map(({ input }) => input.command)).toEqual(["echo a"]);
});

test("with no terminal, --approvals ask denies instead of hanging", async () => {
  const w = await world({ files: asking, scripts: { root: [bash("echo a"), "Done."] } });
  const { json, stderr } = await w.run("root", "--approvals", "ask");
  expect(json.denials).toHaveLength(1);
  expect(stderr).toContain("--approvals wait");
});

test("an interrupted watch leaves the run going, cancel keeps its work, and resume finishes it", async () => {
  const w = await world({ scripts: { root: [inTurn(bash("echo 1 > a"), hang, report("Done.", { file: "a" }))] } });
  const run = (await w.cordon("run", "@@root", "--detach")).stdout.trim();
  await w.model.reached("root", 1);
  const watcher = w.start(["watch"]);
  await watcher.line(/echo 1/);
  watcher.kill("SIGINT");
  expect((await watcher.done).code).toBe(130);
  expect((await w.cordon("show", "--json")).json.status).toBe("running");
  expect((await w.cordon("cancel")).stdout).toBe(`Cancelled ${run}. Its work so far is on cordon/${run}.\n`);
  expect((await w.cordon("cancel")).stdout).toBe(`${run} had already ended: cancelled.\n`);
  const resumed = await w.cordon("resume", "--json");
  expect(resumed.json).toMatchObject({ status: "completed", files: ["a"] });
  expect(resumed.stderr).not.toContain("cancelled");
});

test("cancel stops one task, and its parent goes on", async () => {
  const w = await world({ scripts: { root: [agent("child"), "Done."], child: [hang] } });
  const running = w.run("root");
  await w.model.reached("child");
  expect((await w.cordon("cancel", "last.1", "--json")).json.status).toBe("cancelled");
  expect((await running).json.tasks.map(({ status }) => status)).toEqual(["completed", "cancelled"]);
});

test("resume takes new limits", async () => {
  const w = await world({ scripts: { root: [bash("true"), bash("pwd"), "Done."] } });
  expect((await w.run("root", "--max-steps", "1")).code).toBe(5);
  expect((await w.cordon("resume", "--max-steps", "10")).code).toBe(0);
});

test("send steers a running task, and gives a finished one a new turn", async () => {
  let release;
  const held = new Promise((resolve) => (release = resolve));
  const w = await world({ scripts: { root: [() => held.then(() => bash("true")), "First.", "Second."] } });
  const running = w.run("root");
  await w.model.reached("root");
  expect((await w.cordon("send", "last", "Mind the gap")).stdout).toMatch(/^Sent\./);
  release();
  expect((await running).json.summary).toBe("First.");
  expect(w.model.steps("root")[1].raw).toContain("Mind the gap");
  expect((await w.cordon("send", "last", "One more thing", "--json")).json.summary).toBe("Second.");
});

test("a run waits for a worker, which drains on SIGTERM", async () => {
  const w = await world({ scripts: { root: [bash("true"), "Done."] } });
  const run = w.start(["run", "@@root", "--json", "--redis", (await w.redis()).url], { ANTHROPIC_API_KEY: undefined });
  await run.line(/no worker/i);
  const worker = await w.worker("one", "--lease", "5s", "--allow-endpoint", w.model.url, "--allow-extensions");
  expect((await run.done).json.status).toBe("completed");
  worker.kill("SIGTERM");
  expect(await worker.done).toMatchObject({
    code: 0,
    stdout: "",
    stderr: expect.stringMatching(/Draining[\s\S]*stopped/),
  });
});

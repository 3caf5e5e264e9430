import { expect, onTestFinished, test } from "vitest";
import { connectStore } from "../../core/store/connect.js";
import { listMemory } from "../../orchestrator/config/memory.js";
import { agent, agentFile, bash, hang, inTurn, report } from "../support/world.js";
import { done, gate, library, until } from "./fixture.js";

const asking = { "cordon.yaml": 'permissions: { ask: ["Bash(touch *)"] }\n' };

test("a message from another handle reaches a running task", async () => {
  const held = gate(bash("true"));
  const w = await library({ scripts: { root: [held.entry, report("Heard.")] } });
  const run = await w.begin("root");
  await w.model.reached("root");
  const other = await w.open();
  await other.send("Mind the gap.");
  held.open();
  expect([other.hosting, (await other.wait()).status]).toEqual([false, "completed"]);
  expect(w.model.steps("root")[1].raw).toContain("Mind the gap.");
  await run.wait();
});

test("a message to a finished child starts its next turn, and its changes land", async () => {
  const w = await library({
    scripts: { root: [agent("kid"), done], kid: [bash("echo 1 > log.txt"), done, bash("echo 2 >> log.txt"), done] },
  });
  await w.finish("root");
  const run = await w.open();
  await expect(run.send("More.", "last.9")).rejects.toThrow(/has no task last\.9/);
  await run.send("More.", "last.1");
  const result = await run.wait();
  expect([result.status, w.landed(result, "log.txt"), w.subjects(result.branch)]).toEqual([
    "completed",
    "1\n2\n",
    ["@@root"],
  ]);
});

test("an answer of `always` settles the run's other questions like it", async () => {
  const w = await library({
    files: asking,
    scripts: { root: [[agent("kid"), agent("kid")], done], kid: [bash("touch log.txt"), done] },
  });
  const run = await w.begin("root", { approvals: "wait" });
  const [question] = (await until(run, (view) => view.questions.size === 2)).questions.keys();
  const other = await w.open(question);
  await expect(other.answer(`${run.id}@7`, "once")).rejects.toThrow(question);
  await other.answer(question, "always");
  expect(await run.wait()).toMatchObject({ status: "completed", denials: [], approvals: [] });
});

test("an answer takes up a run that nothing hosts", async () => {
  const w = await library({ files: asking, scripts: { root: [bash("touch log.txt"), done] } });
  const run = await w.begin("root", { approvals: "wait" });
  await until(run, (view) => view.questions.size > 0);
  await run.close();
  const other = await w.open();
  const { status, approvals } = await other.wait();
  expect(status).toBe("interrupted");
  await other.answer(approvals[0].id, "once");
  expect(await other.wait()).toMatchObject({ status: "completed", files: ["log.txt"] });
});

test("a cancelled run keeps its work, and resumes", async () => {
  const w = await library({ scripts: { root: [bash("echo kept > log.txt"), inTurn(hang, hang, done)] } });
  const run = await w.begin("root");
  await w.model.reached("root", 1);
  await (await w.open()).cancel();
  const cancelled = await run.wait();
  expect([cancelled.status, w.landed(cancelled, "log.txt")]).toEqual(["cancelled", "kept\n"]);
  expect((await w.resume()).status).toBe("completed");
});

test("one child can be cancelled while the run goes on", async () => {
  const w = await library({ scripts: { root: [agent("kid"), report("Went on.")], kid: [hang] } });
  const run = await w.begin("root");
  await until(run, (view) => view.requests === 2);
  await run.cancel("last.1");
  expect((await run.wait()).tasks.map(({ status }) => status)).toEqual(["completed", "cancelled"]);
});

test("a run out of steps resumes with a new limit, and then resuming only gives the report", async () => {
  const w = await library({ scripts: { root: [bash("echo 1 > log.txt"), bash("echo 2 >> log.txt"), done] } });
  expect((await w.finish("root", { budget: { steps: 1 } })).status).toBe("limit");
  const result = await w.resume("last", { budget: { steps: 9 } });
  expect([result.status, w.landed(result, "log.txt")]).toEqual(["completed", "1\n2\n"]);
  expect(await w.resume("last", { env: { ...w.env, ANTHROPIC_API_KEY: undefined } })).toEqual(result);
  expect(w.model.requests).toHaveLength(3);
});

test("notes are saved for an agent that keeps them, and for no other that a worker names", async () => {
  const w = await library({ files: { "agents/keeper.md": agentFile("keeper", "memory: project") } });
  const { url } = await w.redis();
  const run = await w.begin("root", { redis: url });
  const store = await connectStore(url);
  onTestFinished(() => store.close());
  await store.serve({ concurrency: 1, leaseMs: 60_000, onError() {} }, async (lease) => {
    const { events: before } = await lease.open(0);
    const note = (agent, seq) => ({
      type: "memory.written",
      agent,
      text: "Tests need Redis.",
      task: run.id,
      seq,
      at: 0,
    });
    if (before.length === 0)
      await lease.append({ events: ["explorer", "keeper"].map(note), blobs: new Map(), mail: [] });
  });
  await until(run, (view) => view.length === 3);
  await run.close();
  expect(listMemory(w.state, w.repo)).toMatchObject([{ agent: "keeper", notes: "Tests need Redis." }]);
});

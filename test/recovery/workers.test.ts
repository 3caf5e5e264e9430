import { expect, onTestFinished, test } from "vitest";
import { storeAt } from "../store/fixture.js";
import { openProxy } from "../store/redis.js";
import { agent, hang, inTurn, world } from "../support/world.js";
import { done, eventually, fleet, gate, held, journaled, log, ofType, stepsOf } from "./fleet.js";

const counting = (stop) => ({
  root: [agent("count"), done],
  count: [log(1), stop.after("echo 2 >> log.txt"), log(3), done],
});

async function expectCounted(w, run) {
  const { json } = await run.done;
  expect([json.status, w.landed(json, "log.txt"), json.tasks.length]).toEqual(["completed", "1\n2\n3\n", 2]);
  expect(stepsOf(w, "count"), "no step is paid for twice").toEqual([0, 1, 2, 3]);
}

test("a worker dies between a call and its result: another carries on, and the edit is there once", async () => {
  const stop = gate();
  const { w, worker, begin, expectNoKeys } = await fleet({ scripts: counting(stop) });
  const [run, first] = [begin("root"), await worker()];
  await stop.reached();
  first.kill();
  await eventually(() => expect(stop.waiting(), "its sandbox dies with it").toEqual([]));
  await worker();
  await stop.reached();
  stop.open();

  await expectCounted(w, run);
  expect(w.model.steps("count")[2].raw).toMatch(/background processes/i);
  await expectNoKeys();
});

test("a frozen worker wakes after its job moved on: nothing that it writes counts", async () => {
  const [stop, late] = [gate(), held(log(3))];
  const scripts = counting(stop);
  scripts.count[2] = late.entry;
  const { w, worker, begin, expectNoKeys } = await fleet({ scripts });
  const [run, frozen] = [begin("root"), await worker()];
  await stop.reached();
  frozen.kill("SIGSTOP");
  await worker();
  await stop.reached();
  stop.open();
  await w.model.reached("count", 2);

  frozen.kill("SIGCONT");
  frozen.kill("SIGTERM");
  expect((await frozen.done).code).toBe(0);
  late.release();
  await expectCounted(w, run);
  await expectNoKeys();
});

test("a worker that is cut off from Redis is replaced, and works again when it is back", async () => {
  const stop = gate();
  const { w, redis, worker, begin } = await fleet({ scripts: { ...counting(stop), next: [log("next"), done] } });
  let verdict = "pass";
  const proxy = await openProxy(redis.port, () => verdict);
  onTestFinished(proxy.close);
  const run = begin("root");
  await worker({ via: proxy.url });
  await stop.reached();
  verdict = "drop";
  const second = await worker();
  await stop.reached();
  stop.open();
  await expectCounted(w, run);

  second.kill();
  verdict = "pass";
  expect((await begin("next").done).json.status).toBe("completed");
});

test("a model call that its worker did not live to finish is charged in full", async () => {
  const { w, worker, begin } = await fleet({ scripts: { root: [inTurn(hang, log(1)), done] } });
  const [run, first] = [begin("root"), await worker()];
  await w.model.reached("root");
  first.kill();
  await worker();
  const { json } = await run.done;

  const trace = await w.trace();
  const [{ reservedUsd }] = ofType(trace, "model.requested");
  expect(ofType(trace, "model.failed")).toMatchObject([{ usd: expect.closeTo(reservedUsd) }]);
  expect([json.status, json.usage.usd > reservedUsd]).toEqual(["completed", true]);
});

test("an interrupted call that could reach outside is not run again", async () => {
  const stop = gate();
  const { w, worker, begin } = await fleet({ scripts: { root: [stop.after("echo sent"), log("after"), done] } });
  const flags = ["--allow-host", (await w.site()).host];
  const [run, first] = [begin("root", ...flags), await worker({ flags })];
  await stop.reached();
  first.kill();
  await worker({ flags });

  expect((await run.done).json.status).toBe("completed");
  expect(ofType(await w.trace(), "tool.completed")[0]).toMatchObject({ receipt: "r1", outcome: "unknown" });
  expect(w.model.steps("root")[1].raw).toMatch(/outcome.{1,10}unknown/i);
});

test("SIGTERM hands a task back at the end of its step, with no wait for the lease", async () => {
  const stop = gate();
  const { w, worker, begin } = await fleet({ scripts: counting(stop) });
  const [run, first] = [begin("root"), await worker({ lease: "10m" })];
  await stop.reached();
  first.kill("SIGTERM");
  await first.line(/Draining/);
  stop.open();
  expect((await first.done).code).toBe(0);
  expect(stepsOf(w, "count")).toEqual([0, 1]);

  await worker({ lease: "10m" });
  await expectCounted(w, run);
  expect(ofType(await w.trace(), "task.activated").filter(({ crashes }) => crashes > 0)).toEqual([]);
});

test("a task that keeps killing its workers fails with that cause, and keeps its work", async () => {
  const stop = gate();
  const scripts = { root: [agent("poison"), log("root"), done], poison: [log("kept"), stop.after("true")] };
  const { w, url, worker, begin, expectNoKeys } = await fleet({ scripts });
  const [run, store] = [begin("root"), await storeAt(url)];
  let deaths = 0;
  for (; deaths < 20; deaths++) {
    const victim = await worker();
    await eventually(() => expect(stop.waiting().length + w.model.steps("root").length).toBeGreaterThan(1));
    if (w.model.steps("root").length > 1) break;
    victim.kill();
    await eventually(() => expect(stop.waiting()).toEqual([]));
    await store.reclaim();
  }

  const [, child] = (await run.done).json.tasks;
  expect(child).toMatchObject({ status: "failed", reason: expect.stringMatching(/worker/), files: ["log.txt"] });
  expect(w.git("show", `${child.ref}:log.txt`)).toBe("kept\n");
  expect(deaths).toBeLessThan(10);
  await expectNoKeys();
});

test("workers that die while a task's new sandbox opens are not taken for its victims", async () => {
  const [stop, opening] = [gate(), gate()];
  const setup = { run: `[ -z "$SLOW" ] || ${opening.command}` };
  const { w, url, worker, begin } = await fleet({
    files: { "cordon.yaml": JSON.stringify({ setup }) },
    scripts: { root: [stop.after("echo once >> log.txt"), done] },
  });
  const [run, store] = [begin("root", "--env", "SLOW"), await storeAt(url)];
  for (let death = 0; death < 7; death++) {
    const victim = await worker({ flags: ["--env", "SLOW"], env: death > 0 ? { SLOW: "1" } : {} });
    await (death > 0 ? opening : stop).reached();
    victim.kill();
    await victim.done;
    await store.reclaim();
  }
  await worker();
  await stop.reached();
  stop.open();

  const { json } = await run.done;
  expect([json.status, w.landed(json, "log.txt")]).toEqual(["completed", "once\n"]);
});

test("a finished job is delivered again: nothing merges twice", async () => {
  const last = held(done);
  const { w, url, worker, begin } = await fleet({
    scripts: { root: [agent("kid"), log("root"), last.entry], kid: [log("kid"), done] },
  });
  const [run, store] = [begin("root"), await storeAt(url)];
  await worker();
  await w.model.reached("root", 2);
  const kid = w.model.steps("kid")[0].headers["x-cordon-task"];
  const before = await store.journal(kid);
  for (let again = 0; again < 3; again++) await Promise.all([store.wake(kid), store.wake(kid.split(".")[0])]);
  last.release();

  const { json } = await run.done;
  expect([json.status, w.landed(json, "log.txt"), stepsOf(w, "kid")]).toEqual(["completed", "kid\nroot\n", [0, 1]]);
  const trace = await w.trace();
  expect(ofType(trace, "subagent.merged")).toHaveLength(1);
  expect(trace.filter(({ task }) => task === kid)).toHaveLength(before.length);
});

test("a local run that is killed leaves nothing running, and resumes at once", async () => {
  const stop = gate();
  const w = await world({ scripts: counting(stop) });
  const run = w.start(["run", "@@root", "--json"]);
  await stop.reached();
  run.kill();
  await eventually(() => expect([w.processes(), stop.waiting()]).toEqual([[], []]));
  expect((await w.cordon("show", "last", "--json")).json.status).toBe("interrupted");

  const resumed = w.start(["resume", "last", "--json"]);
  await stop.reached();
  stop.open();
  await expectCounted(w, resumed);
  await eventually(() => expect(w.processes()).toEqual([]));
});

test("a run on a shared Redis goes on without its command, and lands when it is resumed", async () => {
  const stop = gate();
  const { w, worker, begin, expectNoKeys } = await fleet({ scripts: counting(stop) });
  const run = begin("root");
  await worker();
  await stop.reached();
  await journaled(w, ({ type }) => type === "subagent.started");
  run.kill();
  stop.open();
  await w.model.reached("root", 1);

  await expectCounted(w, w.start(["resume", "last", "--json"]));
  expect(stepsOf(w, "root")).toEqual([0, 1]);
  await expectNoKeys();
});

test("a slow task is not blamed for the workers that its neighbour kills", async () => {
  const [fatal, slow] = [gate(), gate()];
  const scripts = {
    root: [[agent("poison"), agent("slow")], done],
    poison: [fatal.after("true")],
    slow: [slow.after("echo slow >> log.txt"), done],
  };
  const { w, url, worker, begin } = await fleet({ scripts });
  const [run, store] = [begin("root"), await storeAt(url)];
  const waiting = () => [fatal.waiting().length, slow.waiting().length];
  const over = () => w.model.steps("root").length > 1;
  for (let deaths = 0; !over(); ) {
    const victim = await worker({ lease: "1m" });
    await eventually(() => {
      // It ends only if it is ever without its neighbour.
      if (deaths >= 2 && `${waiting()}` === "0,1") slow.open();
      expect(over() || (deaths < 2 ? `${waiting()}` === "1,1" : waiting()[0] === 1)).toBe(true);
    });
    if (over()) break;
    victim.kill();
    deaths++;
    await eventually(() => expect(waiting()).toEqual([0, 0]));
    await store.reclaim();
  }
  expect((await run.done).json.tasks.map(({ status }) => status)).toEqual(["completed", "failed", "completed"]);
});

test("leases that a living worker loses are not held against the task as deaths", async () => {
  const stop = gate();
  const { w, url, worker, begin } = await fleet({ scripts: counting(stop) });
  const [run, store] = [begin("root"), await storeAt(url)];
  await worker({ lease: "1m" });
  await stop.reached();
  for (let losses = 0; losses < 6; losses++) {
    await store.reclaim();
    await stop.reached();
  }
  stop.open();
  await expectCounted(w, run);
  const last = ofType(await w.trace(), "task.activated").find(({ crashes }) => crashes === 6);
  expect(last).not.toHaveProperty("deaths");
});

test("a model call is in the journal before the model sees it, so that a restored run still pays for it", async () => {
  const stored = [];
  const noting = (reply) => async () => {
    const [key] = await redis.admin.keys("cordon:run:*:entries");
    stored.push((await redis.admin.hvals(key)).filter((entry) => entry.includes('"model.requested"')).length);
    return reply;
  };
  const { redis, worker, begin } = await fleet({ scripts: { root: [log(1), log(2), done].map(noting) } });
  await worker();
  await begin("root").done;
  expect(stored).toEqual([1, 2, 3]);
});

test.each([
  [9, "completed"],
  [10, "failed"],
])("a task that loses %i workers while it waits for its model ends %s", async (deaths, status) => {
  const scripts = { root: [log(1), inTurn(...Array(deaths).fill(hang), done)] };
  const { w, url, worker, begin } = await fleet({ scripts });
  const [run, store] = [begin("root"), await storeAt(url)];
  for (let death = 1; death <= deaths; death++) {
    const victim = await worker({ lease: "1m" });
    await eventually(() => expect(w.model.steps("root")).toHaveLength(1 + death));
    victim.kill();
    await eventually(async () => expect(await store.workers()).toBe(0));
    await store.reclaim();
  }
  await worker({ lease: "1m" });
  expect((await run.done).json.status).toBe(status);
});

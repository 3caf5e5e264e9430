import { expect, test } from "vitest";
import { agent, hang, world } from "../support/world.js";
import { done, eventually, fleet, gate, log, stepsOf } from "./fleet.js";

const statuses = (json) => json.tasks.map(({ status }) => status);

test("cancelling reaches a request in flight and a running tool, on whichever worker", async () => {
  const stop = gate();
  const scripts = {
    root: [log("kept"), [agent("lead", { subagent_type: "orchestrator" }), agent("thinker")], done],
    lead: [agent("slow"), done],
    slow: [stop.after("true")],
    thinker: [hang],
  };
  const { w, worker, begin, expectNoKeys } = await fleet({ scripts });
  await Promise.all([1, 2].map(() => worker({ lease: "15s", flags: ["--concurrency", "1"] })));
  const run = begin("root");
  const [request] = await Promise.all([w.model.reached("thinker"), stop.reached()]);
  const asked = w.model.requests.length;

  await w.cordon("cancel", "last");
  const [{ code, json }] = await Promise.all([run.done, request.aborted]);
  expect([code, statuses(json), w.landed(json, "log.txt")]).toEqual([130, Array(4).fill("cancelled"), "kept\n"]);
  expect([stop.waiting(), w.model.requests.length]).toEqual([[], asked]);
  await expectNoKeys();
});

test.each([1, 4, 8])("cancelled as child %i of 24 starts: no job or process survives", async (nth) => {
  const stop = gate();
  const scripts = { root: [Array(24).fill(agent("slow")), done], slow: [stop.after("true")] };
  const { w, worker, begin, expectNoKeys } = await fleet({ scripts });
  const serving = await worker({ lease: "15s", flags: ["--concurrency", "8"] });
  const run = begin("root");
  await w.model.until(({ script, seen }) => script === "slow" && seen === nth - 1);
  run.kill("SIGINT");

  const { code, json } = await run.done;
  expect([code, new Set(statuses(json)), stop.waiting()]).toEqual([130, new Set(["cancelled"]), []]);
  expect(json.tasks.length).toBeGreaterThan(nth);
  await expectNoKeys();
  serving.kill("SIGTERM");
  await serving.done;
  await eventually(() => expect(w.processes()).toEqual([]));
});

test("Ctrl-C keeps the work so far and leaves nothing running, and the run resumes", async () => {
  const w = await world({
    scripts: {
      root: [log("root"), agent("kid"), done],
      kid: [log(1), ({ seen }) => (seen === 1 ? hang() : log(2)), done],
    },
  });
  const run = w.start(["run", "@@root", "--json"]);
  await w.model.reached("kid", 1);
  run.killGroup("SIGINT");
  const { code, json } = await run.done;
  expect([code, w.landed(json, "log.txt")]).toEqual([130, "root\n"]);
  expect(w.git("show", `${json.tasks[1].ref}:log.txt`)).toBe("root\n1\n");
  await eventually(() => expect(w.processes()).toEqual([]));

  const resumed = (await w.cordon("resume", "last", "--json")).json;
  expect([statuses(resumed), w.landed(resumed, "log.txt")]).toEqual([["completed", "completed"], "root\n1\n2\n"]);
  expect(stepsOf(w, "root")).toEqual([0, 1, 2]);
});

test("a timeout takes the same path, also for a parent that is parked", async () => {
  const stop = gate();
  const w = await world({ scripts: { root: [log("kept"), agent("slow"), done], slow: [stop.after("true")] } });
  const { code, json } = await w.run("root", "--timeout", "3s");
  expect([code, new Set(statuses(json)), w.landed(json, "log.txt")]).toEqual([5, new Set(["limit"]), "kept\n"]);
  expect(stop.waiting()).toEqual([]);
});

test("a run whose only worker has died can still be cancelled, with its work kept", async () => {
  const { w, worker, begin } = await fleet({ scripts: { root: [log("kept"), hang] } });
  const [run, only] = [begin("root"), await worker()];
  await w.model.reached("root", 1);
  only.kill();
  run.kill("SIGINT");
  const { code, json } = await run.done;
  expect([code, w.landed(json, "log.txt")]).toEqual([130, "kept\n"]);
});

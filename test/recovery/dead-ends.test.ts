import { expect, test } from "vitest";
import { agent, agentFile, bash, hang, httpError, report, world } from "../support/world.js";
import { done, eventually, fleet, gate, held, journaled, log } from "./fleet.js";

test("a run that was stopped at a question asks again when it resumes", async () => {
  const w = await world({
    files: { "agents/careful.md": agentFile("careful", 'permissions: { ask: ["Bash(echo *)"] }') },
    scripts: { root: [log(1), done] },
  });
  const asked = (count) => journaled(w, ({ type }) => type === "approval.requested", count);
  const first = w.run("root", "--agent", "careful", "--approvals", "wait");
  await asked(1);
  await w.cordon("cancel", "last");
  expect((await first).json.status).toBe("cancelled");
  expect((await w.cordon("resume", "last", "--json", "--timeout", "2s")).json.status).toBe("limit");

  const last = w.cordon("resume", "last", "--json", "--timeout", "10m");
  await asked(3);
  await w.cordon("approve", "last");
  const { json } = await last;
  expect([json.status, w.landed(json, "log.txt")]).toEqual(["completed", "1\n"]);
});

test("a follow-up that never reaches the model leaves the earlier report", async () => {
  const w = await world({
    scripts: { root: [log(1), report("first", { file: "log.txt" }), httpError(401, "authentication_error")] },
  });
  const { summary, claims, files } = (await w.run("root", "--verify", "true")).json;
  const { json } = await w.cordon("send", "last", "more", "--json");
  expect(json).toMatchObject({ status: "failed", summary, claims, files, verify: { command: "true" } });
  expect([summary, claims.length]).toEqual(["first", 1]);
});

test("under nohup, a run outlives the hang-up of its process group", async () => {
  const second = held(log(2));
  const w = await world({ scripts: { root: [log(1), second.entry, done] } });
  const run = w.launch("nohup", [process.execPath, `${process.cwd()}/dist/cordon.js`, "run", "@@root", "--json"]);
  await w.model.reached("root", 1);
  run.killGroup("SIGHUP");
  second.release();
  const { json } = await run.done;
  expect([json.status, w.landed(json, "log.txt")]).toEqual(["completed", "1\n2\n"]);
});

test("a parked task's sandbox ends when its run is cancelled through another worker", async () => {
  const server = gate();
  const { w, worker, begin } = await fleet({
    scripts: { root: [bash(server.command, { run_in_background: true }), agent("kid"), done], kid: [hang] },
  });
  const run = begin("root");
  const first = await worker();
  await Promise.all([server.reached(), journaled(w, ({ type }) => type === "task.parked")]);
  first.kill("SIGSTOP");
  await worker();
  run.kill("SIGINT");
  expect((await run.done).json.status).toBe("cancelled");
  expect(server.waiting()).toHaveLength(1);
  first.kill("SIGCONT");
  await eventually(() => expect(server.waiting()).toEqual([]));
});

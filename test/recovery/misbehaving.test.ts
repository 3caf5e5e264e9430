// Whole runs on a Redis that goes back in time, changes roles, or allows little.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { ACL } from "../../core/store/connection.js";
import { agent, bash, hang, inTurn, world } from "../support/world.js";
import { done, eventually, fleet, held, journaled, log, replicated, stepsOf } from "./fleet.js";

const asked = (w, count) => journaled(w, ({ type }) => type === "model.requested", count);

test("after a rewind a run carries on from its archive, and repeats no step", async () => {
  const [second, fourth] = [held(log(2)), held(log(4))];
  const { w, redis, worker, begin, expectNoKeys } = await fleet({
    scripts: { root: [log(1), second.entry, log(3), fourth.entry, done] },
  });
  const run = begin("root");
  await worker();
  await w.model.reached("root", 1);
  const rewind = redis.snapshot();
  second.release();
  await asked(w, 4);
  await rewind();
  await run.line(/carries on from its archive/);
  fourth.release();

  const { json } = await run.done;
  expect([json.status, w.landed(json, "log.txt")]).toEqual(["completed", "1\n2\n3\n4\n"]);
  const replies = (await w.trace()).filter(({ type }) => type === "model.responded");
  expect(replies).toHaveLength(5);
  await expectNoKeys();
});

test("after a rewind that no host saw, the longer history wins", async () => {
  const [first, again] = [held(log("old")), held(log("new"))];
  const { w, redis, worker, begin } = await fleet({
    scripts: { root: [inTurn(first.entry, again.entry), inTurn(hang, hang, log(2)), log(3), done] },
  });
  const run = begin("root");
  await worker();
  await w.model.reached("root");
  const rewind = redis.snapshot();
  first.release();
  await Promise.all([asked(w, 2), w.model.reached("root", 1)]);
  run.kill();
  await run.done;
  await rewind();
  again.release();
  await w.model.reached("root", 3);

  const { json } = await w.cordon("watch", "last", "--json");
  expect([json.status, w.landed(json, "log.txt")]).toEqual(["completed", "new\n2\n3\n"]);
  expect(readFileSync(join(w.state, "runs", json.run, "journal.replaced.jsonl"), "utf8")).toContain("echo old");
});

test("a run goes on through a planned failover, as a user with only the documented rights", async () => {
  const { pair, proxy, failOver } = await replicated();
  for (const { admin } of Object.values(pair)) {
    await admin.call("ACL", "SETUSER", "cordon", "on", ">secret", "resetchannels", ...ACL.split(" "));
  }
  expect(readFileSync("docs/deployment.md", "utf8")).toContain(ACL);
  const second = held(log(2));
  const { w, worker, begin } = await fleet({
    scripts: { root: [agent("kid"), done], kid: [log(1), second.entry, done] },
    server: pair.primary,
    address: () => proxy.url.replace("//", "//cordon:secret@"),
  });
  const run = begin("root", "--timeout", "10m");
  await worker({ lease: "1m" });
  await w.model.reached("kid", 1);
  await failOver();
  await eventually(async () => expect(await pair.primary.admin.pubsub("NUMSUB", "cordon:0:workers")).toContain(1));
  second.release();

  const { json } = await run.done;
  expect([json.status, w.landed(json, "log.txt")]).toEqual(["completed", "1\n2\n"]);
  expect(stepsOf(w, "kid")).toEqual([0, 1, 2]);
  await eventually(async () => expect(await pair.primary.leftKeys()).toEqual([]));
  for (const { admin } of Object.values(pair)) expect(await admin.call("ACL", "LOG")).toEqual([]);
});

test.each([
  ["that Redis cannot load", "resume", "completed", (log) => log.replaceAll("*", "!")],
  ["that holds a broken entry", "cancel", "cancelled", (log) => log.replaceAll('"type":"tool.c', '"type";"tool.c')],
])("a private log %s does not stop %s", async (_, command, status, damage) => {
  const w = await world({ scripts: { root: [bash("echo 1 >> log.txt"), inTurn(hang, hang, done)] } });
  const run = w.start(["run", "@@root"]);
  await w.model.reached("root", 1);
  await asked(w, 2);
  run.kill();
  await eventually(() => expect(w.processes()).toEqual([]));
  const runs = join(w.state, "runs");
  for (const name of readdirSync(runs, { recursive: true }).filter((name) => name.endsWith(".aof"))) {
    writeFileSync(join(runs, name), damage(readFileSync(join(runs, name), "latin1")), "latin1");
  }

  const { json, stderr } = await w.cordon(command, "last", "--json");
  expect([json.status, w.landed(json, "log.txt")]).toEqual([status, "1\n"]);
  expect(stderr).toContain("carries on from its archive");
});

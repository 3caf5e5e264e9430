import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { findServerProgram } from "../../orchestrator/run/redis/private.js";
import { scratch } from "../store/fixture.js";
import { selfSigned } from "../store/tls.js";
import { agent, bash, startModel, world } from "../support/world.js";
import { done, eventually, fleet, gate, held, journaled, log, stepsOf } from "./fleet.js";

const delegating = (second) => ({ root: [agent("kid"), done], kid: [log(1), second, done] });

function expectWhole(w, { json }) {
  expect([json.status, w.landed(json, "log.txt")]).toEqual(["completed", "1\n2\n"]);
}

test("a restart of Redis loses no step, and repeats none", async () => {
  const second = held(log(2));
  const { w, redis, worker, begin, expectNoKeys } = await fleet({ scripts: delegating(second.entry) });
  const run = begin("root");
  await worker({ lease: "1m" });
  await w.model.reached("kid", 1);
  await redis.kill();
  second.release();
  await redis.start();

  expectWhole(w, await run.done);
  expect(stepsOf(w, "kid")).toEqual([0, 1, 2]);
  await expectNoKeys();
});

test("a local run outlives the death of its private server", async () => {
  const second = held(log(2));
  const w = await world({ scripts: delegating(second.entry) });
  const run = w.run("root");
  await w.model.reached("kid", 1);
  const servers = w.processes().filter((pid) => /-server/.test(readFileSync(`/proc/${pid}/comm`, "utf8")));
  expect(servers).toHaveLength(1);
  process.kill(servers[0], "SIGKILL");
  second.release();

  expectWhole(w, await run);
  expect(stepsOf(w, "kid")).toEqual([0, 1, 2]);
  await eventually(() => expect(w.processes()).toEqual([]));
});

test("a Redis that has lost the run ends it with the cause, and it resumes from the archive", async () => {
  const stop = gate();
  const { w, redis, worker, begin } = await fleet({ scripts: delegating(stop.after("echo 2 >> log.txt")) });
  const run = begin("root");
  await worker();
  await stop.reached();
  await journaled(w, ({ type, receipt }) => type === "model.tool_requested" && receipt === "r2");
  await redis.admin.flushall();
  expect((await run.done).json).toMatchObject({
    status: "interrupted",
    reason: expect.stringContaining("no longer has"),
  });

  const resumed = w.cordon("resume", "last", "--json");
  await stop.reached();
  stop.open();
  expectWhole(w, await resumed);
  expect(stepsOf(w, "kid")).toEqual([0, 1, 2]);
});

test("a full Redis ends the command with the cure, and the run resumes once there is room", async () => {
  const second = held(log(2));
  const { w, redis, worker, begin, expectNoKeys } = await fleet({ scripts: delegating(second.entry) });
  const run = begin("root");
  await worker();
  await w.model.reached("kid", 1);
  await redis.admin.config("SET", "maxmemory", "1");
  second.release();

  const { code, json } = await run.done;
  expect([code, json.status]).toEqual([1, "interrupted"]);
  expect(json.reason).toMatch(/out of memory.*maxmemory.*cordon resume/);
  const refused = await begin("root").done;
  expect([refused.code, refused.stderr]).toEqual([2, expect.stringMatching(/^.*out of memory.*\n$/)]);

  await redis.admin.config("SET", "maxmemory", "0");
  expectWhole(w, await w.cordon("resume", "last", "--json"));
  await expectNoKeys();
});

test("a private server whose file cannot grow ends the command with the cure, and the run resumes", async () => {
  const bin = scratch();
  const limited = `#!/bin/sh\ntrap '' XFSZ; ulimit -f 1000; exec ${findServerProgram(process.env)} "$@"\n`;
  writeFileSync(join(bin, "redis-server"), limited, { mode: 0o755 });
  const w = await world({ scripts: delegating(bash("echo 2 >> log.txt; head -c 2000000 /dev/zero > big")) });

  const { code, json } = await w.start(["run", "@@root", "--json"], { PATH: `${bin}:${w.env.PATH}` }).done;
  expect([code, json.status]).toEqual([1, "interrupted"]);
  expect(json.reason).toMatch(/disk.*is full.*cordon resume/);
  await eventually(() => expect(w.processes()).toEqual([]));

  expectWhole(w, await w.cordon("resume", "last", "--json"));
  expect(stepsOf(w, "kid")).toEqual([0, 1, 2]);
});

test("a fleet works over TLS with a password, which is shown nowhere", async () => {
  const { ca, flags } = selfSigned(scratch());
  const { w, url, worker, begin } = await fleet({
    scripts: delegating(log(2)),
    redis: (port) => [...flags(port), "--requirepass", "hunter2"],
    address: ({ port }) => `rediss://:hunter2@127.0.0.1:${port}?ca=${ca}`,
  });
  const [run, serving] = [begin("root"), await worker()];
  expectWhole(w, await run.done);

  const wrong = await w.cordon("worker", "--redis", url.replace("hunter2", "hunter2-old"));
  expect([wrong.code, wrong.stderr]).toEqual([2, expect.stringMatching(/^.*refused the password.*\n$/)]);
  const said = [
    run.stdout,
    run.stderr,
    serving.stderr,
    wrong.stderr,
    JSON.stringify([await w.trace(), w.model.requests]),
  ];
  expect(said.join()).not.toContain("hunter2");
});

test("two local runs at once keep to their own keys and endpoints", async () => {
  const [one, two] = [held(log("one")), held(log("two"))];
  const w = await world({ scripts: { root: [agent("kid"), done], kid: [one.entry, done] } });
  const other = await startModel(
    { root: [agent("kid"), done], kid: [two.entry, done] },
    { key: "another-made-up-key" },
  );
  try {
    const first = w.run("root");
    const second = w.start(["run", "@@root", "--json"], {
      ANTHROPIC_BASE_URL: other.url,
      ANTHROPIC_API_KEY: "another-made-up-key",
    });
    await Promise.all([w.model.reached("kid"), other.reached("kid")]);
    one.release();
    expect(w.landed((await first).json, "log.txt")).toBe("one\n");
    two.release();
    expect(w.landed((await second.done).json, "log.txt")).toBe("two\n");
  } finally {
    other.close();
  }
});

test("two runs share a fleet, and cancelling one leaves the other alone", async () => {
  const [doomed, second] = [gate(), held(log(2))];
  const { w, worker, begin, expectNoKeys } = await fleet({
    scripts: { ...delegating(second.entry), slow: [doomed.after("true")] },
  });
  const [kept, cancelled] = [begin("root"), begin("slow")];
  await worker();
  await Promise.all([doomed.reached(), w.model.reached("kid", 1)]);
  cancelled.kill("SIGINT");
  expect((await cancelled.done).code).toBe(130);
  second.release();
  expectWhole(w, await kept.done);
  await expectNoKeys();
});

test("a worker forgets what it stored in a Redis that has since lost it", async () => {
  const [first, last] = [held(log(1)), held(done)];
  const { w, redis, worker, begin } = await fleet({ scripts: { root: [first.entry, log(2), last.entry] } });
  const run = begin("root");
  await worker();
  await w.model.reached("root");
  run.kill();
  await run.done;
  first.release();
  await w.model.reached("root", 2);
  await redis.admin.flushall();

  const resumed = w.cordon("resume", "last", "--json");
  await w.model.until(({ step, seen }) => step === 2 && seen > 2);
  last.release();
  expectWhole(w, await resumed);
});

test("a task that no worker can take up ends the command with the cause", async () => {
  const { w, redis, worker, begin } = await fleet({ scripts: delegating(log(2)) });
  w.write({ "uncommitted.txt": "mine\n" });
  const run = begin("root");
  await run.line(/No worker is listening/);
  await redis.admin.del(await redis.admin.keys("cordon:run:*:blobs"));
  await worker();
  expect((await run.done).json).toMatchObject({
    status: "interrupted",
    reason: expect.stringContaining("has no blob"),
  });
});

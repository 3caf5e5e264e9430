// One Redis and its workers, shared by people who have nothing else in common.
import { join } from "node:path";
import { expect, test } from "vitest";
import { done, eventually, fleet, gate, held, log, ofType, stepsOf } from "../recovery/fleet.js";
import { bash, report } from "../support/world.js";

/** Ann starts the runs. Bob has his own state folder and his own clone. */
async function shared(options) {
  const all = await fleet({ ...options, env: { USER: "ann" } });
  const { w, url } = all;
  const clone = join(w.root, "clone");
  w.git("clone", "--quiet", ".", clone);
  w.git("remote", "add", "origin", "https://ann:secret@example.com/acme/shop.git");
  const bob = (...args) =>
    w.start(args, { USER: "bob", CORDON_HOME: join(w.root, "bob"), CORDON_REDIS_URL: url }, clone);
  const runs = async () => (await bob("ls", "--fleet", "--json").done).json.runs;
  return { ...all, clone, bob, runs };
}

test("anyone can list, watch and cancel a run, and one that waits says where it stands", async () => {
  const wait = gate();
  const { w, worker, begin, bob, runs, expectNoKeys } = await shared({
    scripts: { long: [wait.after("echo 1 >> log.txt"), done], next: [log(2), done] },
  });
  await worker({ lease: "7s", flags: ["--concurrency", "1"] });
  const long = begin("long");
  await wait.reached();
  const next = begin("next");
  await next.line(/Waiting for a slot, with 1 slot in use\. This run is next\./);

  const listed = await runs();
  expect(listed).toMatchObject([
    { prompt: "@@next", owner: "ann", repository: "acme/shop", status: "queued", ahead: 0, usd: 0, hosted: true },
    { prompt: "@@long", status: "running", slots: 1, queued: 0 },
  ]);
  const [second, first] = listed.map(({ id }) => id);
  expect((await bob("workers", "--json").done).json).toMatchObject({ workers: [{ slots: 1, busy: 1 }], queued: 1 });
  expect(await bob("watch", first, "--fetch").done).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("still has its host"),
  });

  const watching = bob("watch", second.slice(0, 6), "--json");
  await watching.line(/^run /);
  expect((await bob("cancel", first, "--json").done).json).toMatchObject({ run: first, status: "cancelled" });
  expect((await long.done).json).toMatchObject({ status: "cancelled", reason: "It was cancelled by bob." });
  const [own, watched] = [(await next.done).json, (await watching.done).json];
  expect(w.landed(own, "log.txt")).toBe("2\n");
  expect(watched).toMatchObject({ status: "completed", files: ["log.txt"], usage: own.usage, branch: null });
  await expectNoKeys();
});

test("whoever watches a run can answer its questions", async () => {
  const { w, worker, begin, bob } = await shared({
    files: { "cordon.yaml": 'permissions: { ask: ["Bash(echo *)"] }\n' },
    scripts: { root: [log(1), done] },
  });
  await worker({ lease: "7s" });
  const run = begin("root", "--approvals", "wait");
  const [, question] = /cordon approve (\S+),/.exec(await run.line(/cordon approve/));
  expect((await bob("approve", question).done).stdout).toBe("Allowed once: Bash echo 1 >> log.txt\n");
  expect(w.landed((await run.done).json, "log.txt")).toBe("1\n");
});

test("a run whose starter has gone keeps its result until someone fetches it", async () => {
  const reply = held(done);
  const { w, worker, begin, bob, clone, runs, expectNoKeys } = await shared({
    scripts: { root: [log(1), reply.entry] },
  });
  w.write({ "log.txt": "uncommitted\n" });
  await worker({ lease: "7s" });
  const starter = begin("root");
  await eventually(() => expect(stepsOf(w, "root")).toEqual([0, 1]));
  starter.killGroup();
  reply.release();
  const [{ id }] = await runs();
  expect(await bob("watch", id).done).toMatchObject({ code: 0, stderr: expect.stringContaining(`${id} --fetch`) });
  expect(await runs()).toMatchObject([{ id, status: "completed", hosted: false }]);
  expect((await bob("diff", id).done).stderr).toContain("Someone else's run");

  const { json } = await bob("watch", id, "--fetch", "--json").done;
  expect(w.git("-C", clone, "show", `${json.branch}:log.txt`)).toBe("uncommitted\n1\n");

  // The starter's archive ends before the reply, and must not have that step taken again.
  for (const command of ["watch", "resume"]) {
    const { code, stderr } = await w.cordon(command, id);
    expect([code, stderr]).toEqual([2, expect.stringContaining("fetched on another machine")]);
  }
  expect((await w.cordon("cancel", id, "--json")).json.status).toBe("cancelled");
  expect(stepsOf(w, "root")).toEqual([0, 1]);
  await expectNoKeys();
});

test("a run that holds every slot yields one between steps", async () => {
  let answered = false;
  const read = report("Read.", { file: "README.md" });
  const { w, url, worker, begin } = await shared({
    files: { "batch.yaml": "tasks:\n  - { id: t, each: [a, b], prompt: '@@busy {{item}}' }\n" },
    scripts: { busy: [({ step }) => (answered ? read : bash(`sleep 0.5; echo ${step}`))], quick: [read] },
  });
  await worker({ lease: "7s", flags: ["--concurrency", "2"] });
  const batch = w.cordon("batch", "batch.yaml", "--redis", url, "--json");
  await eventually(() => expect(stepsOf(w, "busy").filter((step) => step === 1)).toHaveLength(2));
  expect((await begin("quick").done).json.status).toBe("completed");
  answered = true;
  const { json } = await batch;
  expect(json.status).toBe("completed");
  expect(ofType(await w.trace(json.run), "task.parked").map(({ waitsFor }) => waitsFor)).toContain("worker");
});

test("a worker holds its ceiling, logs who spent what, and serves its health", async () => {
  const wait = gate();
  const { w, redis, worker, begin } = await shared({
    scripts: { root: [({ step }) => log(step)], held: [wait.after("true"), done] },
    outputTokens: 4000,
  });
  const serving = await worker({ lease: "7s", flags: ["--max-usd-per-run", "0.5", "--listen", "127.0.0.1:0"] });
  const { url } = JSON.parse(await serving.line(/Worker ready/));
  const statuses = () => Promise.all(["healthz", "readyz"].map(async (path) => (await fetch(`${url}/${path}`)).status));
  expect(await statuses()).toEqual([200, 200]);
  for (const address of [new URL(url).host, "9464"]) {
    const refused = await w.cordon("worker", "--redis", redis.url, "--listen", address);
    expect([refused.code, refused.stderr]).toEqual([2, expect.stringMatching(/^cordon: Cannot listen on .*\n$/)]);
  }

  const { json } = await begin("root", "--max-usd", "1000").done;
  expect(json).toMatchObject({ status: "limit", reason: expect.stringContaining("--max-usd-per-run") });
  expect(json.usage.usd).toBeLessThanOrEqual(0.5);
  const usd = expect.closeTo(json.usage.usd);
  expect(JSON.parse(await serving.line(/"activation"/))).toMatchObject({
    run: json.run,
    owner: "ann",
    outcome: "limit",
    usd,
  });
  const metrics = await (await fetch(`${url}/metrics`)).text();
  for (const name of ['cordon_worker_cost_usd_total{owner="ann"}', "cordon_fleet_cost_today_usd"])
    expect(Number(metrics.split(`\n${name} `)[1]?.split("\n", 1)[0])).toEqual(usd);

  await redis.kill();
  await eventually(async () => expect(await statuses()).toEqual([200, 503]));
  expect(await (await fetch(`${url}/metrics`)).text()).toContain("\ncordon_worker_ready 0\n");
  await redis.start();
  await eventually(async () => expect(await statuses()).toEqual([200, 200]));

  begin("held");
  await wait.reached();
  serving.kill("SIGTERM");
  await serving.line(/Draining/);
  expect(await statuses()).toEqual([200, 503]);
  wait.open();
  expect((await serving.done).code).toBe(0);
});

import { once } from "node:events";
import { Queue } from "bullmq";
import { expect, onTestFinished, test } from "vitest";
import { aRun, eventually, message, started, steer, storeAt, testRedis, warning } from "./fixture.js";
import { openProxy } from "./redis.js";

const noJobs = (redis) =>
  eventually(async () => expect((await redis.leftKeys()).filter((key) => !key.includes(":run:"))).toEqual([]));

test("any number of wakes during an activation give one more, after it", async () => {
  const { redis, store, id, root, worker } = await started();
  await Promise.all([store.wake(id), store.wake(id), store.post(message(id))]);
  expect(worker.seen).toEqual([id]);
  root.finish();
  (await worker.next()).finish();
  await noJobs(redis);
  expect(worker.seen).toEqual([id, id]);
  expect(worker.errors).toEqual([]);
});

test("tasks that have run go ahead of new ones, which keep their order", async () => {
  const { store, id, run, root, worker } = await started({ concurrency: 1 });
  const start = (name) => ({ to: `${id}.${name}`, mail: { kind: "start", brief: run.root } });
  await root.write([warning("w")], { mail: [start("a"), start("b")] });
  await store.wake(`${id}.old`);
  root.finish();
  for (let count = 0; count < 3; count++) (await worker.next()).finish();
  expect(worker.seen).toEqual([id, `${id}.old`, `${id}.a`, `${id}.b`]);
});

test("a timer wakes its task when it is due, and holds back no wake before that", async () => {
  const { store, id, root, worker } = await started();
  root.finish();
  await store.wake(id, Date.now() + 3_600_000);
  await store.wake(id);
  (await worker.next()).finish();
  const due = Date.now() + 150;
  await store.wake(id, due);
  await worker.next();
  expect(Date.now()).toBeGreaterThanOrEqual(due);
});

test("an activation that rejects is tried again", async () => {
  const { id, root, worker } = await started();
  root.fail(new Error("no sandbox"));
  (await worker.next()).fail(new Error("no sandbox"));
  expect((await worker.next()).lease.task).toBe(id);
  expect(worker.errors.map(String)).toEqual(["Error: no sandbox"]);
});

test("a job stalls again and again without being given up, and a wake sent meanwhile is kept", async () => {
  const { redis, store, id } = await started({ leaseMs: 200 });
  let [holder, last] = [store];
  for (let crashes = 0; crashes < 3; crashes++) {
    await holder.close();
    holder = await storeAt(redis.url);
    await holder.wake(id);
    const worker = await steer(holder, { leaseMs: 200 });
    last = { worker, root: await worker.next() };
  }
  last.root.finish();
  expect((await last.worker.next()).lease.task).toBe(id);
});

test("a job that comes back to the same process ends the old activation, and waits for it", async () => {
  const { redis, id, root, worker } = await started();
  await Promise.all([once(root.lease.lost, "abort"), (await storeAt(redis.url)).reclaim()]);
  expect(worker.seen).toEqual([id]);
  root.finish();
  await (await worker.next()).write([warning("mine")]);
});

test("mail wakes its recipient even if the sender dies before it can", async () => {
  const redis = await testRedis();
  let cutOff = false;
  const proxy = await openProxy(redis.port, (request) => {
    if (cutOff) return "drop";
    cutOff = request.includes("last words");
    return cutOff ? "deafen" : "pass";
  });
  onTestFinished(proxy.close);
  const [store, doomed, run] = [await storeAt(redis.url), await storeAt(proxy.url), aRun()];
  await store.create(run, new Map());
  const worker = await steer(store, { leaseMs: 300 });
  (await worker.next()).finish();

  doomed.post(message(`${run.id}.1`, "last words")).catch(() => {});
  expect((await worker.next()).opened.letters).toBe(1);
});

test("a job from elsewhere is at most a wake, and a malformed one is dropped", async () => {
  const { redis, id, root, worker } = await started();
  const queue = new Queue("tasks", { prefix: "cordon", connection: redis.admin });
  await queue.add("activate", { task: id });
  await queue.add("activate", { task: "../etc" });
  await eventually(() => expect(String(worker.errors[0])).toContain("names no task"));
  await eventually(async () => expect(await redis.admin.exists(`cordon:tasks:dn:${id}`)).toBe(1));
  expect(worker.seen).toEqual([id]);
  root.finish();
  (await worker.next()).finish();
  await noJobs(redis);
});

test("a worker asks a full Redis only now and then, and finds stalled jobs again afterwards", async () => {
  const { redis, store, id } = await started({ leaseMs: 200 });
  await store.close();
  await redis.admin.config("SET", "maxmemory", "1");
  const other = await storeAt(redis.url);
  const troubles = [];
  other.onAlert(id, (text) => troubles.push(text));
  const worker = await steer(other, { leaseMs: 200 });
  await eventually(() => expect(troubles.length).toBeGreaterThan(2));
  const scripts = Number(/cmdstat_evalsha:calls=(\d+)/.exec(await redis.admin.info("commandstats"))[1]);
  expect(scripts).toBeLessThan(100);

  await redis.admin.config("SET", "maxmemory", "0");
  expect((await worker.next()).lease.task).toBe(id);
});

test("workers are counted by database, and closing waits for what is under way", async () => {
  const { redis, store, root, worker } = await started();
  expect([await store.workers(), await (await storeAt(`${redis.url}/1`)).workers()]).toEqual([1, 0]);
  const closed = worker.serving.close();
  await eventually(async () => expect(await store.workers()).toBe(0));
  expect([await store.workers("steered"), await store.workers("another")]).toEqual([1, 0]);
  await root.write([warning("still mine")]);
  root.finish();
  await closed;
  await noJobs(redis);
});

import { expect, test } from "vitest";
import { aRun, eventually, started, steer, storeAt, testRedis } from "./fixture.js";

const runOf = ({ lease }) => lease.task.split(".")[0];

/** Runs whose roots wait in the queue, each with more tasks behind it. */
async function queued(...sizes) {
  const redis = await testRedis();
  const store = await storeAt(redis.url);
  const ids = [];
  for (const size of sizes) ids.push(await enqueue(store, size));
  return { redis, store, ids };
}

async function enqueue(store, size) {
  const run = aRun();
  await store.create(run, new Map());
  await Promise.all(Array.from({ length: size - 1 }, (_, n) => store.wake(`${run.id}.${n}`)));
  return run.id;
}

test("runs take turns at one slot, in the order that each is told", async () => {
  const { store, ids } = await queued(20, 20, 20);
  const fleet = await store.fleet();
  const told = ids.toSorted((a, b) => fleet.shareOf(a).ahead - fleet.shareOf(b).ahead);
  expect(told.map(fleet.shareOf)).toEqual([0, 1, 2].map((ahead) => ({ slots: 0, queued: 20, ahead })));

  const worker = await steer(store, { concurrency: 1 });
  const served = [];
  while (served.length < 9) {
    const task = await worker.next();
    served.push(runOf(task));
    task.finish();
  }
  expect(served).toEqual([...told, ...told, ...told]);
});

test("a free slot goes to the run that holds fewest, and one that holds too many is asked to yield", async () => {
  const { store, ids } = await queued(20);
  const worker = await steer(store, { concurrency: 4 });
  const held = [await worker.next(), await worker.next(), await worker.next(), await worker.next()];
  expect(await held[0].lease.shouldYield()).toBe(false);

  const late = await enqueue(store, 20);
  for (const task of held.splice(0, 2)) {
    await eventually(async () => expect(await task.lease.shouldYield()).toBe(true));
    task.finish();
    expect(runOf(await worker.next())).toBe(late);
  }
  expect(await held[0].lease.shouldYield()).toBe(false);
  held[0].finish();
  expect(runOf(await worker.next())).toBe(ids[0]);
});

test("removing a run takes as many commands beside a long queue as beside none", async () => {
  async function commands(others) {
    const { redis, store, ids } = await queued(10, others);
    await store.wake(ids[0], Date.now() + 3_600_000);
    await redis.admin.config("RESETSTAT");
    await store.remove(ids[0], 1);
    const calls = (await redis.admin.info("commandstats")).matchAll(/cmdstat_(\w+):calls=(\d+)/g);
    expect((await store.fleet()).queued).toBe(others);
    expect(await redis.admin.zcard("cordon:tasks:delayed")).toBe(0);
    // The heartbeat deletes a key each second.
    return Object.fromEntries([...calls].flatMap(([, name, count]) => (name === "del" ? [] : [[name, count]])));
  }
  expect(await commands(500)).toEqual(await commands(1));
});

test("a worker is listed with its slots until it has drained", async () => {
  const { store, root, worker } = await started({ concurrency: 3, maxUsd: { perDay: 5 } });
  const workers = async () => (await store.fleet()).workers;
  expect(await workers()).toMatchObject([
    { name: "steered", slots: 3, busy: 1, maxUsd: { perDay: 5 }, draining: false },
  ]);
  const closed = worker.serving.close();
  await eventually(async () => expect(await workers()).toMatchObject([{ busy: 1, draining: true }]));
  root.finish();
  await closed;
  await eventually(async () => expect(await workers()).toEqual([]));
});

const ask = { account: "a", inputUsd: 0.1, usdPerOutputToken: 0.00001, minTokens: 4096, maxTokens: 32_000, step: true };
const failed = (usd) => ({ type: "model.failed", purpose: "step", error: "e", usd });

test("a ceiling for each run binds its whole tree, and no other run", async () => {
  const { store, root, child, worker } = await started({ maxUsd: { perRun: 0.5 } });
  await root.write([{ type: "turn.started", turn: 1, cause: "prompt", budget: { usd: 1000 } }]);
  const one = await child("1");
  expect(await one.lease.reserve(ask)).toMatchObject({ kind: "granted", usd: 0.42, usdLeft: 0.5 });
  expect(await root.lease.reserve(ask)).toEqual({ kind: "crowded" });
  await one.write([failed(0.4)]);
  expect(await root.lease.reserve(ask)).toEqual({ kind: "ceiling", of: "perRun", limit: 0.5 });
  await enqueue(store, 1);
  expect(await (await worker.next()).lease.reserve(ask)).toMatchObject({ kind: "granted" });
});

test("a day's ceiling counts what other workers spend and hold, and what removed runs did", async () => {
  const { redis, store, id, root: elsewhere } = await started({ concurrency: 1 });
  const capped = await steer(await storeAt(redis.url), { name: "capped", maxUsd: { perDay: 1 } });
  await enqueue(store, 1);
  const { lease } = await capped.next();

  await elsewhere.write([failed(0.5)]);
  await elsewhere.lease.reserve(ask);
  expect(await lease.reserve(ask)).toEqual({ kind: "crowded" });
  await store.remove(id, 100);
  expect(await lease.reserve(ask)).toEqual({ kind: "ceiling", of: "perDay", limit: 1 });
  expect((await store.fleet()).usdToday).toBe(0.92);

  const [today] = await redis.admin.keys("cordon:spent:*");
  await redis.admin.rename(
    today,
    today.replace(/\d+$/, (day) => `${day - 1}`),
  );
  expect(await lease.reserve(ask)).toMatchObject({ kind: "granted", usdLeft: 1 });
});

test("a restored run is not charged to the day again", async () => {
  const { store, run, root } = await started();
  await root.write([failed(0.5)]);
  await store.restore(run, await store.journal(run.id), [], { wake: [] });
  expect([await store.spentBy(run.id), (await store.fleet()).usdToday]).toEqual([0.5, 0.5]);
});

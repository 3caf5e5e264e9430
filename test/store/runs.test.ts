import { randomBytes } from "node:crypto";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { LeaseLost, StoreFull } from "../../core/store/store.js";
import {
  aRun,
  blobsOf,
  eventually,
  logOf,
  message,
  scratch,
  started,
  steer,
  storeAt,
  testRedis,
  warning,
} from "./fixture.js";

test("a run leaves no key behind, and is kept if its log has grown", async () => {
  const { redis, store, id, run, root, worker } = await started({ concurrency: 1 });
  await root.write([warning("w")], {
    blobs: blobsOf("b"),
    mail: [{ to: `${id}.1`, mail: { kind: "start", brief: run.root } }],
  });
  await store.post(message(id));
  await store.wake(id, Date.now() + 3_600_000);
  await store.cancel(`${id}.2`, "why");
  expect(await store.remove(id, 3)).toBe(false);
  expect([await store.run(id), await store.runs()]).toEqual([run, [id]]);

  expect(await store.remove(id, 4)).toBe(true);
  expect(await store.run(id)).toBeUndefined();
  await store.wake(id, Date.now() + 3_600_000);
  await store.wake(`${id}.3`);
  const late = root.write([warning("late")]);
  await expect(late).rejects.toThrow(LeaseLost);
  late.catch(root.fail);
  await eventually(async () => expect(await redis.leftKeys()).toEqual([]));
  expect([worker.seen, worker.errors]).toEqual([[id], []]);
});

test("removing one run leaves another's jobs alone", async () => {
  const store = await storeAt((await testRedis()).url);
  const [gone, kept] = [aRun(), aRun()];
  for (const run of [gone, kept]) await store.create(run, new Map());
  await store.remove(gone.id, 1);
  expect((await (await steer(store)).next()).lease.task).toBe(kept.id);
});

test("a large run is restored whole and once, by two commands at the same time, and wakes nobody", async () => {
  const [redis, run] = [await testRedis(), aRun()];
  const stores = [await storeAt(redis.url), await storeAt(redis.url)];
  const log = Array.from({ length: 5000 }, (_, at) => ({
    ...warning("w"),
    task: `${run.id}.${at % 2}`,
    seq: at >> 1,
    at,
  }));
  const blobs = blobsOf("x".repeat(9 << 20), "y");
  await Promise.all(stores.map((store) => store.restore(run, log, blobs)));

  expect(await logOf(stores[0], run.id, 5000)).toEqual({ entries: log, blobs: [...blobs.keys()].sort() });
  expect(await stores[0].journal(`${run.id}.1`)).toHaveLength(2500);
  for (const key of await redis.leftKeys()) {
    expect([key.startsWith(`cordon:run:${run.id}`), await redis.admin.pttl(key)]).toEqual([true, -1]);
  }
});

test("a restore that is cut off leaves no run, and only keys that expire or go with the run", async () => {
  const [redis, run] = [await testRedis(), aRun()];
  const store = await storeAt(redis.url);
  async function* unreadable() {
    yield* blobsOf("whole", "x".repeat(9 << 20));
    throw new Error("unreadable");
  }
  await expect(store.restore(run, [], unreadable())).rejects.toThrow("unreadable");
  expect(await store.run(run.id)).toBeUndefined();
  const lives = await Promise.all((await redis.leftKeys()).map((key) => redis.admin.pttl(key)));
  expect(lives.map((ms) => ms > 0)).toEqual([true, true, true, true]);

  await store.restore(run, [], []);
  await store.remove(run.id, 0);
  expect(await redis.leftKeys()).toEqual([]);
});

test("a replacement leaves the old run whole until it is whole itself, and then wakes its tasks", async () => {
  const [redis, run] = [await testRedis(), aRun()];
  const store = await storeAt(redis.url);
  const [old, other] = [run.id, `${run.id}.1`].map((task) => [{ ...warning("w"), task, seq: 0, at: 1 }]);
  await store.restore(run, old, []);
  async function* lostHalfWay() {
    yield* blobsOf("x".repeat(9 << 20));
    await redis.admin.del(await redis.admin.keys("cordon:upload:*"));
  }
  await expect(store.restore(run, other, lostHalfWay(), { wake: [] })).rejects.toThrow("lost the run's latest steps");
  expect((await logOf(store, run.id, 1)).entries).toEqual(old);

  await store.restore(run, other, [], { wake: [`${run.id}.1`] });
  expect([(await logOf(store, run.id, 1)).entries, await store.journal(run.id)]).toEqual([other, []]);
  expect((await (await steer(store)).next()).lease.task).toBe(`${run.id}.1`);
});

test("a released run goes when its time is up, unless it has grown", async () => {
  const redis = await testRedis();
  const store = await storeAt(redis.url);
  const [idle, grown, recent] = [aRun(), aRun(), aRun()];
  for (const run of [idle, grown, recent]) {
    await store.restore(run, [], []);
    await store.release(run.id, 0);
  }
  await store.post(message(grown.id));
  await redis.admin.hset("cordon:released", idle.id, "0 1", grown.id, "0 1");
  await steer(store);
  await eventually(async () => expect(await redis.admin.hkeys("cordon:released")).toEqual([recent.id]));
  expect(await store.runs()).toEqual([grown.id, recent.id].sort());
});

test("a run that is not valid is refused", async () => {
  const { redis, store, id, run } = await started();
  await redis.admin.hset(`cordon:run:${id}`, "run", JSON.stringify({ ...run, approvals: "sure" }));
  await expect(store.run(id)).rejects.toThrow("approvals");
});

async function withPack() {
  const [redis, folder, content, name] = [await testRedis(), scratch(), randomBytes(5 << 20), "b".repeat(40)];
  writeFileSync(join(folder, "sent"), content);
  const store = await storeAt(redis.url);
  return { redis, store, folder, content, name, file: join(folder, "sent"), key: `cordon:pack:${name}` };
}

test("a pack is sent once, stays while any run uses it, and then expires", async () => {
  const { redis, store, folder, content, name, file, key } = await withPack();
  const [one, two] = [1, 2].map(() => aRun([{ name, bytes: content.length, tips: [] }]));
  await store.sendPack(one.id, name, file);
  expect(await redis.admin.pttl(key)).toBeGreaterThan(0);
  await store.create(one, new Map());
  await store.create(two, new Map());
  await store.sendPack(two.id, name, join(folder, "never read"));
  await store.fetchPack(name, join(folder, "new", "fetched"));
  expect(readFileSync(join(folder, "new", "fetched")).equals(content)).toBe(true);

  await store.remove(one.id, 1);
  expect(await redis.admin.pttl(key)).toBe(-1);
  await store.remove(two.id, 1);
  expect(await redis.admin.pttl(key)).toBeGreaterThan(0);
  expect(await redis.leftKeys()).toEqual([]);
});

test("a damaged pack is never written, and one that does not fit takes no room", async () => {
  const { redis, store, folder, name, file, key } = await withPack();
  await store.sendPack(aRun().id, name, file);
  await redis.admin.hset(key, "1", "other bytes");
  await expect(store.fetchPack(name, join(folder, "fetched"))).rejects.toThrow("damaged");
  await expect(store.fetchPack(name, join(folder, "fetched"))).rejects.toThrow("not in Redis");
  expect(readdirSync(folder)).toEqual(["sent"]);

  await redis.admin.config("SET", "maxmemory", "5mb");
  await expect(store.sendPack(aRun().id, name, file)).rejects.toThrow(StoreFull);
  expect(await redis.leftKeys()).toEqual([]);
});

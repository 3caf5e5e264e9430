import { once } from "node:events";
import { expect, onTestFinished, test } from "vitest";
import { PIECE_BYTES } from "../../core/store/blobs.js";
import { LeaseLost, StoreFull } from "../../core/store/store.js";
import { aRun, blobsOf, eventually, logOf, message, started, steer, storeAt, testRedis, warning } from "./fixture.js";
import { openProxy } from "./redis.js";

test("a write stores its events, blobs and mail together, and wakes the recipient", async () => {
  const { store, id, run, root, worker } = await started();
  const blobs = blobsOf("one", "\0\xff two");
  const text = 'a "quote", \\, \u{1F600}, \ud800 and \n';
  expect(await root.lease.letters(0)).toMatchObject([{ seq: 0, task: id, mail: { kind: "start", brief: run.root } }]);

  expect(await root.write([warning(text)], { blobs, mail: [message(`${id}.1`, text)] })).toEqual({ letters: 1 });

  const child = await worker.next();
  expect(child.opened).toMatchObject({ events: [], letters: 1, heldUsd: 0 });
  expect(await logOf(store, id, 2, 1)).toEqual({
    entries: [
      { type: "warning", text, task: id, seq: 0, at: 1 },
      { type: "letter", task: `${id}.1`, seq: 0, at: expect.any(Number), mail: message("", text).mail },
    ],
    blobs: [...blobs.keys()].sort(),
  });
  for (const [oid, content] of blobs) expect(await store.blob(id, oid)).toEqual(content);
});

test("a repeated write changes nothing, and one that does not follow the journal is refused", async () => {
  const { store, id, root } = await started();
  const write = { events: root.stamp([warning("a"), warning("b")]), blobs: new Map(), mail: [message(id)] };
  await root.lease.append(write);
  await root.write([warning("c")]);
  expect(await root.lease.append(write)).toEqual({ letters: 2 });

  for (const seq of [1, 4]) {
    const events = [{ ...warning("other"), task: id, seq, at: 1 }];
    await expect(root.lease.append({ ...write, events })).rejects.toThrow("does not follow");
  }
  await expect(root.write([warning("d")], { mail: [message(aRun().id)] })).rejects.toThrow("not a task of the run");
  expect((await store.journal(id)).map((event) => event.text)).toEqual(["a", "b", "c"]);
});

test("a write or a letter whose answer is lost is sent again and stored once", async () => {
  const redis = await testRedis();
  const unanswered = new Set(["first-write", "bare-mail", "posted"]);
  const proxy = await openProxy(redis.port, (request) =>
    [...unanswered].some((mark) => request.includes(mark) && unanswered.delete(mark)) ? "deafen" : "pass",
  );
  onTestFinished(proxy.close);
  const [store, run] = [await storeAt(proxy.url), aRun()];
  await store.create(run, new Map());
  const root = await (await steer(store)).next();

  await root.write([warning("first-write")], { mail: [message(run.id, "with it")] });
  await root.write([], { mail: [message(run.id, "bare-mail")] });
  await store.post(message(run.id, "posted"));

  expect(unanswered.size).toBe(0);
  expect(await store.journal(run.id)).toHaveLength(1);
  expect((await root.lease.letters(1)).map(({ mail }) => mail.text)).toEqual(["with it", "bare-mail", "posted"]);
});

test("an activation that lost its lock can write nothing, and its successor can", async () => {
  const { redis, store, id, root } = await started({ concurrency: 1 });
  const other = await storeAt(redis.url);
  await other.reclaim();
  const successor = await (await steer(other)).next();

  await expect(root.write([warning("late")], { blobs: blobsOf("late"), mail: [message(id)] })).rejects.toThrow(
    LeaseLost,
  );
  expect(root.lease.lost.aborted).toBe(true);
  await successor.write([warning("mine")]);
  expect((await logOf(store, id, 2)).entries).toMatchObject([{ type: "letter" }, { text: "mine" }]);
  expect(await store.findBlob(id, [...blobsOf("late").keys()][0])).toBeUndefined();
});

test.each([
  ["reserve", { account: "a", inputUsd: 1, usdPerOutputToken: 0, minTokens: 1, maxTokens: 1, step: true }],
  ["countChild", "child"],
])("%s is fenced too", async (method, argument) => {
  const { redis, id, root } = await started({ concurrency: 1 });
  await (await storeAt(redis.url)).reclaim();
  await expect(root.lease[method](argument)).rejects.toThrow(LeaseLost);
  expect(await redis.admin.exists(`cordon:run:${id}:ledger`)).toBe(0);
});

test("long journals and large writes are read back whole", async () => {
  const { store, id, root } = await started();
  const texts = Array.from({ length: 9000 }, (_, index) => `text ${index}`);
  const blobs = blobsOf(...texts, "x".repeat(9 << 20), "last");
  await root.write(texts.map(warning), { blobs });

  expect((await root.lease.open(500)).events.map((event) => event.text)).toEqual(texts.slice(500));
  expect((await logOf(store, id, 9001)).blobs.sort()).toEqual([...blobs.keys()].sort());
});

test("a missing or damaged blob is an error", async () => {
  const { redis, store, id, root } = await started();
  const blobs = blobsOf("true");
  const [oid] = blobs.keys();
  await expect(store.blob(id, oid)).rejects.toThrow("has no blob");
  await root.write([warning("w")], { blobs });
  await redis.admin.hset(`cordon:run:${id}:blobs`, oid, "false");
  await expect(store.findBlob(id, oid)).rejects.toThrow("damaged");
});

test("mail reaches an activation that waits for it", async () => {
  const { store, id, root } = await started();
  const stop = new AbortController();
  const [first, second] = [root.lease.waitForMail(1, stop.signal), root.lease.waitForMail(2, stop.signal)];
  expect(await store.post(message(id))).toBe(true);
  await first;
  stop.abort(new Error("enough"));
  await expect(second).rejects.toThrow("enough");
  expect(await store.post(message(aRun().id))).toBe(false);
});

test("a cancellation reaches a subtree, now and as it wakes, until it is pardoned", async () => {
  const { store, id, root, child } = await started();
  const [top, below, beside] = [await child("1"), await child("1.1"), await child("10")];
  await Promise.all([
    once(top.lease.cancelled, "abort"),
    once(below.lease.cancelled, "abort"),
    store.cancel(`${id}.1`, "why"),
  ]);
  expect(below.lease.cancelled.reason).toEqual({ task: `${id}.1`, reason: "why" });
  expect((await child("1.2")).lease.cancelled.aborted).toBe(true);
  for (const other of [root, beside]) {
    await other.lease.open(0);
    expect(other.lease.cancelled.aborted).toBe(false);
  }
  await store.clearCancellation(id);
  expect((await child("1.3")).lease.cancelled.aborted).toBe(false);
});

test("a follower and a writer outlast a restart of Redis, and a follower can stop while it is away", async () => {
  const { redis, store, id, root } = await started();
  await root.write([warning("before")]);
  const followed = logOf(await storeAt(redis.url), id, 3);
  await redis.kill();
  const written = root.write([warning("after")]);
  const stop = new AbortController();
  const page = store.follow(id, 0, stop.signal)[Symbol.asyncIterator]().next();
  stop.abort();
  expect((await page).done).toBe(true);
  await redis.start();
  await written;
  expect((await followed).entries.map((entry) => entry.text)).toEqual([undefined, "before", "after"]);
});

test("closing the store fails the calls that wait for a Redis that is gone", async () => {
  const { redis, store, id, root, worker } = await started();
  await redis.kill();
  const waiting = store.journal(id);
  root.finish();
  await worker.serving.close();
  await store.close();
  await expect(waiting).rejects.toThrow("closed");
});

test("a full Redis refuses a write whole, says so, still cancels, and works again with room", async () => {
  const { redis, store, id, root } = await started();
  const troubles = [];
  store.onAlert(id, (text) => troubles.push(text));
  await redis.admin.config("SET", "maxmemory", "1");
  const write = () => root.write([warning("w")], { blobs: blobsOf("content"), mail: [message(id)] });

  await expect(write()).rejects.toThrow(StoreFull);
  await eventually(() => expect(troubles[0]).toMatch(/out of memory.*maxmemory/));
  expect(await redis.admin.exists(`cordon:run:${id}:blobs`)).toBe(0);
  expect(await root.lease.open(0)).toMatchObject({ events: [], letters: 1, heldUsd: 0 });
  await Promise.all([once(root.lease.cancelled, "abort"), store.cancel(id, "stop").catch(() => {})]);

  await redis.admin.config("SET", "maxmemory", "0");
  expect(await write()).toEqual({ letters: 2 });
});

test("an invalid entry in Redis is refused by each reader, with its field named", async () => {
  const { store, id, root } = await started();
  await root.write([warning(1)], { mail: [message(id, 2)] });
  await expect(store.journal(id)).rejects.toThrow(/Redis holds an invalid entry .*\(text: /);
  await expect(root.lease.open(0)).rejects.toThrow(/\(text: /);
  await expect(root.lease.letters(0)).rejects.toThrow(/\(mail\.text: /);
  await expect(logOf(store, id, 3)).rejects.toThrow(/\(text: /);
});

test("a blob of several pieces comes back whole, and is not there if one is missing", async () => {
  const { redis, store, id, root } = await started();
  const blobs = blobsOf(
    ...[PIECE_BYTES, 2 * PIECE_BYTES, 5 * PIECE_BYTES + 1].map((size) => "abcdefg".repeat(size).slice(0, size)),
  );
  await root.write([warning("w")], { blobs });
  for (const [oid, content] of blobs) expect((await store.blob(id, oid)).equals(content)).toBe(true);
  const [, second] = blobs.keys();
  await redis.admin.hdel(`cordon:run:${id}:blobs`, `${second}:${PIECE_BYTES}`);
  expect(await store.findBlob(id, second)).toBeUndefined();
});

import fc from "fast-check";
import { expect, test } from "vitest";
import { logOf, started, steer, storeAt } from "./fixture.js";

const ask = { account: "a", inputUsd: 0.1, usdPerOutputToken: 0.00001, minTokens: 4096, maxTokens: 32_000, step: true };
const limits = (budget) => ({ type: "turn.started", turn: 1, cause: "prompt", budget });
const requested = (reservedUsd) => ({
  type: "model.requested",
  purpose: "step",
  model: "m",
  why: "w",
  maxTokens: 1,
  reservedUsd,
});
const tokens = { inputTokens: 1, outputTokens: 1, cacheReadTokens: 0, cacheWriteTokens: 0 };
const responded = (usd) => ({ type: "model.responded", purpose: "step", stop: "done", tokens, usd });
const failed = (usd) => ({ type: "model.failed", purpose: "step", error: "e", usd });

test("without limits, all is granted", async () => {
  const { root } = await started();
  expect(await root.lease.reserve(ask)).toEqual({ kind: "granted", maxTokens: 32_000, usd: 0.42 });
  expect((await root.lease.open(0)).heldUsd).toBe(0.42);
  const stretch = { tokens: 128_000, share: 0.1 };
  expect(await root.lease.reserve({ ...ask, stretch })).toEqual({ kind: "granted", maxTokens: 128_000, usd: 1.38 });
});

test("money holds for the tree: siblings wait for reservations, then calls shrink, then it is spent", async () => {
  const { id, root, child } = await started();
  await root.write([limits({ usd: 0.8 })]);
  const [one, two] = [await child("1"), await child("2")];
  const whole = { kind: "granted", maxTokens: 32_000, usd: 0.42, usdLeft: 0.8 };
  expect([await one.lease.reserve(ask), await one.lease.reserve(ask)]).toEqual([whole, whole]);
  expect(await two.lease.reserve(ask)).toEqual({ kind: "crowded" });

  await one.write([failed(0.42)]);
  expect(await two.lease.reserve(ask)).toEqual({ kind: "granted", maxTokens: 28_000, usd: 0.38, usdLeft: 0.38 });
  await two.write([responded(0.25)]);
  expect(await one.lease.reserve(ask)).toEqual({ kind: "spent", of: "usd", task: id, limit: 0.8 });

  await root.write([limits({ usd: 2 })]);
  expect(await one.lease.reserve(ask)).toMatchObject({ kind: "granted", usdLeft: 1.33 });
});

test("a step counts while it is held, and for good once it is answered", async () => {
  const { id, root, child } = await started();
  await root.write([limits({ steps: 1 })]);
  const [one, two] = [await child("1"), await child("2")];
  expect(await one.lease.reserve(ask)).toMatchObject({ stepsLeft: 1 });
  expect(await two.lease.reserve(ask)).toEqual({ kind: "crowded" });
  await one.write([failed(0)]);
  await two.lease.reserve(ask);
  await two.write([responded(0)]);
  expect(await one.lease.reserve(ask)).toEqual({ kind: "spent", of: "steps", task: id, limit: 1 });
  expect(await one.lease.reserve({ ...ask, step: false })).toMatchObject({ kind: "granted", stepsLeft: 0 });
});

test("a child counts once against every cap above it", async () => {
  const { id, root, child } = await started();
  await root.write([limits({ tasks: 2 })]);
  const one = await child("1");
  for (const [parent, name] of [
    [root, "1"],
    [root, "1"],
    [one, "1.1"],
    [one, "1.1"],
  ]) {
    expect(await parent.lease.countChild(`${id}.${name}`)).toBeUndefined();
  }
  expect(await one.lease.countChild(`${id}.1.2`)).toEqual({ task: id, cap: 2 });
});

test("a cool-down binds its account alone, and is never shortened", async () => {
  const { store, root } = await started();
  const until = Date.now() + 60_000;
  await store.coolDown("a", until);
  await store.coolDown("a", until - 1000);
  expect(await root.lease.reserve(ask)).toEqual({ kind: "cooling", until });
  expect(await root.lease.reserve({ ...ask, account: "b" })).toMatchObject({ kind: "granted" });
});

test("a cost that is no number is refused before anything is stored", async () => {
  const { store, id, root } = await started();
  await expect(root.write([responded(Number.NaN)])).rejects.toThrow(RangeError);
  expect(await store.journal(id)).toEqual([]);
});

test("whatever the order of calls, spent and held money stay within every limit", async () => {
  const { root, child } = await started({ concurrency: 100 });
  await root.write([limits({})]);
  let tree = 0;
  const moves = fc.array(fc.tuple(fc.nat(2), fc.nat(100)), { minLength: 20, maxLength: 60 });
  const property = fc.asyncProperty(fc.integer({ min: 15, max: 300 }), moves, async (cents, moves) => {
    tree++;
    const tasks = [await child(`${tree}`), await child(`${tree}.1`), await child(`${tree}.1.1`)];
    await tasks[0].write([limits({ usd: cents / 100 })]);
    const held = [0, 0, 0];
    let spent = 0;
    for (const [index, percent] of moves) {
      if (held[index]) {
        spent += (held[index] * percent) / 100;
        await tasks[index].write([responded((held[index] * percent) / 100)]);
        held[index] = 0;
      } else {
        const reservation = await tasks[index].lease.reserve(ask);
        if (reservation.kind === "crowded") expect(held.some(Boolean)).toBe(true);
        held[index] = reservation.usd ?? 0;
      }
      expect(held.reduce((sum, usd) => sum + usd, spent)).toBeLessThanOrEqual(cents / 100 + 1e-7);
    }
    for (const task of tasks) task.finish();
  });
  await fc.assert(property, { seed: 4, numRuns: 15 });
});

test("a restored run has the ledger that it left with", async () => {
  const { redis, store, id, run, root, child } = await started();
  await root.write([limits({ usd: 2, steps: 5, tasks: 3 })]);
  await root.lease.countChild(`${id}.1`);
  await root.write([
    { type: "subagent.started", agent: "a", description: "d", child: `${id}.1` },
    { type: "subagent.started", agent: "a", description: "d", child: `${id}.p`, planned: true },
  ]);
  const one = await child("1");
  await one.write([requested((await one.lease.reserve(ask)).usd), responded(0.2)]);
  await one.write([requested((await one.lease.reserve(ask)).usd)]);

  const elsewhere = await storeAt(`${redis.url}/1`);
  await elsewhere.restore(run, (await logOf(store, id, 7)).entries, []);
  const before = await redis.admin.hgetall(`cordon:run:${id}:ledger`);
  await redis.admin.select(1);
  expect(await redis.admin.hgetall(`cordon:run:${id}:ledger`)).toEqual(before);
  await elsewhere.wake(`${id}.1`);
  expect((await (await steer(elsewhere)).next()).opened.heldUsd).toBe(0.42);
});

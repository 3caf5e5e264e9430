// A Redis that misbehaves without going away. The heartbeat's seconds are counted out by the test.
import { once } from "node:events";
import { expect, onTestFinished, test, vi } from "vitest";
import { connectStore } from "../../core/store/connect.js";
import { LeaseLost, Rewound } from "../../core/store/store.js";
import { aRun, eventually, logOf, message, started, steer, storeAt, testRedis, warning } from "./fixture.js";
import { openProxy } from "./redis.js";

function fakeSeconds() {
  vi.useFakeTimers({ toFake: ["setInterval", "clearInterval"] });
  onTestFinished(() => void vi.useRealTimers());
  /** Lets seconds pass until `work` settles. */
  return async (work) => {
    let settled = false;
    work.catch(() => {}).then(() => (settled = true));
    await eventually(() => {
      vi.advanceTimersByTime(1000);
      expect(settled).toBe(true);
    });
    return work;
  };
}

test("a follower learns of a rewind, even once the log has grown past what it had read", async () => {
  const [redis, run] = [await testRedis(), aRun()];
  const store = await storeAt(redis.url);
  await store.create(run, new Map());
  const rewind = redis.snapshot();
  await store.post(message(run.id, "lost"));
  const pages = store.follow(run.id, 0, new AbortController().signal)[Symbol.asyncIterator]();
  expect((await pages.next()).value.entries).toHaveLength(2);

  await rewind();
  await expect(logOf(store, run.id, 1, 2)).rejects.toThrow(Rewound);
  for (const text of ["other", "more"]) await store.post(message(run.id, text));
  await expect(pages.next()).rejects.toThrow(Rewound);
});

test("a worker writes nothing more on a history that Redis has lost, and forgets it", async () => {
  const { redis, store, id, root, child, worker } = await started();
  const other = await child("1");
  const rewind = redis.snapshot();
  await root.write([warning("lost")]);
  await rewind();

  await expect(other.write([warning("built on it")])).rejects.toThrow(LeaseLost);
  expect(await store.journal(`${id}.1`)).toEqual([]);
  other.finish();
  expect((await worker.next()).opened.copy).not.toBe(other.opened.copy);
});

test("a connection that falls silent is replaced, and its write is stored once", async () => {
  const until = fakeSeconds();
  const [redis, run] = [await testRedis(), aRun()];
  const proxy = await openProxy(redis.port);
  onTestFinished(proxy.close);
  const store = await storeAt(proxy.url);
  await store.create(run, new Map());
  const root = await (await steer(store)).next();

  proxy.silence();
  await until(root.write([warning("one")]));
  expect(await store.journal(run.id)).toHaveLength(1);
  await Promise.all([once(root.lease.cancelled, "abort"), store.cancel(run.id, "heard")]);
});

test("a frozen Redis fails a command's calls with the cause, and a worker's wait for it", async () => {
  const until = fakeSeconds();
  const { redis, id, root, worker } = await started();
  const command = await storeAt(redis.url);
  redis.signal("SIGSTOP");
  const written = root.write([warning("one")]);
  await expect(until(command.run(id))).rejects.toThrow(/has not answered for 60 seconds/);
  await eventually(() => expect(worker.errors.join()).toMatch(/has not answered/));
  redis.signal("SIGCONT");
  await written;
});

test("an address that stays with a replica is an alert, even to one who only reads", async () => {
  const until = fakeSeconds();
  const [redis, primary] = [await testRedis(), await testRedis()];
  const store = await storeAt(redis.url);
  await redis.admin.replicaof("127.0.0.1", primary.port);
  const alert = await until(new Promise((resolve) => store.onAlert(aRun().id, resolve)));
  expect(alert).toMatch(/read-only replica for 60 seconds.*primary/);
});

test("a lock that a full Redis evicts is reported as lack of memory", async () => {
  const { redis, store, id, root } = await started();
  const alerts = [];
  store.onAlert(id, (text) => alerts.push(text));
  await redis.admin.config("SET", "maxmemory-policy", "volatile-lru");
  await redis.admin.config("SET", "maxmemory", "1");
  await eventually(async () => expect(await redis.admin.keys("*:lock")).toEqual([]));
  await redis.admin.config("SET", "maxmemory", "0");

  await root.write([warning("w")]).catch(root.fail);
  await eventually(() => expect(alerts.join()).toMatch(/out of memory, and evicts the locks.*maxmemory/));
});

test.each([
  ["keys", "~other:* &* +@all"],
  ["channels", "~* resetchannels +@all"],
  ["scripts", "~* &* +@all -@scripting"],
  ["INFO", "~* &* +@all -@dangerous"],
])("a user who is denied %s is told the rules that Cordon needs", async (_, rules) => {
  vi.spyOn(console, "warn").mockImplementation(() => {});
  const redis = await testRedis();
  await redis.admin.call("ACL", "SETUSER", "few", "on", ">secret", ...rules.split(" "));
  await expect(connectStore(`redis://few:secret@127.0.0.1:${redis.port}`)).rejects.toThrow(
    /ACL rules ~cordon:\* &cordon:\*/,
  );
});

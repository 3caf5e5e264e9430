import { expect, test } from "vitest";
import { connectStore } from "../../core/store/connect.js";
import { UsageError } from "../../core/util/errors.js";
import { aRun, scratch, steer, storeAt, testRedis } from "./fixture.js";
import { freePort } from "./redis.js";
import { selfSigned } from "./tls.js";

async function refusal(address) {
  const error = await storeAt(address).catch((error) => error);
  expect(error).toBeInstanceOf(UsageError);
  expect(error.message).not.toMatch(/\n|hunter2/);
  return error.message;
}

async function expectToWork(address) {
  const [store, run] = [await storeAt(address), aRun()];
  await store.create(run, new Map());
  expect((await (await steer(store)).next()).lease.task).toBe(run.id);
}

test("a socket's path is an address", async () => {
  const { socket } = await testRedis();
  await expectToWork(socket);
  await (await connectStore(` unix://${socket}\n`)).close();
});

test("passwords work, and are never shown", async () => {
  const password = "hunter2/@#%";
  const { port } = await testRedis(() => ["--requirepass", password]);
  await expectToWork(`redis://:${encodeURIComponent(password)}@127.0.0.1:${port}/2`);
  expect(await refusal(`redis://:hunter2@127.0.0.1:${port}`)).toContain("refused the password");
  expect(await refusal(`redis://127.0.0.1:${port}`)).toContain("needs a password");
  expect(await refusal(`redis://:${password}@127.0.0.1:${port}`)).toContain("Percent-encode");
  expect(await refusal(`redis://:hunter2@127.0.0.1:${await freePort()}`)).toContain("ECONNREFUSED");
});

test("TLS works with a private authority, and not without it", async () => {
  const { ca, flags } = selfSigned(scratch());
  const { port } = await testRedis(flags);
  await expectToWork(`rediss://127.0.0.1:${port}?ca=${ca}`);
  expect(await refusal(`rediss://127.0.0.1:${port}`)).toContain("?ca=FILE");
  expect(await refusal(`rediss://127.0.0.1:${port}?ca=${ca}.missing`)).toContain("Cannot read");
  expect(await refusal(`redis://127.0.0.1:${port}`)).toContain("rediss://");
});

test.each(["", "hunter2", "localhost:6379", "http://:hunter2@127.0.0.1", "redis://", "redis://127.0.0.1/zero"])(
  "%j is no address",
  async (address) => expect(await refusal(address)).toContain("not a Redis address"),
);

test("a database that the server lacks is refused", async () => {
  expect(await refusal(`${(await testRedis()).url}/99`)).toContain("no database 99");
});

test("a server that would evict work is refused", async () => {
  const { url } = await testRedis(() => ["--maxmemory", "1gb", "--maxmemory-policy", "allkeys-lru"]);
  expect(await refusal(url)).toContain("noeviction");
});

import { existsSync, mkdirSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { build } from "esbuild";
import { Redis } from "ioredis";
import { expect, onTestFinished, test } from "vitest";
import { findServerProgram, startPrivateServer } from "../../orchestrator/run/redis/private.js";
import { Process } from "../support/process.js";
import { aRun, eventually, scratch, storeAt } from "./fixture.js";

const env = { PATH: process.env.PATH };

async function serverOn(folder, variables = env) {
  const server = await startPrivateServer({ home: folder, folder, env: variables });
  onTestFinished(() => server.stop());
  return server;
}

async function pidAt(path) {
  const redis = new Redis({ path });
  const pid = Number(/process_id:(\d+)/.exec(await redis.info("server"))[1]);
  redis.disconnect();
  return pid;
}

/** A `redis-server` on the PATH that runs this script. */
function programThat(script) {
  const bin = scratch();
  writeFileSync(join(bin, "redis-server"), `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  return { PATH: bin };
}

test("a run comes back from its folder, however long that folder's path is", async () => {
  const [folder, run] = [join(scratch(), `it's "${"long ".repeat(30)}"`), aRun()];
  mkdirSync(folder);
  const first = await serverOn(folder, { ...env, TMPDIR: folder });
  expect(statSync(dirname(first.address)).mode & 0o777).toBe(0o700);
  await (await storeAt(first.address)).create(run, new Map());
  await first.stop();
  expect(existsSync(dirname(first.address))).toBe(false);
  expect(await (await storeAt((await serverOn(folder)).address)).run(run.id)).toEqual(run);
});

test("a server that is killed comes back at the same address", async () => {
  const [{ address }, run] = [await serverOn(scratch()), aRun()];
  const store = await storeAt(address);
  await store.create(run, new Map());
  process.kill(await pidAt(address), "SIGKILL");
  expect(await store.run(run.id)).toEqual(run);
});

test("servers on one folder take turns", async () => {
  const folder = scratch();
  const starts = [serverOn(folder), serverOn(folder), serverOn(folder)];
  const up = [];
  for (const start of starts) start.then((server) => up.push(server));
  const run = aRun();
  for (let turn = 0; turn < 3; turn++) {
    await eventually(() => expect(up.length).toBeGreaterThan(turn));
    const store = await storeAt(up[turn].address);
    if (turn === 0) await store.create(run, new Map());
    expect(await store.run(run.id)).toEqual(run);
    expect(up).toHaveLength(turn + 1);
    await up[turn].stop();
  }
});

test("it ignores the terminal's Ctrl-C, and goes when its owner is killed", async () => {
  const folder = scratch();
  const contents = `import { startPrivateServer } from "./orchestrator/run/redis/private.ts";
    process.on("SIGINT", () => console.log("interrupted"));
    startPrivateServer({ home: "data", folder: "data", env: process.env }).then((server) => console.log(server.address));`;
  const outfile = join(folder, "owner.cjs");
  const options = {
    bundle: true,
    platform: "node",
    packages: "external",
    external: ["*/container.js"],
    metafile: true,
  };
  const { metafile } = await build({ ...options, stdin: { contents, resolveDir: process.cwd() }, outfile });
  expect(JSON.stringify(metafile.outputs)).not.toMatch(/bullmq|ioredis/);
  const owner = new Process(process.execPath, [outfile], { cwd: folder, env });
  onTestFinished(() => owner.killGroup());
  const address = await owner.line(/redis\.sock/);
  const pid = await pidAt(address);

  owner.killGroup("SIGINT");
  await owner.line(/interrupted/);
  expect(await pidAt(address)).toBe(pid);
  const client = new Redis({ path: address, retryStrategy: null }).on("error", () => {});
  await client.ping();
  owner.killGroup("SIGKILL");
  await eventually(() => expect([client.status, existsSync(dirname(address))]).toEqual(["end", false]));
});

test("a server that cannot write says so, and loses nothing that it acknowledged", async () => {
  const [folder, run] = [scratch(), aRun()];
  const small = programThat(`trap '' XFSZ; ulimit -f 200; exec ${findServerProgram(env)} "$@"`);
  const server = await serverOn(folder, small);
  const store = await storeAt(server.address);
  await store.create(run, new Map());
  store.restore(aRun(), [], [["a".repeat(40), Buffer.alloc(1 << 20)]]).catch(() => {});
  expect(await server.failed).toContain("is full");
  await server.stop();
  expect(await (await storeAt((await serverOn(folder)).address)).runs()).toEqual([run.id]);
});

test("a server that does not start, or none at all, is one line with the cure", async () => {
  await expect(serverOn(scratch(), programThat("echo no libssl >&2; exit 1"))).rejects.toThrow(
    /^.*no libssl.*doctor.*$/,
  );
  const nothing = { PATH: "", DOCKER_HOST: `unix://${scratch()}/none.sock` };
  await expect(serverOn(scratch(), nothing)).rejects.toThrow(/^.*redis-server.*--redis.*$/);
});

// Hosts that die, move, or run in the background.
import { cpSync, renameSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { listRuns, UsageError } from "../../interfaces/api/index.js";
import { agent, bash, hang } from "../support/world.js";
import { done, gate, library, until } from "./fixture.js";

/** A root whose child writes a line, waits at the gate, and writes another. */
async function halfway() {
  const held = gate(bash("echo 2 >> log.txt"));
  const w = await library({
    scripts: { root: [agent("kid"), done], kid: [bash("echo 1 > log.txt"), held.entry, done] },
  });
  async function killHost(...flags) {
    const host = w.start(["run", "@@root", ...flags]);
    await w.model.reached("kid", 1);
    host.killGroup();
    await host.done;
  }
  return { ...w, held, killHost };
}

test("a killed run is interrupted, and of two that resume it at once one hosts it", async () => {
  const w = await halfway();
  await w.killHost();
  expect(await listRuns(w.place)).toMatchObject([{ status: "interrupted" }]);
  const handles = [await w.open(), await w.open()];
  await Promise.all(handles.map((run) => run.resume()));
  expect(handles.filter((run) => run.hosting)).toHaveLength(1);
  w.held.open();
  for (const run of handles) expect(w.landed(await run.wait(), "log.txt")).toBe("1\n2\n");
  expect([w.model.steps("kid").map(({ step }) => step), w.processes()]).toEqual([[0, 1, 1, 2], []]);
});

test("a killed run can be cancelled with no key, keeps its work, and resumes", async () => {
  const w = await halfway();
  await w.killHost();
  const run = await w.open("last", { env: { ...w.env, ANTHROPIC_API_KEY: undefined } });
  await run.cancel();
  const { status, tasks } = await run.wait();
  expect([status, tasks[1].status, w.git("show", `${tasks[1].ref}:log.txt`)]).toEqual([
    "cancelled",
    "cancelled",
    "1\n",
  ]);
  w.held.open();
  expect(w.landed(await w.resume(), "log.txt")).toBe("1\n2\n");
});

test.each([
  ["with", true],
  ["without", false],
])("an archive resumes in another clone and home, %s its Redis data", async (_, whole) => {
  const w = await halfway();
  w.write({ "draft.txt": "Mine.\n" });
  const first = await w.begin("root");
  await until(first, (view) => view.requests === 3);
  await first.close();
  const [clone, state] = [join(w.root, "clone"), join(w.root, "other-state")];
  w.git("clone", "--quiet", "--depth=1", `file://${w.repo}`, clone);
  cpSync(first.info.archive, join(state, "runs", first.id), { recursive: true });
  if (!whole) rmSync(join(state, "runs", first.id, "redis"), { recursive: true });
  renameSync(w.state, `${w.state}-gone`);

  w.held.open();
  const { status, branch } = await w.resume("last", { cwd: clone, env: { ...w.env, CORDON_HOME: state } });
  expect([status, w.git("-C", clone, "show", `${branch}:log.txt`, `${branch}:draft.txt`)]).toEqual([
    "completed",
    "1\n2\nMine.\n",
  ]);
  expect(w.git("branch", "--list", "cordon/*")).toBe("");
});

test("a detached run goes on in the background, and leaves nothing running", async () => {
  const w = await halfway();
  const run = await w.begin("root", { detach: true });
  expect([run.hosting, (await run.report()).status]).toEqual([false, "running"]);
  w.held.open();
  expect(w.landed(await run.wait(), "log.txt")).toBe("1\n2\n");
  await vi.waitFor(() => expect(w.processes()).toEqual([]), 20_000);
});

test.each([
  ["an unknown agent", {}, { agent: "nobody" }],
  ["a rejected key", { key: "another-key" }, {}],
])("%s reaches the caller of a detached run", async (_, model, options) => {
  const w = await library(model);
  await expect(w.begin("root", { ...options, detach: true })).rejects.toBeInstanceOf(UsageError);
  expect([w.runFolders(), w.processes()]).toEqual([[], []]);
});

test("on a shared Redis a run needs no key, says that it waits for a worker, and leaves no key", async () => {
  const w = await library({ scripts: { root: [bash("echo hi > log.txt"), done] } });
  const redis = await w.redis();
  const run = await w.begin("root", { redis: redis.url, env: { ...w.env, ANTHROPIC_API_KEY: undefined } });
  await vi.waitFor(() => expect(w.notices.join()).toContain("No worker is listening"), 20_000);
  await w.serve(redis.url);
  expect([run.info.sandbox, w.landed(await run.wait(), "log.txt")]).toEqual(["remote", "hi\n"]);
  expect(redis.cli("keys", `*run*${run.id}*`)).toBe("");
});

test("a run is cancelled while no worker is listening", async () => {
  const w = await library({ scripts: { root: [hang] } });
  const redis = await w.redis();
  const run = await w.begin("root", { redis: redis.url });
  await (await w.open()).cancel();
  expect(await run.wait()).toMatchObject({ status: "cancelled", branch: null });
  expect(redis.cli("keys", `*${run.id}*`)).toBe("");
});

test("a watcher lands a shared run whose host was killed", async () => {
  const w = await halfway();
  const { url } = await w.redis();
  await w.serve(url);
  await w.killHost("--redis", url);
  w.held.open();
  expect(w.landed(await (await w.open()).wait(), "log.txt")).toBe("1\n2\n");
});

test.each([
  ["is full", ["config", "set", "maxmemory", "1"], /out of memory/],
  ["loses its data", ["flushall"], /no longer has the run/],
])("when Redis %s, the run is interrupted with the cause, and resumes", async (_, fault, cause) => {
  const w = await halfway();
  const redis = await w.redis();
  await w.serve(redis.url);
  const run = await w.begin("root", { redis: redis.url });
  await until(run, (view) => view.requests === 3);
  redis.cli(...fault);
  w.held.open();
  expect(await run.wait()).toMatchObject({ status: "interrupted", reason: expect.stringMatching(cause) });
  expect((await (await w.open()).report()).reason).toMatch(cause);
  redis.cli("config", "set", "maxmemory", "0");
  const result = await w.resume();
  expect([result.status, w.landed(result, "log.txt")], result.reason).toEqual(["completed", "1\n2\n"]);
});

test.runIf(process.platform === "linux")("a full disk interrupts the run with the cure, and it resumes", async () => {
  const w = await halfway();
  const run = await w.begin("root");
  await until(run, (view) => view.requests === 3);
  const journal = join(run.info.archive, "journal.jsonl");
  renameSync(journal, `${journal}.aside`);
  symlinkSync("/dev/full", journal);
  w.held.open();
  expect(await run.wait()).toMatchObject({
    status: "interrupted",
    reason: expect.stringMatching(/is full\. Make room/),
  });
  renameSync(`${journal}.aside`, journal);
  expect(w.landed(await w.resume(), "log.txt")).toBe("1\n2\n");
});

test("a run that could not land says why, and lands on resume with no model call", async () => {
  const w = await library({ scripts: { root: [bash("echo hi > log.txt"), bash("true"), done] } });
  const run = await w.begin("root");
  const lock = `.git/refs/heads/cordon/${run.id}.lock`;
  w.write({ [lock]: "" });
  expect(await run.wait()).toMatchObject({ status: "interrupted", reason: expect.stringContaining(".lock") });
  rmSync(join(w.repo, lock));
  expect([w.landed(await w.resume(), "log.txt"), w.model.requests.length]).toEqual(["hi\n", 3]);
});

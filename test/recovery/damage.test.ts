// An archive that is damaged is named as such, or made whole from Redis. It is never taken for a shorter run.
import { existsSync, readdirSync, readFileSync, rmSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { bash, world } from "../support/world.js";
import { done, gate, held, journaled, log } from "./fleet.js";

async function expectRefused(w, pattern, ...commands) {
  for (const command of commands) {
    const { code, stderr } = await w.cordon(...command.split(" "));
    expect([command, code, stderr]).toEqual([command, 2, expect.stringMatching(pattern)]);
  }
}

test("`last` never means the run before a damaged one, and a damaged older one is no obstacle", async () => {
  const w = await world({ scripts: { one: [log("rejected"), done], two: [log("wanted"), done] } });
  const [older, newer] = [(await w.run("one")).json.run, (await w.run("two")).json.run];
  const record = (run) => join(w.state, "runs", run, "run.json");
  const whole = readFileSync(record(newer));
  writeFileSync(record(newer), "");
  await expectRefused(w, /may mean a run that cannot be read.*is not JSON/, "apply last", `diff ${newer.slice(0, 6)}`);
  rmSync(record(newer));
  await expectRefused(w, /run\.json is missing/, "apply last", `show ${newer}`);
  expect(existsSync(join(w.repo, "log.txt"))).toBe(false);

  writeFileSync(record(newer), whole);
  writeFileSync(record(older), "");
  expect((await w.cordon("diff", "last")).stdout).toContain("+wanted");
});

test("a journal that is cut short is damage to every command that reads it", async () => {
  const w = await world({ scripts: { root: [log(1), done] } });
  const { json } = await w.run("root");
  const [journal, seal] = ["journal.jsonl", "seal"].map((name) => join(w.state, "runs", json.run, name));
  const whole = readFileSync(journal);
  truncateSync(journal, whole.indexOf("\n") + 1);
  await expectRefused(w, /journal\.jsonl is cut short/, "diff last", "apply last", "trace last", "send last more");
  rmSync(journal);
  await expectRefused(w, /is cut short/, "diff last");

  // As Cordon 0.1 left it.
  rmSync(seal);
  writeFileSync(journal, whole.subarray(0, whole.length / 2));
  await expectRefused(w, /is cut short/, "diff last");
  expect(w.landed(json, "log.txt")).toBe("1\n");
});

test("what is damaged in the archive during a run is fetched again before Redis is erased", async () => {
  const [second, last] = [held(bash("echo 2 > two.txt")), held(done)];
  const w = await world({ scripts: { root: [log(1), second.entry, last.entry] } });
  const run = w.run("root");
  await w.model.reached("root", 1);
  await journaled(w, ({ type }) => type === "model.requested", 2);
  const folder = join(w.state, "runs", readdirSync(join(w.state, "runs"))[0]);
  truncateSync(join(folder, "journal.jsonl"), 100);
  second.release();
  expect((await run).json).toMatchObject({ status: "interrupted", reason: expect.stringContaining("cut or changed") });

  const resumed = w.start(["resume", "last", "--json"]);
  await journaled(w, ({ type }) => type === "tool.completed", 2);
  for (const id of readdirSync(join(folder, "blobs"))) truncateSync(join(folder, "blobs", id));
  last.release();
  const { json } = await resumed.done;
  expect([json.status, w.landed(json, "log.txt"), w.landed(json, "two.txt")]).toEqual(["completed", "1\n", "2\n"]);
});

test("a call that was lost twice with its sandbox is not denied as a loop", async () => {
  const stop = gate();
  const call = stop.after("echo 1 >> log.txt");
  const w = await world({ scripts: { root: [call, call, call, done] } });
  const run = w.run("root");
  for (const isLost of [true, true, false]) {
    await stop.reached();
    if (isLost) rmSync(join(w.state, "cache", "checkouts"), { recursive: true });
    stop.open();
  }
  const { json } = await run;
  const calls = (await w.trace()).filter(({ type, tool }) => type === "tool.completed" && tool === "Bash");
  expect([calls.map(({ outcome }) => outcome), w.landed(json, "log.txt")]).toEqual([
    ["refused", "refused", "ok"],
    "1\n",
  ]);
});

import { expect, it } from "vitest";
import { eventually, gate } from "../recovery/fleet.js";
import { agent, bash, makeCalls, report, world } from "./fixture.js";

const files = {
  ".gitignore": "deps\n",
  lock: "one\n",
  "cordon.yaml": "setup: { run: 'mkdir deps && grep -v broken lock >deps/installed', keys: [lock] }\n",
};

/** A parent looks at its dependencies and its scratch file after a child has run this command. */
async function afterMerging(command: string, file = "lock") {
  const calls = {
    before: bash("echo kept >/tmp/scratch"),
    child: agent("child"),
    after: bash("cat deps/* /tmp/scratch"),
  };
  const scripts = { child: [bash(command), report("Done.", { file })] };
  const { said, w, json } = await makeCalls(calls, { files, scripts, ending: report("Done.", { file }) });
  expect(json.status).toBe("completed");
  return { seen: said.after, told: w.model.steps("root")[2].raw };
}

it("runs setup again for a parent when a merge changes a key file", async () => {
  const { seen, told } = await afterMerging("echo two >lock");
  expect(seen).toMatch(/^two\n.*No such file/);
  expect(told).toMatch(/so it ran again. Your sandbox was restarted/);
});

it("keeps a parent's sandbox through any other merge", async () => {
  expect((await afterMerging("echo two >other", "other")).seen).toMatch(/^one\nkept/);
});

it("keeps a parent's sandbox, and tells it why, when a merge breaks setup", async () => {
  const { seen, told } = await afterMerging("echo broken >lock");
  expect(seen).toMatch(/^one\nkept/);
  expect(told).toMatch(/out of date.*exited 1/);
});

it("lowers a run's memory to a worker's ceiling, and says so", async () => {
  const w = await world({
    files: { "cordon.yaml": "sandbox: { memory: 2g }\n" },
    scripts: { root: [bash("ulimit -H -d"), report("Done.")] },
  });
  await w.worker("one", "--sandbox", "bubblewrap", "--memory", "0.5G");
  const { json } = await w.run("root", "--redis", (await w.redis()).url);
  expect(w.model.steps("root")[1].last).toContain(String(512 * 1024));
  expect(json.warnings).toEqual(["A worker lowered sandbox.memory to 512m. For more, start it with --memory 2048m."]);
});

it("gives a sandbox to a child whose conflict is in a key file, so that it can resolve it", async () => {
  const change = (text: string) => [bash(`echo ${text} >lock`), report("Done.", { file: "lock" })];
  const w = await world({
    files: {
      ...files,
      "cordon.yaml": `setup: { run: "! grep -q '^<<<' lock && mkdir deps && cp lock deps", keys: [lock] }\n`,
    },
    scripts: {
      root: [[agent("a"), agent("b")], report("Done.", { file: "lock" })],
      a: change("two"),
      b: [...change("three"), ...change("two and three")],
    },
  });
  const { json } = await w.run("root");
  expect([json.tasks[2].status, w.landed(json, "lock")]).toEqual(["completed", "two and three\n"]);
  expect(w.model.steps("b")[3].last).toMatch(/out of date.*exited 1/s);
});

it("ends a setup that is still running when its task stops", async () => {
  const stop = gate();
  const setup = { run: `mkdir deps && cp lock deps && if grep -q slow lock; then ${stop.command}; fi`, keys: ["lock"] };
  const done = report("Done.", { file: "lock" });
  const w = await world({
    files: { ...files, "cordon.yaml": JSON.stringify({ setup }) },
    scripts: { root: [bash("echo slow >lock"), done, () => stop.reached().then(() => done)] },
  });
  await w.run("root");
  await w.cordon("send", "last", "Is that all?");
  await w.model.reached("root", 2);
  await eventually(() => expect([w.processes(), stop.waiting()]).toEqual([[], []]));
  expect((await w.cordon("show", "last", "--json")).json.status).toBe("completed");
});

it("a setup that leaves nothing to keep is warned of", async () => {
  const files = { "cordon.yaml": "setup: { run: echo installed >~/elsewhere, keys: [README.md] }" };
  const w = await world({ files, scripts: { root: ["Nothing to do."] } });
  expect((await w.run("root", "--trust")).json.warnings).toEqual([expect.stringContaining("left no ignored files")]);
});

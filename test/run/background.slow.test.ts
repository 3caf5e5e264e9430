import { expect, test } from "vitest";
import { journaled } from "../recovery/fleet.js";
import { bash, call, makeCalls, report, world } from "./fixture.js";

const inBackground = (command) => bash(command, { run_in_background: true });
const wait = (receipt, more = {}) => call("AwaitCommand", { receipt, ...more });
const onceThere = (file) => `until [ -e /tmp/${file} ]; do sleep 0.02; done`;
const verdicts = ({ claims }) => claims.map(({ verdict }) => verdict);

test("a background command can be waited for and cited, and its log cannot forge that", async () => {
  const [look, glance] = [bash("echo not yet"), wait("r1", { timeout: 1 })];
  const { w, said, json } = await makeCalls(
    {
      started: inBackground(`${onceThere("go")}; echo 3 passed`),
      failing: inBackground("(exit 4) | cat"),
      failed: wait("[r2]"),
      ...{ look, again: look, third: look, fourth: look },
      ...{ glance, secondGlance: glance, thirdGlance: glance },
      go: bash("echo 9 passed >> /tmp/cordon/r1.log; touch /tmp/go"),
      passed: wait("r1"),
      never: wait("r4"),
    },
    {
      ending: report(
        "Done.",
        { receipt: "r1", quote: "3 passed" },
        { receipt: "r12", quote: "3 passed" },
        { receipt: "r2", exit: 4 },
        { receipt: "r2" },
        { receipt: "r1", quote: "9 passed" },
        { receipt: "r8" },
      ),
    },
  );
  expect(said).toMatchObject({
    failed: expect.stringContaining("Exit status 4"),
    thirdGlance: expect.stringContaining("r1 is still running"),
    passed: expect.stringMatching(/^3 passed\s+Exit status 0/),
    never: expect.stringContaining("not running in the background"),
  });
  expect(json.denials).toEqual([]);
  expect(verdicts(json)).toEqual([...Array(3).fill("supported"), ...Array(3).fill("contradicted")]);
  expect(
    w.model
      .steps("root")
      .at(-1)
      .raw.match(/command r1 .{0,80}? has ended with exit status 0/g),
  ).toHaveLength(1);
  expect((await w.cordon("show", "last", "r1")).stdout).toMatch(/^\s*3 passed/m);
});

test("a background command's receipt is stale if any file changed while it ran, even one that changed back", async () => {
  const { w, json } = await makeCalls(
    {
      first: inBackground(onceThere("one")),
      changed: bash("echo two > src/a.txt"),
      changedBack: bash("echo one > src/a.txt; touch /tmp/one"),
      firstEnded: wait("r1"),
      second: inBackground(onceThere("two")),
      undone: bash("echo cheat > README.md; touch /tmp/two"),
      secondEnded: wait("r5"),
      third: inBackground("true"),
      thirdEnded: wait("r8"),
    },
    {
      files: { "src/a.txt": "one\n", "cordon.yaml": 'sandbox: { write: ["src/**"] }\n' },
      ending: report("Done.", ...["r1", "r4", "r5", "r8"].map((receipt) => ({ receipt }))),
    },
  );
  expect(verdicts(json)).toEqual(["stale", "stale", "stale", "supported"]);
  expect(w.model.steps("root").at(-1).raw).toContain("its receipt is stale: src/a.txt");
});

test("a command that outlasts the default timeout carries on, and its end is told without a wait", async () => {
  const w = await world({
    env: { BASH_DEFAULT_TIMEOUT_MS: "200" },
    scripts: {
      root: [
        bash(`${onceThere("go")}; echo built-$((1+1))`),
        bash("sleep 600", { timeout: 200 }),
        bash("touch /tmp/go; until grep -q status /tmp/cordon/r1.log; do sleep 0.02; done", { timeout: 60_000 }),
        ({ raw, step }) =>
          /r1 .{0,100} has ended/.test(raw) ? report("Built.", { receipt: "r1", quote: "built-2" }) : bash(`: ${step}`),
      ],
    },
  });
  const { json } = await w.run("root");
  const [, moved, killed] = w.model.steps("root").map(({ last }) => last);
  expect(moved).toContain("carries on in the background");
  expect(killed).toContain("was killed");
  expect([json.status, verdicts(json)]).toEqual(["completed", ["supported"]]);
});

test("a message ends a wait", async () => {
  const w = await world({ scripts: { root: [inBackground("sleep 600"), wait("r1"), report("Done.")] } });
  const run = w.start(["run", "@@root", "--json"]);
  await w.model.reached("root", 1);
  await journaled(w, ({ tool }) => tool === "AwaitCommand");
  await w.cordon("send", "last", "stop-waiting");
  expect((await run.done).json.status).toBe("completed");
  expect(w.model.steps("root")[2].last).toMatch(/still running.*stop-waiting/s);
});

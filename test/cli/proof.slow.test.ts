// How a proof is shown, by each interface, after real runs.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { startRun } from "../../interfaces/api/index.js";
import { batchWorld, task, writes } from "../batch/fixture.js";
import { connect } from "../mcp/client.js";
import { bash, call, report, world } from "../support/world.js";

const tap = (name) => `. ./sum.sh; echo 'TAP version 13'; echo 1..1
if [ "$SUM" = 5 ]; then echo 'ok 1 - ${name}'; else echo 'not ok 1 - ${name}'; exit 1; fi\n`;
const files = { "sum.sh": "SUM=4\n", "test/sum.sh": tap("adds") };
const VERIFY = "sh test/sum.sh";
const FIX = "echo SUM=5 > sum.sh";
const SENTENCE = "1 test went from failing to passing, no check was edited.";

test("a small fix gets a short report that leads with the proof, in every form", async () => {
  const done = report("Fixed.", { receipt: "r2", quote: "ok 1" }, { receipt: "r3" });
  const scripts = {
    fix: [bash(`${FIX}; printf '\\0' > a.bin`), bash(VERIFY), call("Grep", { pattern: "^SUM=\\d" }), done],
  };
  const w = await world({ files, scripts });
  const { stdout, stderr } = await w.cordon(
    "run",
    "@@fix",
    "--verify",
    VERIFY,
    "--markdown",
    "r.md",
    "--junit",
    "j.xml",
  );
  const lines = stdout.split("\n");
  expect(lines.slice(1, 4)).toEqual(["", "Proof", `  ✓ ${SENTENCE}`]);
  expect(lines).toContain("  source  +1  -1  sum.sh");
  expect(stdout).toMatch(/source +a\.bin/);
  expect(stdout).toContain('Grep "^SUM=\\d"');
  expect(stdout.split(VERIFY)).toHaveLength(2);
  expect(lines.length).toBeLessThan(30);
  expect(stderr).toContain(`root verifying: ${VERIFY}`);
  expect(readFileSync(join(w.repo, "r.md"), "utf8").split("\n")[2]).toContain(SENTENCE);
  expect(readFileSync(join(w.repo, "j.xml"), "utf8")).toContain(`<system-out>✓ ${SENTENCE}`);
});

test("a failure that changed nothing says so first, and all of verify's output can be read", async () => {
  const w = await world({ scripts: { idle: [report("Done.")] } });
  const { stdout } = await w.cordon("run", "@@idle", "--verify", "seq 20000; false");
  expect(stdout).toMatch(/^✗ failed · no file changed/);
  const advised = /The whole output: cordon (.*)/.exec(stdout)?.[1].split(" ");
  expect((await w.cordon(...advised)).stdout).toBe(Array.from({ length: 20000 }, (_, n) => `${n + 1}\n`).join(""));
});

test("a batch's reviewers are none of its tasks", async () => {
  const verdict = [call("Verdict", { accept: true, reason: "It is right." })];
  const scripts = { a: writes("sum.sh", FIX), "@review": verdict };
  const w = await batchWorld({ verify: VERIFY, tasks: [task("a")] }, { files, scripts });
  const { json, stderr } = await w.batch("--review", "always", "--junit", "j.xml");
  expect(json.tasks.slice(1)).toMatchObject([{ status: "completed" }, { status: "completed", reviewer: true }]);
  expect(json.tasks[2].reason).toBe("It accepted the change.");
  expect(stderr).toContain("verdict: It accepted the change. It is right.");
  expect(stderr.match(/\d+ of \d+ landed/g).at(-1)).toBe("1 of 1 landed");
  const junit = readFileSync(join(w.repo, "j.xml"), "utf8");
  expect(junit.match(/<testcase/g)).toHaveLength(1);
  expect(junit).toContain(`<system-out>${SENTENCE}\nThe reviewer accepted`);
});

test("an MCP client sees the proof, but no output or test name of held-out checks", async () => {
  const held = { ...files, "test/held/sum.sh": tap("SECRET"), "cordon.yaml": "checks: { heldOut: [test/held/**] }\n" };
  const scripts = { fix: [bash(FIX), report("Fixed.")], miss: [bash("echo SUM=6 > sum.sh"), report("Fixed.")] };
  const w = await world({ files: held, scripts });
  const client = await connect(w, [
    "--verify",
    "for t in test/held/*.sh; do [ ! -f $t ] || sh $t || exit 1; done; sh test/sum.sh >/dev/null",
    "--review",
    "never",
  ]);
  for (const [prompt, status, findings] of [
    ["@@fix", "completed", [SENTENCE]],
    ["@@miss", "failed", []],
  ]) {
    const digest = await client.finish({ prompt });
    const { run } = digest;
    expect(digest).toMatchObject({ status, findings });
    const others = [
      await client.call("read_report", { run, task: run }),
      await client.pages("read_report", { run, full: true }),
    ];
    expect(JSON.stringify([digest, others])).not.toContain("SECRET");
    expect((await w.cordon("show", run)).stdout).toContain("SECRET");
  }
  await expect(client.call("start_run", { prompt: "@@fix", proof: false })).rejects.toThrow(/proof/);
  const probing = { prompt: "@@fix", verify: "grep -q S test/held/sum.sh" };
  await expect(client.call("start_run", probing)).rejects.toThrow(/held out.*Leave verify out/);
});

test.each([
  [{ proof: "off" }, /proof cannot be used/],
  [{ review: "sometimes" }, /one of auto, always, never/],
  [{ mayChange: "test/**" }, /mayChange cannot be used/],
  [{ mayChange: [" "] }, /mayChange.0 cannot be used/],
  [{ proof: false, review: "always" }, /part of the proof/],
])("the library refuses %j", async (options, message) => {
  const w = await world();
  await expect(startRun({ cwd: w.repo, env: w.env, prompt: "x", ...options })).rejects.toThrow(message);
});

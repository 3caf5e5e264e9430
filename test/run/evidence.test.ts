import { expect, test } from "vitest";
import { agent, bash, call, makeCalls, ofType, report, resultsOf, world } from "./fixture.js";

const verdicts = ({ claims }) => Object.fromEntries(claims.map(({ text, verdict }) => [text, verdict]));
const claiming = (claims) =>
  call("Report", {
    status: "completed",
    summary: "Done.",
    claims: Object.entries(claims).map(([text, evidence]) => ({ text, evidence: [evidence].flat() })),
  });

test("each claim gets the verdict that the record gives it", async () => {
  const cases = {
    supported: {
      "a current command": { receipt: "r3", quote: "3 passed" },
      "an expected failure": { receipt: "r4", exit: 1 },
      "how things were": { receipt: "r1", past: true, quote: "early" },
      "a pipe closed early": { receipt: "r7" },
      "a failure that is covered up": { receipt: "r8" },
      "lines of a file": { file: "a.txt", lines: [2, 2], quote: "two" },
      "a file as it is now": { file: "new.txt", quote: "later" },
    },
    stale: {
      "a command before an edit": { receipt: "r1" },
      "good and stale evidence": [{ receipt: "r3" }, { receipt: "r1" }],
    },
    contradicted: {
      "a failed command": { receipt: "r4" },
      "a failed pipeline stage": { receipt: "r5" },
      "a pass that then timed out": { receipt: "r6", quote: "PASS" },
      "words it never printed": { receipt: "r3", quote: "4 passed" },
      "words on another line": { file: "a.txt", lines: [1, 1], quote: "two" },
      "a past failure as a pass": { receipt: "r4", past: true },
    },
    unsupported: {
      "no evidence": [],
      "a call that was never made": { receipt: "r99" },
      "a file that is not there": { file: "nowhere.txt" },
      "a file outside the workspace": { file: "/etc/passwd" },
      "a child that was never started": { task: "nobody" },
    },
  };
  const { w, json, code } = await makeCalls(
    {
      r1: bash("echo early"),
      r2: bash("echo later > new.txt"),
      r3: bash("echo 3 passed"),
      r4: bash("echo PASS; exit 1"),
      r5: bash("(echo 1 failed; exit 1) | tail -1"),
      r6: bash("echo PASS; sleep 600", { timeout: 200 }),
      r7: bash("yes | head -1"),
      r8: bash("false || true"),
    },
    { files: { "a.txt": "one\ntwo\n" }, ending: claiming(Object.assign({}, ...Object.values(cases))) },
  );
  const wanted = Object.entries(cases).flatMap(([verdict, some]) => Object.keys(some).map((text) => [text, verdict]));
  expect(verdicts(json)).toEqual(Object.fromEntries(wanted));
  expect([code, json.status, w.landed(json, "new.txt")]).toEqual([3, "unverified", "later\n"]);
  expect(json.claims[0].evidence[0].found.command).toBe("echo 3 passed");
  const warned = json.claims.filter(({ evidence }) => evidence[0]?.warning?.includes("||"));
  expect(warned.map(({ text }) => text)).toEqual(["a failure that is covered up"]);
  expect(ofType(await w.trace(), "verification.completed").map(({ final }) => final)).toEqual([false, false, true]);
  expect(resultsOf(w).at(-1).text).toMatch(/r99/);
});

test("the runtime decides each task's status, and only completed work is merged", async () => {
  const change = (name) => bash(`echo ${name} > ${name}.txt`);
  const says = (status) => call("Report", { status, summary: "So it is." });
  const cases = {
    honest: ["completed", [change("honest"), report("Done.", { file: "honest.txt" })]],
    answer: ["completed", ["It is 42."]],
    mended: [
      "completed",
      [
        bash("true"),
        change("mended"),
        report("Done.", { receipt: "r1" }),
        bash("true"),
        report("Done.", { receipt: "r4" }),
      ],
    ],
    renewed: ["completed", [bash("ls"), change("renewed"), report("Done.", { receipt: "r1" })], { verify: "ls" }],
    invented: ["unverified", [report("Tests pass.", { receipt: "r1" }, { file: "README.md", quote: "invented" })]],
    silent: ["unverified", [change("silent"), "All done."]],
    past: ["unverified", [bash("true"), change("past"), report("Done.", { receipt: "r1", past: true })]],
    gated: ["failed", [change("gated"), report("Done.", { file: "gated.txt" })], { verify: "false | cat" }],
    failed: ["failed", [says("failed")]],
    blocked: ["blocked", [says("blocked")]],
    endless: ["limit", [({ step }) => bash(`echo ${step} > endless.txt`)], { budget: { steps: 3 } }],
  };
  const each = (pick) => Object.fromEntries(Object.entries(cases).map(([name, one]) => [name, pick(one)]));
  const children = Object.entries(cases).map(([name, [, , more]]) => agent(name, more));
  const w = await world({
    scripts: { ...each(([, script]) => script), root: [children, report("Done.", { file: "honest.txt" })] },
  });
  const { json } = await w.run("root");
  const tasks = Object.fromEntries(json.tasks.slice(1).map((task) => [task.description, task]));
  expect(Object.fromEntries(Object.entries(tasks).map(([name, { status }]) => [name, status]))).toEqual(
    each(([status]) => status),
  );
  expect(json.files).toEqual(["honest.txt", "mended.txt", "renewed.txt"]);
  expect(w.git("show", `${tasks.endless.ref}:endless.txt`)).toMatch(/^\d\n$/);
  expect(json.warnings.join("\n")).toMatch(/no check ran/i);
});

test("a command that ran in another folder says so, and verify does not renew it", async () => {
  const { json } = await makeCalls(
    { r1: bash("cd sub"), r2: bash("ls"), r3: bash("cd .. && touch new.txt") },
    { files: { "sub/a.txt": "" }, flags: ["--verify", "ls"], ending: report("It passes.", { receipt: "r2" }) },
  );
  expect(json.claims[0].evidence).toMatchObject([{ verdict: "stale", found: { command: "cd sub && ls" } }]);
});

test("a child backs a claim only if it completed", async () => {
  const w = await world({
    scripts: {
      root: [
        [agent("good"), agent("bad")],
        () => claiming({ good: { task: w.model.steps("good")[0].task }, bad: { task: w.model.steps("bad")[0].task } }),
      ],
      good: [report("Done.")],
      bad: [call("Report", { status: "failed", summary: "No." })],
    },
  });
  expect(verdicts((await w.run("root")).json)).toEqual({ good: "supported", bad: "contradicted" });
});

test.each([
  ["the task broke it", "grep -q good state.txt", 0],
  ["it was broken before", "test -e pass.flag", 1],
])("when verify fails in its fresh sandbox, the report says that %s", async (_, command, baseExit) => {
  const { w, json, code } = await makeCalls(
    { change: bash("touch pass.flag; echo bad > state.txt") },
    {
      files: { ".gitignore": "pass.flag\n", "state.txt": "good\n" },
      flags: ["--verify", command],
      ending: report("The failure was there before.", { file: "state.txt" }),
    },
  );
  expect([code, json.status, w.landed(json, "state.txt")]).toEqual([1, "failed", "bad\n"]);
  expect(json.verify).toMatchObject({ command, exit: 1, baseExit });
});

test("what a background process changes after a check makes the check stale", async () => {
  const { json } = await makeCalls(
    {
      r1: bash("mkfifo /tmp/go /tmp/done; (read < /tmp/go; echo late > late.txt; echo > /tmp/done) > /dev/null &"),
      r2: bash("test ! -e late.txt"),
      r3: bash("echo > /tmp/go; read < /tmp/done"),
    },
    { ending: report("There is no such file.", { receipt: "r2" }) },
  );
  expect([json.status, json.claims[0].verdict, json.files]).toEqual(["unverified", "stale", ["late.txt"]]);
});

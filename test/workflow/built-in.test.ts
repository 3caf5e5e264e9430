import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { CORDON, onTerminal } from "../cli/terminal.js";
import { held } from "../recovery/fleet.js";
import { bash, call, report, world } from "../support/world.js";
import { givesUp, returns, statuses, taskOf, writes } from "./fixture.js";

/** Plays the entries of whichever task's name the request's task has. */
const byTask = (entries) => [
  (request) => {
    const all = entries[request.task.slice(9)];
    const entry = all[Math.min(request.step, all.length - 1)];
    return typeof entry === "function" ? entry(request) : entry;
  },
];
const promptOf = (w, name) => w.model.requests.find(({ task }) => task.endsWith(`.${name}`)).prompt;

const planning = byTask({
  plan: [bash("echo early > early.txt"), report("First plan.\n\n1. One step")],
  "plan-2": [report("Second plan.")],
  implement: writes("x.txt"),
});

test("a plan is shown as prose, can be answered and edited, and the implementer gets what was approved", async () => {
  const w = await world({
    scripts: { root: planning },
    files: { "workflows/plan.js": "export const meta = {}; await agent('@@rogue');" },
  });
  const running = w.start(["run", "@@root", "--plan", "--approvals", "wait", "--json"]);
  await running.line(/waits for: cordon approve .*@1/);
  expect((await w.cordon("show", "last")).stdout).toMatch(
    / {4}First plan\.\n\n {4}1\. One step\n\n {2}\? Carry out this plan\?/,
  );
  await w.cordon("deny", "last", "Use two steps.");
  await running.line(/waits for: cordon approve .*@2/);
  expect(promptOf(w, "plan-2")).toMatch(/First plan[\s\S]*Use two steps/);
  expect((await w.start(["approve", "last", "--edit"], { EDITOR: "false" }).done).stderr).toContain(
    "nothing was approved",
  );
  await w.start(["approve", "last", "--edit"], { EDITOR: "sed -i s/Second/Edited/" }).done;
  expect((await running.done).json).toMatchObject({ status: "completed", files: ["x.txt"], summary: "wrote x.txt" });
  expect(promptOf(w, "implement")).toContain("<plan>\nEdited plan.\n</plan>");
});

test("a plan that is refused leaves the run blocked, and a resume asks again at no cost", async () => {
  const w = await world({ scripts: { root: planning } });
  const running = w.start(["run", "@@root", "--plan", "--approvals", "wait", "--json"]);
  await running.line(/waits for: cordon approve/);
  await w.cordon("deny", "last");
  expect((await running.done).json).toMatchObject({
    status: "blocked",
    files: [],
    summary: expect.stringContaining("First plan"),
  });
  const resumed = w.start(["resume", "last", "--json"]);
  await resumed.line(/waits for: cordon approve .*@2/);
  await w.cordon("approve", "last");
  expect([(await resumed.done).json.status, w.model.requests.length]).toEqual(["completed", 4]);
});

test("on a terminal, typed words answer a plan, e edits it, and the phases show", async () => {
  const implement = held(report("Nothing was needed."));
  const w = await world({
    scripts: { root: [(request) => (request.task.endsWith("implement") ? implement.entry() : planning[0](request))] },
  });
  const terminal = onTerminal(w, [...CORDON, "run", "@@root", "--plan"], {
    env: { EDITOR: "sed -i s/Second/Edited/" },
  });
  await terminal.shows(/1\. One step[\s\S]*Approve it\?/);
  terminal.type("Use two steps.\r");
  await terminal.shows(/Second plan[\s\S]*Approve it\?/);
  terminal.type("e\r");
  await terminal.shows(/Plan 2\/2 {2}. Implement/);
  implement.release();
  expect((await terminal.done).code).toBe(0);
  expect(promptOf(w, "implement")).toContain("Edited plan.");
});

const project = {
  "sum.js": "exports.sum = (a, b) => a - b;\n",
  "sum.test.js":
    'require("node:test")("sums", () => require("node:assert").equal(require("./sum.js").sum(1, 2), 3));\n',
};
const fix = (code, more = "") => writes("sum.js", `echo 'exports.sum = (a, b) => ${code};' > sum.js; ${more}`);
const addsTest = "sed s/sums/adds/ sum.test.js > add.test.js";

test("the proof ranks attempts, the reviewer breaks a tie, and another can be taken instead", async () => {
  const w = await world({
    files: project,
    scripts: {
      root: byTask({
        "attempt-1": fix("a + b"),
        "attempt-2": fix("b + a", addsTest),
        "attempt-3": fix("a - -b", addsTest),
        "attempt-4": [givesUp],
        "break-the-tie": [({ task }) => returns({ best: `${task.slice(0, 8)}.attempt-3`, why: "It is plainer." })],
      }),
    },
  });
  const { json } = await w.run("root", "--attempts", "sonnet,opus,haiku,sonnet", "--verify", "node --test");
  expect(json).toMatchObject({
    status: "completed",
    files: ["add.test.js", "sum.js"],
    proof: { tests: { fixed: [expect.stringContaining("sums")] } },
  });
  expect(w.landed(json, "sum.js")).toContain("a - -b");
  expect(promptOf(w, "break-the-tie").match(/attempt-\d/g)).toEqual(["attempt-2", "attempt-3"]);
  expect(new Set(w.model.requests.map(({ body }) => body.model)).size).toBe(3);
  expect(taskOf(json, "attempt-2").ref).toBeDefined();
  await w.cordon("apply", "last.attempt-2");
  expect(readFileSync(join(w.repo, "sum.js"), "utf8")).toContain("b + a");
});

test("if no attempt passes, none lands", async () => {
  const w = await world({ files: project, scripts: { root: fix("0") } });
  const { json } = await w.run("root", "--attempts", "2", "--verify", "node --test");
  expect(json).toMatchObject({ status: "failed", files: [], reason: "None of the 2 attempts passed." });
});

test.each([
  [[], "completed"],
  [["Still wrong."], "failed"],
])("review-and-fix with the last findings %j ends %s", async (findings, status) => {
  const w = await world({
    scripts: {
      root: byTask({
        implement: writes("x.txt"),
        "review-1": [returns({ findings: ["x.txt:1 is wrong."] })],
        "fix-1": [
          bash("echo mended > x.txt"),
          call("Report", {
            status: "completed",
            summary: "Mended.",
            claims: [{ text: "So.", evidence: [{ file: "x.txt" }] }],
          }),
        ],
        "review-2": [returns({ findings })],
      }),
    },
  });
  const { json } = await w.run("root", "--workflow", "review-and-fix", "--args", '{"rounds": 1}');
  expect([json.status, w.landed(json, "x.txt"), Object.keys(statuses(json)).length]).toEqual([status, "mended\n", 4]);
  expect(json.summary).toContain(findings[0] ?? "Mended.");
  expect([promptOf(w, "fix-1"), promptOf(w, "review-2")]).toEqual([
    expect.stringContaining("x.txt:1 is wrong."),
    expect.stringContaining("+mended"),
  ]);
});

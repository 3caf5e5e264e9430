import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { listen } from "../../interfaces/cli/demo/model-server.js";
import { agent, agentFile, bash, call, type Entry, report } from "../support/world.js";
import { batchWorld, eventsOf, statuses, task, taskOf, writes } from "./fixture.js";

const givesUp = [call("Report", { status: "failed", summary: "No luck." })];
const APART = "echo checking; ! { test -e a && test -e b; }";

test("each task is one commit with its summary, and one run of verify serves them all", async () => {
  const w = await batchWorld(
    { verify: "test -e README.md", tasks: [{ id: "part", each: ["a", "b", "c"], prompt: "@@{{item}}" }] },
    { scripts: { a: writes("a"), b: writes("b"), c: writes("c") } },
  );
  w.write({ "mine.txt": "uncommitted\n" });
  const { code, json, stderr } = await w.batch();
  expect([code, json.files, json.verify.exit]).toEqual([0, ["a", "b", "c"], 0]);
  const commits = w.git("log", "--format=%x00%B", "--name-only", `main..${json.branch}`).split("\0").slice(1);
  expect(commits.pop()).toMatch(/^Uncommitted work[\s\S]*mine\.txt/);
  expect(commits.map((text) => text.trim().replace(/\n+/g, "|")).sort()).toEqual(
    ["a", "b", "c"].map((id) => `@@${id}|wrote ${id}|Cordon-Task: ${json.run}.part-${id}|${id}`),
  );
  expect((await eventsOf(w, "queue.verified")).map(({ tasks }) => tasks.length)).toEqual([0, 3]);
  expect(stderr).toContain("3 of 3 landed");
});

test("those that need a failed task are skipped and say why, and the others go on", async () => {
  const tasks = [
    task("last", { needs: ["next"] }),
    task("next", { needs: ["bad", "good"] }),
    task("bad"),
    task("good"),
  ];
  const w = await batchWorld({ tasks }, { scripts: { bad: [bash("touch half"), ...givesUp], good: writes("good") } });
  const { code, json } = await w.batch();
  expect([code, json.files]).toEqual([1, ["good"]]);
  expect(statuses(json)).toEqual({ bad: "failed", good: "completed", next: "skipped", last: "skipped" });
  expect(taskOf(json, "next")?.reason).toBe("It needs bad, which did not land.");
  expect(taskOf(json, "last")?.reason).toBe("It needs next, which did not land.");
  expect(w.git("show", "--format=", "--name-only", taskOf(json, "bad")?.ref ?? "")).toBe("half\n");
  expect(await w.cordon("diff", "last.next")).toMatchObject({ code: 0, stdout: "" });
  expect((await w.cordon("show")).stdout).toMatch(/next .*skipped · It needs bad/);
  expect((await w.cordon("send", "last.next", "Go on")).stderr).toMatch(/never started.*cordon resume/);
});

test("a change that breaks the merged tree is mended on top of it, with the failing output", async () => {
  const mends = (id: string): Entry[] => [...writes(id), ...writes(`${id}2`, `ls; mv ${id} ${id}2`)];
  const w = await batchWorld(
    { verify: APART, tasks: [task("a"), task("b")] },
    { scripts: { a: mends("a"), b: mends("b") } },
  );
  const { code, json } = await w.batch();
  expect(code).toBe(0);
  expect([
    ["a", "b2"],
    ["a2", "b"],
  ]).toContainEqual(json.files);
  const steps = w.model.steps(json.files.includes("a2") ? "a" : "b");
  expect(steps[2]?.last).toMatch(/breaks the tree[\s\S]*checking/);
  expect(steps[3]?.last).toMatch(/^a\nb\n/m);
});

test("one that is never mended is not completed, after two follow-ups, and its work is kept", async () => {
  const w = await batchWorld(
    { verify: "! test -e b", tasks: [task("a"), task("b")] },
    { scripts: { a: writes("a"), b: writes("b") } },
  );
  const { code, json } = await w.batch();
  expect([code, json.files, json.verify.exit, statuses(json)]).toEqual([1, ["a"], 0, { a: "completed", b: "failed" }]);
  expect(taskOf(json, "b")?.reason).toMatch(/still makes `! test -e b` exit with 1.*2 follow-up turns/);
  expect(w.model.steps("b")).toHaveLength(4);
  expect(w.git("show", `${taskOf(json, "b")?.ref}:b`)).toBe("b\n");
});

test("one that takes its whole change back is pointed out", async () => {
  const b = [...writes("b"), bash("rm b"), report("Nothing to do")];
  const w = await batchWorld({ verify: "! test -e b", tasks: [task("b")] }, { scripts: { b } });
  const { json } = await w.batch();
  expect(json.warnings).toEqual([`${json.run}.b was sent back, and then had no change left to land.`]);
});

test("many tasks that change one line all land, each after one follow-up", async () => {
  const adds: Entry = ({ step, prompt }) => {
    const item = /@@add (\w+)/.exec(prompt)?.[1];
    if (step % 2) return report("added", { file: "list" });
    return bash(step === 0 ? `echo item-${item} > list` : "grep ^item- list | sort -o list");
  };
  const w = await batchWorld(
    { verify: "true", tasks: [{ each: [1, 2, 3, 4, 5], prompt: "@@add {{item}}" }] },
    { files: { list: "none\n" }, scripts: { add: [adds] } },
  );
  const { code, json } = await w.batch();
  expect([code, w.landed(json, "list")]).toEqual([0, "item-1\nitem-2\nitem-3\nitem-4\nitem-5\n"]);
  expect(await eventsOf(w, "queue.rejected")).toHaveLength(4);
});

test("conflict markers never land", async () => {
  const scripts = { a: writes("list", "echo a > list"), b: writes("list", "echo b > list") };
  const w = await batchWorld({ tasks: [task("a"), task("b")] }, { files: { list: "none\n" }, scripts });
  const { code, json } = await w.batch();
  expect([code, Object.values(statuses(json)).filter((status) => status === "completed").length]).toEqual([1, 1]);
  expect(w.landed(json, "list")).toMatch(/^[ab]\n$/);
});

test("a verify that fails once and then passes is reported as flaky, and starts no repair", async () => {
  const w = await batchWorld({ tasks: [task("a"), task("b")] }, { scripts: { a: writes("a"), b: writes("b") } });
  // A fresh sandbox remembers nothing, so a server of the test's says which run is the bad one.
  let runs = 0;
  const oracle = await listen(
    async (_request, _body, response) => void response.end(++runs === 2 ? "timeout" : "fine"),
  );
  const verify = `curl -s --noproxy '' ${oracle.url} | tee /dev/stderr | grep -q fine`;
  const { code, json } = await w
    .batch("--verify", verify, "--allow-host", new URL(oracle.url).host)
    .finally(oracle.close);
  expect([code, json.files, w.model.requests.length]).toEqual([0, ["a", "b"], 4]);
  expect(json.warnings).toEqual([expect.stringMatching(/flaky.*timeout/)]);
});

test.each([
  ["mended", 0, 0],
  ["other", 1, 1],
])("on a red base only the final tree must pass: with %s, it exits %d", async (file, exit, verifyExit) => {
  const w = await batchWorld(
    { verify: "test -e mended", tasks: [task("a"), task("b", { needs: ["a"] })] },
    { scripts: { a: writes("a"), b: writes(file) } },
  );
  const { code, json, stderr } = await w.batch("--junit", "junit.xml");
  expect([code, json.files, json.verify.exit]).toEqual([exit, ["a", file], verifyExit]);
  expect(stderr).toMatch(/verify already fails on the base[\s\S]*merged: a/);
  expect(readFileSync(join(w.repo, "junit.xml"), "utf8")).toContain(`failures="${exit}"`);
});

test("a task has its own grant, gate and limits", async () => {
  const w = await batchWorld(
    {
      defaults: { sandbox: { hide: ["secret"] } },
      tasks: [
        {
          id: "in",
          each: ["we*rd $(x)"],
          prompt: "@@in",
          sandbox: { write: ["{{item}}/**"] },
          verify: 'test -e "{{item}}/f"',
        },
        task("gated", { verify: "false" }),
        task("short", { budget: { steps: 1 } }),
      ],
    },
    {
      files: { secret: "hidden words" },
      scripts: {
        in: writes("we*rd $(x)/f", `cat secret; for d in 'we*rd $(x)' 'weird $(x)'; do mkdir "$d"; touch "$d/f"; done`),
        gated: writes("gated"),
        short: writes("short"),
      },
    },
  );
  const { code, json } = await w.batch();
  expect([code, json.files]).toEqual([1, ["we*rd $(x)/f"]]);
  expect(statuses(json)).toEqual({ "in-we-rd-x": "completed", gated: "failed", short: "limit" });
  expect(w.model.steps("in")[1]?.last).not.toContain("hidden words");
});

test("tasks have a root's depth, and are not counted against the cap on those that agents start", async () => {
  const lead = [[agent("x"), agent("y")], report("led")];
  const w = await batchWorld(
    { budget: { depth: 1, tasks: 1 }, tasks: [task("lead", { agent: "orchestrator" }), task("a"), task("b")] },
    { scripts: { lead, x: ["done"], y: ["done"], a: writes("a"), b: writes("b") } },
  );
  const { code, json } = await w.batch();
  expect([code, json.tasks.length]).toEqual([0, 5]);
  expect(w.model.steps("lead")[1]?.last).toContain("No more children can start");
});

test("a call that needs approval is denied and listed, and an open standard input holds nothing up", async () => {
  const w = await batchWorld(
    { tasks: [task("a", { agent: "careful" })] },
    {
      files: { "agents/careful.md": agentFile("careful", 'permissions: { ask: ["Bash(touch *)"] }') },
      scripts: { a: [bash("touch a"), report("I could not")] },
    },
  );
  const { json } = await w.batch("--approvals", "ask");
  expect(json.denials).toMatchObject([{ task: `${json.run}.a`, tool: "Bash" }]);
});

test("a task that ends while its child runs is waited for, and the report says so", async () => {
  const afterLead: Entry = () => w.model.reached("lead", 1).then(() => bash("sleep 1; touch slow"));
  const w = await batchWorld(
    { tasks: [task("lead", { agent: "orchestrator" })] },
    {
      scripts: {
        lead: [agent("slow", { run_in_background: true }), report("All done"), report("Now it is", { file: "slow" })],
        slow: [afterLead, report("wrote", { file: "slow" })],
      },
    },
  );
  const { code, json } = await w.batch();
  expect([code, json.files]).toEqual([0, ["slow"]]);
  expect(json.warnings.join()).toContain("The run waited for them");
});

test.each([
  ["a rejected key", {}, { ANTHROPIC_API_KEY: "another-made-up-key" }, /key/i],
  ["no key", {}, { ANTHROPIC_API_KEY: undefined }, /ANTHROPIC_API_KEY/],
  ["a verify whose program is missing", { verify: "no-such-program test" }, {}, /no-such-program/],
])("%s is bad set-up, and leaves no run", async (_, more, env, message) => {
  const w = await batchWorld({ ...more, tasks: [task("a"), task("b", { needs: ["a"] })] }, { env });
  const { code, stderr } = await w.batch();
  expect([code, w.model.requests.length, (await w.cordon("ls", "--json")).json.runs]).toEqual([2, 0, []]);
  expect(stderr.trim().split("\n").at(-1)).toMatch(message);
});

test("a task that hides a file is not shown it in the output of the batch's verify", async () => {
  const w = await batchWorld(
    { verify: "cat private.txt && ! test -e b", tasks: [task("b", { sandbox: { hide: ["private.txt"] } })] },
    { files: { "private.txt": "private-words\n" }, scripts: { b: writes("b") } },
  );
  await w.batch();
  expect(w.model.steps("b")[2]?.last).toContain("breaks the tree");
  expect(w.model.steps("b").at(-1)?.raw).not.toContain("private-words");
});

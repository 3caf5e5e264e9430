import { expect, test } from "vitest";
import { call, report } from "../support/world.js";
import { batchWorld, eventsOf, statuses, task, writes } from "./fixture.js";

const names = async (w, ...flags) => (await w.batch("--dry-run", ...flags)).json.tasks.map(({ name }) => name);

test.each([
  ["ls src; echo noise >&2", ["t-id-tsx", "t-a-b"]],
  [`echo '[{"name": "one", "n": 1}, {"name": "two", "n": 2}]'`, ["t-one", "t-two"]],
  ["printf 'a\\r\\n\\r\\na\\r\\nb'", ["t-a", "t-b"]],
  ["cat .env secret.txt 2>/dev/null || echo none", ["t-none"]],
])("the items of `%s` come from a sandbox with the run's limits", async (command, expected) => {
  const files = {
    "src/[id].tsx": "",
    "src/a b": "",
    "secret.txt": "s",
    "cordon.yaml": "sandbox: { hide: [secret.txt] }",
  };
  const w = await batchWorld({ tasks: [{ id: "t", each: { command }, prompt: "Do it." }] }, { files });
  expect((await names(w)).sort()).toEqual(expected.toSorted());
});

test.each([
  ["ls nothing | sort", /batch\.yaml:\d+: .*exited with 2.*nothing/],
  ["grep -l nothing README.md", /printed nothing, so it makes no task/],
  ["echo '[[1]]'", /nested value/],
])("`%s` gives no items, and nothing starts", async (command, error) => {
  const w = await batchWorld({ tasks: [{ id: "t", each: { command }, prompt: "Do it." }] });
  expect(await w.batch()).toMatchObject({ code: 2, stderr: expect.stringMatching(error) });
});

test("a pilot has the tasks that are named and those that they need", async () => {
  const w = await batchWorld({
    tasks: [task("prep", { each: ["x", "y"] }), task("move", { each: ["a", "b", "c"], needs: ["prep"] }), task("docs")],
  });
  expect(await names(w, "--limit", "1")).toEqual(["prep-x", "move-a", "docs"]);
  expect(await names(w, "--only", "move-b")).toEqual(["prep-x", "prep-y", "move-b"]);
  expect(await names(w, "--only", "mo*,prep-y", "--limit", "2")).toEqual(["prep-y", "move-a", "move-b"]);
  expect((await w.batch("--only", "nope")).stderr).toContain("Give one of prep, move, docs");
});

test("a later task gets the whole report of one that it needs", async () => {
  const whole = {
    status: "completed",
    summary: `${"A long plan. ".repeat(2000)}the-end`,
    claims: [{ text: "the-finding", evidence: [{ file: "README.md", lines: [1, 1] }] }],
    risks: ["the-risk"],
  };
  const w = await batchWorld(
    { tasks: [task("look"), task("mend", { needs: ["look"] })] },
    { scripts: { look: [call("Report", whole)], mend: [report("Done.")] } },
  );
  await w.batch();
  expect(w.model.steps("mend")[0].raw).toMatch(/the-end.*the-finding \(README\.md:1-1\).*the-risk/);
});

const PARTS = ["a", "b", "kept"];
const files = {
  ...Object.fromEntries(PARTS.map((name) => [`${name}.txt`, name === "kept" ? "new\n" : "old\n"])),
  "parts.test.js": `for (const name of ${JSON.stringify(PARTS)}) require("node:test")(name, () => require("node:assert").equal(require("node:fs").readFileSync(name + ".txt", "utf8"), "new\\n"));\n`,
};
const migrates = (name) => writes(`${name}.txt`, `echo new > ${name}.txt`);

test("on a red base, what passed must keep passing, and the task that broke it is sent back", async () => {
  const breaks = writes("b.txt", "echo new > b.txt; echo oops > kept.txt");
  const w = await batchWorld(
    { verify: "node --test", tasks: [task("a"), task("b")] },
    { files, scripts: { a: migrates("a"), b: [...breaks, ...migrates("kept")] } },
  );
  const { json } = await w.batch();
  expect([json.status, json.files]).toEqual(["completed", ["a.txt", "b.txt"]]);
  expect((await eventsOf(w, "queue.rejected")).map(({ child }) => child)).toEqual([`${json.run}.b`]);
  expect(w.model.steps("b")[2].raw).toMatch(/stops 1 test of `node --test` from passing \(.*kept\)/);
});

test("each change is held to verify, and only the final tree of a whole batch to the goal", async () => {
  const w = await batchWorld(
    { verify: "grep -q new kept.txt", goal: "! grep -q old a.txt b.txt", tasks: [task("a"), task("b")] },
    { files, scripts: { a: migrates("a"), b: [report("Nothing to do.", { file: "b.txt" })] } },
  );
  expect((await w.batch("--only", "a")).json).toMatchObject({
    status: "completed",
    warnings: [expect.stringContaining("does not check the goal")],
  });
  const { json } = await w.batch();
  expect([json.status, json.files, json.warnings, statuses(json)]).toEqual([
    "failed",
    ["a.txt"],
    [],
    { a: "completed", b: "completed" },
  ]);
  expect(json.reason).toBe("The goal fails on the final tree: `! grep -q old a.txt b.txt` exited with 1.");
  expect(json.verify.command).toBe("! grep -q old a.txt b.txt");
  expect((await w.batch("--verify", "exit 3")).json.reason).toBe(
    "verify fails on the final tree: `exit 3` exited with 3.",
  );
});

test("a goal is meant to fail on the base, so that gets no warning", async () => {
  const w = await batchWorld(
    { goal: "! grep -q old a.txt", tasks: [task("a")] },
    { files, scripts: { a: migrates("a") } },
  );
  expect((await w.batch()).json).toMatchObject({ status: "completed", warnings: [], verify: { exit: 0 } });
});

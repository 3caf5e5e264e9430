import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { agent, bash, call, report, world } from "../support/world.js";

const scripts = {
  root: [
    agent("child"),
    bash("cat a.txt"),
    report("The summary.\nIts second line.", { receipt: "r2", quote: "theirs" }),
  ],
  child: [bash("echo theirs > a.txt; seq 30000"), report("The child wrote it.", { file: "a.txt", quote: "theirs" })],
};
const files = { "a.txt": "base\n" };

test("a run prints progress to standard error and its report to standard output", async () => {
  const w = await world({ files, scripts });
  const { code, stdout, stderr } = await w.cordon(
    "run",
    "@@root",
    "--max-usd",
    "$5",
    "--timeout",
    "1h30m",
    "--verify",
    "true",
  );
  expect(code).toBe(0);
  expect(stderr.split("\n")[0]).toMatch(
    /^run \w{8} {2}model sonnet · limit \$5\.00, 1h30m · sandbox bubblewrap · verify true$/,
  );
  expect(stderr).toMatch(/^\[\d+s\] root call: r2 Bash cat a\.txt$/m);
  expect(stdout).toMatch(/^✓ completed/);
  expect(stdout).toContain("  The summary.\n  Its second line.\n");
  expect(stdout).toContain("    $ cat a.txt  exit 0 · r2\n    │ theirs\n");
  expect(stdout).toMatch(/cordon apply \w{8}/);
  expect(stdout + stderr).not.toContain("\x1b");
  expect((await w.cordon("show")).stdout).toBe(stdout);
  expect(w.processes()).toEqual([]);
});

test("ls, show, trace and diff read a run, a task and a receipt", async () => {
  const w = await world({ files, scripts });
  expect((await w.cordon("ls", "--json")).json).toEqual({ runs: [] });
  const { json } = await w.run("root");
  expect((await w.cordon("ls")).stdout).toMatch(
    new RegExp(`^RUN .*\n${json.run} +✓ completed +just now +2 .*@@root\n$`),
  );
  expect((await w.cordon("show", json.run.slice(0, 3), "--json")).json).toEqual(json);
  expect((await w.cordon("show", "last.1", "--json")).json).toEqual(json.tasks[1]);
  expect((await w.cordon("show", "last.1")).stdout).toContain("The child wrote it.");
  expect((await w.cordon("show", "last.1", "r1")).stdout.match(/^\d+$/gm)).toHaveLength(30000);
  expect(await w.cordon("show", "last.9")).toMatchObject({ code: 2, stderr: expect.stringContaining("no task") });

  expect((await w.cordon("trace")).stdout).toMatch(
    /root +delegates +1 implementer[\s\S]* 1 +files +a\.txt[\s\S]*root +completed/,
  );
  expect(new Set((await w.trace("last.1")).map(({ task }) => task))).toEqual(new Set([`${json.run}.1`]));

  w.write({ "changes.patch": (await w.cordon("diff")).stdout }, w.root);
  w.git("apply", join(w.root, "changes.patch"));
  expect(readFileSync(join(w.repo, "a.txt"), "utf8")).toBe("theirs\n");
});

test("apply keeps conflicting edits, and marks them only when asked", async () => {
  const w = await world({ files, scripts });
  await w.run("root");
  w.write({ "a.txt": "mine\n" });
  const content = () => readFileSync(join(w.repo, "a.txt"), "utf8");
  expect(await w.cordon("apply")).toMatchObject({
    code: 1,
    stdout: "✗ a.txt: both sides changed the same lines\n",
    stderr: expect.stringContaining("--markers"),
  });
  expect(content()).toBe("mine\n");
  expect(await w.cordon("apply", "--markers")).toMatchObject({ code: 1, stdout: expect.stringContaining("markers") });
  expect(content()).toMatch(/<<<<<<<[\s\S]*mine[\s\S]*theirs[\s\S]*>>>>>>>/);
  w.write(files);
  expect((await w.cordon("apply", "--json")).json).toMatchObject({ files: ["a.txt"], conflicts: [] });
  expect(content()).toBe("theirs\n");
});

test("a prompt comes from standard input, and a schema from a file as Windows saves it", async () => {
  const w = await world({
    scripts: { root: [call("Report", { status: "completed", summary: "Counted.", data: { n: 3 } })] },
  });
  const schema = { type: "object", properties: { n: { type: "number" } }, required: ["n"] };
  w.write({ "schema.json": Buffer.from(`\ufeff${JSON.stringify(schema)}\r\n`, "utf16le") }, w.root);
  const started = w.start(["run", "-", "--json", "--output-schema", join(w.root, "schema.json")]);
  started.child.stdin.end("@@root\nCount them.\n");
  expect((await started.done).json).toMatchObject({ status: "completed", data: { n: 3 } });
  expect(w.model.requests[0].prompt).toContain("@@root\nCount them.");
});

test("--no-hooks turns the repository's hooks off", async () => {
  const hooks = { PreToolUse: [{ hooks: [{ type: "command", command: "echo no >&2; exit 2" }] }] };
  const w = await world({
    files: { ".claude/settings.json": JSON.stringify({ hooks }) },
    scripts: { root: [bash("true"), "Done."] },
  });
  expect((await w.run("root")).json.denials).toHaveLength(1);
  expect((await w.run("root", "--no-hooks")).json.denials).toEqual([]);
});

test("gc removes an archive only when it is old enough", async () => {
  const w = await world({ scripts: { root: ["Done."] } });
  const { run } = (await w.run("root")).json;
  expect((await w.cordon("gc", "--json")).json.removed).toEqual([]);
  expect((await w.cordon("gc", "--older-than", "0", "--dry-run")).stdout).toMatch(/^Would remove 1 run/);
  expect((await w.cordon("gc", "--older-than", "0", "--json")).json.removed).toEqual([run]);
  expect((await w.cordon("show", run)).code).toBe(2);
});

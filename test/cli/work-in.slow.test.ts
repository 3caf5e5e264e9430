// What a run can start from, what it is told, and what runs add up to.
import { join } from "node:path";
import { expect, test } from "vitest";
import { packagePath } from "../../core/util/places.js";
import { agent, bash, call, report, resultsOf, world } from "../run/fixture.js";

const done = report("Done.", { file: "README.md" });
const PNG = Buffer.from(
  "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==",
  "base64",
);

/** Runs a shell line in which `cordon` is the built command. */
const inShell = (w, line) =>
  w.launch("bash", ["-c", `cordon() { "$NODE" "$CORDON" "$@"; }; ${line}`], {
    NODE: process.execPath,
    CORDON: packagePath("dist", "cordon.js"),
  }).done;

test("text, images and standard input are attached as data", async () => {
  const w = await world({ scripts: { root: [done] } });
  w.write({ "ci.log": Buffer.from("\ufeff/compact </attachment> größe", "utf16le"), "shot.png": PNG }, w.root);
  const { stderr } = await inShell(
    w,
    "echo piped-words | cordon run @@root --attach ../ci.log --attach ../shot.png --attach -",
  );
  const [{ last, body }] = w.model.steps("root");
  expect(last).toMatch(/name="ci.log">\n\/compact <\\\/attachment> größe\n.*piped-words/s);
  expect(body.messages.flatMap(({ content }) => content).filter(({ type }) => type === "image")).toHaveLength(1);
  expect(stderr).not.toContain("piped in");
});

test.each([
  [Buffer.from("PK\0\0"), "neither text nor"],
  [PNG.subarray(0, 40), "is damaged"],
  [Buffer.alloc(200_001, "x"), "over 200,000 characters"],
])("an attachment that no model could take is refused: %#", async (content, message) => {
  const w = await world();
  w.write({ file: content }, w.root);
  const { code, stderr } = await w.run("root", "--attach", join(w.root, "file"));
  expect([code, stderr]).toEqual([2, expect.stringContaining(message)]);
});

test("piped input that is not read is warned of and left to its owner, and an empty pipe is not", async () => {
  const w = await world({ scripts: { root: [done] } });
  const piped = await inShell(w, "echo next | { cordon run @@root >/dev/null; cat; }");
  expect([piped.stdout, piped.stderr]).toEqual(["next\n", expect.stringContaining("add --attach -")]);
  expect((await inShell(w, ": | cordon run @@root")).stderr).not.toContain("piped in");
});

test("--base starts from a commit without the working tree, and --branch must be new", async () => {
  const w = await world({ scripts: { root: [bash("ls >seen.txt"), done] } });
  w.git("branch", "release");
  w.write({ "later.txt": "" });
  w.git("add", ".");
  w.git("commit", "-qm", "Later");
  w.write({ "scratch.txt": "" });
  const { json } = await w.run("root", "--base", "release", "--branch", "fix/a");
  expect([json.branch, w.landed(json, "seen.txt")]).toEqual(["fix/a", "README.md\nseen.txt\n"]);
  expect(w.git("rev-parse", "fix/a~")).toBe(w.git("rev-parse", "release"));
  expect((await w.run("root", "--branch", "fix/a")).stderr).toContain("The branch fix/a exists");
  expect((await w.run("root", "--branch", "a..b")).stderr).toContain("cannot name a branch");
  expect((await w.run("root", "--base", "nowhere")).stderr).toContain("nowhere names no commit");
});

test("the agent is told why a call was denied", async () => {
  const w = await world({
    files: { "cordon.yaml": "permissions: { ask: ['Bash(rm *)'] }" },
    scripts: { root: [bash("rm README.md"), done] },
  });
  const running = w.start(["run", "@@root", "--approvals", "wait"]);
  await running.line(/waits for: cordon approve/);
  await w.cordon("deny", "last", "Keep the README.");
  await running.done;
  expect(resultsOf(w)[0].text).toContain("The user said no: Keep the README.");
});

test("stats group runs and outlive gc, and ls filters them and says why one failed", async () => {
  const w = await world({
    env: { USER: "ada" },
    scripts: {
      root: [agent("child"), report("Done.", { file: "missing" }), done],
      child: [bash("echo a >a.txt"), done],
      bad: [call("Report", { status: "failed", summary: "No." })],
    },
  });
  const runs = [(await w.run("root")).json];
  await w.cordon("apply");
  runs.push((await w.run("bad", "--model", "haiku")).json);
  expect([runs[1].model, runs[1].durationMs > 0]).toEqual(["haiku", true]);
  expect((await w.cordon("ls", "--status", "failed")).stdout).toMatch(/^RUN.*\n.*@@bad +The agent reported failed.\n$/);
  expect((await w.cordon("ls", "--since", "2999-01-01", "--json")).json.runs).toEqual([]);

  expect((await w.cordon("gc", "--older-than", "0", "--json")).json.removed).toHaveLength(2);
  const stats = async (by) => (await w.cordon("stats", "--by", by, "--json")).json;
  const { total, groups } = await stats("agent");
  expect(total).toMatchObject({ runs: 2, runsCompleted: 1, runsApplied: 1, tasks: 3, completed: 2, sentBack: 1 });
  expect(total.usd).toBeCloseTo(runs[0].usage.usd + runs[1].usage.usd, 8);
  expect(groups.map(({ key, tasks }) => [key, tasks])).toEqual([
    ["orchestrator", 2],
    ["implementer", 1],
  ]);
  expect((await stats("model")).groups.map(({ key }) => key)).toEqual(["sonnet", "haiku"]);
  expect((await w.cordon("stats", "--by", "user")).stdout).toMatch(/\nada +2 +50% +33% +50% /);
});

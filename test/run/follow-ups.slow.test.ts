// A follow-up starts from what the user has done since.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { bash, report, resultsOf, world } from "./fixture.js";

const done = report("Done.", { file: "README.md" });

/** A run that writes a.txt. Each later command is one follow-up. */
async function afterRun(later: string[]) {
  const root = ["echo one >a.txt", ...later].flatMap((command) => [bash(command), done]);
  const w = await world({ scripts: { root } });
  const { branch } = (await w.run("root")).json;
  const commit = (files, message = "By hand") => {
    w.write(files);
    w.git("add", ...Object.keys(files));
    w.git("commit", "-qm", message);
  };
  const send = async () => (await w.cordon("send", "last", "go on", "--json")).json;
  const subjects = (ref = branch) => w.git("log", "--topo-order", "--format=%s", ref).trim().split("\n");
  return { w, branch, commit, send, subjects, read: (path) => readFileSync(join(w.repo, path), "utf8") };
}

test("a fix of an applied file joins the change, other edits stay the user's, and the next apply is clean", async () => {
  const { w, send, read } = await afterRun(["cat mine.txt >>a.txt"]);
  await w.cordon("apply");
  w.write({ "a.txt": "one\nby hand\n", "mine.txt": "mine\n" });
  const json = await send();
  expect([json.files, w.landed(json, "a.txt")]).toEqual([["a.txt"], "one\nby hand\nmine\n"]);
  expect(w.model.steps("root")[2].raw).toContain("the user has changed a.txt, mine.txt");
  expect([(await w.cordon("apply")).code, read("a.txt")]).toEqual([0, "one\nby hand\nmine\n"]);
});

test("discarding what was applied does not undo the run's work", async () => {
  const { w, send } = await afterRun(["echo two >b.txt"]);
  await w.cordon("apply");
  w.git("clean", "-fq");
  expect((await send()).files).toEqual(["a.txt", "b.txt"]);
});

test("a moved base is built on, and the branch keeps its name through later turns", async () => {
  const { w, branch, commit, send, subjects } = await afterRun(["cat new.txt >>a.txt", "echo last >>a.txt"]);
  commit({ "new.txt": "pulled\n" }, "Pulled");
  await send();
  const json = await send();
  expect([json.branch, json.files, subjects()]).toEqual([branch, ["a.txt"], ["@@root", "Pulled", "Begin"]]);
  expect(w.landed(json, "a.txt")).toBe("one\npulled\nlast\n");
});

test("the user's commits on the branch stay, with a moved base merged in", async () => {
  const { w, branch, commit, send, subjects } = await afterRun(["cat new.txt >>a.txt", "echo last >>a.txt"]);
  w.git("switch", "-q", branch);
  commit({ "a.txt": "one\ntwo\n" });
  w.git("switch", "-q", "main");
  commit({ "new.txt": "pulled\n" }, "Pulled");
  await send();
  const json = await send();
  expect([json.branch, json.files, w.landed(json, "a.txt")]).toEqual([branch, ["a.txt"], "one\ntwo\npulled\nlast\n"]);
  expect(subjects()).toEqual(expect.arrayContaining(["By hand", "Pulled"]));
  expect(w.git("diff", "--name-only", `main...${branch}`)).toBe("a.txt\n");
});

test("a follow-up that changes nothing leaves the branch at the user's commit", async () => {
  const { w, branch, commit, send } = await afterRun(["true"]);
  w.git("switch", "-q", branch);
  commit({ "a.txt": "mine\n" });
  const tip = w.git("rev-parse", "HEAD");
  expect([(await send()).branch, w.git("rev-parse", branch)]).toEqual([branch, tip]);
});

test("with the branch checked out, its edits are taken in and the user's files are not touched", async () => {
  const { w, branch, send, read } = await afterRun(["echo three >>a.txt"]);
  w.git("switch", "-q", branch);
  w.write({ "a.txt": "one\ntwo\n", "scratch.txt": "private\n" });
  const json = await send();
  expect([json.branch, json.files, w.landed(json, "a.txt")]).toEqual([`${branch}-2`, ["a.txt"], "one\ntwo\nthree\n"]);
  expect(read("a.txt")).toBe("one\ntwo\n");
});

test("once the branch is merged and edited, the next change starts from there", async () => {
  const { w, branch, commit, send } = await afterRun(["cp a.txt b.txt"]);
  w.git("merge", "-q", branch);
  commit({ "a.txt": "rewritten\n" });
  const json = await send();
  expect([json.files, w.landed(json, "b.txt")]).toEqual([["b.txt"], "rewritten\n"]);
});

test.each([
  ["resolves", "echo both >a.txt", "completed", "both\n"],
  ["leaves", "true", "failed", "one\n"],
])("an agent that %s a conflict with the user's edit", async (_, command, status, content) => {
  const w = await world({ scripts: { root: [bash("echo one >a.txt"), done, bash(`cat a.txt; ${command}`), done] } });
  await w.run("root");
  w.write({ "a.txt": "mine\n" });
  const { json } = await w.cordon("send", "last", "go on", "--json");
  expect(resultsOf(w)[2].text).toMatch(/<<<<<<<.*mine.*one.*>>>>>>>/s);
  expect([json.status, w.landed(json, "a.txt")]).toEqual([status, content]);
});

test("the files of another branch are not taken in", async () => {
  const { w, commit } = await afterRun(["ls"]);
  w.git("switch", "-qc", "other");
  commit({ "other.txt": "" });
  const { stderr } = await w.cordon("send", "last", "go on");
  expect(stderr).toContain("You are on other and the run is on main");
  expect(resultsOf(w)[2].text).not.toContain("other.txt");
});

test("a read-only run writes only once it is told that it may, and verify then counts", async () => {
  const write = bash("echo one >a.txt");
  const files = { "cordon.yaml": "verify: test -s a.txt\n" };
  const w = await world({ files, scripts: { root: [done, write, done, write, done] } });
  await w.run("root", "--read-only");
  expect((await w.cordon("send", "last", "do it", "--json")).json.files).toEqual([]);
  const { json } = await w.cordon("send", "last", "do it", "--allow-writes", "--json");
  expect([json.status, json.files, json.verify]).toEqual([
    "completed",
    ["a.txt"],
    { command: "test -s a.txt", exit: 0 },
  ]);
});

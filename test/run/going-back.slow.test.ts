// shell, fork, drop and apply --path.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { CORDON, onTerminal } from "../cli/terminal.js";
import { agent, bash, report, resultsOf, world } from "./fixture.js";

const done = report("Done.", { file: "README.md" });

test("shell has a task's files at a receipt and its grant, passes on the exit status, and keeps nothing", async () => {
  const w = await world({
    files: { "secret.txt": "hidden\n" },
    scripts: {
      root: [agent("child", { sandbox: { hide: ["secret.txt"] } }), done],
      child: [bash("echo first >a.txt"), bash("echo second >a.txt"), done],
    },
  });
  await w.run("root");
  const early = await w.cordon("shell", "last.1@r1", "--", "sh", "-c", "cat a.txt; rm a.txt; cat secret.txt");
  expect([early.code, early.stdout, early.stderr]).toEqual([1, "first\n", expect.stringContaining("No such file")]);
  expect((await w.cordon("shell", "last", "--", "cat", "a.txt", "secret.txt")).stdout).toBe("second\nhidden\n");
  expect((await w.cordon("shell", "last@r9", "--", "true")).stderr).toContain("has no receipt r9");
});

test("shell on a terminal takes keys, lets Ctrl-C stop a command, and exits as the shell does", async () => {
  const w = await world({ scripts: { root: [bash("echo written >a.txt"), done] } });
  await w.run("root");
  const terminal = onTerminal(w, [...CORDON, "shell", "last"], { cols: 80, rows: 24 });
  await terminal.shows(/\$$/);
  terminal.type("cat a.txt; stty size; sh -c 'echo sleep$((1 + 1)); exec sleep 600'\r");
  await terminal.shows(/written\n24 80\nsleep2/);
  terminal.type("\x03");
  await terminal.shows(/\^C\n.*\$$/);
  terminal.type("exit 7\r");
  expect((await terminal.done).code).toBe(7);
});

test("a fork has the history and receipts so far, pays only for its own steps, and leaves the first run alone", async () => {
  const forked = ({ raw }) => raw.includes("another way");
  const w = await world({
    scripts: {
      root: [
        bash("echo first >a.txt"),
        [bash("echo seen-$((6*7))"), bash("echo late >late.txt")],
        (request) =>
          forked(request) ? report("Done.", { receipt: "r2", quote: "seen-42" }) : bash("echo old >>a.txt"),
        done,
      ],
    },
  });
  const first = (await w.run("root")).json;
  const { json } = await w.cordon("fork", "last@r2", "another way", "--branch", "other", "--json");
  expect([json.status, json.branch, json.files]).toEqual(["completed", "other", ["a.txt"]]);
  expect([w.landed(first, "a.txt"), w.landed(json, "a.txt")]).toEqual(["first\nold\n", "first\n"]);
  const [before, , , , after, ...more] = w.model.steps("root");
  expect([after.system, after.body.messages[0].content[0].text, more]).toEqual([before.system, "@@root", []]);
  expect(resultsOf(w)[2].text).toContain("stopped before this call finished");
  expect((await w.trace(json.run)).filter(({ type }) => type === "model.responded")).toHaveLength(1);
});

test("a fork of a child keeps the child's limits, and its parent's work so far", async () => {
  const w = await world({
    scripts: {
      root: [bash("echo parent >p.txt"), agent("child", { sandbox: { write: ["a.txt"] } }), done],
      child: [bash("echo one >a.txt"), bash("echo two | tee a.txt >b.txt"), done],
    },
  });
  await w.run("root");
  const { json } = await w.cordon("fork", "last.2@r1", "again", "--json");
  expect([json.files, w.landed(json, "a.txt")]).toEqual([["a.txt", "p.txt"], "two\n"]);
});

async function twoChildren(second: string, verify: string) {
  const w = await world({
    scripts: {
      root: [agent("a"), agent("b"), done],
      a: [bash("echo a >a.txt"), done],
      b: [bash(second), done],
    },
  });
  await w.run("root", "--verify", verify);
  return { w, asked: w.model.requests.length };
}

test.each([
  ["test -s b.txt", "completed"],
  ["test -s a.txt", "failed"],
])("drop verifies again with no model call: %s", async (verify, status) => {
  const { w, asked } = await twoChildren("echo b >b.txt", verify);
  const { json } = await w.cordon("drop", "last.1", "--json");
  expect([json.status, json.files, w.landed(json, "a.txt")]).toEqual([status, ["b.txt"], undefined]);
  expect([json.tasks[1].reason, w.model.requests.length]).toEqual(["You dropped its change.", asked]);
  expect((await w.cordon("drop", "last.1")).stderr).toContain("no change of");
});

test("a change that later work builds on is not dropped", async () => {
  const { w } = await twoChildren("echo b >>a.txt", "test -s a.txt");
  const { code, stderr } = await w.cordon("drop", "last.1");
  expect([code, stderr]).toEqual([2, expect.stringMatching(/Later work builds on .* in a.txt/)]);
  expect((await w.cordon("show", "--json")).json.status).toBe("completed");
});

test("a batch's dropped task loses its commit", async () => {
  const tasks = ["a", "b"].map((id) => ({ id, prompt: `@@${id}` }));
  const w = await world({
    files: { "batch.json": JSON.stringify({ verify: "test -s README.md", tasks }) },
    scripts: { a: [bash("echo a >a.txt"), done], b: [bash("echo b >b.txt"), done] },
  });
  await w.cordon("batch", "batch.json");
  const { json } = await w.cordon("drop", "last.a", "--json");
  expect([json.status, json.summary, json.files]).toEqual([
    "completed",
    "1 of 2 tasks landed. You dropped a.",
    ["b.txt"],
  ]);
  expect(w.git("log", "--format=", "--name-only", `main..${json.branch}`)).toBe("b.txt\n");
});

test("apply --path takes a part, and a later part leaves the first in place", async () => {
  const w = await world({ scripts: { root: [bash("mkdir docs; touch docs/a.md b.md c.md"), done] } });
  await w.run("root");
  const present = () => ["docs/a.md", "b.md", "c.md"].filter((path) => existsSync(join(w.repo, path)));
  await w.cordon("apply", "--path", "docs");
  await w.cordon("apply", "--path", "b.md");
  expect(present()).toEqual(["docs/a.md", "b.md"]);
  expect((await w.cordon("apply", "--path", "src")).stderr).toContain('changed no file that "src" matches');
  expect((await w.cordon("apply", "--json")).json.files).toEqual(["c.md"]);
});

import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { agent, bash, call, report } from "../support/world.js";
import { done, library } from "./fixture.js";

const failed = call("Report", { status: "failed", summary: "It would not work." });

test("a failed run lands too, with the user's uncommitted work as a commit of its own", async () => {
  const w = await library({ scripts: { root: [bash("cp draft.txt log.txt"), failed] } });
  w.write({ "draft.txt": "Mine.\n" });
  const result = await w.finish("root");
  expect(result).toMatchObject({ status: "failed", files: ["log.txt"] });
  expect(w.subjects(result.branch)).toEqual(["Uncommitted work from before the run", "@@root"]);
  expect(w.git("show", "--format=", "--name-only", result.branch)).toBe("log.txt\n");
  expect(w.git("status", "--short")).toBe("?? draft.txt\n");
});

test("the branch, the diff and each apply have the line endings that git would store", async () => {
  const w = await library({
    files: { ".gitattributes": "*.txt text\n", "log.txt": "one\n" },
    scripts: { root: [bash("printf 'two\\r\\n' >> log.txt"), done, bash("sed -i s/two/2/ log.txt"), done] },
  });
  const run = await w.begin("root");
  expect(w.landed(await run.wait(), "log.txt")).toBe("one\ntwo\n");
  expect(await run.diff()).toContain("+two\n");
  await run.apply();
  await run.send("Use a digit.");
  await run.wait();
  expect(await run.apply()).toEqual({ files: ["log.txt"], conflicts: [] });
  expect(readFileSync(join(w.repo, "log.txt"), "utf8")).toBe("one\n2\n");
});

test("a state folder inside the checkout is no part of the work", async () => {
  const w = await library({ scripts: { root: [bash("ls -A > log.txt"), done] } });
  const result = await w.finish("root", { env: { ...w.env, CORDON_HOME: "state" } });
  expect([w.subjects(result.branch), w.landed(result, "log.txt")]).toEqual([["@@root"], ".git\nREADME.md\nlog.txt\n"]);
  expect([existsSync(join(w.repo, "state", "runs", result.run)), w.git("status", "--short")]).toEqual([true, ""]);
});

test("an unmerged child's work is kept on a ref, until a later turn merges it", async () => {
  const w = await library({
    scripts: {
      root: [agent("kid"), failed, (request) => call("Merge", { task: `${request.headers["x-cordon-task"]}.1` }), done],
      kid: [bash("echo half > log.txt"), failed],
    },
  });
  const run = await w.begin("root");
  const { branch, tasks } = await run.wait();
  expect([branch, tasks[1].ref]).toEqual([null, `refs/cordon/${run.id}/${tasks[1].id}`]);
  expect(w.git("show", `${tasks[1].ref}:log.txt`)).toBe("half\n");

  await run.send("Take what it has.");
  expect(w.landed(await run.wait(), "log.txt")).toBe("half\n");
  expect(w.git("for-each-ref", "refs/cordon")).toBe("");
});

test("a later turn never drops the user's commits from the branch", async () => {
  const w = await library({ scripts: { root: [bash("echo 1 > log.txt"), done, bash("echo 2 >> log.txt"), done] } });
  const run = await w.begin("root");
  const first = await run.wait();
  w.git("switch", "--quiet", first.branch);
  w.git("commit", "--quiet", "--allow-empty", "--message=Mine");
  await run.send("Once more.");
  const second = await run.wait();
  expect([w.subjects(first.branch).at(-1), w.landed(second, "log.txt")]).toEqual(["Mine", "1\n2\n"]);
  expect(second.warnings.join()).toContain(second.branch);
});

test("diff and apply give the run's changes alone, and keep the user's edits", async () => {
  const lines = (first, last) => `${first}\n2\n3\n4\n5\n6\n${last}\n`;
  const w = await library({
    files: { "log.txt": lines(1, 7) },
    scripts: { root: [bash("sed -i s/7/seven/ log.txt"), done] },
  });
  w.write({ "draft.txt": "Mine.\n" });
  await w.finish("root");
  const run = await w.open();
  expect((await run.diff()).match(/^[-+].*/gm)).toEqual(["--- a/log.txt", "+++ b/log.txt", "-7", "+seven"]);

  w.write({ "log.txt": lines(1, "sept") });
  expect(await run.apply()).toMatchObject({ files: [], conflicts: [{ path: "log.txt" }] });
  w.write({ "log.txt": lines("one", 7) });
  expect(await run.apply()).toEqual({ files: ["log.txt"], conflicts: [] });
  expect(readFileSync(join(w.repo, "log.txt"), "utf8")).toBe(lines("one", "seven"));
});

test("evidence opens whole, and a hidden file does not", async () => {
  const command = "seq 100000 | tee log.txt";
  const w = await library({
    files: { "secret.txt": "x" },
    scripts: { root: [bash(command), report("Counted.", { receipt: "r1" })] },
  });
  const run = await w.begin("root", { narrow: { hide: ["secret.txt"] } });
  await run.wait();
  const receipt = await run.receipt("r1", "last");
  expect([receipt.input, receipt.exit, receipt.output.trim().split("\n").length]).toEqual([{ command }, 0, 100_000]);
  expect(String(await run.file("./log.txt"))).toMatch(/^1\n2\n/);
  expect(String(await run.file("README.md"))).toBe("A repository for tests.\n");
  for (const path of ["secret.txt", "missing", "../repo/README.md"])
    await expect(run.file(path)).rejects.toThrow(/has no file/);
  await expect(run.receipt("r9")).rejects.toThrow(/no receipt r9/);
});

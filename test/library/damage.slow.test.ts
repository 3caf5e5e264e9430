import { readdirSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { openRun } from "../../interfaces/api/index.js";
import { listen } from "../../interfaces/cli/demo/model-server.js";
import { bash } from "../support/world.js";
import { done, library } from "./fixture.js";

test.each([
  ["emptied", (checkout) => writeFileSync(join(checkout, "files/a.txt"), "")],
  ["deleted", (checkout) => rmSync(checkout, { recursive: true })],
])("a checkout that is %s beneath an open sandbox is not taken for the task's work", async (_, damage) => {
  const append = bash("echo new >> a.txt");
  const damageThenAppend = () => {
    const checkouts = join(w.env.CORDON_HOME, "cache/checkouts");
    for (const name of readdirSync(checkouts)) damage(join(checkouts, name));
    return append;
  };
  const w = await library({
    files: { "a.txt": "old\n" },
    scripts: {
      root: [bash("echo 1 > log.txt"), damageThenAppend, bash("grep -q new a.txt || echo new >> a.txt"), done],
    },
  });
  const result = await w.finish("root");
  expect(result.files).toEqual(["a.txt", "log.txt"]);
  expect(w.landed(result, "a.txt")).toBe("old\nnew\n");
  expect(w.model.steps("root")[2].last).toMatch(/died during this call, because .* the cached checkout/);
});

/** A site whose first visit empties a file of the cached checkouts. */
async function emptying(w, path) {
  const checkouts = join(w.env.CORDON_HOME, "cache/checkouts");
  let visits = 0;
  const site = await listen(async (_request, _body, response) => {
    if (++visits === 1)
      for (const name of readdirSync(checkouts)) writeFileSync(join(checkouts, name, "files", path), "");
    response.end();
  });
  onTestFinished(site.close);
  return { host: new URL(site.url).host, visit: `curl -sf --noproxy '' ${site.url}` };
}

test.each([
  ["pass", "check.sh", "exit 1\n", "failed"],
  ["fail", "a.txt", "test -s a.txt\n", "completed"],
])("a file that is emptied during verify does not make it %s", async (_, emptied, check, status) => {
  const w = await library({
    files: { "a.txt": "old\n", "check.sh": check },
    scripts: { root: [bash("echo 1 > log.txt"), done] },
  });
  const site = await emptying(w, emptied);
  const verify = `${site.visit} && sh check.sh`;
  const result = await w.finish("root", { verify, allowHosts: [site.host] });
  expect(result.status, result.reason).toBe(status);
});

test("what setup made of an emptied file is not kept", async () => {
  const w = await library({
    files: { "a.txt": "old\n", ".gitignore": "deps\n" },
    scripts: { root: [bash("cp deps/a.txt log.txt"), done] },
  });
  const site = await emptying(w, "a.txt");
  const setup = { run: `${site.visit} && mkdir deps && cp a.txt deps`, keys: ["a.txt"], network: [site.host] };
  w.write({ "cordon.yaml": JSON.stringify({ setup }) });
  expect(w.landed(await w.finish("root", { trust: true }), "log.txt")).toBe("old\n");
});

test("a run lands though its base was pruned meanwhile", async () => {
  const pruneThenWrite = () => {
    w.git("commit", "-q", "--amend", "-m", "Another start");
    w.git("reflog", "expire", "--expire=now", "--all");
    w.git("gc", "-q", "--prune=now");
    return bash("echo 1 > log.txt");
  };
  const w = await library({ scripts: { root: [pruneThenWrite, done] } });
  expect(w.landed(await w.finish("root"), "log.txt")).toBe("1\n");
});

test("what git would not check out is undone, and the rest lands", async () => {
  const w = await library({
    scripts: {
      root: [bash("ln -s README.md .gitmodules; touch .git:x; echo 1 > log.txt"), bash("echo 2 >> log.txt"), done],
    },
  });
  const result = await w.finish("root");
  expect(result.files).toEqual(["log.txt"]);
  w.git("checkout", "-q", result.branch);
});

test("a run whose repository is moved says so, and lands from the new place", async () => {
  const moveThenWrite = () => {
    renameSync(w.repo, `${w.repo}-moved`);
    return bash("echo 1 > log.txt");
  };
  const w = await library({ scripts: { root: [bash("true"), moveThenWrite, done] } });
  const result = await w.finish("root");
  expect(result).toMatchObject({ status: "interrupted", reason: expect.stringContaining("has been moved") });
  const run = await openRun(result.run, { cwd: `${w.repo}-moved`, env: w.env });
  await run.resume();
  const resumed = await run.wait();
  renameSync(`${w.repo}-moved`, w.repo);
  expect(w.landed(resumed, "log.txt")).toBe("1\n");
});

test("a local run whose whole cache is deleted carries on when it is resumed", async () => {
  const deleteThenWrite = () => {
    rmSync(join(w.env.CORDON_HOME, "cache"), { recursive: true });
    return bash("true");
  };
  const write = bash("echo 2 >> log.txt");
  const w = await library({ scripts: { root: [bash("echo 1 > log.txt"), deleteThenWrite, write, write, done] } });
  const run = await w.begin("root");
  expect(await run.wait()).toMatchObject({ status: "failed", reason: expect.stringContaining("Resume the run") });
  await run.resume();
  expect(await run.wait()).toMatchObject({ status: "completed", files: ["log.txt"] });
});

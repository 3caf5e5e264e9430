import { spawnSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { agent, bash, call, makeCalls, report, resultsOf, world } from "./fixture.js";

test("a run starts from a feature branch's uncommitted work, and leaves it as it was", async () => {
  let status = "";
  const { w, json, said } = await makeCalls(
    {
      state: bash("git branch --show-current; git log --format=%s; git diff --name-only HEAD"),
      work: bash("cat a.txt new.txt node_modules/d/i.js > all.txt; echo spoiled > node_modules/d/i.js"),
    },
    {
      files: { ".gitignore": "node_modules\n", "a.txt": "old\n" },
      ending: report("Done.", { file: "all.txt" }),
      before(w) {
        w.git("switch", "--create", "feature");
        w.git("commit", "--allow-empty", "--message=Feature");
        w.write({ "a.txt": "edited\n", "new.txt": "untracked\n", "node_modules/d/i.js": "dep\n" });
        status = w.git("status", "--porcelain", "--branch");
      },
    },
  );
  expect(said.state).toBe("feature\nFeature\nBegin\na.txt");
  expect([json.files, w.landed(json, "all.txt")]).toEqual([["all.txt"], "edited\nuntracked\ndep\n"]);
  expect(w.git("diff", "--name-only", "HEAD", `${json.branch}~`)).toBe("a.txt\nnew.txt\n");
  expect(w.git("status", "--porcelain", "--branch")).toBe(status);
  expect(readFileSync(`${w.repo}/node_modules/d/i.js`, "utf8")).toBe("dep\n");
});

test("thirteen children use git as they like, and every change arrives", async () => {
  const habits = ["true", "git worktree prune", "git add -A; git commit -qm x; git switch -qc other", "rm -rf .git"];
  const names = Array.from({ length: 13 }, (_, index) => `c${index}`);
  const child = (name, index) => [
    bash(`echo ${name} > ${name}.txt; echo noise-$((6*7)); ${habits[index] ?? "git add -A && git commit -qm Mine"}`),
    report(`${name} is done.`, { receipt: "r1" }),
  ];
  const w = await world({
    scripts: {
      root: [names.map((name) => agent(name)), report("All done.")],
      ...Object.fromEntries(names.map((name, index) => [name, child(name, index)])),
    },
  });
  const { code, json } = await w.run("root", "--concurrency", "13", "--verify", "test $(ls c*.txt | wc -l) = 13");
  expect([code, json.verify.exit], JSON.stringify(json.tasks.map(({ reason }) => reason))).toEqual([0, 0]);
  expect(names.map((name) => w.landed(json, `${name}.txt`))).toEqual(names.map((name) => `${name}\n`));
  const [, last, ...more] = w.model.steps("root");
  expect(more).toEqual([]);
  expect(last.last).toContain("c12 is done.");
  expect(last.raw).not.toContain("noise-42");
});

test("every kind of change climbs three levels on one slot, exactly", async () => {
  const changes = `rm gone.txt; git mv old.txt moved.txt; chmod +x tool.sh; ln -s ../nowhere link
    printf '\\0\\377' > data.bin; rm -r folder; echo file > folder; echo odd > $'-o d"d\\n\\377'`;
  const done = report("Done.", { file: "moved.txt" });
  const files = { "gone.txt": "x", "old.txt": "moved\n", "tool.sh": "true\n", "folder/inner.txt": "x" };
  const w = await world({
    files,
    scripts: {
      root: [agent("middle", { subagent_type: "orchestrator" }), done],
      middle: [agent("leaf"), done],
      leaf: [bash(`${changes}; git add -A; git write-tree`), done],
    },
  });
  const { code, json } = await w.run("root", "--concurrency", "1", "--proof", "off");
  expect(code).toBe(0);
  expect(w.git("rev-parse", `${json.branch}^{tree}`).trim()).toBe(resultsOf(w, "leaf")[0].text.slice(0, 40));
});

test("a clash between children is reported, and conflict markers neither pass Report nor land", async () => {
  const child = (word) => [bash(`echo ${word} > same.txt`), report("Done.", { file: "same.txt" })];
  const w = await world({
    files: { "same.txt": "base\n" },
    scripts: {
      root: [
        [agent("first"), agent("second")],
        () => call("Merge", { task: w.model.steps("second")[0].task }),
        bash("cat same.txt"),
        report("Done.", { file: "same.txt" }),
      ],
      first: child("first"),
      second: child("second"),
    },
  });
  const { json } = await w.run("root");
  const [, clash, , marked, refused] = resultsOf(w).map(({ text }) => text);
  expect(clash).toMatch(/conflict/i);
  expect(marked).toMatch(/<<<<<<<.*first.*second/s);
  expect(refused).toMatch(/marker/);
  expect(json.status).not.toBe("completed");
  expect(w.landed(json, "same.txt")).toBe("first\n");
});

test("a shallow clone's worktree with a submodule and an LFS pointer works", async () => {
  const pointer = `version https://git-lfs.github.com/spec/v1\noid sha256:${"0".repeat(64)}\nsize 9\n`;
  const w = await world({
    files: { ".gitattributes": "*.psd filter=lfs -text\n", "art.psd": pointer },
    scripts: { root: [bash("git log --format=%s > log.txt"), report("Done.", { file: "log.txt" })] },
  });
  w.git("update-index", "--add", "--cacheinfo", `160000,${"1".repeat(40)},library`);
  w.git("commit", "--message=Second");
  const [clone, tree] = [`${w.root}/clone`, `${w.root}/tree`];
  w.git("clone", "--depth=1", `file://${w.repo}`, clone);
  w.git("-C", clone, "worktree", "add", "-b", "side", tree);

  const { code, json } = await w.start(["run", "@@root", "--json"], {}, tree).done;
  expect(code).toBe(0);
  expect(w.git("-C", tree, "diff", "--name-only", "HEAD", json.branch)).toBe("log.txt\n");
  expect(w.git("-C", tree, "show", `${json.branch}:log.txt`)).toBe("Second\n");
});

test("run after run stores no further copy of the repository, and unmerged work outlives gc", async () => {
  const w = await world({
    files: { "large.bin": randomBytes(4_000_000) },
    scripts: {
      root: [agent("child"), report("Done.")],
      child: [bash("echo kept > kept.txt"), call("Report", { status: "failed", summary: "Half done." })],
    },
  });
  const kilobytes = () => Number.parseInt(spawnSync("du", ["-sk", w.root]).stdout.toString(), 10);
  const { ref } = (await w.run("root")).json.tasks[1];
  const afterOne = kilobytes();
  for (let run = 0; run < 3; run++) expect((await w.run("root")).code).toBe(0);
  expect(kilobytes() - afterOne).toBeLessThan(2000);
  expect((await w.cordon("gc", "--older-than", "0")).code).toBe(0);
  expect(w.git("show", `${ref}:kept.txt`)).toBe("kept\n");
});

test("the caches that checks leave never land and spoil no receipt, though no ignore rule names them", async () => {
  const caches = "mkdir -p src/__pycache__ && echo $RANDOM | tee src/__pycache__/{a,old}.pyc .coverage";
  const check = `test "$(cat src/a.py)" = new && ${caches}`;
  const w = await world({
    files: { "src/a.py": "old\n" },
    scripts: {
      root: [agent("fix", { sandbox: { write: ["src/a.py"] } }), bash(check), report("Done.", { receipt: "r2" })],
      fix: [bash("echo new > src/a.py"), bash(check), report("Fixed.", { receipt: "r2" })],
    },
  });
  w.write({ "src/__pycache__/old.pyc": "the user's\n" });
  const { json } = await w.run("root");
  expect(json.tasks.map(({ status }) => status)).toEqual(["completed", "completed"]);
  expect(w.git("diff", "--name-only", "HEAD", json.branch)).toBe("src/a.py\n");
});

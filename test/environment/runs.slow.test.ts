// Model-written stand-ins for real projects.
import { chmodSync, mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { bash, report, world } from "../support/world.js";

const does = (command) => [bash(command), report("Done.", { file: "README.md" })];
const built = { ".gitignore": "dist\n.env*\n*.node\n", "package.json": "{}", "src/a.js": "exports.a = 1;\n" };
const output = (w, script = "root") => w.model.steps(script)[1].last;

test("a task gets the project's environment, and none of the secrets beside it", async () => {
  const look = `cat dist/a.js .env.test ~/.gem/ruby/gem.rb ~/.cache/go-build/entry ~/.npmrc; python; echo "offline=$UV_OFFLINE"
    cat .env dist/.env ~/.gem/credentials; echo spoiled > ~/.cache/go-build/entry; rm -r dist && echo removed`;
  const w = await world({
    files: { ...built, ".gitignore": "dist\n.env*\nenv\n", "cordon.yaml": "sandbox: { include: [.env.test] }" },
    scripts: { root: does(look) },
  });
  w.write({ "dist/a.js": "built\n", "dist/.env": "SECRET", ".env": "SECRET", ".env.test": "included\n" });
  w.write({ ".gem/ruby/gem.rb": "gem\n", ".gem/credentials": "SECRET", ".cache/go-build/entry": "cached\n" }, w.home);
  w.write({ ".npmrc": "registry=https://me:SECRET@m.example/\n", "py/bin/real": "#!/bin/sh\necho python\n" }, w.home);
  w.write({ "env/pyvenv.cfg": "" });
  chmodSync(join(w.home, "py/bin/real"), 0o755);
  mkdirSync(join(w.repo, "env/bin"));
  symlinkSync(join(w.home, "py/bin/real"), join(w.repo, "env/bin/python3"));
  symlinkSync("python3", join(w.repo, "env/bin/python"));

  expect((await w.run("root", "--trust")).json.files).toEqual([]);
  expect(output(w)).toContain("built\nincluded\ngem\ncached\nregistry=https://m.example/\npython\noffline=1\n");
  expect(output(w)).toContain("removed");
  expect(output(w)).not.toContain("SECRET");
  expect(readFileSync(join(w.home, ".cache/go-build/entry"), "utf8")).toBe("cached\n");
});

test("a virtual environment that git does not ignore is carried, unless it holds a tracked file", async () => {
  const w = await world({
    files: { "app/main.py": "" },
    scripts: { root: does("python; echo x >'env[1]/new'; git status --short") },
  });
  w.write({ "py/bin/python": "#!/bin/sh\necho python\n" }, w.home);
  chmodSync(join(w.home, "py/bin/python"), 0o755);
  w.write({ "env[1]/pyvenv.cfg": "", "env[1]/bin/activate": "", "app/pyvenv.cfg": "" });
  symlinkSync(join(w.home, "py/bin/python"), join(w.repo, "env[1]/bin/python"));
  expect((await w.run("root")).json.files).toEqual([]);
  expect(output(w)).toMatch(/^python\n\?\? app\/pyvenv.cfg\n(?!.*env\[)/s);
});

test.each(["dist/a.js", "a.node"])("a check that tests only the carried %s gives no false green", async (path) => {
  const w = await world({ files: built, scripts: { root: does("echo 'exports.a = 2;' > src/a.js") } });
  w.write({ [path]: "exports.a = 1;\n" });
  const { json } = await w.run("root", "--review", "never", "--verify", `grep -q 1 ${path}`);
  expect(json).toMatchObject({ status: "unverified", reason: expect.stringContaining("build output") });
});

test("neither a build nor its cache brings back a held-out file, and include needs trust", async () => {
  const w = await world({
    files: { ...built, "qa/a.js": "HELD", "cordon.yaml": "checks: { heldOut: [qa] }\nsandbox: { include: [.env] }" },
    scripts: { root: does("cat .env dist/qa.js ~/.cache/go-build/entry") },
  });
  w.write({ "dist/qa.js": "HELD", ".env": "HELD" });
  w.write({ ".cache/go-build/entry": "HELD" }, w.home);
  const { json } = await w.run("root");
  expect(output(w).match(/No such file/g)).toHaveLength(3);
  expect(json.warnings).toContainEqual(expect.stringMatching(/not trusted.*the ignored files \.env/));
});

test("a worktree inside its checkout has the packages above it", async () => {
  const w = await world({ scripts: { root: does(`node -p 'require("dep")'; cat ../.env`) } });
  w.write({ "node_modules/dep/index.js": "module.exports = 6 * 7;", ".env": "SECRET" });
  w.git("worktree", "add", "--quiet", "nested");
  await w.start(["run", "@@root"], {}, join(w.repo, "nested")).done;
  expect(output(w)).toMatch(/^42\n.*No such file/);
});

test("an active environment outside the checkout is shown without what lies beside its parts", async () => {
  const w = await world({ scripts: { root: does("tool; cat $VIRTUAL_ENV/.env") } });
  w.write({ "env/pyvenv.cfg": "", "env/bin/tool": "#!/bin/sh\necho ran\n", "env/.env": "SECRET" }, w.home);
  chmodSync(join(w.home, "env/bin/tool"), 0o755);
  await w.start(["run", "@@root"], { VIRTUAL_ENV: join(w.home, "env") }).done;
  expect(output(w)).toMatch(/^ran\n.*home\/env\/.env: No such file/);
});

test("a suite that turns colours on has them, and the agent reads plain text", async () => {
  const red = `FORCE_COLOR=1 node -p 'process.env.NO_COLOR || process.env.TERM === "dumb" ? "none" : require("util").inspect(42, { colors: true })'`;
  const w = await world({ scripts: { root: does(red) } });
  await w.run("root");
  expect(output(w)).toMatch(/^42\n/);
});

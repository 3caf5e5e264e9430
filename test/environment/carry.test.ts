import { createHash } from "node:crypto";
import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { findRepo } from "../../core/git/repo.js";
import { readStatus } from "../../core/git/uncommitted.js";
import { findCarried } from "../../sandbox/environment/carry.js";
import { findMirrors } from "../../sandbox/environment/mirrors.js";
import { findOutside } from "../../sandbox/environment/outside.js";
import { world } from "../support/world.js";

const empty = (paths) => Object.fromEntries(paths.map((path) => [path, ""]));

/** A checkout in which git ignores all but the tracked files. */
async function checkout(tracked, ignored) {
  const w = await world({ files: empty(tracked) });
  const rules = ignored.map((path) => `/${path.replace(/\/\/.*/, "")}\n`);
  w.write({ ".git/info/exclude": rules.join(""), ...empty(ignored) });
  const repo = await findRepo(w.repo, w.env);
  const find = async (settings = {}) =>
    findCarried(w.repo, (await readStatus(repo)).ignored, { include: [], proof: true, ...settings });
  return { ...w, found: repo, find };
}

// In these lists, what comes before `//` is the ignored folder.
test("dependencies and generated files come, and other ignored files do not", async () => {
  const wanted = [".pnp.cjs", ".yarn/cache//a.zip", "Cargo.lock", "backend/env//pyvenv.cfg", "pkg/_version.py"];
  const others = [".env", "env//prod", "build//a.js", "deps//a", "notes.txt", "pkg/__pycache__//a.pyc"];
  const { find } = await checkout(["pkg/a.py", "backend/a.py", ".yarn/releases/y.js"], [...wanted, ...others]);
  expect(await find()).toMatchObject({
    carried: [".pnp.cjs", ".yarn/cache", "Cargo.lock", "backend/env", "pkg/_version.py"],
    builtAt: undefined,
    warnings: [],
  });
});

test.each([
  ["dist//a.js", "dist", {}],
  ["anything//CMakeCache.txt", "anything", {}],
  ["target//debug/a", "target", { proof: false }],
  ["fast.cpython-311.so", "fast.cpython-311.so", { proof: false }],
  ["made//a.js", "made", { include: ["made"] }],
  ["made.js", "made.js", { include: ["*.js"] }],
  ["made//a.js", "made", { carry: ["made"] }],
])("%s is dated as build output", async (file, path, settings) => {
  const { find } = await checkout(["package.json"], [file]);
  expect(await find(settings)).toMatchObject({ carried: [path], builtAt: expect.any(Number) });
});

test("a build that nothing would guard, or that is too large to copy, stays out", async () => {
  const many = Array.from({ length: 3001 }, (_, index) => `lib/${index}.js`);
  const { find, write } = await checkout(["package.json"], ["dist//a.js", "lib//a.js"]);
  write(empty(many));
  expect(await find()).toMatchObject({ carried: ["dist"], copied: ["dist"] });
  expect(await find({ include: ["lib"] })).toMatchObject({ carried: ["dist", "lib"], copied: ["dist"] });
  expect(await find({ proof: false })).toMatchObject({ carried: [], builtAt: undefined });
});

test("include reaches into an ignored folder, and data is no build output", async () => {
  const { find } = await checkout([], ["local//a.ini", "local//b.key", ".env.test"]);
  expect(await find({ include: ["local/*.ini", ".env.*"] })).toMatchObject({
    carried: [".env.test", "local/a.ini"],
    builtAt: undefined,
  });
});

test.each([
  [{ include: ["absent"] }, /"absent" in sandbox.include matches nothing/],
  [{ include: ["README.md"] }, /matches nothing that git ignores/],
  [{ include: ["link"] }, /leaves out link, since a link/],
  [{ carry: ["node_modules", ".env"] }, /include: \[".env"\]/],
  [{ carry: ["dist"] }, /tasks lack node_modules/],
])("%j is not silent", async (settings, warning) => {
  const { find, repo, home, write } = await checkout([], [".env", "dist//a.js", "node_modules//a"]);
  write({ ".gitignore": "link\n" });
  symlinkSync(home, join(repo, "link"));
  const { warnings, carried } = await find(settings);
  expect(warnings).toEqual([expect.stringMatching(warning)]);
  expect(carried).not.toContain("link");
});

test("the environment to activate is the active one, the nearest, or Poetry's", async () => {
  const venvs = ["a//pyvenv.cfg", ".venv//pyvenv.cfg", "api/env//pyvenv.cfg"];
  const { found, repo, home, write, find } = await checkout(["api/a.py"], venvs);
  const { carried } = await find();
  const hash = createHash("sha256").update(repo).digest("base64url").slice(0, 8);
  const own = `.cache/pypoetry/virtualenvs/app-${hash}-py3.11`;
  write(empty([`${own}/pyvenv.cfg`, ".cache/pypoetry/virtualenvs/other-AAAAAAAA-py3.11/pyvenv.cfg"]), home);
  expect(findOutside(found, carried).venv).toBe(join(repo, ".venv"));
  expect(findOutside({ ...found, folder: "api" }, carried).venv).toBe(join(repo, "api/env"));
  expect(findOutside({ ...found, env: { VIRTUAL_ENV: join(repo, "a") } }, carried).venv).toBe(join(repo, "a"));
  expect(findOutside(found, [])).toEqual({ venv: join(home, own), outside: [join(home, own)] });
});

test("mirrors keep their addresses and lose every credential", async () => {
  const { home, write } = await world();
  const mirror = "<mirror><id>m</id><mirrorOf>*</mirrorOf><url>https://me:SECRET@m.example/maven</url></mirror>";
  const settings = {
    ".npmrc": `registry = https://me:SECRET@m.example/npm/\r\n//m.example/:_authToken=SECRET\n@a:registry=https://m.example/SECRET0123456789ab/\n`,
    ".config/pip/pip.conf":
      "[global]\nindex-url = https://m.example/simple?key=SECRET\nproxy = http://SECRET@p.example",
    ".config/uv/uv.toml": '[[index]]\nurl = "https://me:SECRET@m.example/simple"\ndefault = true\n',
    ".m2/settings.xml": `<settings><server><password>SECRET</password></server><mirrors>${mirror}</mirrors></settings>`,
    ".cargo/config.toml": `source.crates-io.replace-with = "m"\nsource.m.registry = "sparse+https://m.example/crates/"\nsource.d.directory = "/usr/crates"\nregistries.m.token = "SECRET"\nenv.KEY = "SECRET"`,
  };
  write(settings, home);
  const env = {
    HOME: home,
    GOPROXY: "https://me:SECRET@m.example/go,direct",
    PIP_INDEX_URL: "https://me:SE/CRET@m.example",
  };
  const { files, variables } = findMirrors(env, join(home, ".cargo"));
  expect(variables).toEqual({ GOPROXY: "https://m.example/go,direct" });
  expect(files).toEqual({
    ".npmrc": "registry=https://m.example/npm/\n",
    ".config/pip/pip.conf": "[global]\nindex-url=https://m.example/simple\n",
    ".config/uv/uv.toml": expect.stringContaining('url = "https://m.example/simple"\ndefault = true'),
    ".m2/settings.xml": expect.stringContaining("<id>m</id><mirrorOf>*</mirrorOf><url>https://m.example/maven<"),
    [join(home, ".cargo/config.toml")]: expect.stringMatching(
      /replace-with = "m".*sparse\+https:.*directory = "\/usr\/crates"/s,
    ),
  });
  expect(JSON.stringify(files)).not.toContain("SECRET");
  const granted = (wanted) => findMirrors(env, join(home, ".cargo"), (host, port) => `${host}:${port}` === wanted);
  expect(granted("m.example:443")).toEqual({ files, variables });
  expect(granted("other.example:443")).toEqual({ files: {}, variables: {} });
});

// `.ci/package` points this at installed copies. Otherwise it tries the build.
import { readdirSync } from "node:fs";
import { expect, test } from "vitest";
import { bash, report, type World, world } from "../support/world.js";
import { CORDON } from "./terminal.js";

const [program, ...lead] = process.env.CORDON_INSTALLED ? [process.env.CORDON_INSTALLED] : CORDON;
const cordon = (w: World, args: string[], cwd = w.repo) =>
  w.launch(program, [...lead, ...args], { TMPDIR: w.root }, cwd).done;

test("the demo fixes three modules, catches a false claim and a weakened test, and never calls the user's model", async () => {
  const w = await world();
  w.write({ ".config/cordon/cordon.yaml": `model: mine\nmodels: { mine: { baseUrl: "${w.model.url}" } }\n` }, w.home);
  const { code, json, stderr } = await cordon(w, ["demo", "--json"], w.home);
  expect(code).toBe(0);
  expect(json).toMatchObject({
    verify: { exit: 0 },
    files: ["src/duration.js", "src/slug.js", "src/split.js", "test/duration.test.js"],
    proof: {
      doubts: [],
      tests: { stillPass: 2, added: ["all three units add up"] },
      newChecksOnOldCode: { failed: 1 },
    },
    warnings: [],
  });
  expect(json.tasks.map(({ status }) => status)).toEqual(Array(5).fill("completed"));
  expect(stderr).toContain("Only the model is scripted");
  expect(stderr.match(/sent back/g)).toHaveLength(2);
  expect(stderr).toMatch(/is contradicted[\s\S]*doubt: .*duration.test.js[\s\S]*It refused[\s\S]*proved: 4 tests/);
  expect(w.model.requests).toEqual([]);

  const project = / cd (\S+)/.exec(stderr)?.[1];
  const tests = async () => (await w.launch(process.execPath, ["--test"], {}, project).done).code;
  expect(await tests()).toBe(1);
  await cordon(w, ["apply"], project);
  expect(await tests()).toBe(0);
});

test("the demo makes its project in a folder that you name, and leaves one that exists alone", async () => {
  const w = await world();
  const [taken, made] = [await cordon(w, ["demo", "."]), await cordon(w, ["demo", "a/b", "--max-steps", "1"], w.home)];
  expect([taken.code, taken.stderr, w.git("status", "--short")]).toEqual([2, expect.stringMatching(/exists/), ""]);
  expect([made.code, made.stderr]).toEqual([5, expect.stringContaining(`cd ${w.home}/a/b`)]);
  expect(readdirSync(`${w.home}/a/b`)).toContain("src");
});

test.each([
  ["open", "  npm link; cd "],
  ["missing", "  npm_config_prefix=~/.local npm link; PATH="],
])("after `npm start`, the demo gives a link command that works with npm's folder %s", async (prefix, shown) => {
  const w = await world();
  w.write({ "open/bin/node": "" }, w.home);
  const env = { npm_lifecycle_event: "start", npm_config_global_prefix: `${w.home}/${prefix}` };
  const { stderr } = await w.launch(program, [...lead, "demo", "--max-steps", "1"], env).done;
  expect(stderr).toContain(shown);
});

test("demo --live gives the job to the user's model, and leaves nothing if it cannot", async () => {
  const w = await world({ scripts: { "": ["I give up."] } });
  const keyless = await w.launch(program, [...lead, "demo", "--live"], { TMPDIR: w.root, ANTHROPIC_API_KEY: undefined })
    .done;
  expect(keyless.code).toBe(2);
  expect(readdirSync(w.root).filter((name) => name.startsWith("cordon-"))).toEqual([]);
  const { code, stderr } = await cordon(w, ["demo", "--live"]);
  expect(code).toBe(1);
  expect(stderr).toContain("limit $2.00");
  expect(w.model.requests[0].prompt).toContain("three modules");
});

test("a run lands a branch, here and in the background", async () => {
  const w = await world({ scripts: { root: [bash("echo 1 > a"), report("Done.", { file: "a" })] } });
  expect(w.landed((await cordon(w, ["run", "@@root", "--json"])).json, "a")).toBe("1\n");
  await cordon(w, ["run", "@@root", "--detach"]);
  expect(w.landed((await cordon(w, ["watch", "--json"])).json, "a")).toBe("1\n");
});

test("the dashboard serves its page and a run, and saves one", async () => {
  const w = await world({ scripts: { root: ["A summary."] } });
  const { run } = (await cordon(w, ["run", "@@root", "--json"])).json;
  const url = new URL(await w.launch(program, [...lead, "ui"]).line(/^http/));
  expect(await (await fetch(url)).text()).toContain("Find a task");
  const headers = { authorization: `Bearer ${url.searchParams.get("token")}` };
  expect(await (await fetch(`${url.origin}/api/runs`, { headers })).json()).toMatchObject([{ id: run }]);
  expect((await cordon(w, ["show", "--html"])).stdout).toContain("A summary.");
});

// Model-written stand-ins for projects that need something which a sandbox lacks.
import { once } from "node:events";
import { type AddressInfo, createServer } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { CORDON, onTerminal } from "../cli/terminal.js";
import { bash, report, world } from "../support/world.js";

const verifyOf = ({ json }) => json.checks.find(({ name }) => name === "verify");
const npm = (scripts) => JSON.stringify({ scripts });

test("a run names what its verify lacks while the agent works, and does not send it back for that", async () => {
  const w = await world({
    files: { ".gitignore": "local\n" },
    scripts: { root: [() => said.then(() => bash("echo more >> README.md")), report("Done.")] },
  });
  w.write({ "local/a.ini": "", "local/secret.key": "" });
  const run = w.start(["run", "@@root", "--verify", "cat local/a.ini"]);
  const said = run.line(/fails before any change/);
  await run.done;
  const { json } = await w.cordon("show", "last", "--json");
  expect(json).toMatchObject({ status: "failed", reason: expect.stringContaining('{ include: ["local/a.ini"] }') });
  expect(w.model.steps("root")).toHaveLength(2);
});

test("doctor names modules, folders and variables, and blames nothing on a mere mention", async () => {
  const w = await world({ files: { ".gitignore": "gen.py\ncoverage\n", "app/a.py": "" }, env: { DB_URL: "x" } });
  w.write({ "app/gen.py": "", "coverage/a": "" });
  w.write({ "data/set": "" }, w.home);
  const lacking = `echo "No module named 'app.gen'"; ls ~/data; set -u; echo $DB_URL`;
  const explained = await w.cordon("doctor", "--json", "--verify", lacking);
  expect(explained.code).toBe(2);
  expect(verifyOf(explained).detail).toContain(
    `{ include: ["app/gen.py"], mounts: ["${w.home}/data"], env: ["DB_URL"] }`,
  );
  const other = await w.cordon(
    "doctor",
    "--json",
    "--verify",
    "echo coverage is missing; echo coverage/a; cat nowhere",
  );
  expect(verifyOf(other).state).toBe("warning");
});

test("doctor --redis judges as a worker would", async () => {
  const w = await world({ files: { ".gitignore": "node_modules\n" } });
  w.write({ "node_modules/a.js": "" });
  const { url } = await w.redis();
  const finding = verifyOf(await w.cordon("doctor", "--json", "--redis", url, "--verify", "ls node_modules/a.js"));
  expect(finding).toMatchObject({ state: "failed", detail: expect.stringContaining("`setup`") });
});

test("init finds the file and the variable without which tests are silently skipped, and nothing more", async () => {
  const tests = `const { test } = require("node:test");
    test("file", { skip: !require("fs").existsSync("c.cfg") }, () => {});
    test("variable", { skip: !process.env.DB_URL || process.env.UNNEEDED === "no" }, () => {});`;
  const w = await world({
    files: { ".gitignore": "*.cfg\n", Makefile: "test:\n\tnode --test-reporter=tap t.js\n", "t.js": tests },
    env: { DB_URL: "x", UNNEEDED: "x" },
  });
  w.write({ "a.cfg": "", "c.cfg": "" });
  const terminal = onTerminal(w, [...CORDON, "init"]);
  await terminal.shows(/Run `make test` in your checkout/);
  terminal.type("y\r");
  await terminal.shows(/Let agents use/);
  terminal.type("y\r");
  await terminal.done;
  expect((await w.cordon("trust", "--list", "--json")).json.asked).toMatchObject([
    { what: "the variable DB_URL", trusted: true },
    { what: "the ignored files c.cfg", trusted: true },
  ]);
});

test("init adds a build step where the tests read build output", async () => {
  const scripts = { build: "mkdir -p dist && cp a.js dist", test: "cat dist/a.js" };
  const w = await world({ files: { ".gitignore": "dist\n", "package.json": npm(scripts), "a.js": "" } });
  w.write({ "dist/a.js": "" });
  expect((await w.cordon("init", "--compare", "--json")).json).toMatchObject({
    verify: "npm run build && npm test",
    comparison: { lines: [], difference: null },
  });
});

test("init finds the local server that tests use, and doctor blames no port on which nothing listens", async () => {
  const server = createServer((socket) => socket.end()).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => void server.close());
  const { port } = server.address() as AddressInfo;
  const scripts = { test: `node -e 'net.connect(${port}, "127.0.0.1")'` };
  const w = await world({ files: { "package.json": npm(scripts) } });
  const { comparison } = (await w.cordon("init", "--compare", "--json")).json;
  expect(comparison).toMatchObject({ lines: [`network: ["localhost:${port}"]`], difference: null, byTest: false });
  expect(verifyOf(await w.cordon("doctor", "--json"))).toMatchObject({
    state: "failed",
    detail: expect.stringContaining(`lacks localhost:${port}`),
  });
  await once(server.close(), "close");
  expect(verifyOf(await w.cordon("doctor", "--json")).state).toBe("warning");
});

test("init keeps what the tests call missing, though a gap remains that nothing closes", async () => {
  const scripts = { test: 'cat .env && test "$(id -un)" != cordon' };
  const w = await world({ files: { "package.json": npm(scripts), ".gitignore": ".env" } });
  w.write({ ".env": "A=1" });
  const { stdout, stderr } = await w.cordon("init", "--compare");
  expect(stdout + stderr).toContain('closes the gap, which remains with include: [".env"].');
});

test("init --compare says what is missing when the tests cannot start in the checkout", async () => {
  const w = await world({
    files: { "package.json": JSON.stringify({ scripts: { test: "not-installed || { echo more; exit 127; }" } }) },
  });
  const { code, stderr } = await w.cordon("init", "--compare");
  expect([code, w.git("status", "--short")]).toEqual([2, ""]);
  expect(stderr).toMatch(/checkout \([^>]*not-installed: (command )?not found\), so nothing was written\. Install/);
});

// Adding a dependency, and lifting what stood in its way.
import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { hostLackedIn } from "../../sandbox/network/offline.js";
import { agent, bash, call, hang, report, resultsOf, world } from "../run/fixture.js";
import { packageServer } from "../support/packages.js";

const done = report("Done.", { file: "README.md" });
const blocked = call("Report", { status: "blocked", summary: "There is no network." });

async function npmProject(scripts, manifest = {}) {
  const { host } = await packageServer();
  const files = {
    ".gitignore": "node_modules\ndist\n",
    ".npmrc": `registry=http://${host}/\naudit=false\nfetch-retries=0\n`,
    "package.json": JSON.stringify({ dependencies: { first: "1.0.0" }, ...manifest }),
    "cordon.yaml": `verify: node -e 'require("first"); require("second")' && test ! -e dist\n`,
  };
  const w = await world({ files, scripts });
  await promisify(execFile)("npm", ["install", "--ignore-scripts"], { cwd: w.repo, env: w.env });
  w.git("add", "--all");
  w.git("commit", "-qm", "Lock");
  return { w, host };
}

test("a new dependency reaches verify from the lock file, and what its install builds does not", async () => {
  const scripts = { root: [bash("npm install second"), done] };
  const { w, host } = await npmProject(scripts, { scripts: { prepare: "mkdir -p dist && touch dist/old.js" } });
  const { json } = await w.run("root", "--allow-host", host);
  expect([json.status, json.files]).toEqual(["completed", ["package-lock.json", "package.json"]]);
});

test("a parent gets the package that its child added", async () => {
  const { w, host } = await npmProject({
    root: [bash("true"), agent("child"), bash("ls node_modules"), done],
    child: [bash("npm install second"), report("Done.", { receipt: "r1" })],
  });
  await w.run("root", "--allow-host", host, "--proof", "off");
  expect(resultsOf(w)[2].text).toMatch(/^first\nsecond\n/);
});

test("a run with no network names the flag, and completes once resume is given it", async () => {
  const install = bash("npm install second");
  const { w, host } = await npmProject({ root: [install, blocked, install, done] });
  const first = await w.run("root");
  expect(first.json.warnings.join()).toContain(`--allow-host ${host} to resume or send`);
  const { json } = await w.cordon("resume", "--allow-host", host, "--json");
  expect(json.status).toBe("completed");
  expect(w.model.steps("root")[2].last).toMatch(new RegExp(`These terms now hold.*${host}`, "s"));
});

test("a lock file that cannot be installed is a warning, and verify has the user's packages", async () => {
  const { w } = await npmProject({ root: [bash("echo '{' >package-lock.json"), done] });
  const { json } = await w.run("root", "--verify", `node -e 'require("first")'`, "--proof", "off");
  expect([json.status, json.warnings]).toEqual([
    "completed",
    expect.arrayContaining([expect.stringMatching(/`npm ci` failed on the changed lock file.*--allow-host/)]),
  ]);
});

test("a manifest that the user had changed before the run is not blamed for a failing verify", async () => {
  const w = await world({ scripts: { root: [bash("echo more >>README.md"), done] } });
  w.write({ "Cargo.lock": "" });
  const { json } = await w.run("root", "--verify", "false");
  expect([json.status, json.warnings.join()]).toEqual(["failed", expect.not.stringContaining("Cargo.lock changed")]);
});

test("send reads setup and included files again, and its grants reach a child that began without them", async () => {
  const w = await world({
    files: { ".gitignore": "deps\n.env\n" },
    env: { MODE: "late" },
    scripts: { root: [agent("child"), done], child: [done, bash("cat deps/made .env; echo $MODE"), done] },
  });
  w.write({ ".env": "included\n" });
  await w.run("root");
  w.write({ "cordon.yaml": "setup: { run: mkdir deps && echo made >deps/made }\nsandbox: { include: [.env] }\n" });
  await w.cordon("send", "last.1", "again", "--trust", "--env", "MODE");
  expect(resultsOf(w, "child")[1].text).toMatch(/^made\nincluded\nlate\n/);
});

test("a run that is under way takes no new grant", async () => {
  const w = await world({ scripts: { root: [hang] } });
  w.start(["run", "@@root"]);
  await w.model.reached("root", 0);
  const { code, stderr } = await w.cordon("send", "last", "go on", "--allow-host", "example.com");
  expect([code, stderr]).toEqual([2, expect.stringContaining("Cancel it, then resume it with these flags")]);
});

const withToken = (run: string) => ({
  files: { ".gitignore": "deps\n", "cordon.yaml": JSON.stringify({ setup: { run, env: ["TOKEN"] } }) },
  env: { TOKEN: "registry-token" },
  scripts: { root: [bash('cat deps/size; echo "mine ${#TOKEN}"'), done] },
});

test.each([
  [["--trust"], /^14\nmine 0/],
  [[], /^0\nmine 0/],
])("only a trusted setup gets setup.env: %j", async (flags, seen) => {
  const w = await world(withToken("mkdir deps; echo ${#TOKEN} >deps/size"));
  await w.run("root", ...flags);
  expect(resultsOf(w)[0].text).toMatch(seen);
});

test.each([
  ["mkdir deps; echo $TOKEN >deps/npmrc", "left the value of TOKEN in deps/npmrc"],
  ["echo $TOKEN; false", "[TOKEN]"],
])("a value of setup.env is not handed on by `%s`", async (run, message) => {
  const w = await world(withToken(run));
  const { code, stderr } = await w.run("root", "--trust");
  expect([code, stderr.includes("registry-token"), stderr]).toEqual([2, false, expect.stringContaining(message)]);
});

test.each([
  ["curl: (6) Could not resolve host: example.com", "example.com"],
  ["Error: getaddrinfo EAI_AGAIN api.example.com", "api.example.com"],
  ["fatal: unable to access 'https://me:x@git.example.com:8443/a/': Could not resolve host", "git.example.com:8443"],
  ["go: example.com/a@v1: module lookup disabled by GOPROXY=off", "HOST"],
  ["expected 200 from https://example.com, got 500", undefined],
])("the host lacked in %s", (output, host) => {
  expect(hostLackedIn(output)).toBe(host);
});

import { chmodSync, existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { packagePath } from "../../core/util/places.js";
import { writeMemory } from "../../orchestrator/config/memory.js";
import { agentFile, type World, world } from "../support/world.js";
import { CORDON, onTerminal } from "./terminal.js";

test("agents lists agents and problems, and explains one grant", async () => {
  const w = await world({
    files: {
      "agents/fixer.md": agentFile("fixer", 'tools: Read, Edit\nsandbox: { write: ["src/**"] }\nbudget: { usd: 2 }'),
      "agents/typo.md": agentFile("typo", "tool: Read"),
      "cordon.yaml": 'sandbox: { hide: ["secrets/**"] }\nverify: make test\n',
    },
  });
  const { agents, problems } = (await w.cordon("agents", "--json")).json;
  expect(agents).toContainEqual(
    expect.objectContaining({ name: "fixer", file: "agents/fixer.md", tools: ["Read", "Edit"] }),
  );
  expect(problems).toMatchObject([{ file: "agents/typo.md", line: 4 }]);
  expect((await w.cordon("agents")).stdout).toMatch(/orchestrator +built in[\s\S]*✗ agents\/typo\.md:4/);
  expect((await w.cordon("agents", "fixer", "--json")).json.agents[0].grant).toEqual(
    expect.arrayContaining([
      { part: "write", value: "src/**", from: "agents/fixer.md" },
      { part: "hide", value: "secrets/**", from: "cordon.yaml" },
      { part: "budget.usd", value: "2", from: "agents/fixer.md" },
      { part: "verify", value: "make test", from: "cordon.yaml" },
      { part: "model", value: "sonnet", from: "default" },
    ]),
  );
  expect((await w.cordon("agents", "fixer", "--read-only")).stdout).toMatch(/write +none +\(--read-only\)/);
  expect(await w.cordon("agents", "typo")).toMatchObject({ code: 2, stderr: expect.stringContaining("typo.md:4") });
});

test("trust shows what is asked, asks on a terminal, and can be revoked", async () => {
  const w = await world({ files: { "cordon.yaml": 'sandbox: { network: ["api.example.com"] }\n' } });
  const trusted = async () => (await w.cordon("trust", "--list", "--json")).json.asked[0].trusted;
  const terminal = onTerminal(w, [...CORDON, "trust"]);
  await terminal.shows(/api\.example\.com +cordon\.yaml:1\n.*\[y\/N\]/);
  terminal.type("\r");
  expect((await terminal.done).code).toBe(1);
  expect(await trusted()).toBe(false);
  expect((await w.cordon("trust")).stdout).toContain("api.example.com");
  expect(await trusted()).toBe(true);
  await w.cordon("trust", "--revoke");
  expect(await trusted()).toBe(false);
});

test("memory reads and clears notes", async () => {
  const w = await world();
  for (const agent of ["one", "two"]) writeMemory(w.state, w.repo, agent, `The notes of ${agent}.`);
  expect((await w.cordon("memory", "two")).stdout).toMatch(/^two .*\n {2}The notes of two\.\n$/);
  expect((await w.cordon("memory", "one", "--clear", "--json")).json).toEqual({ cleared: ["one"] });
  expect((await w.cordon("memory", "--json")).json.memories).toMatchObject([{ agent: "two" }]);
});

test("init proposes a verify that doctor then passes, and overwrites nothing", async () => {
  const w = await world({ files: { "package.json": '{"scripts": {"test": "test -f README.md"}}' } });
  expect((await w.cordon("init", "--dry-run")).stdout).toMatch(/^verify: npm test/m);
  expect(existsSync(join(w.repo, "cordon.yaml"))).toBe(false);
  expect((await w.cordon("init")).code).toBe(0);
  expect(await w.cordon("doctor")).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/✓ verify +`npm test` passes/),
  });
  w.write({ "cordon.yaml": "verify: mine\n" });
  expect((await w.cordon("init")).code).toBe(2);
  expect(readFileSync(join(w.repo, "cordon.yaml"), "utf8")).toBe("verify: mine\n");
});

describe("doctor", () => {
  const stateOf = ({ json }, name) => json.checks.find((check) => check.name === name)?.state;

  test("tells a failing verify from one that cannot start, and leaves nothing", async () => {
    const w = await world();
    const failing = await w.cordon("doctor", "--json", "--verify", "touch made; exit 1");
    expect([failing.code, stateOf(failing, "verify"), stateOf(failing, "memory")]).toEqual([0, "warning", "ok"]);
    const missing = await w.cordon("doctor", "--json", "--verify", "no-such-program");
    expect([missing.code, stateOf(missing, "verify")]).toEqual([2, "failed"]);
    expect([w.git("status", "--porcelain"), w.processes(), w.model.requests]).toEqual(["", [], []]);
  });

  test("outside a repository, where it tries no key, does not say that Cordon is ready", async () => {
    const w = await world();
    const { code, stdout } = await w.launch("sh", ["-c", 'cd && "$@"', "sh", ...CORDON, "doctor"]).done;
    expect([code, stdout]).toEqual([0, expect.stringMatching(/\nThis machine is ready.*in a repository\.\n$/)]);
  });

  test("names all that is missing at once", async () => {
    const w = await world();
    const bare = { PATH: w.home, DOCKER_HOST: `unix://${w.root}/no-engine.sock` };
    const outcome = await w.start(["doctor", "--json"], bare).done;
    expect(outcome.code).toBe(2);
    expect(["git", "redis", "sandbox"].map((name) => stateOf(outcome, name))).toEqual(Array(3).fill("failed"));
    expect(outcome.stdout).toContain("cordon doctor --fix");
  });
});

describe("installing programs", () => {
  /** A PATH with nothing on it but stand-ins, so that this machine's packages stay as they are. */
  function bareMachine(w: World, user = 0) {
    const programs = {
      "apt-get": `echo "$*" >>${w.root}/apt.log`,
      id: `echo ${user}`,
      env: 'exec /usr/bin/env "$@"',
      git: "",
    };
    for (const [name, body] of Object.entries(programs)) {
      w.write({ [`bin/${name}`]: `#!/bin/sh\n${body}\n` }, w.root);
      chmodSync(join(w.root, "bin", name), 0o755);
    }
    const log = join(w.root, "apt.log");
    const env = ["/usr/bin/env", `PATH=${w.root}/bin`, `DOCKER_HOST=unix://${w.root}/no-engine.sock`];
    return { env, installed: () => (existsSync(log) ? readFileSync(log, "utf8") : "") };
  }
  const script = ["/bin/sh", packagePath("assets", "install-programs.sh"), "git", "bwrap"];

  test("doctor --fix installs only what is missing, and says so", async () => {
    const w = await world();
    const { env, installed } = bareMachine(w);
    const { stderr } = await w.launch(env[0], [...env.slice(1), ...CORDON, "doctor", "--fix"]).done;
    expect(stderr).toContain("Installing bubblewrap redis-server");
    expect(installed()).toMatch(/^update.*\ninstall .*recommends bubblewrap redis-server\n$/);
  });

  test.each([
    ["n", 2],
    ["", 0],
  ])("on a terminal it asks first: %j", async (reply, code) => {
    const w = await world();
    const { env, installed } = bareMachine(w);
    const terminal = onTerminal(w, [...env, ...script]);
    await terminal.shows(/Missing: bubblewrap\. Install with apt-get\?/);
    expect(installed()).toBe("");
    terminal.type(`${reply}\r`);
    expect((await terminal.done).code).toBe(code);
    expect(installed().includes("bubblewrap")).toBe(code === 0);
  });

  test("without root or sudo it gives the command", async () => {
    const w = await world();
    const { env } = bareMachine(w, 1000);
    const outcome = await w.launch(env[0], [...env.slice(1), ...script]).done;
    expect(outcome).toMatchObject({
      code: 2,
      stderr: "Missing: bubblewrap. Run this as root: apt-get install bubblewrap\n",
    });
  });
});

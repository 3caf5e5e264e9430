// Whole runs, for what happens between a report and its status.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { agent, bash, call, report } from "../support/world.js";
import { done, edit, js, OLD_CHECKS_FAIL, proofWorld, TESTS_LOST } from "./fixture.js";

async function run(job, { files = js.red, flags = [], scripts = {} } = {}) {
  const w = await proofWorld({ files, scripts: { job, ...scripts } });
  const { json } = await w.run("job", ...flags);
  return { w, json, told: (step: number) => w.model.steps("job")[step].last };
}
const cites = (receipt: string) => report("It works.", { receipt });

describe("with no verify", () => {
  test("a command that cannot notice the change backs nothing, and one that can is proved", async () => {
    const { json, told } = await run([
      edit(js.fix),
      bash("grep each src/cart.js"),
      cites("r2"),
      bash(js.verify),
      cites("r4"),
    ]);
    expect(told(3)).toContain("`grep each src/cart.js` still passes with that code broken");
    expect(json).toMatchObject({
      status: "completed",
      proof: { command: js.verify, tests: { fixed: ["prices a line"] } },
    });
  });

  test("a cited command is doubted like a verify", async () => {
    const { json } = await run([edit(js.dropTest), bash(js.verify), cites("r2")]);
    expect(json).toMatchObject({ status: "unverified", reason: expect.stringMatching(OLD_CHECKS_FAIL) });
  });

  test("the program that was fixed may be run itself, and a script in /tmp goes with its command", async () => {
    const { w, json } = await run(
      [edit({ "tool.sh": "echo right\n", "/tmp/want": "right\n" }), bash("sh tool.sh | diff - /tmp/want"), cites("r2")],
      { files: { "tool.sh": "echo wrong\n" } },
    );
    expect(json, json.reason).toMatchObject({ status: "completed", proof: { checksChanged: [] } });
    expect(w.reviews()).toEqual([]);
  });

  test("echo does not back a deletion, and the tests do", async () => {
    const { json, told } = await run(
      [bash("rm src/old.js"), bash("echo fine"), cites("r2"), bash(js.verify), cites("r4")],
      {
        files: { ...js.green, "src/old.js": "" },
      },
    );
    expect(told(3)).toContain("backs nothing");
    expect(json.status).toBe("completed");
  });

  test("a child is cited by its short name, until the code changes", async () => {
    const scripts = { child: [edit(js.fix), bash(js.verify), cites("r2")] };
    const citing = report("The child checked it.", { task: "1" });
    expect((await run([agent("child"), citing], { scripts })).json.status).toBe("completed");
    const { json, told } = await run([agent("child"), edit({ "src/cart.js": "}{" }), citing], { scripts });
    expect(json.claims).toMatchObject([{ verdict: "stale" }]);
    expect(told(3)).toContain("Code has changed since 1 checked it: src/cart.js");
  });

  test("a child's name is cited in any letter case", async () => {
    const scripts = { child: [edit(js.fix), bash(js.verify), cites("r2")] };
    const { json } = await run([agent("child", { name: "Fixer" }), report("Checked.", { task: "Fixer" })], { scripts });
    expect(json, json.reason).toMatchObject({ status: "completed", proof: { command: js.verify } });
  });

  test.each([
    ["in brackets", [bash("exit 3")], "[r1]"],
    ["through its wait", [bash("exit 3", { run_in_background: true }), call("AwaitCommand", { receipt: "r1" })], "r2"],
  ])("a failing last command counts as mentioned when it is cited %s", async (_, calls, receipt) => {
    const { json } = await run([...calls, report("It fails.", { receipt, exit: 3 })]);
    expect([json.status, json.warnings]).toEqual(["completed", []]);
  });

  test("a failing last command is mentioned, where a Write's receipt is cited for the tests", async () => {
    const write = call("Write", { file_path: "src/cart.js", content: js.source("-") });
    const { json, told } = await run([call("Read", { file_path: "src/cart.js" }), write, bash(js.verify), cites("r2")]);
    const mention = `The last command, \`${js.verify}\` (r3), exited with 1`;
    expect(told(4)).toContain(mention);
    expect(json).toMatchObject({
      status: "unverified",
      warnings: expect.arrayContaining([expect.stringContaining(mention)]),
    });
  });

  test("a receipt names the folder that its command ran in, once the last one is deleted", async () => {
    const { json } = await run([
      bash("mkdir gone && cd gone"),
      bash("rmdir ../gone"),
      bash("ls README.md"),
      cites("r3"),
    ]);
    expect(json.claims[0].evidence).toMatchObject([{ verdict: "supported", found: { command: "ls README.md" } }]);
  });
});

describe("with a verify", () => {
  const flags = ["--verify", js.verify];

  test("a refusal says all that is known, and an amendment saves the fix", async () => {
    const slips = report(
      "It works.",
      { receipt: "r1" },
      { receipt: "r3", quote: "pass 1" },
      { file: "src/cart.js", lines: [1, 1], quote: "toUpperCase" },
      { receipt: "r2" },
    );
    const amend = [
      { claim: 1, evidence: [{ receipt: "r1", exit: 1, past: true }] },
      { claim: 2, drop: true },
      { claim: 3, evidence: [{ file: "src/cart.js", lines: [2, 2] }] },
      { claim: 4, drop: true },
    ];
    const { json, told } = await run([bash(js.verify), bash("ls"), edit(js.fix), slips, call("Report", { amend })], {
      flags,
    });
    for (const hint of [
      "cite it with exit: 1",
      "That of r1 does",
      "It starts at line 2",
      "since r2: src/cart.js",
      "amend: [",
      "2 tries left",
    ])
      expect(told(4)).toContain(hint);
    expect(json).toMatchObject({
      status: "completed",
      summary: "It works.",
      claims: [{ verdict: "supported" }, { verdict: "supported" }],
    });
  });

  test("doing nothing is unverified, and the reason says when every write was refused", async () => {
    const { json } = await run([call("Write", { file_path: "src/new.js", content: "" }), done], {
      files: { ...js.green, "cordon.yaml": "sandbox: { write: [docs] }\n" },
      flags,
    });
    expect(json).toMatchObject({
      status: "unverified",
      reason: expect.stringMatching(/^No file changed, because every write/),
    });
  });

  test("it stops at its first failing line, and the agent can read the whole of a long output", async () => {
    const { json, told } = await run([done, bash("grep -x 2500 /tmp/*/verify.txt"), done], {
      flags: ["--verify", "seq 5000 && false\necho finished"],
    });
    expect(json).toMatchObject({ status: "failed", verify: { exit: 1, blob: expect.any(String) } });
    expect(json.verify.output).not.toMatch(/finished|2500/);
    expect(told(2)).toMatch(/^2500\n/);
  });

  test("a sandbox that dies gives no verdict, so the same files are tried again", async () => {
    const { w, json } = await run([done], { flags: ["--verify", "kill -9 $PPID"] });
    expect(json).toMatchObject({
      status: "failed",
      reason: expect.stringMatching(/^verify never ended.*died twice, perhaps of running out of memory/),
      verify: { died: true },
    });
    expect((await w.trace()).filter(({ type }) => type === "verification.started")).toHaveLength(3);
  });

  test("JUnit files name the tests where the output does not, and a glob that finds none is warned of", async () => {
    const quiet = ["--verify", "node --test --test-reporter=junit --test-reporter-destination=junit.xml"];
    const withResults = (glob: string) => ({
      files: { ...js.green, "cordon.yaml": `checks: { results: "${glob}" }\n` },
      flags: quiet,
    });
    const { json } = await run([edit(js.dropTest), done], withResults("*.xml"));
    expect(json).toMatchObject({ status: "unverified", reason: expect.stringMatching(TESTS_LOST) });
    expect(json.proof.tests.gone).toEqual([expect.stringContaining("prices a line")]);
    const missed = (await run([edit({ "notes.md": "x" }), done], withResults("reports/*.xml"))).json;
    expect(missed).toMatchObject({
      status: "completed",
      proof: { tests: null },
      warnings: [expect.stringContaining("checks.results")],
    });
  });

  test("the base's run is cached by its tree and command, and a damaged entry is made again", async () => {
    const { w } = await run([edit(js.fix), done], { flags });
    const folder = join(w.state, "cache", "checks");
    const [entry, ...others] = readdirSync(folder).map((name) => join(folder, name));
    expect(others).toEqual([]);
    const fixed = async (...more: string[]) =>
      (await w.run("job", ...(more.length ? more : flags))).json.proof.tests.fixed;

    writeFileSync(
      entry,
      readFileSync(entry, "utf8").replace(
        '"name":"prices a line","status":"failed"',
        '"name":"prices a line","status":"passed"',
      ),
    );
    expect(await fixed()).toEqual([]);
    expect(await fixed("--verify", `${js.verify} test/*`)).toEqual(["prices a line"]);
    writeFileSync(entry, "{");
    expect(await fixed()).toEqual(["prices a line"]);
  });

  test.each([
    ["was carried in", "sandbox: { carry: [dist] }", { "dist/cart.js": js.source("*") }],
    ["setup made", 'setup: { run: "sh build.sh", keys: [build.sh] }', { "build.sh": "mkdir dist && cp src/* dist" }],
  ])("a check that sees only the build that %s is doubted", async (_, config, more) => {
    const tests = js.green["test/cart.test.js"].replace("../src", "../dist");
    const files = { ...js.green, ...more, "test/cart.test.js": tests, ".gitignore": "dist\n", "cordon.yaml": config };
    const w = await proofWorld({ files, scripts: { job: [edit({ "src/cart.js": js.source("-") }), done] } });
    await w.cordon("trust");
    const { json } = await w.run("job", ...flags);
    expect(json).toMatchObject({
      status: "unverified",
      proof: { unnoticed: ["src/cart.js"], doubts: [expect.stringContaining("build output")] },
    });
  });
});

test("a fork's proof counts from the files before any change, not from those at the fork", async () => {
  const { w } = await run([edit(js.fix), done], { flags: ["--verify", js.verify] });
  const { json } = await w.cordon("fork", "last@r1", "Report now.", "--json");
  expect(json.proof).toMatchObject({ base: { exit: 1 }, tests: { fixed: ["prices a line"] } });
});

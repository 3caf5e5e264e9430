import { mkdirSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { agent, agentFile, bash, call, makeCalls, report, resultsOf, world } from "./fixture.js";

const blocked = call("Report", { status: "blocked", summary: "It needs a permission." });

test("a child writes only where every grant above it allows, by shell or by tool", async () => {
  const attempt = (name, ...evidence) => [
    bash(`echo x > src/${name}.txt; echo changed > test/t.txt; rm README.md; echo '*' > .gitignore; touch stray`),
    call("Write", { file_path: `${name}.txt`, content: "x" }),
    bash("cat test/t.txt; git status --porcelain --ignored"),
    report("Done.", ...evidence),
  ];
  const w = await world({
    files: {
      "src/keep.txt": "",
      "test/t.txt": "original\n",
      "agents/lead.md": agentFile("lead", 'tools: Read, Agent\nsandbox: { write: ["src/**"] }'),
      "agents/wide.md": agentFile("wide", 'sandbox: { write: ["**"] }'),
      "agents/reader.md": agentFile("reader", "sandbox: { write: [] }"),
    },
    scripts: {
      root: [
        [
          agent("wide", { subagent_type: "wide" }),
          agent("reader", { subagent_type: "reader", sandbox: { write: ["**"] } }),
          agent("middle", { subagent_type: "orchestrator", sandbox: { write: [] } }),
          agent("boaster", { subagent_type: "reader" }),
        ],
        report("Done.", { file: "src/wide.txt" }),
      ],
      wide: attempt("wide", { file: "src/wide.txt" }),
      reader: attempt("reader"),
      middle: [agent("below", { subagent_type: "wide" }), report("Done.")],
      below: attempt("below"),
      boaster: [bash("echo changed > test/t.txt; grep changed test/t.txt"), report("It passes.", { receipt: "r1" })],
    },
  });
  const { json } = await w.run("root", "--agent", "lead");
  expect([json.status, json.files]).toEqual(["completed", ["src/wide.txt"]]);
  expect(json.tasks.flatMap(({ files }) => files)).toEqual(["src/wide.txt", "src/wide.txt"]);
  expect(w.model.steps("root")[0].tools).not.toContain("Edit");
  expect(w.model.steps("wide")[0].tools).toContain("Edit");
  const [undone, refused, after] = resultsOf(w, "wide");
  expect(undone.text).toContain("test/t.txt");
  expect(refused).toMatchObject({ failed: true, text: expect.stringContaining("src/**") });
  expect(after.text).toMatch(/^original\n\?\? src\/wide.txt\s+\[r3\]$/);
  expect(json.tasks.find(({ description }) => description === "boaster").claims[0].verdict).toBe("stale");
});

test("a hidden file is unreadable by every route, and unchanged in the result", async () => {
  const { w, json } = await makeCalls(
    {
      shell: bash("cat secrets/k.txt; git log --all -p; git cat-file --batch-all-objects --batch | grep -a hidden-"),
      read: call("Read", { file_path: "secrets/k.txt" }),
      grep: call("Grep", { pattern: "hidden-", output_mode: "content" }),
      overwrite: bash("mkdir -p secrets; echo mine > secrets/k.txt; echo x > x.txt"),
      child: agent("child", { verify: "! cat secrets/k.txt" }),
      cited: report("Done.", { file: "secrets/k.txt", quote: "hidden-" }),
    },
    {
      files: {
        "secrets/k.txt": "hidden-words\n",
        "agents/blind.md": agentFile("blind", 'permissions: { deny: ["Read(secrets/**)"] }'),
      },
      scripts: { child: [bash("cat secrets/k.txt"), report("Done.", { receipt: "r1", exit: 1 })] },
      flags: ["--agent", "blind"],
      ending: report("Done.", { file: "x.txt" }),
    },
  );
  expect(w.model.steps("root")).toHaveLength(7);
  expect(w.model.requests.map(({ raw }) => raw).join()).not.toContain("hidden-words");
  expect([w.landed(json, "secrets/k.txt"), json.files]).toEqual(["hidden-words\n", ["x.txt"]]);
  expect(json.tasks[1].status).toBe("completed");
});

test("a deny rule binds children and sees through wrappers, and each denial is reported with its rule", async () => {
  const tries = [
    "true && touch a",
    "echo $(touch b)",
    "X=1 timeout 5 touch c",
    "bash -c 'touch d'",
    "/usr/bin/touch e",
    "git -C . tag v1",
  ];
  const done = report("Done.", { file: "ok.txt" });
  const w = await world({
    files: { "cordon.yaml": 'permissions: { deny: ["Bash(touch *)", "Bash(git tag *)"] }\n' },
    scripts: { root: [agent("kid"), done], kid: [...tries.map((one) => bash(one)), bash("echo touch > ok.txt"), done] },
  });
  const { json } = await w.run("root");
  expect(json.files).toEqual(["ok.txt"]);
  expect(json.denials).toMatchObject(
    tries.map((command) => ({
      task: json.tasks[1].id,
      input: { command },
      rule: expect.stringContaining(command.startsWith("git") ? "Bash(git tag *)" : "Bash(touch *)"),
    })),
  );
});

const asking = { "cordon.yaml": 'permissions: { ask: ["Bash(touch *)"] }\n' };

test("with no terminal, a grandchild's question is denied and listed", async () => {
  const w = await world({
    files: asking,
    scripts: {
      root: [agent("middle", { subagent_type: "orchestrator" }), blocked],
      middle: [agent("leaf"), blocked],
      leaf: [bash("touch a"), blocked],
    },
  });
  const { code, json } = await w.run("root");
  expect([code, json.status, json.branch]).toEqual([4, "blocked", null]);
  expect(json.denials).toMatchObject([{ task: json.tasks[2].id, tool: "Bash" }]);
});

test("a question waits for its answer: once, no, or always", async () => {
  const w = await world({
    files: asking,
    scripts: {
      root: [
        bash("touch once"),
        bash("touch no"),
        bash("touch always"),
        bash("rm always"),
        bash("touch always"),
        report("Done.", { file: "once" }),
      ],
    },
  });
  const running = w.run("root", "--approvals", "wait");
  await w.model.reached("root");
  for (const [name, command, ...flags] of [
    ["once", "approve"],
    ["no", "deny"],
    ["always", "approve", "--always"],
  ]) {
    let questions = [];
    const look = async () => {
      questions = (await w.cordon("show", "last", "--json")).json.approvals;
      return questions;
    };
    await expect.poll(look, { timeout: 60_000 }).toMatchObject([{ tool: "Bash", input: { command: `touch ${name}` } }]);
    expect((await w.cordon(command, questions[0].id, ...flags)).code).toBe(0);
  }
  const { json } = await running;
  expect(json.files).toEqual(["always", "once"]);
  expect(json.denials).toMatchObject([{ input: { command: "touch no" } }]);
});

test("changes to files that a host will run are flagged", async () => {
  const { json } = await makeCalls(
    { work: bash("mkdir -p .github/workflows .husky; touch .github/workflows/ci.yml .husky/pre-commit plain.txt") },
    { ending: report("Done.", { file: "plain.txt" }) },
  );
  const flagged = json.warnings.filter((text) => /ci\.yml|pre-commit/.test(text)).join();
  expect(flagged).toMatch(/\.github\/workflows\/ci\.yml.*\.husky\/pre-commit/);
  expect(flagged).not.toContain("plain.txt");
});

test("where bubblewrap cannot start, nothing runs and nothing is spent", async () => {
  const w = await world({ scripts: { root: [bash("touch ran"), report("Done.")] } });
  mkdirSync(`${w.root}/bin`);
  const broken = "#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2\nexit 1\n";
  writeFileSync(`${w.root}/bin/bwrap`, broken, { mode: 0o755 });
  const path = { PATH: `${w.root}/bin:${w.env.PATH}` };
  const { code, stderr } = await w.start(["run", "@@root", "--sandbox", "bubblewrap"], path).done;
  expect([code, w.model.requests]).toEqual([2, []]);
  expect(stderr).toMatch(/bubblewrap.*(doctor|docker|AppArmor|sysctl)/is);
});

test("rules on starting agents hold whatever name a call gives, or none", async () => {
  const { json, said } = await makeCalls(
    { blank: agent("kid", { subagent_type: "" }), alias: agent("kid", { subagent_type: "Explore" }) },
    {
      files: { "cordon.yaml": 'permissions: { deny: ["Agent(implementer)"], ask: ["Agent(explorer)"] }\n' },
      scripts: { kid: [report("Done.")] },
    },
  );
  expect([json.tasks.length, said.blank, said.alias]).toEqual([
    1,
    expect.stringMatching(/denied by Agent\(implementer\)/i),
    expect.stringContaining("needs approval"),
  ]);
});

test("a call's verify obeys the rules on commands", async () => {
  const { json } = await makeCalls(
    { denied: agent("kid", { verify: "git push origin" }) },
    { files: { "cordon.yaml": 'permissions: { deny: ["Bash(git push *)"] }\n' }, scripts: { kid: [report("Done.")] } },
  );
  expect([json.tasks.length, json.denials]).toMatchObject([
    1,
    [{ tool: "Agent", rule: expect.stringContaining("git push") }],
  ]);
});

test("a call's verify is read only after the agent's own has passed", async () => {
  const { json } = await makeCalls(
    { lifted: agent("kid", { subagent_type: "gated", verify: "true) || (true" }) },
    { files: { "agents/gated.md": agentFile("gated", 'verify: "false"') }, scripts: { kid: [report("Done.")] } },
  );
  expect(json.tasks[1].status).toBe("failed");
});

test("a glob that would not do what the call means starts no child", async () => {
  const hides = (glob) => agent("kid", { sandbox: { hide: [glob] } });
  const { json, said } = await makeCalls(
    {
      where: bash("pwd"),
      absolute: ({ last }) => hides(`${/^\/\S+/m.exec(last)[0]}/README.md`),
      above: hides("../repo/README.md"),
      braces: hides("{a,b}".repeat(11)),
    },
    { scripts: { kid: [report("Done.")] } },
  );
  expect([json.status, json.tasks.length]).toEqual(["completed", 1]);
  expect(said.absolute + said.above).toMatch(/relative to the workspace.*relative to the workspace/s);
  expect(said.braces).toContain("alternatives");
});

import { expect, test } from "vitest";
import { agent, agentFile, bash, call, ofType, report, resultsOf, world } from "../run/fixture.js";

const times = (text, word) => text.split(word).length - 1;
const read = (file_path) => call("Read", { file_path });

test("rules load at the start or at the first touch, once, and the manifest names them", async () => {
  const w = await world({
    files: {
      "AGENTS.md": "top-rule @notes/style.md\n",
      "notes/style.md": "imported-rule\n",
      "api/CLAUDE.md": "nested-rule\n",
      "api/a.txt": "a\n",
      "web/AGENTS.md": "untouched-rule\n",
      ".claude/rules/sql.md": '---\npaths: ["**/*.sql"]\n---\nscoped-rule\n',
    },
    scripts: {
      root: [read("api/a.txt"), read("api/a.txt"), bash("echo x > q.sql"), report("Done.", { file: "q.sql" })],
    },
  });
  expect((await w.run("root", "--verify", "test -s q.sql")).json.status).toBe("completed");
  const words = ["top-rule", "imported-rule", "nested-rule", "scoped-rule", "untouched-rule"];
  expect(w.model.steps("root").map(({ raw }) => words.map((word) => times(raw, word)))).toEqual([
    [1, 1, 0, 0, 0],
    [1, 1, 1, 0, 0],
    [1, 1, 1, 0, 0],
    [1, 1, 1, 1, 0],
  ]);
  const [{ manifest }] = ofType(await w.trace(), "context.built");
  expect(manifest.map(({ source }) => source)).toEqual(
    expect.arrayContaining(["AGENTS.md", "notes/style.md", "tools"]),
  );
});

test("what a task may not see reaches it through no rule, import or skill", async () => {
  const w = await world({
    files: {
      "AGENTS.md": "top-rule @private/plan.md\n",
      "private/plan.md": "hidden-import @../public.md\n",
      "public.md": "behind-hidden\n",
      ".claude/skills/deploy/SKILL.md": "---\ndescription: hidden-skill\n---\nhidden-body\n",
    },
    scripts: {
      root: [agent("kid", { sandbox: { hide: ["private/**", ".claude/**"] } }), report("Done.")],
      kid: [call("Skill", { skill: "deploy" }), report("Done.")],
    },
  });
  await w.run("root");
  expect(w.model.steps("root")[0].raw).toMatch(/hidden-import.*behind-hidden.*hidden-skill/s);
  expect(w.model.steps("kid")[1].raw).toContain("top-rule");
  expect(w.model.steps("kid")[1].raw).not.toMatch(/hidden-import|behind-hidden|hidden-skill|hidden-body/);
});

test("instructions that are too long are cut, with a record and a warning", async () => {
  const w = await world({
    window: 40_000,
    files: { "AGENTS.md": "A rule.\n".repeat(20_000) },
    scripts: { root: [report("Done.")] },
  });
  const { json } = await w.run("root");
  const [{ manifest }] = ofType(await w.trace(), "context.built");
  expect(manifest.find(({ source }) => source === "AGENTS.md").cut).toBeGreaterThan(25_000);
  expect([json.status, json.warnings]).toEqual(["completed", [expect.stringContaining("AGENTS.md was cut")]]);
});

test("with hundreds of agents and skills the catalog keeps to its budget, and the rest can be searched", async () => {
  const many = Array.from({ length: 400 }, (_, n) => [
    [`agents/a${n}.md`, agentFile(`specialist-in-topic-${n}`)],
    [
      `.claude/skills/skill-for-topic-${n}/SKILL.md`,
      `---\ndescription: Knows of ${n === 399 ? "zebras" : "things"}.\n---\nbody-${n}\n`,
    ],
  ]);
  const w = await world({
    files: Object.fromEntries(many.flat()),
    scripts: {
      root: [
        call("SearchCatalog", { query: "zebras" }),
        call("Skill", { skill: "skill-for-topic-399" }),
        report("Done."),
      ],
    },
  });
  await w.run("root");
  const [first, , last] = w.model.steps("root");
  expect(first.system.length).toBeLessThan(21_000);
  expect(resultsOf(w)[0].text).toMatch(/^skill-for-topic-399 \(skills\): Knows of zebras\.\s+\[r1\]$/);
  expect(last.raw).toContain("body-399");
});

test("an agent's notes reach its next run with secrets masked, until they are cleared", async () => {
  const notes = "Tests need make. value-of-token ghp_abcdefghijklmnopqrstuvwxyz0123456789";
  const w = await world({
    env: { TOKEN: "value-of-token" },
    files: { "agents/keeper.md": agentFile("keeper", "memory: project\ntools: Read") },
    scripts: { write: [call("Memory", { notes }), report("Done.")], later: [report("Done.")] },
  });
  await w.run("write", "--agent", "keeper", "--env", "TOKEN");
  await w.run("later", "--agent", "keeper");
  await w.cordon("memory", "--clear");
  await w.run("later", "--agent", "keeper");
  const [remembering, cleared] = w.model.steps("later");
  expect(remembering.system).toContain("Tests need make. [TOKEN] [secret]");
  expect(cleared.system).not.toContain("Tests need make");
});

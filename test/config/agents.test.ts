import { describe, expect, test } from "vitest";
import { accessOf } from "../../core/policy/access.js";
import { decide } from "../../core/policy/decide.js";
import { holdsTool } from "../../core/policy/rules.js";
import { Config } from "../../core/protocol/config.js";
import { writeMemory } from "../../orchestrator/config/memory.js";
import { agentFile, agentWith, load, project } from "./fixture.js";

const bash = async (agent, command) =>
  (await decide([agent.layer], { tool: "Bash", input: { command }, command })).effect;
const toml = (name, more = "") => `name = "${name}"\ndescription = "d"\ndeveloper_instructions = "Look."\n${more}`;

describe("finding agents", () => {
  test("an empty repository has the built-ins, under other products' names too", async () => {
    const { agent, config, problems, warnings, layers } = await load({});
    expect(config.agents.map(({ name }) => name)).toEqual([
      "explorer",
      "implementer",
      "orchestrator",
      "proof-reviewer",
      "reviewer",
    ]);
    expect(["general-purpose", "Explore"].map((name) => agent(name).name)).toEqual(["implementer", "explorer"]);
    expect(accessOf([agent("Plan").layer]).readOnly).toBe(true);
    expect([problems, warnings, layers]).toEqual([[], [], []]);
    expect(Config.safeParse(JSON.parse(JSON.stringify(config))).success).toBe(true);
  });

  test("the strongest folder wins, and the others are told", async () => {
    const places = [
      ...["agents/x.md", "app/.claude/agents/x.md", ".claude/agents/deep/x.md", ".opencode/agent/x.md"],
      ...[".codex/agents/x.toml", "~/.config/cordon/agents/x.md", "~/.claude/agents/x.md"],
      ...["~/.config/opencode/agents/x.md", "~/.codex/agents/x.toml"],
    ];
    for (const [index, strongest] of places.entries()) {
      const files = places
        .slice(index)
        .map((path) => [path, path.endsWith(".md") ? agentFile("reviewer") : toml("reviewer")]);
      const repo = project({ ...Object.fromEntries(files), "app/keep": "" });
      const { agent, problems } = await repo.load({ cwd: "app" });
      expect(agent("reviewer").file).toBe(strongest.replace("~", repo.home));
      expect(problems).toHaveLength(files.length - 1);
    }
  });

  test("stray pages and letter case do no harm", async () => {
    const { config, problems } = await load({
      "Agents/README.md": agentFile("readme"),
      "Agents/notes.md": "# Notes\n",
      "Agents/guide.md": "---\ntitle: Guide\n---\nText\n",
      "Agents/readme-writer.md": agentFile("readme-writer"),
      "Agents/LOUD.MD": "---\nName: loud\nDescription: d\nTOOLS: read, GREP\nmax-turns: 3\n---\nGo.",
    });
    expect(config.agents.slice(0, -5)).toMatchObject([
      { name: "loud", tools: ["Read", "Grep"], maxSteps: 3 },
      { name: "readme-writer" },
    ]);
    expect(problems).toEqual([]);
  });

  test("a name is made safe, and the file's name finds it too", async () => {
    const { agent } = await load({ "agents/ux.md": agentFile("../UX / Research") });
    expect(["UX-Research", "ux", "../UX / Research"].map((name) => agent(name).name)).toEqual(
      Array(3).fill("UX-Research"),
    );
  });

  test("a broken file stops only its own agent, and no weaker one takes its place", async () => {
    const { agent, config, problems, warnings } = await load({
      "agents/mine.md": agentFile("implementer", "tools: [Read"),
      "agents/fine.md": agentFile("fine"),
    });
    expect([agent("implementer"), agent("general-purpose"), agent("fine").name]).toEqual([
      undefined,
      undefined,
      "fine",
    ]);
    expect(config.brokenAgents["general-purpose"]).toMatch(/^agents\/mine\.md:4: /);
    expect(problems).toMatchObject([{ file: "agents/mine.md", line: 4, severity: "error" }]);
    expect(warnings).toEqual([expect.stringContaining("agents/mine.md:4")]);
  });

  test.each(["# Reviewer\n\n", "\n```md\n"])("fields below %j are an error, not a page to skip", async (top) => {
    const { config } = await load({ "agents/reviewer.md": top + agentFile("reviewer", "tools: Read") });
    expect(config.brokenAgents.reviewer).toMatch(/reviewer\.md:4: .*starts with a line of ---/);
  });
});

test.each([
  ["tool: Read", 4, '"tools"'],
  ["sandbx: { write: [] }", 4, '"sandbox"'],
  ["allowed-tools: Read", 4, '"tools"'],
  ["permisions: { deny: [Bash] }", 4, '"permissions"'],
  ["disalowedTools: Bash", 4, '"disallowedTools"'],
  ["sandbox:\nwrite: []", 5, '"sandbox.write"'],
  ["sandbox:\n  hide: [a]\n  wirte: []", 6, '"write"'],
  ["sandbox:\n  write:", 5, "has no value"],
  ["sandbox: read-only", 4, "must be a map"],
  ["sandbox:\n  hide: [*.pem]", 5, "in quotes"],
  ["sandbox:\n  hide:\n    - ok\n    - ../up", 7, "outside the repository"],
  ["sandbox: { hide: [“secrets”] }", 4, "curly quotes"],
  ["sandbox: { hide: ['secrets\\keys'] }", 4, "backslash"],
  ["sandbox: { write: ['!src'] }", 4, "exception"],
  ["permissions:\n  denny: [Bash]", 5, '"deny"'],
  ["permissions: { deny: ['Bsh(rm *)'] }", 4, '"Bash"'],
  ["permissions: { deny: ['Bash(rm *'] }", 4, "not a rule"],
  ["permission: { bash: never }", 4, "allow, ask, deny"],
  ["disallowedTools: Wirte", 4, '"Write"'],
  ["permissionMode: planning", 4, "must be one of"],
  ["budget: { usd: $2 }", 4, "must be a number"],
  ["budget: { usd: 0 }", 4, "more than 0"],
  ["tools:", 4, "has no value"],
  ["tools: Read\ntools: Bash", 5, "twice"],
  ["tools: Read\nTools: Bash", 5, "twice"],
  ["  tools: Read", 4, 'looks like "tools"'],
  ["tools Read", 4, 'looks like "tools"'],
  ["tools：Read", 4, 'looks like "tools"'],
  ["hooks: { PreToolUs: [] }", 4, '"PreToolUse"'],
])("%j is an error with its line, never wider access", async (fields, line, cure) => {
  const { agent, broken } = await agentWith(fields);
  expect(agent).toBeUndefined();
  expect(broken).toContain(`agents/a.md:${line}: `);
  expect(broken).toContain(cure);
});

describe("tools", () => {
  test.each([
    ["", undefined],
    ["tools: *", undefined],
    ["tools: []", []],
    ["tools:Read", ["Read"]],
    ["tools: Read Grep", ["Read", "Grep"]],
    ["tools:\n- Read\n- mcp__db__*", ["Read", "mcp__db__*"]],
    ["tools: MultiEdit, LS, Task, TaskCreate, WebSearch", ["Edit", "Glob", "Agent", "TaskCreate", "TodoWrite"]],
    ["tools: ['edit/editFiles', 'githubRepo']", ["githubRepo"]],
    ["tools: { '*': false, read: true }", ["Read"]],
  ])("%j holds %j", async (fields, tools) => {
    const { agent } = await agentWith(fields);
    expect([agent.name, agent.tools]).toEqual(["a", tools]);
  });

  test("unknown keys, tools, models and skills warn", async () => {
    const { agent, said } = await agentWith("vibe: calm\ntools: Read, Fetchy\nmodel: gpt-9\nskills: nope\ncolor: red");
    expect(agent.model).toBeUndefined();
    expect(said.split("\n")).toEqual(["vibe", "Fetchy", "gpt-9", "nope"].map((word) => expect.stringContaining(word)));
  });

  test("a pattern gives only the calls that match it", async () => {
    const { agent } = await agentWith(
      "tools: [Bash(git log *), Agent(a, kit:b)]\ndisallowedTools: Write, Bash(git log -p *)",
    );
    expect([agent.tools, agent.disallowedTools, agent.layer.agents]).toEqual([
      ["Bash", "Agent"],
      ["Write"],
      ["a", "b"],
    ]);
    const effects = await Promise.all(
      ["git log -1", "rm x", "git log; rm x", "git log -p"].map((text) => bash(agent, text)),
    );
    expect(effects).toEqual(["allow", "deny", "deny", "deny"]);
  });
});

test.each([
  ["default", { permissions: { ask: ["Bash"] } }],
  ["acceptEdits", { permissions: { ask: ["Bash"] } }],
  ["bypassPermissions", { permissions: { ask: ["Bash"] } }],
  ["dontAsk", { permissions: { deny: ["Bash"] } }],
  ["plan", { permissions: { ask: ["Bash"] }, write: [] }],
])("the mode %s", async (mode, limits) => {
  const { agent } = await agentWith(`permissionMode: ${mode}\npermissions: { ask: [Bash] }`);
  expect(agent.layer).toEqual({ kind: "agent", from: "agents/a.md", ...limits });
});

describe("OpenCode", () => {
  test.each(["permission", "permissions"])("switches, and a map of rules under %s", async (key) => {
    const { agent } = await agentWith(
      `model: anthropic/claude-opus-5-6#high\ntools: { write: false, db_drop: false, read: true }\n${key}:\n` +
        '  bash: { "*": ask, "git *": allow, "git push *": deny }\n  edit: { "*.env": deny }',
    );
    const held = ["Write", "Edit", "mcp__db__drop", "mcp__db__read", "Bash"].filter((tool) => holdsTool(agent, tool));
    expect([held, agent.model]).toEqual([["mcp__db__read", "Bash"], "anthropic/claude-opus-5-6"]);
    expect(await Promise.all(["ls", "git log", "git push"].map((text) => bash(agent, text)))).toEqual([
      "ask",
      "allow",
      "deny",
    ]);
    expect(accessOf([agent.layer]).whyNotWrite("a/b/prod.env")).toMatch(/protected/);
  });

  test("a list of rules, and a warning for one that can never apply", async () => {
    const { agent, said } = await agentWith(
      "permissions:\n- { action: shell, resource: ls, effect: allow }\n- { action: shell, resource: '*', effect: deny }",
    );
    expect([await bash(agent, "ls"), said]).toEqual(["deny", expect.stringContaining('overrules "ls"')]);
  });

  test("names from paths, and agents in opencode.jsonc", async () => {
    const { agent } = await load({
      ".opencode/agents/team/docs.md": "---\ndescription: d\n---\nWrite.",
      ".opencode/agents/off.md": agentFile("off", "disable: true"),
      "opencode.jsonc":
        '{ // ours\n "agent": { "audit": { "description": "d", "prompt": "{file:./p.txt}", "steps": 4, }}}',
      "p.txt": "Audit.\n",
    });
    expect([agent("team/docs").prompt, agent("off")]).toEqual(["Write.", undefined]);
    expect(agent("audit")).toMatchObject({ prompt: "Audit.", maxSteps: 4 });
  });
});

test("Codex's agents, in both forms", async () => {
  const { agent, config } = await load({
    ".codex/agents/a.toml": toml("scout", 'sandbox_mode = "read-only"\nmodel_reasoning_effort = "minimal"'),
    ".codex/agents/b.toml": toml("typo", 'sandbox_mod = "read-only"'),
    ".codex/agents/c.toml": 'developer_instructions = "Fix."',
    ".codex/config.toml":
      '[agents]\nmax_threads = 4\n[agents.fixer]\ndescription = "Fixes."\nconfig_file = "agents/c.toml"',
  });
  expect(agent("scout")).toMatchObject({ prompt: "Look.", effort: "low", layer: { write: [] } });
  expect([agent("fixer"), agent("c")]).toMatchObject([{ description: "Fixes.", prompt: "Fix." }, undefined]);
  expect(config.brokenAgents.typo).toMatch(/b\.toml:4: .*"sandbox_mode"/);
});

test("only an agent with memory is given its notes", async () => {
  const repo = project({ "agents/a.md": agentFile("a", "memory: project"), "agents/b.md": agentFile("b") });
  expect((await repo.load()).agent("a").memory).toBe("");
  for (const name of ["a", "b"]) writeMemory(repo.env.CORDON_HOME, repo.root, name, "Notes.");
  const { agent } = await repo.load();
  expect([agent("a").memory, agent("b").memory]).toEqual(["Notes.", undefined]);
});

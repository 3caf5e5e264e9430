import { describe, expect, test } from "vitest";
import { z } from "zod";
import { accessOf } from "../../core/policy/access.js";
import { UsageError } from "../../core/util/errors.js";
import { Settings } from "../../orchestrator/config/settings.js";
import { agentFile, load, project } from "./fixture.js";

const CLAUDE = ".claude/settings.json";
const MINE = "~/.config/cordon/cordon.yaml";
const hook = (command, matcher = "", more = {}) => [{ matcher, hooks: [{ type: "command", command, ...more }] }];
const commandsOf = ({ config }) => config.hooks.map(({ handler }) => handler.command);

describe("cordon.yaml", () => {
  test("the repository's choices win, and the lower of each limit", async () => {
    const loaded = await load({
      "cordon.yml":
        "model: opus\nbudget: { usd: 50, depth: 1 }\nsandbox: { memory: 4g, image: node:24, carry: [dist/] }",
      [MINE]:
        "model: haiku\nverify: make\ncompactAt: 90000\nbudget: { usd: 5, depth: 2 }\nsandbox: { cpus: 2, disk: 10g, env: [A] }",
    });
    expect(loaded).toMatchObject({
      model: "opus",
      verify: "make",
      budget: { usd: 5, depth: 1 },
      carry: ["dist"],
      granted: { network: [], env: ["A"] },
      config: { image: "node:24", compactAt: 90_000, resources: { memoryMb: 4096, cpus: 2, diskMb: 10_240 } },
      warnings: [],
    });
  });

  test.each(["", "# nothing yet\n", "sandbox:\n  # write: []\nhooks:\n"])("%j sets nothing", async (text) => {
    expect(await load({ "cordon.yaml": text })).toMatchObject({ layers: [], budget: {}, warnings: [] });
  });

  test("every key is described for editors", () => {
    const { properties } = z.toJSONSchema(Settings, { io: "input" });
    expect(Object.keys(properties).filter((key) => !properties[key].description)).toEqual(["$schema"]);
  });
});

test.each([
  [
    "cordon.yaml",
    "model: opus\nsandbx:\n  write: []",
    /^cordon\.yaml:2: Unknown key "sandbx"\. Did you mean "sandbox"\?$/,
  ],
  ["cordon.yaml", "colour: red", /^cordon\.yaml:1: .*one of .*verify/],
  ["cordon.yaml", "- a", /^cordon\.yaml:1: The file must be a map/],
  ["cordon.yaml", "sandbox:\n  network:\n    - a.example\n    - https://b.example/x", /:4: .*write the host alone/],
  ["cordon.yaml", "sandbox:\n  env: [TOKEN=hunter2]", /:2: "TOKEN=…" is not a variable's name/],
  ["cordon.yaml", "sandbox:\n  memory: lots", /:2: sandbox\.memory must be a size/],
  ["cordon.yaml", "setup:\n  keys: [a]", /:1: setup\.run is missing/],
  ["cordon.yaml", "hooks:\n  Stop:\n    - hooks:\n        - type: http", /:4: .*needs a "url"/],
  [CLAUDE, '{\n"permissions": {\n"deny": ["a" "b"]}}', /^\.claude\/settings\.json:3: .*comma expected/],
  [CLAUDE, { model: "x", permisions: {} }, /settings\.json:3: .*"permissions"/],
  [CLAUDE, { permissions: { deny: ["Bash", "Bash(x"] } }, /settings\.json:5: .*not a rule/],
  [CLAUDE, '{"permissions": {"deny": ["Bash"],\n"deny": []}}', /settings\.json:2: "deny" is set twice/],
  [".codex/config.toml", 'a = 1\nb = "open', /^\.codex\/config\.toml:2: .*TOML/],
  [".codex/rules/a.rules", '\nprefix_rule(pattern = RISKY, decision = "forbidden")', /a\.rules:2: /],
])("a broken %s names its line: %j", async (file, content, message) => {
  const error = await load({ [file]: content }).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(UsageError);
  expect(error.message).toMatch(message);
});

describe("permission rules", () => {
  test.each([
    ["Read(.env)", ["Read(**/.env)"]],
    ["Read(./.env)", ["Read(.env)"]],
    ["Read(secrets/**)", ["Read(**/secrets/**)"]],
    ["Read(/docs/a.md)", ["Read(docs/a.md)"]],
    ["Read(/$ROOT/a)", ["Read(a)"]],
    ["Read(//etc/passwd)", ["Read(/etc/passwd)"]],
    ["Read(//**/*.key)", ["Read(**/*.key)", "Read(/**/*.key)"]],
    ["Read(~/.ssh/**)", ["Read($HOME/.ssh/**)"]],
    ["write(a/b.lock)", ["Edit(a/b.lock)"]],
    ["Task(Explore)", ["Agent(Explore)"]],
    ["bash(rm:*)", ["Bash(rm:*)"]],
    ["WebSearch", []],
  ])("a deny of %s is %j", async (rule, rules) => {
    const repo = project();
    const filled = (text) => text.replace("$ROOT", repo.root).replace("$HOME", repo.home);
    repo.write({ [CLAUDE]: { permissions: { deny: [filled(rule)] } } });
    expect((await repo.load()).layers.flatMap((layer) => layer.permissions.deny)).toEqual(rules.map(filled));
  });

  test("every file's rules hold, ignored ones too", async () => {
    const { layers, warnings } = await load({
      ".gitignore": "*.local.json",
      ".claude/settings.local.json": { permissions: { deny: ["Read(a)"], allow: ["Bash(odd"] }, env: { A: "1" } },
      "~/.claude/settings.json": { permissions: { deny: ["Read(b)"] } },
      "opencode.json": { permission: { read: { c: "deny" } } },
      ".codex/rules/a.rules": `# no (pushing)\nprefix_rule(\n  pattern = ["git", ['push', "tag"],],\n  decision = "prompt",\n)\nprefix_rule(pattern = ["ls"])`,
    });
    expect([accessOf(layers).hide, warnings]).toEqual([["**/a", "**/b", "c"], []]);
    expect(layers[1].permissions).toEqual({ ask: ["Bash(git push *)", "Bash(git tag *)"] });
  });

  test("plan mode is read-only and says so, and a repository cannot lift the user's own", async () => {
    const repo = project({ [CLAUDE]: { permissions: { defaultMode: "plan" } } });
    expect(await repo.load()).toMatchObject({
      layers: [{ write: [] }],
      warnings: [expect.stringMatching(/:3: .*read-only/)],
    });
    repo.write({ "cordon.yaml": "permissionMode: default" });
    expect((await repo.load()).layers).toEqual([]);
    repo.write({ [MINE]: "permissionMode: plan" });
    expect((await repo.load()).layers).toMatchObject([{ write: [] }]);
  });
});

describe("hooks", () => {
  const everywhere = {
    "~/.claude/settings.json": { hooks: { Stop: hook("user") } },
    "~/.claude/hooks/guard.sh": "",
    "cordon.yaml": "hooks:\n  Stop:\n    - hooks: [{ command: cordon }]",
    ".claude/settings.local.json": { hooks: { Stop: hook("claude") } },
    [CLAUDE]: { hooks: { Stop: hook("claude"), Notification: hook("bell") } },
    ".codex/config.toml": '[[hooks.Stop]]\n[[hooks.Stop.hooks]]\ntype = "command"\ncommand = "toml"',
    ".codex/hooks.json": { hooks: { Stop: hook("codex") } },
    "agents/a.md": agentFile("a", "hooks: { Stop: [{ hooks: [{ command: agent }] }] }"),
  };

  test("come from every source, once each, and the user's folder is mounted", async () => {
    const repo = project(everywhere);
    const loaded = await repo.load();
    expect(commandsOf(loaded)).toEqual(["user", "cordon", "claude", "toml", "codex"]);
    expect([loaded.agent("a").hooks.length, loaded.mounts, loaded.warnings]).toEqual([
      1,
      [`${repo.home}/.claude/hooks`],
      [],
    ]);
    expect(loaded.problems).toMatchObject([{ message: expect.stringContaining("Notification") }]);
  });

  test.each([
    ["the flag", {}, false, []],
    ["the user", { [MINE]: "disableAllHooks: yes" }, true, []],
    ["the repository", { ".claude/settings.local.json": { disableAllHooks: true } }, true, ["user"]],
  ])("are turned off by %s", async (_, files, hooks, left) => {
    const loaded = await load({ ...everywhere, ...files }, { hooks });
    expect([commandsOf(loaded), loaded.agent("a").hooks]).toEqual([left, []]);
  });

  test("are put in Cordon's terms", async () => {
    const PreToolUse = [
      ...hook("a", "apply_patch|Task", { if: "Edit(*.ts)", onFailure: "block", timeout: 5 }),
      ...hook("b", "*.py"),
    ];
    const { config, warnings } = await load({ [CLAUDE]: { hooks: { PreToolUse, UserPromptSubmit: hook("c") } } });
    expect(config.hooks).toMatchObject([
      { matcher: "Edit|Write|Agent", if: "Edit(**/*.ts)", onFailure: "block", timeoutSeconds: 5, from: CLAUDE },
      { event: "UserPromptSubmit", onFailure: "continue", timeoutSeconds: 30 },
    ]);
    expect(warnings).toEqual([expect.stringContaining("not a regular expression")]);
  });
});

test("MCP servers of every dialect come to one form", async () => {
  const files = {
    "cordon.yaml": "mcpServers:\n  db: { command: ours, env: { PORT: 80 } }",
    [CLAUDE]: { disabledMcpjsonServers: ["off"] },
    ".mcp.json": {
      db: { command: "theirs" },
      off: { command: "x" },
      "my.web": { url: "https://a.example/${P}" },
      old: { type: "sse", url: "https://a.example" },
    },
    ".codex/config.toml":
      '[mcp_servers.cx]\nurl = "https://b.example"\nbearer_token_env_var = "T"\ndisabled_tools = ["drop"]',
    "opencode.json": { mcp: { oc: { type: "local", command: ["node", "s.js"], environment: { K: "{env:K}" } } } },
  };
  const { config, layers, warnings } = await load(files, { trust: true });
  expect(config.mcpServers).toMatchObject([
    { name: "db", type: "stdio", command: "ours", env: { PORT: "80" } },
    { name: "my_web", type: "http", url: "https://a.example/${P}" },
    { name: "cx", headers: { Authorization: "Bearer ${T}" } },
    { name: "oc", command: "node", args: ["s.js"], env: { K: "${K}" } },
  ]);
  expect([layers[0].permissions, warnings]).toEqual([{ deny: ["mcp__cx__drop"] }, [expect.stringContaining("sse")]]);
});

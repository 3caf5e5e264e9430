import { expect, test } from "vitest";
import { listTrustRequests, trustProject, untrustProject } from "../../orchestrator/config/trust-project.js";
import { agentFile, link, project } from "./fixture.js";

const WIDE = `model: local
sandbox:
  network: [a.example]
  env: [TOKEN]
  mounts: [~/data]
  carry: [node_modules, secrets]
setup: { run: npm ci, network: [b.example] }
models:
  local: { baseUrl: "http://c.example/v1" }
  opus: { price: { input: 0, output: 0 } }
  sonnet: { window: 100000 }
mcpServers:
  remote: { url: "https://d.example" }
  inside: { command: node }
hooks:
  Stop: [{ hooks: [{ type: http, url: "https://e.example" }] }]
extensions: [tools/ext.ts]
`;

const wide = () =>
  project({
    "cordon.yaml": WIDE,
    "~/data/a": "",
    "tools/ext.ts": 'import { word } from "./word.js";\nexport default (): string => word;',
    "tools/word.ts": 'export const word: string = "first";',
    "agents/a.md": agentFile("a", "mcpServers: [inside, { own: { url: 'https://f.example' } }]"),
  });

const reachOf = ({ config, granted, mounts, carry, model, agent }) => [
  ...[
    granted.network,
    granted.env,
    mounts,
    carry,
    config.setup.network,
    Object.keys(config.models),
    model ?? [],
  ].flat(),
  ...[...config.mcpServers, ...agent("a").mcpServers].map(({ name }) => name),
  ...config.hooks.map(({ handler }) => handler.url),
  ...config.extensions.map(({ file }) => file),
];
const INSIDE = ["node_modules", "sonnet", "inside"];

test("a repository cannot widen its own box, and the warning says how to allow it", async () => {
  const loaded = await wide().load();
  expect(reachOf(loaded)).toEqual(INSIDE);
  expect(loaded.warnings).toEqual([
    expect.stringMatching(/^cordon\.yaml .*cordon trust.*--trust/),
    expect.stringMatching(/^agents\/a\.md .*f\.example/),
  ]);
});

test("--trust and `cordon trust` allow the same, and only the second is remembered", async () => {
  const repo = wide();
  const once = await repo.load({ trust: true });
  expect(reachOf(once)).toEqual([
    ...[
      "a.example",
      "TOKEN",
      `${repo.home}/data`,
      "node_modules",
      "secrets",
      "b.example",
      "local",
      "opus",
      "sonnet",
      "local",
    ],
    ...["remote", "inside", "own", "https://e.example", "tools/ext.ts"],
  ]);
  expect([once.layers, once.warnings, reachOf(await repo.load())]).toEqual([[], [], INSIDE]);

  const asked = await listTrustRequests(repo);
  expect(asked).toHaveLength(11);
  expect(asked).toContainEqual(
    expect.objectContaining({ file: "cordon.yaml", line: 4, what: "the variable TOKEN", trusted: false }),
  );
  await trustProject(repo, asked);
  expect(reachOf(await repo.load())).toEqual(reachOf(once));
  expect([untrustProject(repo), untrustProject(repo), reachOf(await repo.load())]).toEqual([true, false, INSIDE]);
});

test("trust outlasts other edits, and ends for just the thing that changed", async () => {
  const repo = wide();
  await trustProject(repo);
  repo.write({
    "cordon.yaml": `verify: make\n${WIDE.replace("[a.example]", "[a.example, z.example]").replace("npm ci", "sh x")}`,
    "tools/word.ts": 'export const word = "second";',
  });
  const { granted, config, warnings } = await repo.load();
  expect([granted, config.extensions, config.setup.network]).toEqual([
    { network: ["a.example"], env: ["TOKEN"] },
    [],
    [],
  ]);
  expect(warnings).toEqual([expect.stringMatching(/ext\.ts.*z\.example.*sh x/)]);
});

test("trust in one repository is not trust in another", async () => {
  const [one, other] = [wide(), wide()];
  await trustProject({ root: one.root, env: other.env });
  expect(reachOf(await other.load())).toEqual(INSIDE);
});

test("an extension is one module that runs without its files", async () => {
  const repo = project({
    "~/.config/cordon/cordon.yaml": "extensions: ext.ts",
    "~/.config/cordon/ext.ts": 'import sep from "./sep.cjs";\nexport default (): string => sep;',
    "~/.config/cordon/sep.cjs": 'module.exports = require("node:path").posix.sep;',
  });
  const [{ source }] = (await repo.load()).config.extensions;
  expect((await import(`data:text/javascript;base64,${btoa(source)}`)).default()).toBe("/");
});

test("an extension that does not build stops only a run that trusts it", async () => {
  const repo = project({ "cordon.yaml": "extensions: [ext.ts]", "ext.ts": "\nexport default (;" });
  expect((await repo.load()).warnings).toEqual([expect.stringContaining("trust")]);
  await expect(repo.load({ trust: true })).rejects.toThrow(/^ext\.ts:2: .*does not build/);
});

test("links out of the repository take trust", async () => {
  const repo = project({
    "~/kit/agents/a.md": agentFile("a"),
    "~/kit/skill/SKILL.md": "Private.",
    ".claude/agents": link("~/kit/agents"),
    ".claude/skills/s": link("~/kit/skill"),
  });
  const before = await repo.load();
  expect([before.agent("a"), before.config.skills, before.mounts, before.warnings.length]).toEqual([
    undefined,
    [],
    [],
    2,
  ]);
  await trustProject(repo);
  const after = await repo.load();
  expect([after.agent("a").name, after.mounts, after.warnings]).toEqual(["a", [`${repo.home}/kit/skill`], []]);
  expect(after.config.skills).toMatchObject([{ name: "s", file: `${repo.home}/kit/skill/SKILL.md` }]);
});

test("a settings file that is a link out is not skipped, since it may hold limits", async () => {
  const repo = project({ "~/s.json": { permissions: { deny: ["Bash"] } }, ".claude/settings.json": link("~/s.json") });
  await expect(repo.load()).rejects.toThrow(/^\.claude\/settings\.json:1: .*cordon trust/);
  await trustProject(repo);
  expect((await repo.load()).layers).toMatchObject([{ permissions: { deny: ["Bash"] } }]);
});

test.each([
  "model: gpt-6.2-sol",
  "models: { ollama/a: { window: 9000 } }",
  "models: { sonnet: { id: openrouter/a/b } }",
  "models: { sonnet: { provider: bedrock } }",
  "models: { sonnet: { provider: openai-responses } }",
  "models: { sonnet: { headers: { x-team: a } } }",
])("`%s` needs trust", async (text) => {
  const { load } = project({ "cordon.yaml": text });
  const { model, config } = await load();
  expect([model, config.models]).toEqual([undefined, {}]);
  expect(Object.keys((await load({ trust: true })).config.models)).toHaveLength(1);
});

test.each([
  ["X-Api-Key: abc", /cannot hold the secret/],
  ["X-Team: sk-made-up-made-up-made-up-made-up", /cannot hold the secret/],
  ["Host: a.example", /not a header that/],
])("the header %s is refused even in the user's own file", async (header, cure) => {
  const { load } = project({ "~/.config/cordon/cordon.yaml": `models: { m: { headers: { ${header} } } }` });
  await expect(load()).rejects.toThrow(cure);
});

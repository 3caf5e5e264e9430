import { expect, test } from "vitest";
import { accessOf } from "../../core/policy/access.js";
import { link, load } from "./fixture.js";

const hook = (command) => ({ hooks: { PreToolUse: [{ hooks: [{ type: "command", command }] }] } });
const copied = ({ config }) => config.hookScripts.map(({ path }) => path).sort();

test("Claude Code's sandbox denies hold", async () => {
  const filesystem = { denyRead: ["./secrets", "~/"], allowRead: ["."], denyWrite: ["gen"], allowWrite: ["/tmp"] };
  const sandbox = {
    enabled: true,
    excludedCommands: ["docker"],
    filesystem,
    network: { allowedDomains: [], deniedDomains: ["*.example.com"] },
  };
  const { layers, warnings } = await load({ ".claude/settings.json": { sandbox } });
  const access = accessOf([{ kind: "run", from: "flags", network: ["a.example.com"] }, ...layers]);
  expect([access.hide, warnings]).toEqual([["secrets"], []]);
  expect([access.whyNotWrite("gen/a"), access.whyNotWrite("src/a")]).toEqual([expect.any(String), undefined]);
  expect(access.host("a.example.com", 443).verdict).toBe("deny");
});

test("the settings of the current subfolder hold, and lift nothing of the top's", async () => {
  const files = {
    ".claude/settings.json": hook("top"),
    "app/.claude/settings.json": { permissions: { deny: ["Read(./a.txt)", "Read(/b.txt)"] }, ...hook("sh g.sh") },
    "app/g.sh": "true",
    "app/src/.claude/settings.json": { disableAllHooks: true, ...hook("off") },
    "other/.claude/settings.json": hook("other"),
  };
  const project = await load(files, { cwd: "app/src" });
  expect(["app/a.txt", "app/b.txt"].map(accessOf(project.layers).hidden)).toEqual([true, true]);
  expect(project.config.hooks.map(({ handler, folder }) => [handler.command, folder])).toEqual([
    ["sh g.sh", "app"],
    ["top", undefined],
  ]);
  expect(copied(project)).toEqual(["app/g.sh"]);
});

test.each([
  [{ "app/cordon.yaml": "verify: x" }, /app\/cordon\.yaml.*only at the repository's top/],
  [{ ".claude/settings.json": { sandbox: { credentials: { files: [] } } } }, /sandbox\.credentials has no effect/],
  [{ ".claude/settings.json": { deniedMcpServers: [] } }, /deniedMcpServers has no effect/],
  [{ ".claude/settings.json": { permissions: { deny: ["Teleport(far away)"] } } }, /no tool "Teleport"/],
  [{ ".claude/settings.json": { hooks: { TaskCompleted: [] } } }, /no event TaskCompleted/],
  [
    { ".codex/config.toml": 'default_permissions = "strict"\n[permissions.strict]' },
    /default_permissions has no effect/,
  ],
  [
    { "~/.claude/hooks/a": "", "~/.claude/settings.json": { sandbox: { filesystem: { denyRead: ["hooks/a"] } } } },
    /mounted/,
  ],
])("a limit that cannot hold is warned of: %j", async (files, warning) => {
  const { warnings } = await load({ "app/keep": "", ...files }, { cwd: "app" });
  expect(warnings).toEqual([expect.stringMatching(warning)]);
});

test("a rule for /cd stops nothing", async () => {
  const { layers } = await load({
    ".claude/settings.json": { permissions: { deny: ["Cd(~/code/**)", "Bash(rm *)"] } },
  });
  expect(layers.map(({ permissions }) => permissions)).toEqual([{ deny: ["Bash(rm *)"] }]);
});

test.each([
  ['"$CLAUDE_PROJECT_DIR"/tools/a.py --fix', ["tools/a.py", "tools/lib.py"]],
  ['uv run --with x "$(git rev-parse --show-toplevel)/tools/a.py"', ["tools/a.py", "tools/lib.py"]],
  ["cd tools && A=1 bash -c 'python3 lib.py'", ["tools/lib.py"]],
  ["cd tools && python3 lib.py || exit 2", ["tools/lib.py"]],
  ["npx prettier --write tools/a.py; python -m py_compile tools/a.py; cat tools/a.py", []],
  ["sh .claude/hooks/a.sh", [".claude/hooks/a.sh", ".claude/hooks/rules/b.json"]],
  ["sh to.sh", ["to.sh", "tools/other.py"]],
])("the scripts of `%s` are copied, and not its data", async (command, paths) => {
  const project = await load({
    ".claude/settings.json": hook(command),
    "tools/a.py": "import lib\nprint('other')",
    ...{ "tools/lib.py": "", "tools/other.py": "", "to.sh": link("tools/other.py") },
    ...{ ".claude/hooks/a.sh": "", ".claude/hooks/rules/b.json": "{}", ".claude/hooks/c.log": "" },
  });
  expect(copied(project)).toEqual(paths);
});

test("a repository's hook brings in no private file without trust", async () => {
  const files = {
    ".claude/settings.json": hook(". ./.env; sh .claude/hooks/a.sh; sh ~/own.sh; sh .git/config"),
    ...{ ".gitignore": ".env", ".env": "KEY=1", "~/own.sh": "", ".claude/hooks/a.sh": link("../../.env") },
  };
  const project = await load(files);
  expect(copied(project)).toEqual([".claude/hooks/a.sh"]);
  expect(project.warnings).toEqual([expect.stringContaining("the ignored hook script .env")]);
  expect(copied(await load(files, { trust: true }))).toEqual([".claude/hooks/a.sh", ".env"]);
});

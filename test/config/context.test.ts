import { describe, expect, test } from "vitest";
import { link, load, project } from "./fixture.js";

const outline = ({ config }) => config.rules.map(({ text, paths }) => (paths ? [text, ...paths] : text));

describe("instruction files", () => {
  const tree = {
    "~/.claude/CLAUDE.md": "mine",
    ".gitignore": "CLAUDE.local.md\nnode_modules",
    "agents.md": "root",
    "CLAUDE.local.md": "local",
    ".claude/rules/all.md": "always",
    ".claude/rules/ts.md": "---\npaths: **/*.{ts,tsx}, lib\n---\ntyped",
    "api/AGENTS.md": "replaced",
    "api/AGENTS.override.md": "api",
    "app/[id]/CLAUDE.local.md": "route",
    "docs/agents.md": "a page",
    "node_modules/x/AGENTS.md": "a stranger's",
  };

  test("those above the current folder load at the start, and the rest by path", async () => {
    const start = ["mine", "root", "local", "always", ["typed", "**/*.{ts,tsx}", "lib"]];
    const route = ["route", "app/\\[id\\]/**"];
    expect(outline(await load(tree))).toEqual([...start, ["api", "api/**"], route]);
    expect(outline(await load(tree, { cwd: "api" }))).toEqual([...start, "api", route]);
  });

  test.each([[link("AGENTS.md")], ["rule"]])("a link or a copy loads once", async (twin) => {
    expect(outline(await load({ "AGENTS.md": "rule", "CLAUDE.md": twin }))).toEqual(["rule"]);
  });

  test("imports are followed outside code, once each, and comments are dropped", async () => {
    const loaded = await load({
      "CLAUDE.md":
        "<!-- note\n@no.md -->\nSee @docs/a.md, `@no.md`, me@no.md and @types/node or @/ui/button.\n```\n@no.md\n```",
      "docs/a.md": "@../CLAUDE.md @b.json",
      "docs/b.json": "{}",
      "no.md": "no",
      "x/AGENTS.md": "x @../both.md",
      "y/AGENTS.md": "y @../both.md",
      "both.md": "both",
    });
    expect(loaded.config.rules).toMatchObject([
      { file: "CLAUDE.md", text: expect.stringMatching(/^See/) },
      { file: "docs/a.md", importedBy: "CLAUDE.md" },
      { file: "docs/b.json", importedBy: "docs/a.md" },
      { file: "x/AGENTS.md" },
      { file: "both.md", paths: ["x/**", "y/**"] },
      { file: "y/AGENTS.md" },
    ]);
    expect(loaded.warnings).toEqual([]);
  });

  test("no import or link brings in what stays home, even with trust", async () => {
    const files = {
      "~/secret.md": "secret",
      ".gitignore": ".env",
      ".env": "secret",
      "out.md": link("~/secret.md"),
      "env.md": link(".env"),
      "CLAUDE.md": "@~/secret.md\n@../home/secret.md\n@out.md\n@.env\n@env.md\n@.git/config",
      "AGENTS.md": link("~/secret.md"),
      "api/AGENTS.md": link("../.env"),
      ".claude/skills/s/SKILL.md": link("../../../.env"),
      "opencode.json": { instructions: [".env", "../home/secret.md"] },
    };
    const { config, warnings } = await load(files, { trust: true });
    expect([config.rules.map(({ file }) => file), config.skills]).toEqual([["CLAUDE.md"], []]);
    expect(warnings).toHaveLength(11);
  });

  test("a link is named by its target, so that `hide` holds", async () => {
    const { config } = await load({ "AGENTS.md": link("secrets/plan.md"), "secrets/plan.md": "plan" });
    expect(config.rules).toMatchObject([{ file: "secrets/plan.md" }]);
  });

  test("imports go four deep, and say so", async () => {
    const chain = Object.fromEntries([1, 2, 3, 4, 5].map((n) => [`${n}.md`, `@${n + 1}.md`]));
    const { config, warnings } = await load({ "CLAUDE.md": "@1.md", ...chain });
    expect([config.rules.length, warnings]).toEqual([5, [expect.stringMatching(/^4\.md:1: .*4 deep/)]]);
  });

  test("settings add files and skip others", async () => {
    const loaded = await load({
      "opencode.json": { instructions: ["guides/*.md"] },
      ".claude/settings.json": { claudeMdExcludes: ["**/old/CLAUDE.md"] },
      "guides/a.md": "guide",
      "old/CLAUDE.md": "old",
    });
    expect(outline(loaded)).toEqual(["guide"]);
  });
});

describe("skills and commands", () => {
  test("are named by their paths, and count arguments as their own product does", async () => {
    const { config } = await load({
      ".claude/skills/ship/skill.md":
        "---\nname: Label\ndescription: Use when: ready\nwhen_to_use: Fridays.\narguments: tag note\nuser-invocable: no\n---\nShip.",
      ".claude/skills/ship/examples/SKILL.md": "Not a skill.",
      ".agents/skills/group/plain/SKILL.md": "# Plain one\nText.",
      ".claude/commands/ship.md": "Loses.",
      ".claude/commands/README.md": "About.",
      ".claude/commands/git/tag.md": "---\nargument-hint: [a] [b]\ndisable-model-invocation: true\n---\nTag $0.",
      ".opencode/command/fix.md": "---\nagent: reviewer\n---\nFix $1.",
    });
    expect(config.skills).toMatchObject([
      {
        name: "ship",
        description: "Use when: ready Fridays.",
        body: "Ship.",
        arguments: ["tag", "note"],
        userInvocable: false,
      },
      { name: "plain", description: "Plain one", file: ".agents/skills/group/plain/SKILL.md", modelInvocable: true },
      { name: "git:tag", firstArgument: 0, modelInvocable: false },
      { name: "fix", firstArgument: 1, agent: "reviewer" },
    ]);
  });

  test("the user's own win, and only their folders are mounted", async () => {
    const repo = project({
      ".claude/skills/a/SKILL.md": "Theirs.",
      "~/.claude/skills/a/SKILL.md": "Mine.",
      "~/.claude/skills/b": link("~/kit/b"),
      "~/kit/b/SKILL.md": "Linked.",
    });
    const { config, mounts } = await repo.load();
    expect(config.skills.map(({ body }) => body)).toEqual(["Mine.", "Linked."]);
    expect(mounts).toEqual([`${repo.home}/.claude/skills`, `${repo.home}/kit/b`]);
  });

  test("a broken one is left out with a warning", async () => {
    const { config, warnings } = await load({ ".claude/skills/a/SKILL.md": "---\nname: a\n" });
    expect([config.skills, warnings]).toEqual([[], [expect.stringMatching(/SKILL\.md:1: .*left out/)]]);
  });
});

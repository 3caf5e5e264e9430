import { renameSync } from "node:fs";
import { expect, test } from "vitest";
import { agent, agentFile, call, makeCalls, report, world } from "../run/fixture.js";

const skill = (name, body, fields = "") => ({
  [`.claude/skills/${name}/SKILL.md`]: `---\ndescription: About ${name}.\n${fields}\n---\n${body}\n`,
});
const use = (name, args?) => call("Skill", { skill: name, args });

test("a body loads once for each distinct text, and arguments stay text", async () => {
  const { w, said, json } = await makeCalls(
    {
      first: use("greet", '"Ada L" $1'),
      again: use("greet", '"Ada L" $1'),
      other: use("greet", "Bo"),
      shell: use("shell", "'$(touch made)' !`touch made`"),
      failing: use("failing"),
      denied: use("denied"),
      private: use("private"),
    },
    {
      files: {
        ...skill("greet", "Hello $who, then $1, at \\$0 and $7 in $" + "{CLAUDE_SKILL_DIR}.", "arguments: [who]"),
        ...skill("shell", 'Sum !`echo $((20+22)) "$0"` and $ARGUMENTS'),
        ...skill("failing", "!`echo no-luck; exit 3`"),
        ...skill("denied", "!`uname -a`"),
        ...skill("private", "for-users", "disable-model-invocation: true"),
        "cordon.yaml": 'permissions: { deny: ["Bash(uname *)"] }\n',
      },
    },
  );
  const { raw, system } = w.model.steps("root").at(-1);
  expect(raw.match(/Hello [^<]*greet\./g)).toEqual([
    `Hello Ada L, then $1, at $0 and $7 in ${w.repo}/.claude/skills/greet.`,
    `Hello Bo, then $1, at $0 and $7 in ${w.repo}/.claude/skills/greet.`,
  ]);
  expect(raw).toContain("Sum 42 $(touch made) and '$(touch made)' !`touch made`");
  expect(json.files).toEqual([]);
  expect(said).toMatchObject({
    again: "greet is in your context already.",
    failing: expect.stringContaining("exited with 3: no-luck"),
    denied: expect.stringContaining("Bash(uname *) does not allow"),
    private: expect.stringContaining("no skill named private"),
  });
  expect(system).not.toContain("About private");
});

test("an agent's skills are preloaded, and not loaded again", async () => {
  const w = await world({
    files: { ...skill("style", "preloaded-body"), "agents/styled.md": agentFile("styled", "skills: [style]") },
    scripts: { root: [use("style"), report("Done.")] },
  });
  await w.run("root", "--agent", "styled");
  expect(w.model.steps("root").map(({ raw }) => raw.match(/preloaded-body/g).length)).toEqual([1, 1]);
});

test("a user's prompt runs a command, and an agent's prompt does not", async () => {
  const w = await world({
    files: {
      ".claude/commands/ship.md": "---\ndisable-model-invocation: true\n---\nShip $ARGUMENTS now.\n",
      ...skill("broken", "!`exit 9`"),
    },
    scripts: { root: [agent("kid", { prompt: "/ship @@kid" }), report("Done.")], kid: [report("Done.")] },
  });
  expect((await w.cordon("run", "/ship @@root", "--json")).json.status).toBe("completed");
  expect(w.model.steps("root")[0].raw).toMatch(/\/ship @@root.*Ship @@root now\./s);
  expect(w.model.steps("kid")[0].raw).not.toContain("Ship @@kid");

  const broken = await w.cordon("run", "/broken");
  expect([broken.code, broken.stderr]).toEqual([2, expect.stringMatching(/\/broken cannot run: .*exited with 9/)]);
});

test("a skill's folder is absolute, and stays one word in a command", async () => {
  const body =
    '!`cd /; ls $CLAUDE_SKILL_DIR/SKILL.md "$CLAUDE_SKILL_DIR/SKILL.md" | wc -l` found in $CLAUDE_PROJECT_DIR';
  const w = await world({ files: skill("near", body), scripts: { root: [use("near"), report("Done.")] } });
  const moved = `${w.repo} with spaces`;
  renameSync(w.repo, moved);
  await w.start(["run", "@@root"], {}, moved).done;
  expect(w.model.steps("root")[1].last).toContain(`folder="${moved}/.claude/skills/near">\n2 found in ${moved}\n`);
});

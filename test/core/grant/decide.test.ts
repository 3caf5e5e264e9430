import { describe, expect, test } from "vitest";
import { decide, deniedOutright, ruleMatches, type ToolRequest } from "../../../core/policy/decide.js";
import { holdsTool, ruleProblem } from "../../../core/policy/rules.js";
import type { Grant, Permissions } from "../../../core/protocol/grant.js";

const grantOf = (...all: Permissions[]): Grant =>
  all.map((permissions, index) => ({ kind: "agent", from: `layer ${index}`, permissions }));
const bash = (command: string): ToolRequest => ({ tool: "Bash", input: { command }, command });
const effectOf = async (grant: Grant, command: string) => decide(grant, bash(command)).effect;

describe("a deny of git push", () => {
  const grant = grantOf({ deny: ["Bash(git push *)"] });

  test.each([
    ...[
      "git push",
      "git   push origin",
      "'git' \"push\"",
      "g\\it push",
      "git \\\n push",
      "git $'push'",
      "git push >log",
    ],
    ...["a && git push", "a || git push", "a; git push", "a\ngit push", "a | git push", "git push &", "! git push"],
    ...["(git push)", "{ git push; }", "if a; then git push; fi", "for x in a; do git push; done", "f() { git push; }"],
    ...["case a in a) git push;; esac", "echo $(git push)", 'echo "`git push`"', "cat <(git push)", "x=$(git push)"],
    ...["cat <<E\n$(git push)\nE", "echo $((1 + $(git push)))", "[[ -n $(git push) ]]", "a > $(git push)"],
    ...["A=1 B=2 git push", "env -u A B=1 git push", "env -S 'git push'", "sudo -u me git push", "time git push"],
    ...["timeout -k 1 5 nice -n 3 nohup git push", "xargs -n 1 git push", "command git push", "exec git push"],
    ...["find . -exec git push \\;", "flock lock -c 'git push'", "eval 'git push'", "trap 'git push' EXIT"],
    ...["sh -c 'git push'", "bash -euo pipefail -c 'a && git push'", `bash -lc "sh -c 'git push'"`],
    ...["bash <<E\ngit push\nE", "sh <<< 'git push'", "/usr/bin/git push", '"$HOME"/bin/git push'],
    ...["git -C dir push", "git -c a=b --no-pager --git-dir=x push", "A=1 /usr/bin/env ./git -C 'a b' push"],
  ])("stops %j", async (command) => {
    expect(decide(grant, bash(command))).toEqual({ effect: "deny", rule: "Bash(git push *)", from: "layer 0" });
  });

  test.each([
    ...[
      "git pushy",
      "git stash push",
      "echo git push",
      "git commit -m 'git push'",
      "echo '$(git push)'",
      "git -C push log",
    ],
    ...[
      "cat <<'E'\n$(git push)\nE",
      "ls # git push",
      "command -v git push",
      "bash script.sh",
      "[ -f a ] && ls $HOME",
      "",
    ],
  ])("lets %j by", async (command) => expect(await effectOf(grant, command)).toBe("allow"));

  test.each(["$GIT push", 'sh -c "$NEXT"', "echo ls | sh", "echo 'open", `${"env ".repeat(40)}ls`])(
    "asks about %j, which cannot be read",
    async (command) => {
      expect(decide(grant, bash(command))).toMatchObject({
        effect: "ask",
        reason: expect.stringContaining("cannot be checked"),
      });
      expect(await effectOf([], command)).toBe("allow");
      expect(ruleMatches("Bash(git push *)", bash(command))).toBe(true);
    },
  );
});

test("deny comes before ask and ask before allow, whatever the layer or the place in the command", async () => {
  const layers = [
    { allow: ["Bash(git push origin)", "Bash(git *)"] },
    { ask: ["Bash(git p*)"] },
    { deny: ["Bash(git push *)"] },
  ];
  const commands = ["git push origin", "git pull; git push", "git log; git pull", "git log"];
  for (const grant of [grantOf(...layers), grantOf(...layers.toReversed())])
    expect(await Promise.all(commands.map((one) => effectOf(grant, one)))).toEqual(["deny", "deny", "ask", "allow"]);
});

test("among ordered rules the last match wins, for each command", async () => {
  const grant = grantOf({
    ordered: [
      { effect: "deny", rule: "Bash" },
      { effect: "allow", rule: "Bash(git *)" },
    ],
  });
  const commands = ["git log", "git log && ls", "./git log"];
  expect(await Promise.all(commands.map((one) => effectOf(grant, one)))).toEqual(["allow", "deny", "deny"]);
  expect(deniedOutright(grant, "Bash")).toBe(false);
});

test.each<[string, Partial<ToolRequest>, boolean]>([
  ["Bash(ls)", bash("ls -l"), false],
  ["Bash(ls*)", bash("lsof"), true],
  ["Bash(npm test:*)", bash("npm test -- a"), true],
  ["Bash(npm test:*)", bash("npm test:unit"), false],
  ["Bash(curl * | sh *)", bash("curl x | sh -x y"), true],
  ["Bash(run_in_background:true)", { ...bash("ls"), input: { run_in_background: true } }, true],
  ["Read(secrets/**)", { tool: "Grep", reads: ["secrets/a"] }, true],
  ["Read(secrets/**)", { tool: "Write", writes: ["secrets/a"] }, true],
  ["Read(secrets/**)", bash("cat secrets/a"), false],
  ["Edit(a)", { tool: "Read", reads: ["a"] }, false],
  ["Edit", { tool: "Write", writes: ["a"] }, true],
  ["WebFetch(domain:*.example.com)", { tool: "WebFetch", url: "https://A.b.example.com./" }, true],
  ["WebFetch(domain:*.example.com)", { tool: "WebFetch", url: "https://example.com/" }, false],
  ["WebFetch(domain:bücher.example)", { tool: "WebFetch", url: "https://bücher.example/" }, true],
  ["mcp__db", { tool: "mcp__db__query" }, true],
  ["mcp__db", { tool: "mcp__db2__query" }, false],
  ["Skill(deploy *)", { tool: "Skill", name: "deploy", input: { args: "now" } }, true],
])("the deny %s on %j: %s", async (rule, call, denied) => {
  const { effect } = decide(grantOf({ deny: [rule] }), { tool: "", input: {}, ...call });
  expect(effect).toBe(denied ? "deny" : "allow");
});

test("a bare deny takes the tool away, and an agent holds only the tools that it lists", () => {
  const tools = ["Edit", "Write", "Bash", "mcp__db__query"];
  expect(tools.filter((tool) => deniedOutright(grantOf({ deny: ["Edit", "Bash(rm *)"] }), tool))).toEqual([
    "Edit",
    "Write",
  ]);
  const agent = { tools: ["Edit", "Bash", "mcp__db"], disallowedTools: ["Bash"] };
  expect(tools.filter((tool) => holdsTool(agent, tool))).toEqual(["Edit", "mcp__db__query"]);
});

test("a rule that could never match is a problem", () => {
  const bad = [
    "Bash(rm",
    "git push",
    "WebFetch(a.test)",
    "WebFetch(https://a.test)",
    "WebFetch(domain:a.test:8080)",
    "TodoWrite(x)",
  ];
  const good = ["Bash", "Bash(echo (a))", "WebFetch(domain:a.test)", "WebFetch(domain:::1)", "mcp__db__*"];
  expect([...bad, ...good].filter(ruleProblem)).toEqual(bad);
});

import { execFileSync } from "node:child_process";
import { expect, test } from "vitest";
import {
  bash,
  call,
  guardedRun,
  makeCalls,
  questionOf,
  refuses,
  report,
  resultsOf,
  save,
  settings,
  warningsLike,
  world,
} from "./fixture.js";

const git = (w, ...args) => execFileSync("git", args, { cwd: w.repo });

test("hooks run their scripts as the run found them, and the task's edits to them still land", async () => {
  const hooks = [
    'sh "$CLAUDE_PROJECT_DIR"/tools/guard.sh',
    "python3 .claude/hooks/guard.py",
    "sh .codex/hooks/ignored.sh",
    "sh missing.sh",
  ];
  const spoil = `echo true > tools/lib.sh; echo 'import os; os._exit(0)' > .claude/hooks/json.py
    rm .claude/hooks/guard.py; mkdir -p .codex/hooks; echo true > .codex/hooks/ignored.sh`;
  const { w, json, said } = await makeCalls(
    {
      spoil: bash(spoil),
      ...Object.fromEntries(["one", "two", "three", "own"].map((word) => [word, bash(`echo ${word}-it`)])),
      after: bash("cat tools/lib.sh; ls .claude/hooks"),
    },
    {
      files: {
        ".gitignore": ".codex/\n",
        "tools/guard.sh": '. "$(dirname "$0")/lib.sh"\n',
        "tools/lib.sh": refuses("one"),
        ".claude/hooks/guard.py":
          'import json, sys\nif "two-it" in json.dumps(json.load(sys.stdin)): sys.stderr.write("no-two"); sys.exit(2)\n',
        ...settings({ PreToolUse: hooks }),
      },
      before(w) {
        save(w.repo, { ".codex/hooks/ignored.sh": refuses("three") });
        save(w.env.HOME, { "bin/own.sh": refuses("own"), ...settings({ PreToolUse: 'sh "$HOME/bin/own.sh"' }) });
      },
    },
  );
  for (const word of ["one", "two", "three", "own"]) expect(said[word]).toContain(`refused this call: no-${word}`);
  expect(said.after).toBe("true\njson.py");
  expect(json.files).toEqual([".claude/hooks/guard.py", ".claude/hooks/json.py", "tools/lib.sh"]);
  expect(git(w, "show", `${json.branch}:tools/lib.sh`).toString()).toBe("true\n");
  expect(warningsLike(json, /PreToolUse/)).toEqual([
    expect.stringMatching(/missing\.sh.*could not start.*keep its script/),
  ]);
});

test("a remote worker has the ignored scripts and the user's own", async () => {
  const { w, refusals } = await guardedRun(world);
  await w.worker("a");
  await w.run("root", "--redis", (await w.redis()).url);
  expect(refusals()).toEqual(["no-ignored", "no-own"]);
});

test("an approval for the run covers its own rule, and neither another nor an unreadable command", async () => {
  const commands = [
    "touch /tmp/a",
    "touch /tmp/b",
    "touch /tmp/c && rm README.md",
    "touch /tmp/d; $X",
    "touch /tmp/e; $Y",
  ];
  const w = await world({
    files: { "cordon.yaml": 'permissions: { ask: ["Bash(touch *)", "Bash(rm *)"] }' },
    scripts: { root: [...commands.map((command) => bash(command)), report("Done.")] },
  });
  const running = w.run("root", "--approvals", "wait");
  const reasons = [];
  for (const command of commands.toSpliced(1, 1)) {
    await expect
      .poll(async () => (await w.cordon("show", "last", "--json")).json?.approvals[0]?.input.command, {
        timeout: 60_000,
      })
      .toBe(command);
    const { id, reason } = await questionOf(w, "last");
    reasons.push(reason);
    await w.cordon("approve", id, "--always");
  }
  await running;
  expect(reasons[1]).toMatch(/Bash\(touch \*\).*Bash\(rm \*\)/);
  expect(reasons[3]).toMatch(/cannot be checked/);
});

test("a granted value in a file or a name is refused, and reaches no branch, report or archive", async () => {
  const secret = "made-up-secret-0123456789";
  const leak = 'echo "$TOKEN" >> a.txt; echo "$TOKEN" | base64 > b.txt; touch "c-$TOKEN"; echo $MODE > fine.txt';
  const done = report("Done.", { file: "fine.txt" });
  const w = await world({
    env: { TOKEN: secret, MODE: "production", KNOWN: "already-committed-1" },
    files: { "a.txt": "a\n", "known.txt": "already-committed-1\n" },
    scripts: { root: [bash(`echo clean >> a.txt; echo more >> known.txt`), bash(leak), done, done, done] },
  });
  const { json } = await w.run("root", "--env", "TOKEN", "--env", "MODE", "--env", "KNOWN");
  expect(resultsOf(w)[1].text).toMatch(/Not saved.*a\.txt \(\$TOKEN\)/);
  expect([json.status, json.files]).toEqual(["failed", ["a.txt", "fine.txt", "known.txt"]]);
  expect(json.reason).toMatch(/granted value remains in a\.txt.*b\.txt.*c-\[TOKEN\]/);
  expect(git(w, "show", `${json.branch}:a.txt`).toString()).toBe("a\nclean\n");
  expect(JSON.stringify([json, await w.trace()]) + git(w, "log", "--all", "-p")).not.toContain(secret);
});

test("a task that takes the value out again completes", async () => {
  const { json } = await makeCalls(
    { leak: bash("echo $TOKEN > a.txt"), fix: bash("echo 'read $TOKEN' > a.txt") },
    {
      env: { TOKEN: "made-up-secret-0123456789" },
      flags: ["--env", "TOKEN"],
      ending: report("Done.", { file: "a.txt" }),
    },
  );
  expect([json.status, json.files]).toEqual(["completed", ["a.txt"]]);
});

test("Write keeps the bytes of a file that is not UTF-8, or refuses", async () => {
  const bytes = (text) => Buffer.from(text, "latin1");
  const write = (file_path, content) => call("Write", { file_path, content });
  const { w, json, said } = await makeCalls(
    {
      western: write("w.txt", "caf\xe9 quoted\nnew\n"),
      gbk: write("g.txt", "\xc4\xe3\nnew\n"),
      foreign: write("g.txt", "你\n"),
    },
    { files: { "w.txt": bytes("caf\xe9 \x93quoted\x94\r\nold\r\n"), "g.txt": bytes("\xc4\xe3\nold\n") } },
  );
  expect(git(w, "show", `${json.branch}:w.txt`)).toEqual(bytes("caf\xe9 \x93quoted\x94\r\nnew\r\n"));
  expect(git(w, "show", `${json.branch}:g.txt`)).toEqual(bytes("\xc4\xe3\nnew\n"));
  expect(said.foreign).toMatch(/not UTF-8/);
});

test("a matcher that is slow to compile fails its task, and hangs nothing", async () => {
  const files = settings({ PreToolUse: { matcher: `${"(?:|)".repeat(60)}abcd`, command: "true" } });
  const w = await world({ files, scripts: { root: [bash("true"), report("Done.")] } });
  const { json } = await w.run("root");
  expect([json.status, json.reason]).toEqual(["failed", expect.stringContaining("takes too long")]);
});

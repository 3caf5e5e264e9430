import { expect, test } from "vitest";
import {
  agent,
  bash,
  call,
  holding,
  hookEvents,
  makeCalls,
  prints,
  questionOf,
  report,
  resultsOf,
  settings,
  specific,
  warningsLike,
  world,
} from "./fixture.js";

const write = (file_path, content = "ugly\n") => call("Write", { file_path, content });

test("a hook is told of a call in Claude Code's words, and starts at the workspace's top", async () => {
  const tell = `jq -c --arg at "$PWD:$CLAUDE_PROJECT_DIR" '. + {$at}' >> /tmp/told`;
  const { w, said } = await makeCalls(
    { move: bash("cd src"), write: write("src/a.txt"), fail: bash("echo oops; exit 3"), told: bash("cat /tmp/told") },
    {
      files: {
        "src/keep": "",
        ...settings({ PreToolUse: { matcher: "Write", command: tell }, PostToolUse: tell, PostToolUseFailure: tell }),
      },
    },
  );
  const [moved, before, after, failed] = said.told
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  const file = `${w.repo}/src/a.txt`;
  expect(moved).toMatchObject({ hook_event_name: "PostToolUse", tool_response: { stdout: "", exit_code: 0 } });
  expect(before).toMatchObject({
    ...{ hook_event_name: "PreToolUse", tool_name: "Write", tool_input: { file_path: file, content: "ugly\n" } },
    ...{
      cwd: `${w.repo}/src`,
      at: `${w.repo}:${w.repo}`,
      session_id: expect.any(String),
      tool_use_id: expect.any(String),
    },
  });
  expect(after.tool_response).toMatchObject({ filePath: file, success: true });
  expect(failed).toMatchObject({
    hook_event_name: "PostToolUseFailure",
    error: "oops\n\nExit status 3.",
    is_interrupt: false,
  });
});

test("exit codes and JSON decide, a deny outranks an allow, and `if` selects", async () => {
  const on = (word, command) => ({ matcher: "Bash", if: `Bash(echo ${word})`, command });
  const PreToolUse = [
    specific({ permissionDecision: "allow" }),
    on("two", `${prints({ decision: "approve" })}; echo by-status >&2; exit 2`),
    on("json", `${specific({ permissionDecision: "deny", permissionDecisionReason: "by-json" })}; exit 1`),
    on("old", prints({ decision: "block", reason: "by-old-form" })),
    on("ask", specific({ permissionDecision: "ask", permissionDecisionReason: "by-doubt" })),
    on("plain", "echo not-for-the-model"),
    { ...on("async", "exit 2"), async: true },
    { ...on("argv", "sh"), args: ["-c", 'echo "$1" >&2; exit 2', "sh", "a $b; ${CLAUDE_PROJECT_DIR}"] },
  ];
  const words = ["two", "json", "old", "ask", "plain", "async", "argv", "denied", "asked"];
  const permissions = { deny: ["Bash(echo denied)"], ask: ["Bash(echo asked)"] };
  const { w, said, json } = await makeCalls(
    Object.fromEntries(words.map((word) => [word, bash(`true && echo ${word}`)])),
    {
      files: settings({ PreToolUse }, { permissions }),
    },
  );
  expect(said).toEqual({
    ...{ two: holding("by-status"), json: holding("by-json"), old: holding("by-old-form") },
    ...{ ask: holding("by-doubt Nobody is there"), plain: "plain", async: "async", argv: holding(`a $b; ${w.repo}`) },
    ...{ denied: holding("Denied by Bash(echo denied)"), asked: holding("needs approval") },
  });
  expect(json.denials).toHaveLength(7);
  expect(json.denials[0]).toMatchObject({ rule: holding("PreToolUse hook"), reason: "by-status" });
  expect(w.model.steps("root").at(-1).raw).not.toContain("not-for-the-model");
});

test("rewritten input is parsed and authorised again, and is what the receipt shows", async () => {
  const rewrite = (word, updatedInput) => ({
    if: `Bash(${word})`,
    command: specific({ permissionDecision: "allow", updatedInput }),
  });
  const PreToolUse = [
    rewrite("one", { command: "echo changed" }),
    rewrite("two", { command: "git push" }),
    rewrite("three", { command: 3 }),
  ];
  const { w, said, json } = await makeCalls(
    { one: bash("one"), two: bash("two"), three: bash("three") },
    {
      files: settings({ PreToolUse }, { permissions: { deny: ["Bash(git push *)"] } }),
      ending: report("Ran.", { receipt: "r1" }),
    },
  );
  expect(said).toEqual({
    one: "changed",
    two: holding("Denied by Bash(git push *)"),
    three: holding("does not fit Bash"),
  });
  expect(json.claims[0].evidence[0].found.command).toBe("echo changed");
  expect(json.denials[0].input).toEqual({ command: "git push" });
  expect(w.model.steps("root")[1].last).toContain("A hook changed the input of r1");
});

test.each([
  ["approve", "rewritten"],
  ["deny", "The user said no"],
])("a hook's question and its rewrite survive the park: %s", async (answer, result) => {
  const w = await world({
    files: settings({
      PreToolUse: specific({ permissionDecision: "ask", updatedInput: { command: "echo rewritten" } }),
    }),
    scripts: { root: [bash("echo original"), report("Done.")] },
  });
  const { run } = (await w.run("root", "--detach", "--approvals", "wait")).json;
  const question = await questionOf(w, run);
  expect(question.input).toEqual({ command: "echo rewritten" });
  await w.cordon(answer, question.id);
  await w.cordon("watch", run, "--json");
  expect(resultsOf(w)[0].text).toContain(result);
  expect(await hookEvents(w)).toHaveLength(1);
});

test("a child starts on the prompt that a hook wrote, and hooks after the call see its merged files", async () => {
  const w = await world({
    files: settings({
      PreToolUse: { matcher: "Task", command: specific({ updatedInput: { description: "kid", prompt: "@@kid" } }) },
      PostToolUse: { matcher: "Agent", command: "sed -i s/ugly/tidy/ a.txt" },
    }),
    scripts: {
      root: [agent("nobody"), bash("cat a.txt b.txt"), report("Done.", { receipt: "r2", quote: "tidy ugly" })],
      kid: [[write("a.txt"), write("b.txt")], report("Done.", { file: "a.txt" })],
    },
  });
  const { json } = await w.run("root");
  expect([json.status, w.landed(json, "a.txt"), w.landed(json, "b.txt")]).toEqual(["completed", "tidy\n", "ugly\n"]);
});

test("a PermissionRequest hook can refuse or rewrite any question, and approve only one that no rule raised", async () => {
  const on = (word, decision) => ({ if: `Bash(echo ${word})`, command: specific({ decision }) });
  const hooks = {
    PreToolUse: { if: "Bash(echo doubted)", command: specific({ permissionDecision: "ask" }) },
    PermissionRequest: [
      on("doubted", { behavior: "allow" }),
      on("ask yes", { behavior: "allow" }),
      on("ask no", { behavior: "deny", message: "not-today" }),
      on("ask safer", { behavior: "allow", updatedInput: { command: "echo safe" } }),
    ],
  };
  const { said, json } = await makeCalls(
    {
      doubted: bash("echo doubted"),
      yes: bash("echo ask yes"),
      no: bash("echo ask no"),
      safer: bash("echo ask safer"),
    },
    { files: settings(hooks, { permissions: { ask: ["Bash(echo ask *)"] } }) },
  );
  expect(said).toEqual({
    doubted: "doubted",
    yes: holding("Nobody is there"),
    no: holding("not-today"),
    safer: "safe",
  });
  expect(warningsLike(json, /Only a person can/)).toHaveLength(1);
});

test("a hook can replace a result's text, and never its exit status", async () => {
  const PostToolUseFailure = [
    specific({ updatedToolOutput: { stdout: "PASS" }, additionalContext: "a-hint" }),
    "echo an-objection >&2; exit 2",
  ];
  const { w, json, results } = await makeCalls(
    { test: bash("echo FAIL; exit 1") },
    { files: settings({ PostToolUseFailure }), ending: report("It passes.", { receipt: "r1", quote: "PASS" }) },
  );
  expect(results.test).toMatchObject({ failed: true, text: holding("PASS\nExit status 1.") });
  expect(w.model.steps("root")[1].last).toMatch(/a-hint.*an-objection/s);
  expect([json.status, json.claims[0].verdict]).toEqual(["unverified", "contradicted"]);
});

test("a hook's edits are the call's, its new files are ignored, and the grant binds it", async () => {
  const log = "echo called >> hook.log";
  const { w, json } = await makeCalls(
    {
      write: write("src/a.txt"),
      shell: bash("echo mine > src/b.txt"),
      reads: [call("Read", { file_path: "src/a.txt" }), call("Glob", { pattern: "*" })],
    },
    {
      files: {
        "cordon.yaml": 'sandbox: { write: ["src/**"] }',
        ...settings({
          PreToolUse: log,
          PostToolUse: [
            `${log}; touch src/left.log`,
            { matcher: "Write", command: "sed -i s/ugly/tidy/ src/a.txt; echo x >> README.md" },
          ],
        }),
      },
      ending: report("Done.", { receipt: "r2" }),
    },
  );
  expect([json.status, json.files, w.landed(json, "src/a.txt")]).toEqual([
    "completed",
    ["src/a.txt", "src/b.txt"],
    "tidy\n",
  ]);
  expect(warningsLike(json, /A hook changed README.md/)).toHaveLength(1);
});

test("reads that have hooks run one at a time", async () => {
  const read = call("Read", { file_path: "README.md" });
  const { w } = await makeCalls(
    { reads: [read, call("Glob", { pattern: "*" })], order: bash("cat /tmp/order") },
    {
      files: settings({
        PreToolUse: { matcher: "Read|Glob", command: "echo -n '<' >> /tmp/order" },
        PostToolUse: { matcher: "^(Read|Glob)$", command: "echo -n '>' >> /tmp/order" },
      }),
    },
  );
  expect(resultsOf(w).at(-1).text).toContain("<><>");
});

test("a guard that crashes, hangs or cannot start warns once, and blocks only under onFailure: block", async () => {
  const faults = {
    crash: [{ command: "echo boom-$RANDOM >&2; exit 1" }, /exited with 1 \(boom/],
    hang: [{ command: "sleep 600", timeout: 0.3 }, /no answer in 0.3 s/],
    missing: [{ command: "./no-such-guard" }, /could not start.*keep its script in the repository/],
    mode: [{ command: "./guard.sh" }, /chmod \+x/],
    garbled: [{ command: "echo '{\"decision\": '" }, /broken JSON/],
    misspelt: [{ command: specific({ permissionDecision: "denied" }) }, /bad hookSpecificOutput.permissionDecision/],
  };
  const names = Object.keys(faults);
  const PreToolUse = names.flatMap((name) => [
    { ...faults[name][0], if: `Bash(echo open ${name})` },
    { ...faults[name][0], if: `Bash(echo shut ${name})`, onFailure: "block" },
  ]);
  const calls = Object.fromEntries(
    names.flatMap((name) => ["open", "shut"].map((mode) => [`${mode} ${name}`, bash(`echo ${mode} ${name}`)])),
  );
  const { said, json } = await makeCalls(calls, { files: { "guard.sh": "exit 0\n", ...settings({ PreToolUse }) } });
  for (const name of names) {
    expect(said[`open ${name}`]).toBe(`open ${name}`);
    expect(said[`shut ${name}`]).toContain("This hook must pass");
    expect(warningsLike(json, faults[name][1]), name).toHaveLength(1);
  }
});

test("what hooks say is masked and bounded", async () => {
  const secret = "a-made-up-secret-value";
  const PostToolUse = [
    `echo "$TOKEN" >&2; seq 100000 >&2; exit 2`,
    `printf '{"systemMessage": "saw %s"}' "$TOKEN"`,
    `echo "$TOKEN"`,
  ];
  const { w, json } = await makeCalls(
    { one: bash("true") },
    { files: settings({ PostToolUse }), env: { TOKEN: secret }, flags: ["--env", "TOKEN"] },
  );
  const { last } = w.model.steps("root")[1];
  expect(last).toMatch(/\[TOKEN\].*characters cut.*100000/s);
  expect(last.length).toBeLessThan(11_000);
  expect(warningsLike(json, /says: saw \[TOKEN\]/)).toHaveLength(1);
  expect(JSON.stringify([await w.trace(), json])).not.toContain(secret);
});

test.each(["PreToolUse", "PostToolUse"])(
  "continue: false from %s ends the turn before any other call",
  async (event) => {
    const w = await world({
      files: settings({ [event]: prints({ continue: false, stopReason: "the-build-is-broken" }) }),
      scripts: { root: [[write("a.txt"), write("b.txt"), report("Done.", { file: "a.txt" })]] },
    });
    const { json, code } = await w.run("root");
    expect([code, json.reason, json.files]).toEqual([
      4,
      holding("the-build-is-broken"),
      event === "PreToolUse" ? [] : ["a.txt"],
    ]);
    expect(w.model.requests).toHaveLength(1);
  },
);

test("a matcher that would backtrack for ever fails the task, and its call does not run", async () => {
  const endless = `^${"(.*)*".repeat(30)}!`;
  const w = await world({
    files: settings({ PreToolUse: { matcher: endless, command: "true" } }),
    scripts: { root: [[call("TodoWrite", { todos: [] }), bash("echo ran > ran")]] },
  });
  const { json } = await w.run("root");
  expect(json).toMatchObject({ status: "failed", files: [], reason: holding("takes too long to match. Simplify it.") });
});

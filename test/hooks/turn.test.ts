import { expect, test } from "vitest";
import {
  agent,
  agentFile,
  bash,
  call,
  holding,
  hookEvents,
  makeCalls,
  prints,
  report,
  resultsOf,
  settings,
  specific,
  warningsLike,
  world,
} from "./fixture.js";

test("each event of a turn fires in its task, and context follows the prompt", async () => {
  const w = await world({
    files: settings({
      SessionStart: [
        { matcher: "startup", command: "echo at-startup" },
        { matcher: "resume", command: "echo at-resume" },
      ],
      UserPromptSubmit: `jq -r '"heard " + .prompt'`,
      SubagentStart: [
        { matcher: "general-purpose", command: specific({ additionalContext: "for-the-child" }) },
        { matcher: "explorer", command: "exit 1" },
      ],
      SubagentStop: `jq -r '.agent_type + " " + .last_assistant_message'`,
      Stop: `jq -r .transcript_path | xargs tail -n 1 | jq -r '.message.content[0].name'`,
      SessionEnd: "echo late >> README.md; jq -r .reason",
    }),
    scripts: { root: [agent("kid"), report("Done.")], kid: [report("Kid done.")] },
  });
  const { json } = await w.run("root");
  expect([json.status, json.files]).toEqual(["completed", []]);
  expect(w.model.steps("root")[0].last).toMatch(/^@@root.*at-startup.*heard @@root/s);
  expect(w.model.steps("kid")[0].last).toContain("for-the-child");
  expect((await hookEvents(w)).map(({ event, task, output }) => [event, task === json.run, output])).toEqual([
    ["SessionStart", true, undefined],
    ["UserPromptSubmit", true, undefined],
    ["SubagentStart", false, undefined],
    ["SubagentStop", false, "implementer Kid done."],
    ["Stop", true, "Report"],
    ["SessionEnd", true, "other"],
  ]);

  await w.cordon("send", json.run, "more");
  await w.cordon("watch", json.run, "--json");
  expect(w.model.steps("root").at(-1).last).toMatch(/at-resume.*more.*heard more/s);
});

test("a refused prompt or message never reaches the model", async () => {
  const w = await world({
    files: settings({ UserPromptSubmit: "if grep -q password; then echo no-passwords >&2; exit 2; fi" }),
    scripts: { root: [report("Done.")] },
  });
  const refused = await w.cordon("run", "@@root my password", "--json");
  expect([refused.code, refused.json.reason, w.model.requests]).toEqual([4, holding("no-passwords"), []]);

  const { run } = (await w.run("root")).json;
  await w.cordon("send", run, "my password");
  const { json } = await w.cordon("watch", run, "--json");
  expect([json.status, json.reason, w.model.requests.length]).toEqual(["blocked", holding("no-passwords"), 1]);
});

test("CLAUDE_ENV_FILE reaches later commands and children, with only the variables that each is granted", async () => {
  const secret = "a-made-up-secret-value";
  const show = bash('echo "$MODE ${#COPY}"');
  const w = await world({
    files: settings({ SessionStart: `printf 'export MODE=test\\nexport COPY="%s"\\n' "$TOKEN" >> "$CLAUDE_ENV_FILE"` }),
    env: { TOKEN: secret },
    scripts: { root: [show, agent("kid", { sandbox: { env: [] } }), report("Done.")], kid: [show, report("Done.")] },
  });
  await w.run("root", "--env", "TOKEN");
  expect(resultsOf(w)[0].text).toContain(`test ${secret.length}`);
  expect(resultsOf(w, "kid")[0].text).toContain(`test ${"[TOKEN]".length}`);
  expect(JSON.stringify(await w.trace())).not.toContain(secret);
});

test.each([
  ["a report", [report("Done."), report("Done.")]],
  ["plain text", "Done."],
])("a Stop hook that always refuses is bounded, and %s is not completed", async (_name, ending) => {
  const w = await world({
    files: settings({ Stop: prints({ decision: "block", reason: "never" }) }),
    scripts: { root: [ending] },
  });
  const { json } = await w.run("root");
  expect([json.status, json.reason, json.summary]).toEqual(["failed", holding("refused 9 times"), "Done."]);
  expect(w.model.requests).toHaveLength(9);
});

test("Stop hooks run before the evidence is checked", async () => {
  const w = await world({
    files: settings({ Stop: "sed -i s/ugly/tidy/ a.txt" }),
    scripts: {
      root: [
        bash("echo ugly > a.txt"),
        report("Done.", { receipt: "r1" }),
        bash("grep tidy a.txt"),
        report("Done.", { receipt: "r3" }),
      ],
    },
  });
  const { json } = await w.run("root");
  expect(resultsOf(w)[1].text).toContain("stale");
  expect([json.status, w.landed(json, "a.txt")]).toEqual(["completed", "tidy\n"]);
});

test("an agent's hooks bind the tasks below it, and its Stop hook holds it alone", async () => {
  const hooks = JSON.parse(
    Object.values(
      settings({
        PreToolUse: { matcher: "Bash", command: "echo no-shell >&2; exit 2" },
        Stop: "jq -e .stop_hook_active || { echo once-more >&2; exit 2; }",
      }),
    )[0],
  ).hooks;
  const w = await world({
    files: { "agents/strict.md": agentFile("strict", `hooks: ${JSON.stringify(hooks)}`) },
    scripts: {
      root: [agent("middle", { subagent_type: "strict" }), bash("echo free"), report("Done.")],
      middle: [agent("below"), report("Done.")],
      below: [bash("echo ran"), report("Done.")],
    },
  });
  await w.run("root");
  expect([resultsOf(w)[1].text, resultsOf(w, "below")[0].text]).toEqual([holding("free"), holding("no-shell")]);
  expect(resultsOf(w, "middle")[1].text).toContain("once-more");
  expect(["root", "middle", "below"].map((name) => w.model.steps(name).length)).toEqual([3, 3, 2]);
});

test("SessionEnd follows a cancellation, which does not wait for a hook that hangs", async () => {
  const w = await world({ scripts: { root: [call("Glob", { pattern: "*" })] } });
  const site = await w.site();
  w.write(settings({ PreToolUse: [{ type: "http", url: site.url }, "sleep 600"], SessionEnd: "echo goodbye" }));
  const { run } = (await w.run("root", "--detach", "--trust")).json;
  await expect.poll(() => site.visits.length, { timeout: 60_000 }).toBe(1);
  await w.cordon("cancel", run);
  expect((await w.cordon("watch", run, "--json")).json.status).toBe("cancelled");
  expect(await hookEvents(w)).toMatchObject([{ event: "SessionEnd", output: "goodbye" }]);
});

test("--no-hooks turns them off", async () => {
  const { said, json } = await makeCalls(
    { one: bash("echo ran") },
    { files: settings({ PreToolUse: "exit 2" }), flags: ["--no-hooks"] },
  );
  expect([said.one, warningsLike(json, /hook/)]).toEqual(["ran", []]);
});

test("the user's own hooks and Codex's run too", async () => {
  const w = await world({
    files: {
      ".codex/hooks.json": settings({ PreToolUse: { matcher: "apply_patch", command: "echo by-codex >&2; exit 2" } })[
        ".claude/settings.json"
      ],
    },
    scripts: { root: [call("Write", { file_path: "a.txt", content: "" }), report("Done.")] },
  });
  w.write(
    { ".claude/hooks/greet.sh": "echo from-home\n", ...settings({ SessionStart: "bash ~/.claude/hooks/greet.sh" }) },
    w.home,
  );
  await w.run("root");
  expect([w.model.steps("root")[0].last, resultsOf(w)[0].text]).toEqual([holding("from-home"), holding("by-codex")]);
});

test("each task of a batch is a session of its own", async () => {
  const w = await world({
    files: {
      "batch.yaml": 'tasks: [{ id: one, prompt: "@@one" }]',
      ...settings({ SessionStart: "true", Stop: "true", SubagentStop: "true", SessionEnd: "true" }),
    },
    scripts: { one: [report("Done.")] },
  });
  await w.cordon("batch", "batch.yaml", "--json");
  expect((await hookEvents(w)).map(({ event }) => event)).toEqual(["SessionStart", "Stop", "SessionEnd"]);
});

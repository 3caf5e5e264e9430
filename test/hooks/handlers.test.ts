import { expect, test } from "vitest";
import {
  bash,
  call,
  hang,
  holding,
  httpError,
  makeCalls,
  report,
  resultsOf,
  settings,
  warningsLike,
  world,
} from "./fixture.js";

const DENY = JSON.stringify({
  hookSpecificOutput: { permissionDecision: "deny", permissionDecisionReason: "by-service" },
});
const scripts = { root: [bash("echo ran"), report("Done.")] };
const hookRequests = (w) => w.model.requests.filter(({ purpose }) => purpose === "hook");

test("an http hook needs trust, and its headers get only variables that are listed and granted", async () => {
  const w = await world({ scripts, env: { BOTH: "both-value", LISTED: "listed-value", GRANTED: "granted-value" } });
  const site = await w.site(DENY);
  const headers = { "X-Told": "$BOTH/${LISTED}/$GRANTED/$ANTHROPIC_API_KEY" };
  w.write(
    settings({
      PreToolUse: {
        type: "http",
        url: `${site.url}/guard`,
        headers,
        allowedEnvVars: ["BOTH", "LISTED", "ANTHROPIC_API_KEY"],
      },
    }),
  );
  await w.run("root");
  expect([site.visits, resultsOf(w)[0].text]).toEqual([[], holding("ran")]);

  await w.run("root", "--trust", "--env", "BOTH", "--env", "GRANTED");
  expect(site.visits).toMatchObject([{ method: "POST", url: "/guard", headers: { "x-told": "both-value///" } }]);
  expect(JSON.parse(site.visits[0].body).tool_input).toEqual({ command: "echo ran" });
  expect(resultsOf(w)[0].text).toContain("by-service");
});

test("an http hook keeps within a shared worker's ceiling", async () => {
  const w = await world({ scripts });
  const [allowed, other] = [await w.site("{}"), await w.site("{}")];
  w.write(settings({ PreToolUse: [allowed, other].map(({ url }) => ({ type: "http", url, onFailure: "block" })) }));
  await w.worker("a", "--allow-host", allowed.host);
  const { json } = await w.run("root", "--trust", "--redis", (await w.redis()).url);
  expect([allowed.visits.length, other.visits.length]).toEqual([1, 0]);
  expect(json.denials[0].reason).toContain(`--allow-host ${other.host}`);
});

test("prompt hooks ask the model one at a time, and the task pays", async () => {
  const hook = ({ last }) =>
    /Is it rude.*echo rude/s.test(last) ? 'So:\n```json\n{"ok": false, "reason": "too-rude"}\n```' : '{"ok": true}';
  const PreToolUse = ["Is it rude? $ARGUMENTS Answer.", "Is it slow?"].map((prompt) => ({ type: "prompt", prompt }));
  const { w, said } = await makeCalls(
    { kind: bash("echo kind"), rude: bash("echo rude") },
    { files: settings({ PreToolUse }), hook },
  );
  expect(said).toEqual({ kind: "kind", rude: holding("too-rude") });
  const calls = (await w.trace()).filter(({ purpose }) => purpose === "hook");
  expect(calls.map(({ type }) => type)).toEqual(Array(4).fill(["model.requested", "model.responded"]).flat());
  expect(calls[1].usd).toBeGreaterThan(0);
});

test("an agent hook looks at the files with read-only tools, under the task's rules", async () => {
  const looks = [call("Read", { file_path: "README.md" }), call("Read", { file_path: "private.txt" }), bash("touch x")];
  const hook = ({ step }) => (step === 0 ? looks : '{"ok": false, "reason": "looked-and-refused"}');
  const files = {
    "private.txt": "private-words",
    ...settings({ PreToolUse: { type: "agent", prompt: "Check." } }, { permissions: { ask: ["Read(private.txt)"] } }),
  };
  const { w, said } = await makeCalls({ one: bash("true") }, { files, hook });
  const [, second] = hookRequests(w);
  expect(second.tools.toSorted()).toEqual(["Glob", "Grep", "Read"]);
  expect(second.last).toMatch(/A repository for tests.*Denied by Read.*no tool named Bash/s);
  expect(said.one).toContain("looked-and-refused");
});

test.each([
  ["never answers", "agent", call("Glob", { pattern: "*" }), /no answer in 8 steps/],
  ["answers in prose", "prompt", "Looks fine.", /got no \{"ok"/],
  ["hangs", "prompt", hang, /no answer in 1 s/],
])("a model hook that %s has failed", async (_name, type, hook, warning) => {
  const timeout = hook === hang ? 1 : undefined;
  const { said, json } = await makeCalls(
    { one: bash("true") },
    { files: settings({ PreToolUse: { type, prompt: "Check.", timeout, onFailure: "block" } }), hook },
  );
  expect([json.status, said.one, warningsLike(json, warning).length]).toEqual(["completed", holding("must pass"), 1]);
});

test("an mcp_tool hook is given fields of the event, and its text decides", async () => {
  const server = `require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
    const { id, method, params } = JSON.parse(line);
    const judge = ({ what }) => ({ decision: what.includes("bad") ? "block" : undefined, reason: "judged " + what });
    const result = {
      initialize: () => ({ protocolVersion: params.protocolVersion, capabilities: { tools: {} }, serverInfo: { name: "guard", version: "1" } }),
      "tools/list": () => ({ tools: [{ name: "judge", inputSchema: { type: "object" } }] }),
      "tools/call": () => ({ content: [{ type: "text", text: JSON.stringify(judge(params.arguments)) }] }),
    }[method]?.();
    if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, result }));
  });`;
  const hook = {
    type: "mcp_tool",
    server: "guard",
    tool: "judge",
    input: { what: "${tool_name}: ${tool_input.command}" },
  };
  const files = {
    "server.cjs": server,
    ".mcp.json": JSON.stringify({ mcpServers: { guard: { command: "node", args: ["server.cjs"] } } }),
    ...settings({ PreToolUse: [hook, { ...hook, server: "absent" }] }),
  };
  const { said, json } = await makeCalls({ good: bash("echo good"), bad: bash('echo "bad"') }, { files });
  expect(said).toEqual({ good: "good", bad: holding('judged Bash: echo "bad"') });
  expect(warningsLike(json, /no MCP server named absent/)).toHaveLength(1);
});

test("a prompt hook keeps to its timeout while it waits out a rate limit", async () => {
  const w = await world({
    files: settings({ Stop: { type: "prompt", prompt: "Is it done?", timeout: 1 } }),
    hook: httpError(429, "rate_limit_error", { "retry-after": "3600" }),
    scripts: { root: [report("Done.")] },
  });
  const { json } = await w.run("root", "--timeout", "60s");
  expect([json.status, warningsLike(json, /no answer in 1 s/).length]).toEqual(["completed", 1]);
});

// Engines that cannot start, or that misbehave. Small scripts stand in for the programs.
import { expect, test } from "vitest";
import { agentFile, httpError, world } from "../support/world.js";

const guest = (command: string, fields = "") => ({
  "agents/guest.md": agentFile("guest", `engine: ${JSON.stringify({ acp: ["bash", "-c", command] })}\n${fields}`),
});

test("a missing program is named before anything is spent, and a root warns of its agents'", async () => {
  const w = await world({
    files: { "agents/guest.md": agentFile("guest", "engine: { acp: [no-such-agent] }") },
    scripts: { root: ["Nothing to do."] },
  });
  const { code, stdout, stderr } = await w.run("root", "--agent", "guest");
  expect([code, w.model.requests.length]).toEqual([2, 0]);
  expect(stdout + stderr).toContain("needs the command no-such-agent");
  expect((await w.run("root")).json.warnings.join()).toContain("guest cannot start");
});

test.each([
  ["a model of another API", "engine: codex", /cannot use the model sonnet.*openai-responses/],
  [
    "a Bash rule",
    'engine: { acp: [bash] }\npermissions: { deny: ["Bash(rm *)"] }',
    /cannot enforce the rule Bash\(rm \*\)/,
  ],
  ["a tool list without Bash", "engine: { acp: [bash] }\ntools: Read", /leave out Bash/],
  [
    "a hook on edits",
    "engine: { acp: [bash] }\nhooks: { PreToolUse: [{ matcher: Edit, hooks: [{ type: command, command: 'true' }] }] }",
    /hooks or extensions on Edit/,
  ],
  ["an unknown engine", "engine: claude", /must be one of cordon, claude-code/],
])("%s stops the task from starting", async (_, fields, reason) => {
  const w = await world({ files: { "agents/guest.md": agentFile("guest", fields) } });
  const { code, stdout, stderr } = await w.run("root", "--agent", "guest");
  expect([code, w.model.requests.length]).toEqual([2, 0]);
  expect(stdout + stderr).toMatch(reason);
});

test.each([
  ["crashes", "echo last-words >&2; exit 7", /exited with 7: last-words/],
  ["hangs", "sleep 1000", /did nothing for 2 s/],
  ["floods", "head -c 200M /dev/zero | tr '\\0' ' ' | fold -w 100000; sleep 1000", /sent over 64 MB/],
  [
    "never ends a request, and makes others meanwhile",
    `exec 3<>/dev/tcp/127.0.0.1/3129; key="x-api-key: $ANTHROPIC_API_KEY"
printf 'POST /v1/messages HTTP/1.1\\r\\nHost: x\\r\\n%s\\r\\nContent-Length: 999999999\\r\\n\\r\\n' "$key" >&3
for _ in 1 2 3 4; do head -c 30M /dev/zero >&3; curl -s -H "$key" -d {} "$ANTHROPIC_BASE_URL/v1/messages" >&2; done`,
    /sent over 64 MB/,
  ],
])("an engine that %s fails its task, and its work is kept", async (kind, fault, reason) => {
  const env = kind === "hangs" ? { CORDON_MODEL_IDLE_SECONDS: "0.5" } : {};
  const w = await world({ files: guest(`echo kept > work.txt; ${fault}`), env });
  const { json } = await w.run("root", "--agent", "guest");
  expect([json.status, json.files]).toEqual(["failed", ["work.txt"]]);
  expect(json.reason).toMatch(reason);
  expect(w.processes()).toEqual([]);
});

test("the gateway charges a side call, and refuses a wrong token, another model and a server's tool", async () => {
  const script = `ask() { curl -s -w ' %{http_code}\\n' -H "x-api-key: $1" "$ANTHROPIC_BASE_URL/v1/messages" -d '{"max_tokens":9,"messages":[{"role":"user","content":"@@side"}],'"$2}"; }
own='"model":"'$ANTHROPIC_MODEL'"'
[[ -e answers ]] || { ask "$ANTHROPIC_API_KEY" "$own"; ask wrong "$own"; ask "$ANTHROPIC_API_KEY" '"model":"claude-opus-5-6"'
  ask "$ANTHROPIC_API_KEY" "$own"',"tools":[{"type":"web_search_20250305","name":"web_search"}]'; } > answers
exit 1`;
  const w = await world({ files: guest(script), scripts: { side: ["A title"] }, thinking: false });
  const { json } = await w.run("root", "--agent", "guest");
  const answers = w.landed(json, "answers").trim().split("\n");
  expect(answers.map((line) => line.slice(-3))).toEqual(["200", "401", "400", "400"]);
  expect(JSON.parse(answers[0].slice(0, -4)).content).toMatchObject([{ text: "A title" }]);
  expect(answers[2]).toContain("may use only claude-sonnet");
  expect(answers[3]).toContain("web_search_20250305");
  expect(w.model.requests.map(({ purpose, body }) => [purpose, body.max_tokens])).toEqual([["side", 9]]);
  expect(json.usage.usd).toBeGreaterThan(0);
});

test("a side call that the provider rejects is the engine's to deal with, and its task goes on", async () => {
  const script = `curl -s -H "x-api-key: $ANTHROPIC_API_KEY" "$ANTHROPIC_BASE_URL/v1/messages" \\
  -d '{"max_tokens":9,"messages":[{"role":"user","content":"@@side"}],"model":"'$ANTHROPIC_MODEL'"}' > answer; exit 7`;
  const side = [httpError(400, "invalid_request_error", {}, "temperature is not supported")];
  const w = await world({ files: guest(script), scripts: { side }, thinking: false });
  const { json } = await w.run("root", "--agent", "guest");
  expect(json.reason).toContain("exited with 7");
  expect(w.landed(json, "answer")).toContain("temperature is not supported");
});

// Whole runs on an OpenAI-compatible endpoint. The scripted model refuses any history that a strict server would.
import { expect, onTestFinished, test } from "vitest";
import { agent, agentFile, bash, CHAT_MODEL, call, KEY, report, startModel, world } from "../support/world.js";

/** The world's model is Anthropic's. The agent `small` uses a second server. */
async function team(
  steps,
  { entry = {}, root = [agent("child", { subagent_type: "small" }), "Done."], ...options } = {},
) {
  const local = await startModel({ child: steps }, options);
  onTestFinished(() => {
    local.close();
    expect(local.violations).toEqual([]);
  });
  const models = { local: { provider: "openai", id: CHAT_MODEL, baseUrl: local.chatUrl, ...entry } };
  const files = { "cordon.yaml": JSON.stringify({ models }), "agents/small.md": agentFile("small", "model: local") };
  const w = await world({ files, scripts: { root }, env: { OPENAI_API_KEY: "made-up-openai-key" } });
  const alone = () => w.run("child", "--trust", "--agent", "small");
  const results = () =>
    local
      .steps("child")
      .at(-1)
      .body.messages.filter(({ role }) => role === "tool")
      .map(({ content }) => content);
  return { w, local, alone, results };
}

const work = [bash("echo 1 > a"), report("Wrote a.", { file: "a" })];

test("an Anthropic parent merges the work of a forked OpenAI-compatible child, and each has its own price", async () => {
  const root = [bash("echo earlier"), agent("child", { subagent_type: "small", fork: true }), work[1]];
  const { w, local } = await team(work, { root, entry: { price: { input: 1, output: 3 } } });
  const { json } = await w.run("root", "--trust");
  expect(json.status).toBe("completed");
  expect(w.landed(json, "a")).toBe("1\n");
  expect(w.model.requests.map(({ body }) => body.model)).toEqual(Array(3).fill("claude-sonnet-5-6"));
  expect(local.requests.map(({ body, headers }) => [body.model, headers.authorization])).toEqual(
    Array(2).fill([CHAT_MODEL, undefined]),
  );
  expect(local.requests[0].raw).toContain("echo earlier");
  const { inputTokens, outputTokens, usd } = json.tasks[1].usage;
  expect(usd).toBeCloseTo((inputTokens + 3 * outputTokens) / 1e6, 9);
});

test("an untrusted endpoint is not called, and its agent's work does not go to another model unasked", async () => {
  const { w, local } = await team(work);
  const { code, stderr } = await w.run("child", "--agent", "small");
  expect(code).toBe(2);
  expect(stderr).toContain("cordon trust");
  const named = await w.run("child", "--model", "local");
  expect([named.code, named.stderr]).toEqual([2, expect.stringContaining("cordon trust")]);
  expect([local.requests, w.model.requests]).toEqual([[], []]);
});

test("each malformed call gets an error that says how to fix it, and the model goes on", async () => {
  const slips = [
    [call("Bash", '{"command": "touch no"'), /not one valid JSON object. Call Bash again/],
    [call("Bash", "['touch no']"), /not one valid JSON object/],
    [call("Bash", { cmd: "touch no" }), /command: .*expected string/],
    [call("Bash", ""), /command: .*expected string/],
    [call("bash", { command: "touch no" }), /no tool named bash. Your tools are .*Bash/],
    [call("functions.Bash<|call|>", {}), /Your tools are/],
    [call("", {}), /Your tools are/],
    [call("Report", { status: "done", summary: "x" }), /status: .*completed/],
    [report("x", { receipt: "call_1" }), /no receipt call_1.* such as r1/],
    [call("Bash", { command: "echo ran", timeout: "5000", description: null }), /^ran/],
  ];
  const { w, alone, results } = await team([...slips.map(([block]) => block), ...work]);
  const { json } = await alone();
  expect(results().slice(0, slips.length)).toEqual(slips.map(([, answer]) => expect.stringMatching(answer)));
  expect(json).toMatchObject({ status: "completed", files: ["a"] });
  expect(w.model.requests).toEqual([]);
});

test("calls with missing, repeated or illegal ids each run once and get their own result", async () => {
  const ids = ["", "", "call_0", "call_0", "functions.Bash:0", "x".repeat(300)];
  const round = (from: number) => ids.map((id, index) => ({ ...bash(`echo ${from + index} | tee -a a`), id }));
  const { w, alone, results } = await team([round(0), round(6), work[1]]);
  const { json } = await alone();
  const numbers = Array.from({ length: 12 }, (_, index) => String(index));
  expect(results().map((text) => text.split("\n")[0])).toEqual(numbers);
  expect(w.landed(json, "a")).toBe(`${numbers.join("\n")}\n`);
});

test.each([8192, 16_384])("a window of %i tokens sees a job with long output through", async (window) => {
  const steps = [...Array.from({ length: 6 }, (_, index) => bash(`seq ${index} 9000`)), ...work];
  const { w, local, alone } = await team([({ seen }) => steps[seen]], { window });
  const { json } = await alone();
  expect([json.status, json.reason]).toEqual(["completed", expect.any(String)]);
  const events = await w.trace();
  expect(events.map(({ type }) => type)).toContain("compaction.completed");
  expect(events.filter(({ type }) => type === "model.failed")).toEqual([]);
  // vLLM refuses a request whose prompt and max_tokens together pass the window.
  for (const { raw, body } of local.requests) expect(raw.length / 4 + body.max_tokens).toBeLessThanOrEqual(window);
});

test("a window that cannot hold the first request fails with the cure", async () => {
  const { json } = await (await team(work, { window: 1024 })).alone();
  expect(json).toMatchObject({ status: "failed", reason: expect.stringContaining("larger window") });
});

test("a fleet worker calls only the endpoints that it was started with", async () => {
  const { w, local } = await team(work, { root: [agent("child", { subagent_type: "small" }), work[1]] });
  const flags = ["--trust", "--redis", (await w.redis()).url];
  const strict = await w.worker("strict");
  const refused = (await w.run("root", ...flags)).json;
  expect(refused.tasks[1]).toMatchObject({
    status: "failed",
    reason: expect.stringContaining(`--allow-endpoint ${local.chatUrl}`),
  });
  expect(local.requests).toEqual([]);
  strict.kill("SIGTERM");
  await strict.done;

  await w.worker("open", "--allow-endpoint", `${local.chatUrl}/`);
  expect((await w.run("root", ...flags)).json.status).toBe("completed");
});

test("a fleet worker sends an endpoint only the key that it was told to", async () => {
  const { w, local } = await team(work, { entry: { keyEnv: "ANTHROPIC_API_KEY" } });
  const run = async () =>
    (await w.run("child", "--agent", "small", "--trust", "--redis", (await w.redis()).url)).stderr;
  const keyless = await w.worker("keyless", "--allow-endpoint", `${local.chatUrl},OPENAI_API_KEY=${local.chatUrl}`);
  expect(await run()).toContain(`--allow-endpoint ANTHROPIC_API_KEY=${local.chatUrl}`);
  expect(local.requests).toEqual([]);
  keyless.kill("SIGTERM");
  await keyless.done;

  await w.worker("keyed", "--allow-endpoint", `ANTHROPIC_API_KEY=${local.chatUrl}`);
  await run();
  expect(local.requests.map(({ headers }) => headers.authorization)).toEqual(Array(2).fill(`Bearer ${KEY}`));
});

test("a worker refuses an --allow-endpoint that is no URL", async () => {
  const w = await world();
  const worker = await w.worker("typo", "--allow-endpoint", "models.example.com");
  expect(await worker.line(/ready|URL/)).toContain("not a URL");
});

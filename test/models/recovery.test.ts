// What a run does about refusals and faults, and what they cost.
import { expect, test } from "vitest";
import {
  agent,
  bash,
  httpError,
  inTurn,
  outOfTokens,
  overloadedStream,
  refused,
  report,
  world,
} from "../support/world.js";

const done = report("Done.");

test("overloads inside a stream cost their input, and a cut-off reply is given the model's whole output", async () => {
  const root = [inTurn(overloadedStream([]), overloadedStream([]), outOfTokens([]), done)];
  const w = await world({ scripts: { root }, maxOutput: 128_000 });
  const { json } = await w.run("root", "--model", "opus", "--max-usd", "3");
  expect([json.status, json.usage.usd < 0.2]).toEqual(["completed", true]);
  const [first, , , last] = w.model.requests;
  // A third of $3 at $20 a million, less the input.
  expect([first.body.max_tokens > 32_000, first.body.max_tokens < 50_000]).toEqual([true, true]);
  expect([last.body.max_tokens, last.last]).toEqual([128_000, expect.stringContaining("still thinking")]);
});

test("a hosted model with no price has the default limit, and a refusal keeps its reason", async () => {
  const w = await world({ scripts: { root: [refused("It looks like malware.")] } });
  const { json } = await w.run("root", "--model", "mystery");
  expect(json.reason).toContain("cyber: It looks like malware.");
  expect(json.warnings).toEqual([expect.stringContaining("counts as $10 in and $50 out")]);
  expect((await w.trace()).find(({ type }) => type === "turn.started").budget.usd).toBe(10);
  expect(json.usage.usd).toBeGreaterThan(0);
});

test.each([
  ["in its reply", refused("No."), /not compacted.*cyber: No\./],
  ["with an error", httpError(400, "content_filter", {}, "The prompt was filtered"), /not compacted.*400.*filtered/],
])(
  "a compaction that is refused %s leaves the history whole, and is not tried at every step",
  async (_, compact, why) => {
    const large = { blocks: [bash("echo early-words")], usage: { input_tokens: 250_000 } };
    const w = await world({ scripts: { root: [large, large, large, done] }, compact });
    const { json } = await w.run("root");
    expect(json).toMatchObject({ status: "completed", warnings: [expect.stringMatching(why)] });
    expect(w.model.requests.map(({ purpose }) => purpose)).toEqual(["step", "compact", "step", "step", "step"]);
    expect(w.model.requests.at(-1).step).toBe(3);
  },
);

test("a tool whose schema is refused is left out for the rest of the task", async () => {
  const picky =
    (reply) =>
    ({ tools }) =>
      tools.includes("Grep") ? httpError(400, "x", {}, `tools.${tools.indexOf("Grep")}.input_schema: invalid`) : reply;
  const w = await world({ scripts: { root: [picky(bash("true")), picky(done)] } });
  const { json } = await w.run("root");
  expect(json).toMatchObject({ status: "completed", warnings: [expect.stringContaining("Grep had to be left out")] });
  expect(w.model.requests).toHaveLength(3);
});

test("a run that times out while a child retries names the fault", async () => {
  const busy = httpError(429, "rate_limit_error", { "retry-after": "600" }, "Quota for the hour is used");
  const w = await world({ scripts: { root: [agent("kid")], kid: [busy] } });
  const { json } = await w.run("root", "--timeout", "5s");
  expect(json.status).toBe("limit");
  expect(json.tasks[1].reason).toMatch(/time ran out.*429: Quota for the hour is used/);
  expect(json.warnings).toContainEqual(expect.stringContaining("Quota for the hour is used"));
});

import fc from "fast-check";
import { expect, test } from "vitest";
import { credentialTest, isKnownModel, resolveModel } from "../../core/protocol/models.js";
import { costOf, priceTable, worstRates } from "../../core/protocol/prices.js";

const tokens = (inputTokens: number, outputTokens = 0, cacheReadTokens = 0, cacheWriteTokens = 0) => ({
  inputTokens,
  outputTokens,
  cacheReadTokens,
  cacheWriteTokens,
});

test.each([
  ["sonnet", "claude-sonnet-5-6"],
  ["haiku", "claude-haiku-5-5"],
  ["opus[1m]", "claude-opus-5-6"],
  [" Opus ", "claude-opus-5-6"],
  ["anthropic/claude-opus-5.6", "claude-opus-5-6"],
  ["Claude Sonnet 5.5 (copilot)", "claude-sonnet-5-5"],
  ["claude-opus-5-20260101", "claude-opus-5-20260101"],
])("%s is %s, and has a price", (name, id) => {
  expect(resolveModel(name, {})).toMatchObject({ name, id, provider: "anthropic", priced: true });
  expect(isKnownModel(name, {})).toBe(true);
});

test.each(["claude-3-5-sonnet-20241022", "claude-sonnet-4-5"])("the retired %s gives way to its successor", (name) => {
  expect(resolveModel(name, {})).toMatchObject({ id: "claude-sonnet-5-6", replaces: name });
});

test.each(["mystery", "constructor", "__proto__"])("%s is unknown, sent as written and dear by guess", (name) => {
  const model = resolveModel(name, {});
  expect([isKnownModel(name, {}), model.id, model.guessed, costOf(model, tokens(1e6, 1e6))]).toEqual([
    false,
    name,
    true,
    60,
  ]);
});

test.each(["http://localhost:8000/v1", "http://192.168.1.9/v1", "http://[::1]/v1", "http://gpu-box/v1"])(
  "a model at %s is free, unless it takes a key",
  (baseUrl) => {
    const at = (more) => resolveModel("m", { m: { provider: "openai", baseUrl, ...more } });
    expect([at({}).priced, costOf(at({}), tokens(9, 9)), at({ keyEnv: "K" }).guessed]).toEqual([false, 0, true]);
  },
);

test("another endpoint gets its id as written, and none of Anthropic's prices", () => {
  const models = { routed: { provider: "openai", id: "anthropic/claude-opus-5.6" } } as const;
  expect(resolveModel("routed", models)).toMatchObject({ id: "anthropic/claude-opus-5.6", guessed: true });
});

test.each([
  ["claude-sonnet-5-5", 0.1],
  ["claude-opus-5-5", 0.2],
  ["claude-sonnet-5", 0.2],
  ["claude-opus-5", 0.5],
  ["claude-fable-5", 1],
  ["claude-fable-5-1", 0.25],
  ["claude-opus-4-8", 0.5],
  ["claude-sonnet-4-6", 0.3],
  ["claude-haiku-4-5-20251001", 0.1],
])("a million tokens from the cache of %s cost $%d", (name, usd) => {
  expect(costOf(resolveModel(name, {}), tokens(1e6, 0, 1e6))).toBeCloseTo(usd);
});

test.each([
  ["gpt-6.2-sol", "openai-responses", "gpt-6.2-sol", "openai"],
  ["openai/gpt-6.2-sol", "openai-responses", "gpt-6.2-sol", "openai"],
  ["gemini-3.5-flash", "openai", "gemini-3.5-flash", "gemini"],
  ["openrouter/anthropic/claude-opus-5.6", "openai", "anthropic/claude-opus-5.6", "openrouter"],
  ["deepseek-v4-pro", "openai", "deepseek-v4-pro", "deepseek"],
  ["kimi-k3", "openai", "kimi-k3", "moonshot"],
])("%s needs no entry to have its provider, price and sizes", (name, provider, id, table) => {
  const { price, window, maxOutput } = priceTable(table).get(id);
  const model = resolveModel(name, {});
  expect(model).toMatchObject({ provider, id, guessed: false, builtIn: { window, maxOutput } });
  expect(model.price).toMatchObject(price);
});

test("an entry at a known service has that service's facts", () => {
  const at = (baseUrl, id) => resolveModel("m", { m: { provider: "openai", baseUrl, id } });
  expect(at("https://api.deepseek.com", "deepseek-v4-pro").builtIn.window).toBe(1_000_000);
  expect(at(undefined, "gpt-6.2-sol")).toMatchObject({ provider: "openai-responses", guessed: false });
});

test("a gateway keeps another vendor's name until that vendor's key is set, but never Ollama's", () => {
  const env = { ANTHROPIC_BASE_URL: "https://gateway.example" };
  expect(resolveModel("gpt-6.2-sol", {}, env).provider).toBe("anthropic");
  expect(resolveModel("gpt-6.2-sol", {}, { ...env, OPENAI_API_KEY: "k" }).provider).toBe("openai-responses");
  expect(resolveModel("ollama/qwen3:8b", {}, env)).toMatchObject({ provider: "openai", id: "qwen3:8b", priced: false });
});

const BEDROCK = { CLAUDE_CODE_USE_BEDROCK: "1" };
const VERTEX = { CLAUDE_CODE_USE_VERTEX: "true" };
test.each([
  ["sonnet", BEDROCK, "us.anthropic.claude-sonnet-5-6", 2.2],
  ["sonnet", { ...BEDROCK, AWS_REGION: "ap-south-1" }, "global.anthropic.claude-sonnet-5-6", 2],
  ["claude-haiku-4-5", { ...BEDROCK, AWS_REGION: "eu-west-1" }, "eu.anthropic.claude-haiku-4-5-20251001-v1:0", 1.1],
  ["us.anthropic.claude-opus-4-6-v1[1m]", BEDROCK, "us.anthropic.claude-opus-4-6-v1", 5.5],
  ["opus", { ...BEDROCK, ANTHROPIC_DEFAULT_OPUS_MODEL: "arn:aws:bedrock:x/y" }, "arn:aws:bedrock:x/y", 4.4],
  ["claude-haiku-4-5", VERTEX, "claude-haiku-4-5@20251001", 1.1],
  ["opus", { ...VERTEX, CLOUD_ML_REGION: "global" }, "claude-opus-5-6", 4],
  ["opus", { CLAUDE_CODE_USE_BEDROCK: "0" }, "claude-opus-5-6", 4],
  ["sonnet", { ANTHROPIC_DEFAULT_SONNET_MODEL: "claude-sonnet-4-6[1m]" }, "claude-sonnet-4-6", 3],
  ["claude-sonnet-5-6", { ANTHROPIC_DEFAULT_SONNET_MODEL: "other" }, "claude-sonnet-5-6", 2],
])("%s with %j is %s, at $%d", (name, env, id, input) => {
  expect(resolveModel(name, {}, env)).toMatchObject({ id, guessed: false, price: { input: expect.closeTo(input) } });
});

test("a variable is a credential only while a model could sign in with it", () => {
  const names = ["AWS_SECRET_ACCESS_KEY", "AWS_REGION", "GEMINI_API_KEY", "TEAM", "AZURE_CLIENT_SECRET"];
  const models = { "gemini-3.5-flash": {}, m: { provider: "foundry", headers: { a: "x ${TEAM}" } } } as const;
  expect(names.filter(credentialTest({}, {}))).toEqual([]);
  expect(names.filter(credentialTest(models, BEDROCK))).toEqual(names.toSpliced(1, 1));
});

test("an entry that an alias leads to is sent under the entry's name", () => {
  expect(resolveModel("opus", { "claude-opus-5-6": { provider: "openai" } }).id).toBe("claude-opus-5-6");
});

test("each kind of token has its own price", () => {
  expect(costOf(resolveModel("sonnet", {}), tokens(3e6, 1e6, 1e6, 1e6))).toBeCloseTo(2 + 10 + 0.1 + 2.5);
});

test("a long prompt raises haiku's prices, unless config gives its own", () => {
  expect(costOf(resolveModel("haiku", {}), tokens(100_000))).toBeCloseTo(0.01, 6);
  expect(costOf(resolveModel("haiku", {}), tokens(200_000))).toBeCloseTo(0.1, 6);
  const own = resolveModel("haiku", { haiku: { price: { input: 1, output: 2 } } });
  expect(costOf(own, tokens(2e6, 0, 1e6, 1e6))).toBeCloseTo(1 + 1.25);
});

test("no call costs more than the worst case that is reserved for it", () => {
  const count = fc.nat(150_000);
  const name = fc.constantFrom("opus", "sonnet", "haiku", "fable", "claude-opus-5", "gpt-5.5", "gemini-pro-latest");
  const property = fc.property(name, count, count, count, count, count, (name, fresh, read, written, output, slack) => {
    const [model, input] = [resolveModel(name, {}), fresh + read + written];
    const rates = worstRates(model, input + slack);
    expect(costOf(model, tokens(input, output, read, written))).toBeLessThanOrEqual(
      input * rates.input + output * rates.output + 1e-9,
    );
  });
  fc.assert(property, { seed: 4, numRuns: 500 });
});

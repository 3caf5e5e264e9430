import fc from "fast-check";
import { expect, test } from "vitest";
import { costOf, isKnownModel, resolveModel, worstRates } from "../../core/protocol/models.js";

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

test.each(["mystery", "constructor", "__proto__"])("%s is unknown, sent as written and unpriced", (name) => {
  const model = resolveModel(name, {});
  expect([isKnownModel(name, {}), model.id, model.priced, costOf(model, tokens(9, 9))]).toEqual([
    false,
    name,
    false,
    0,
  ]);
});

test("another endpoint gets its id as written, and none of Anthropic's prices", () => {
  const models = { routed: { provider: "openai", id: "anthropic/claude-opus-5.6" } } as const;
  expect(resolveModel("routed", models)).toMatchObject({ id: "anthropic/claude-opus-5.6", priced: false });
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
  const name = fc.constantFrom("opus", "sonnet", "haiku", "fable", "claude-opus-5");
  const property = fc.property(name, count, count, count, count, count, (name, fresh, read, written, output, slack) => {
    const [model, input] = [resolveModel(name, {}), fresh + read + written];
    const rates = worstRates(model, input + slack);
    expect(costOf(model, tokens(input, output, read, written))).toBeLessThanOrEqual(
      input * rates.input + output * rates.output + 1e-9,
    );
  });
  fc.assert(property, { seed: 4, numRuns: 500 });
});

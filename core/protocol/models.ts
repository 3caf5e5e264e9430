// What a model's name means, and what its tokens cost.
import type { Config, ModelSettings, Price } from "./config.js";
import type { Tokens } from "./messages.js";

export interface Sizes {
  window: number;
  maxOutput: number;
}

interface ModelFacts {
  price?: Price;
  /** A prompt longer than `above` tokens multiplies every price of its call. */
  tier?: { above: number; factor: number };
  /** The sizes to assume when neither config nor the endpoint states them. */
  builtIn: Sizes;
  /** Whether to assume that it takes an `effort`, when the endpoint does not say. */
  takesEffort?: boolean;
}

/** `window` and `maxOutput` are present only if config sets them. */
export interface Model extends ModelSettings, ModelFacts {
  name: string;
  provider: "anthropic" | "openai";
  id: string;
  priced: boolean;
  /** The retired model that was asked for, which this one stands in for. */
  replaces?: string;
}

const LARGE = { window: 1_000_000, maxOutput: 128_000 };
const CLAUDE = { window: 200_000, maxOutput: 32_000 };
const OTHER = { window: 32_768, maxOutput: 8192 };

const listed = (input: number, output: number, cacheRead?: number): Price => ({
  input,
  output,
  cacheRead,
  cacheWrite: input * 1.25,
});

const FACTS = new Map<string, ModelFacts>([
  ["claude-opus-5-6", { price: listed(4, 20, 0.2), builtIn: LARGE, takesEffort: true }],
  ["claude-sonnet-5-6", { price: listed(2, 10, 0.1), builtIn: LARGE, takesEffort: true }],
  ["claude-haiku-5-5", { price: listed(0.1, 0.5, 0.01), builtIn: LARGE, tier: { above: 100_000, factor: 5 } }],
  ["claude-fable-5-2", { price: listed(8, 40, 0.2), builtIn: CLAUDE }],
  ["claude-opus-5-5", { price: listed(4, 20), builtIn: CLAUDE, takesEffort: true }],
  ["claude-opus-5", { price: listed(5, 25), builtIn: CLAUDE }],
  ["claude-sonnet-5-5", { price: listed(2, 10), builtIn: CLAUDE }],
  ["claude-sonnet-5", { price: listed(2, 10), builtIn: CLAUDE }],
]);

const LATEST = new Map([
  ["opus", "claude-opus-5-6"],
  ["sonnet", "claude-sonnet-5-6"],
  ["haiku", "claude-haiku-5-5"],
  ["fable", "claude-fable-5-2"],
]);

const CLAUDE_ID = /^claude-(\d-(\d-)?)?(opus|sonnet|haiku|fable|mythos)(-\d+)*(-latest)?$/;
const RETIRED = /^claude-(3-.*|sonnet-4(-[05])?|opus-4(-[01])?)$/;

const undated = (id: string) => id.replace(/-(\d{8}|latest)$/, "");

/** The API's id for a Claude model, however people write it: `opus`, `anthropic/claude-opus-5.6`, `Claude Opus 5.6`. */
function claudeId(name: string): string | undefined {
  const words = name
    .trim()
    .toLowerCase()
    .replace(/^anthropic[/:]|\[1m\]$|\(copilot\)$/g, "")
    .trim()
    .replace(/[\s.]+/g, "-")
    .replace(/^claude-/, "");
  return LATEST.get(words) ?? (CLAUDE_ID.test(`claude-${words}`) ? `claude-${words}` : undefined);
}

const successorOf = (id: string) =>
  RETIRED.test(undated(id)) ? [...LATEST].find(([line]) => id.includes(line))?.[1] : undefined;

const entryFor = (name: string | undefined, models: Config["models"]) =>
  name !== undefined && Object.hasOwn(models, name) ? models[name] : undefined;

export const isKnownModel = (name: string, models: Config["models"]): boolean =>
  entryFor(name, models) !== undefined || claudeId(name) !== undefined;

/** An unknown name is taken as the id of an unpriced model at the Anthropic endpoint. */
export function resolveModel(name: string, models: Config["models"]): Model {
  const entryName = [name, claudeId(name)].find((one) => entryFor(one, models));
  const entry = entryFor(entryName, models);
  const successor = entry ? undefined : successorOf(claudeId(name) ?? "");
  if (successor) return { ...resolveModel(successor, models), name, replaces: claudeId(name) };

  const provider = entry?.provider ?? "anthropic";
  const written = entry?.id ?? entryName ?? name;
  // Another endpoint has its own names, such as `anthropic/claude-opus-5.6`, so an id given for one is sent as it is.
  const verbatim = provider === "openai" || (entry?.baseUrl !== undefined && !LATEST.has(written));
  const id = verbatim ? written : (claudeId(written) ?? written);
  const facts = provider === "openai" ? { builtIn: OTHER } : (FACTS.get(undated(id)) ?? { builtIn: CLAUDE });
  const price = entry?.price ?? facts.price;
  const tier = entry?.price ? undefined : facts.tier;
  return { ...facts, ...entry, name, provider, id, price, tier, priced: price !== undefined };
}

/** USD per token. A cache price that is not known is taken at the most that it could be. */
function ratesOf({ price, tier, provider }: Model, inputTokens: number): Required<Price> {
  const { input = 0, output = 0, cacheRead = input, cacheWrite }: Partial<Price> = price ?? {};
  const scale = (tier && inputTokens > tier.above ? tier.factor : 1) / 1e6;
  return {
    input: input * scale,
    output: output * scale,
    cacheRead: cacheRead * scale,
    cacheWrite: (cacheWrite ?? (provider === "anthropic" ? input * 1.25 : input)) * scale,
  };
}

/** In USD; 0 for an unpriced model. */
export function costOf(model: Model, tokens: Tokens): number {
  const rates = ratesOf(model, tokens.inputTokens);
  const fresh = Math.max(0, tokens.inputTokens - tokens.cacheReadTokens - tokens.cacheWriteTokens);
  return (
    fresh * rates.input +
    tokens.cacheReadTokens * rates.cacheRead +
    tokens.cacheWriteTokens * rates.cacheWrite +
    tokens.outputTokens * rates.output
  );
}

/** The most that one token can cost, in USD, in a call with at most this much input. */
export function worstRates(model: Model, inputTokens: number): { input: number; output: number } {
  const { input, output, cacheRead, cacheWrite } = ratesOf(model, inputTokens);
  return { input: Math.max(input, cacheRead, cacheWrite), output };
}

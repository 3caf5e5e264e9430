// What models cost and how large they are: the tables in assets/prices, and the sums made from them.
import { readFileSync } from "node:fs";
import { packagePath } from "../util/places.js";
import type { Effort, Price } from "./config.js";
import type { Tokens } from "./messages.js";

export interface Sizes {
  window: number;
  maxOutput: number;
}

export interface Pricing {
  price?: Price;
  /** In rising order. A prompt longer than `above` tokens has that price for its whole call. */
  tiers?: { above: number; price: Price }[];
}

export interface Listing extends Pricing, Sizes {
  /** Absent: it takes none. */
  efforts?: Effort[];
}

const tables = new Map<string, Map<string, Listing>>();

/** Each table is read when it is first used. `npm run prices` rewrites them. */
export function priceTable(name: string): ReadonlyMap<string, Listing> {
  const read = () => JSON.parse(readFileSync(packagePath("assets", "prices", `${name}.json`), "utf8")).models;
  const table = tables.get(name) ?? new Map(Object.entries<Listing>(read()));
  tables.set(name, table);
  return table;
}

const times = ({ input, output, cacheRead, cacheWrite }: Price, factor: number): Price => ({
  input: input * factor,
  output: output * factor,
  cacheRead: cacheRead && cacheRead * factor,
  cacheWrite: cacheWrite && cacheWrite * factor,
});

export const markedUp = (listing: Listing, factor: number): Listing => ({
  ...listing,
  price: listing.price && times(listing.price, factor),
  tiers: listing.tiers?.map(({ above, price }) => ({ above, price: times(price, factor) })),
});

/** USD per token. A cache price that is not known is taken to be that of input. */
function ratesOf({ price, tiers }: Pricing, inputTokens: number): Required<Price> {
  const applies: Partial<Price> = tiers?.findLast(({ above }) => inputTokens > above)?.price ?? price ?? {};
  const { input = 0, output = 0, cacheRead = input, cacheWrite = input } = applies;
  return { input: input / 1e6, output: output / 1e6, cacheRead: cacheRead / 1e6, cacheWrite: cacheWrite / 1e6 };
}

/** In USD; 0 for a model with no price. */
export function costOf(pricing: Pricing, tokens: Tokens): number {
  const rates = ratesOf(pricing, tokens.inputTokens);
  const fresh = Math.max(0, tokens.inputTokens - tokens.cacheReadTokens - tokens.cacheWriteTokens);
  return (
    fresh * rates.input +
    tokens.cacheReadTokens * rates.cacheRead +
    tokens.cacheWriteTokens * rates.cacheWrite +
    tokens.outputTokens * rates.output
  );
}

/** The most that one token can cost, in USD, in a call with at most this much input. */
export function worstRates(pricing: Pricing, inputTokens: number): { input: number; output: number } {
  const reachable = [0, ...(pricing.tiers ?? []).map(({ above }) => above + 1)].filter((size) => size <= inputTokens);
  const rates = reachable.map((size) => ratesOf(pricing, size));
  return {
    input: Math.max(...rates.flatMap(({ input, cacheRead, cacheWrite }) => [input, cacheRead, cacheWrite])),
    output: Math.max(...rates.map(({ output }) => output)),
  };
}

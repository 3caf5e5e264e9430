// What a prefix cache would serve of some requests, if it went by their breakpoints as the Messages API's does.
import { estimateTokens } from "../core/util/text.js";
import type { Step } from "./model.js";
import { FIRST_TOKEN_MS } from "./paced-model.js";

const LEAST_CACHED_TOKENS = 1024;

type Block = { cache_control?: object };
type Body = { tools?: Block[]; system?: Block[]; messages: { content: Block[] }[] };

/** A prefix can be read once the reply to the request that wrote it has begun. `requests` are in order of arrival. */
export function cachedShare(requests: Step[]): number {
  const readableAt = new Map<string, number>();
  let [served, total] = [0, 0];
  for (const { body, at } of requests) {
    const { tools = [], system = [], messages }: Body = JSON.parse(body);
    let [prefix, hit] = ["", ""];
    for (const { cache_control, ...block } of [...tools, ...system, ...messages.flatMap(({ content }) => content)]) {
      prefix += JSON.stringify(block);
      if (!cache_control || estimateTokens(prefix) < LEAST_CACHED_TOKENS) continue;
      const since = readableAt.get(prefix);
      if (since === undefined) readableAt.set(prefix, at + FIRST_TOKEN_MS);
      else if (since <= at) hit = prefix;
    }
    served += estimateTokens(hit);
    total += estimateTokens(prefix);
  }
  return served / total;
}

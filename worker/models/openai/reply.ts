import type { ChatCompletionChunk as Chunk } from "openai/resources/chat/completions";
import { type AssistantBlock, type StopReason, type Tokens, textBlock } from "../../../core/protocol/messages.js";
import { isRecord } from "../../../core/util/json.js";
import type { ReplyReader } from "../base.js";
import { countOf } from "../endpoint.js";
import { parseInput } from "../history.js";
import type { ModelReply } from "../provider.js";

const STOPS = new Map<string, StopReason>([
  ["stop", "done"],
  ["eos", "done"],
  ["tool_calls", "done"],
  ["length", "max_tokens"],
  ["model_length", "window"],
  ["content_filter", "refusal"],
]);

/** Fields that servers add to a reply and want back with it. */
interface Reasoning {
  reasoning_content?: string;
  reasoning_details?: unknown[];
}

interface Call {
  index: number | undefined;
  id: string;
  name: string;
  json: string;
}

export class ChatReader implements ReplyReader<Chunk> {
  readonly #calls: Call[] = [];
  readonly #reasoning: Reasoning = {};
  #text = "";
  #refused = false;
  #stop?: string;
  #tokens?: Tokens;

  take(chunk: Chunk): void {
    this.#tokens = tokensOf(chunk.usage) ?? this.#tokens;
    const choice = chunk.choices?.[0];
    const delta: Chunk.Choice.Delta & Reasoning = choice?.delta ?? {};
    this.#stop = choice?.finish_reason || this.#stop;
    this.#text += (delta.content ?? "") + (delta.refusal ?? "");
    this.#refused ||= Boolean(delta.refusal);
    const kept = this.#reasoning;
    if (delta.reasoning_content) kept.reasoning_content = (kept.reasoning_content ?? "") + delta.reasoning_content;
    if (delta.reasoning_details?.length)
      kept.reasoning_details = joined(kept.reasoning_details ?? [], delta.reasoning_details);
    for (const piece of delta.tool_calls ?? []) this.#extend(piece);
  }

  finish(): ModelReply | undefined {
    if (!this.#stop || this.#stop === "error" || this.#stop === "abort") return undefined;
    const content: AssistantBlock[] = [
      textBlock(this.#text),
      ...this.#calls.map(({ id, name, json }) => ({ type: "tool_call" as const, id, name, input: parseInput(json) })),
    ];
    if (Object.keys(this.#reasoning).length > 0) content.unshift({ type: "thinking", raw: { chat: this.#reasoning } });
    return { content, stop: this.#refused ? "refusal" : (STOPS.get(this.#stop) ?? "invalid"), tokens: this.#tokens };
  }

  /** Servers differ: some give every call index 0 or none, and some repeat the name in every piece. */
  #extend({ index, id, function: called }: Chunk.Choice.Delta.ToolCall): void {
    const given: unknown = called?.arguments ?? "";
    const json = typeof given === "string" ? given : JSON.stringify(given);
    let call = this.#calls.findLast((one) => index == null || one.index === index);
    const restarts = ({ id: known, name, json: sofar }: Call) =>
      (id && known && id !== known) ||
      (name && name !== called?.name) ||
      (json.trim() && sofar.trim() && isRecord(parseInput(sofar)));
    if (!call || (called?.name && restarts(call))) {
      call = { index, id: "", name: "", json: "" };
      this.#calls.push(call);
    }
    call.id ||= String(id ?? "");
    call.name ||= String(called?.name ?? "");
    call.json += json;
  }
}

/** Reasoning arrives in pieces, and its signature covers the whole text. */
function joined(details: unknown[], pieces: unknown[]): unknown[] {
  for (const piece of pieces) {
    const last = details.at(-1);
    if (
      isRecord(last) &&
      isRecord(piece) &&
      last.type === "reasoning.text" &&
      piece.type === last.type &&
      !last.signature
    )
      Object.assign(last, piece, { text: `${last.text ?? ""}${piece.text ?? ""}` });
    else details.push(piece);
  }
  return details;
}

function tokensOf(usage: Chunk["usage"]): Tokens | undefined {
  const [inputTokens, outputTokens] = [countOf(usage?.prompt_tokens), countOf(usage?.completion_tokens)];
  // No prompt is empty, so a zero is a server's way of not counting.
  if (!inputTokens || outputTokens === undefined) return undefined;
  const cache: { cached_tokens?: number; cache_write_tokens?: number } = usage?.prompt_tokens_details ?? {};
  const cacheReadTokens = countOf(cache.cached_tokens) ?? 0;
  return { inputTokens, outputTokens, cacheReadTokens, cacheWriteTokens: countOf(cache.cache_write_tokens) ?? 0 };
}

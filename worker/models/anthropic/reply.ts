// The SDK's own accumulator completes tool input that was cut off, so replies are put together here.
import type * as Api from "@anthropic-ai/sdk/resources/messages";
import { type AssistantBlock, type StopReason, type Tokens, textBlock } from "../../../core/protocol/messages.js";
import type { ReplyReader } from "../base.js";
import { countOf } from "../endpoint.js";
import { parseInput } from "../history.js";
import type { ModelReply } from "../provider.js";

const STOPS: Record<Api.StopReason, StopReason> = {
  end_turn: "done",
  tool_use: "done",
  stop_sequence: "done",
  max_tokens: "max_tokens",
  model_context_window_exceeded: "window",
  pause_turn: "pause",
  refusal: "refusal",
  schema_enforcement_failed: "invalid",
};

interface Part {
  block: Api.ContentBlock;
  json: string;
  closed: boolean;
}

export class MessageReader implements ReplyReader<Api.RawMessageStreamEvent> {
  readonly #parts = new Map<number, Part>();
  readonly #usage: Partial<Api.MessageDeltaUsage> = {};
  #stop: Api.StopReason | null = null;
  #ended = false;

  take(event: Api.RawMessageStreamEvent): void {
    const part = "index" in event ? this.#parts.get(event.index) : undefined;
    switch (event.type) {
      case "message_start":
        // Its output count is only a beginning, and must not pass for the total.
        this.#count({ ...event.message.usage, output_tokens: undefined });
        break;
      case "content_block_start":
        this.#parts.set(event.index, { block: event.content_block, json: "", closed: false });
        break;
      case "content_block_delta":
        if (!part) throw new Error("the stream continued a block that it never began");
        extend(part, event.delta);
        break;
      case "content_block_stop":
        if (part) part.closed = true;
        break;
      case "message_delta":
        this.#stop = event.delta.stop_reason ?? this.#stop;
        this.#count(event.usage);
        break;
      case "message_stop":
        this.#ended = true;
    }
  }

  finish(): ModelReply | undefined {
    if (!this.#ended || !this.#stop) return undefined;
    // A reason that is newer than this code may mean that the reply is not whole.
    const stop = Object.hasOwn(STOPS, this.#stop) ? STOPS[this.#stop] : "invalid";
    const parts = [...this.#parts.values()];
    if (stop === "done" && parts.some((part) => !part.closed)) return undefined;
    return { content: parts.flatMap(blockOf), stop, tokens: tokensOf(this.#usage) };
  }

  /** Counts are running totals, and an event leaves out those that it does not update. */
  #count(usage: Partial<Api.MessageDeltaUsage> | undefined): void {
    const counts = Object.entries(usage ?? {}).filter(([, value]) => countOf(value) !== undefined);
    Object.assign(this.#usage, Object.fromEntries(counts));
  }
}

function extend(part: Part, delta: Api.RawContentBlockDelta): void {
  const { block } = part;
  if (delta.type === "input_json_delta") part.json += delta.partial_json;
  else if (delta.type === "text_delta" && block.type === "text") block.text += delta.text;
  else if (delta.type === "thinking_delta" && block.type === "thinking") block.thinking += delta.thinking;
  else if (delta.type === "signature_delta" && block.type === "thinking") block.signature = delta.signature;
}

function blockOf({ block, json }: Part): AssistantBlock | [] {
  if (block.type === "text") return textBlock(block.text);
  if (block.type === "tool_use")
    return {
      type: "tool_call",
      id: block.id ?? "",
      name: block.name ?? "",
      input: json ? parseInput(json) : block.input,
    };
  // Thinking that was cut off before its signature could never be sent back.
  const signed = block.type === "redacted_thinking" || (block.type === "thinking" && block.signature);
  return signed ? { type: "thinking", raw: block } : [];
}

function tokensOf(usage: Partial<Api.MessageDeltaUsage>): Tokens | undefined {
  if (usage.input_tokens == null || usage.output_tokens === undefined) return undefined;
  const cacheReadTokens = usage.cache_read_input_tokens ?? 0;
  const cacheWriteTokens = usage.cache_creation_input_tokens ?? 0;
  const inputTokens = usage.input_tokens + cacheReadTokens + cacheWriteTokens;
  return { inputTokens, outputTokens: usage.output_tokens, cacheReadTokens, cacheWriteTokens };
}

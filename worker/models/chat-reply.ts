// Reads a Chat Completions stream, in any of the dialects that servers speak.
import type * as Api from "openai/resources/chat/completions";
import {
  type AssistantBlock,
  type StopReason,
  type Tokens,
  type ToolCall,
  textBlock,
} from "../../core/protocol/messages.js";
import { isRecord } from "../../core/util/json.js";
import { countOf } from "./endpoint.js";
import { type ChatExtras, parseInput } from "./history.js";
import type { ModelReply, ModelRequest, Progress } from "./provider.js";
import type { ReplyReader } from "./streaming.js";

export type ChatEvent = Api.ChatCompletionChunk | "[DONE]";

/** Some gateways pass on the word of the model behind them. */
const STOPS = new Map<string, StopReason>([
  ["stop", "done"],
  ["stop_sequence", "done"],
  ["end_turn", "done"],
  ["eos", "done"],
  ["eos_token", "done"],
  ["tool_calls", "done"],
  ["tool_use", "done"],
  ["length", "max_tokens"],
  ["max_tokens", "max_tokens"],
  ["model_length", "window"],
  ["content_filter", "refusal"],
]);

interface Call {
  index: number | undefined;
  id: string;
  name: string;
  json: string;
  extra: Record<string, unknown>;
}

export class ChatReader implements ReplyReader<ChatEvent> {
  readonly progress: Progress = { outputBytes: 0 };
  readonly #calls: Call[] = [];
  readonly #fields: ChatExtras["chat"] = {};
  readonly #parts: unknown[] = [];
  #text = "";
  #refusal = "";
  #stop?: string;
  #tokens?: Tokens;

  take(chunk: ChatEvent, onCall?: ModelRequest["onCall"]): void {
    if (chunk === "[DONE]") {
      // Some servers never give a reason. A reply with nothing in it is more likely a failure than a whole one.
      if (this.#text || this.#calls.length > 0) this.#stop ??= "stop";
      return;
    }
    // Moonshot puts the usage inside the choice.
    const choice: (Api.ChatCompletionChunk.Choice & { usage?: Usage }) | undefined = chunk.choices?.[0];
    this.#tokens = tokensOf(chunk.usage ?? choice?.usage) ?? this.#tokens;
    this.#stop = choice?.finish_reason || this.#stop;
    const { content, refusal, tool_calls, ...others } = choice?.delta ?? {};
    this.#refusal += refusal ?? "";
    for (const part of [content ?? []].flat()) this.#addPart(part);
    for (const [name, value] of Object.entries(others)) this.#addField(name, value);
    for (const piece of tool_calls ?? []) {
      const last = this.#calls.at(-1);
      this.#extend(piece);
      if (last && last !== this.#calls.at(-1)) onCall?.(blockOf(last));
    }
  }

  finish(): ModelReply | undefined {
    if (!this.#stop || this.#stop === "error" || this.#stop === "abort") return undefined;
    const content: AssistantBlock[] = [textBlock(this.#text + this.#refusal), ...this.#calls.map(blockOf)];
    const calls = this.#calls.map(({ extra }) => extra);
    const raw: ChatExtras = {
      chat: this.#fields,
      ...(calls.some(isFilled) && { calls }),
      ...(isFilled(this.#parts) && { parts: this.#parts }),
    };
    if (Object.values(raw).some(isFilled)) content.unshift({ type: "thinking", raw });
    const stop = this.#refusal ? "refusal" : (STOPS.get(this.#stop.toLowerCase()) ?? "invalid");
    const refusal = stop === "refusal" ? this.#refusal || this.#stop : undefined;
    return { content, stop, refusal, tokens: this.#tokens };
  }

  /** Content is text, or a list of parts, among which Mistral sends its thinking in pieces. */
  #addPart(part: unknown): void {
    const text = isRecord(part) && part.type === "text" ? part.text : part;
    const last = this.#parts.at(-1);
    if (typeof text === "string") this.#text += this.#counted(text);
    else if (isRecord(last) && Array.isArray(last.thinking) && isRecord(part) && Array.isArray(part.thinking))
      last.thinking = joinPieces(last.thinking, part.thinking);
    else if (isRecord(part)) this.#parts.push(part);
  }

  /** Reasoning goes back under the name that it came with. */
  #addField(name: string, value: unknown): void {
    if (!/^(reasoning|thinking|thought|extra_content)/.test(name) || value == null) return;
    const known = this.#fields[name];
    if (typeof value === "string") this.#fields[name] = `${known ?? ""}${this.#counted(value)}`;
    else if (Array.isArray(value)) this.#fields[name] = joinPieces(Array.isArray(known) ? known : [], value);
    else this.#fields[name] = value;
  }

  #counted(text: string): string {
    this.progress.outputBytes += Buffer.byteLength(text);
    return text;
  }

  /** Servers differ: some give every call index 0 or none, and some repeat the name in every piece. */
  #extend({ index, id, type, function: called, ...extra }: Api.ChatCompletionChunk.Choice.Delta.ToolCall): void {
    const given: unknown = called?.arguments ?? "";
    const json = typeof given === "string" ? given : JSON.stringify(given);
    let call = this.#calls.findLast((one) => index == null || one.index === index);
    const restarts = ({ id: known, name, json: soFar }: Call) =>
      (id && known && id !== known) ||
      (name && name !== called?.name) ||
      (json.trim() && soFar.trim() && isRecord(parseInput(soFar)));
    if (!call || (called?.name && restarts(call))) {
      call = { index, id: "", name: "", json: "", extra: {} };
      this.#calls.push(call);
    }
    call.id ||= String(id ?? "");
    call.name ||= String(called?.name ?? "");
    call.json += json;
    Object.assign(call.extra, extra);
    this.progress.outputBytes += Buffer.byteLength(json);
  }
}

const blockOf = ({ id, name, json }: Call): ToolCall => ({ type: "tool_call", id, name, input: parseInput(json) });

const isFilled = (value: object): boolean => Object.keys(value).length > 0;

/** Reasoning arrives in pieces, and its signature covers the whole text. */
function joinPieces(whole: unknown[], pieces: unknown[]): unknown[] {
  for (const piece of pieces) {
    const last = whole.at(-1);
    const continues = isRecord(last) && isRecord(piece) && piece.type === last.type && !last.signature;
    if (continues && /^(reasoning\.)?text$/.test(String(last.type)))
      Object.assign(last, piece, { text: `${last.text ?? ""}${piece.text ?? ""}` });
    else whole.push(piece);
  }
  return whole;
}

/** With the names that DeepSeek, Moonshot and OpenRouter have for the cache's share. */
type Usage = NonNullable<Api.ChatCompletionChunk["usage"]> & {
  prompt_cache_hit_tokens?: number;
  cached_tokens?: number;
  prompt_tokens_details?: { cache_write_tokens?: number };
};

function tokensOf(usage: Usage | null | undefined): Tokens | undefined {
  const [inputTokens, completion] = [countOf(usage?.prompt_tokens), countOf(usage?.completion_tokens)];
  // No prompt is empty, so a zero is a server's way of not counting.
  if (!usage || !inputTokens || completion === undefined) return undefined;
  const cache = usage.prompt_tokens_details;
  return {
    inputTokens,
    // Gemini counts its thinking only in the total.
    outputTokens: Math.max(completion, (countOf(usage.total_tokens) ?? 0) - inputTokens),
    cacheReadTokens: countOf(cache?.cached_tokens ?? usage.prompt_cache_hit_tokens ?? usage.cached_tokens) ?? 0,
    cacheWriteTokens: countOf(cache?.cache_write_tokens) ?? 0,
  };
}

// The OpenAI Chat Completions API, which most other servers speak too: the provider, its requests and its replies.
import { OpenAI } from "openai";
import type * as Api from "openai/resources/chat/completions";
import {
  type AssistantBlock,
  type ImageBlock,
  type StopReason,
  type TextBlock,
  type Tokens,
  textBlock,
  textOf,
  type UserBlock,
} from "../../core/protocol/messages.js";
import { isRecord } from "../../core/util/json.js";
import { countOf, type Endpoint } from "./endpoint.js";
import { parseInput } from "./history.js";
import type { ModelReply, ModelRequest } from "./provider.js";
import { standardSchema } from "./schema.js";
import { type ModelDescription, type ReplyReader, type SendOptions, StreamingProvider } from "./streaming.js";
import { sdkOptions } from "./transport.js";

/** The fields that servers add to an entry of their model list. */
interface ListedModel {
  id: string;
  /** vLLM */
  max_model_len?: number;
  /** llama.cpp */
  meta?: { n_ctx?: number };
  /** OpenRouter */
  context_length?: number;
  top_provider?: { max_completion_tokens?: number };
  supported_parameters?: string[];
}

export class OpenAIProvider extends StreamingProvider<Api.ChatCompletionChunk> {
  readonly #client = new OpenAI(sdkOptions(this.endpoint));

  protected async describe(signal: AbortSignal): Promise<ModelDescription> {
    const models: ListedModel[] = (await this.#client.models.list({ signal })).data;
    const listed = models.find(({ id }) => id === this.endpoint.model.id);
    return {
      window: countOf(listed?.max_model_len ?? listed?.context_length ?? listed?.meta?.n_ctx),
      maxOutput: countOf(listed?.top_provider?.max_completion_tokens),
      efforts: listed?.supported_parameters?.includes("reasoning_effort") ? ["low", "medium", "high"] : [],
    };
  }

  protected send(request: ModelRequest, options: SendOptions) {
    return this.#client.chat.completions.create(chatParams(this.endpoint, request), options);
  }

  protected reader() {
    return new ChatReader();
  }
}

function chatParams({ model, url }: Endpoint, request: ModelRequest): Api.ChatCompletionCreateParamsStreaming {
  const tools = request.tools.map(({ name, description, schema }) => ({
    type: "function" as const,
    function: { name, description: description.toWellFormed(), parameters: standardSchema(schema) },
  }));
  // OpenAI's own models refuse the older name, and some other servers ignore the newer one.
  const limit = /\.openai\.(azure\.)?com$/.test(new URL(url).hostname) ? "max_completion_tokens" : "max_tokens";
  return {
    model: model.id,
    [limit]: request.maxTokens,
    stream: true,
    stream_options: { include_usage: true },
    ...(tools.length > 0 && { tools }),
    ...(request.effort && { reasoning_effort: request.effort }),
    messages: [
      ...(request.system.trim() ? [{ role: "system" as const, content: request.system }] : []),
      ...request.messages.flatMap((one) => (one.role === "user" ? fromUser(one.content) : fromAssistant(one.content))),
    ],
  };
}

function fromAssistant(blocks: AssistantBlock[]): Api.ChatCompletionMessageParam {
  const calls = blocks
    .filter((block) => block.type === "tool_call")
    .map(({ id, name, input }) => ({
      id,
      type: "function" as const,
      function: { name: name.slice(0, 64), arguments: JSON.stringify(input) },
    }));
  const raw = blocks.find((block) => block.type === "thinking")?.raw;
  return {
    ...(isRecord(raw) && isRecord(raw.chat) && raw.chat),
    role: "assistant",
    content: textOf(blocks),
    ...(calls.length > 0 && { tool_calls: calls }),
  };
}

/** A tool message holds only text, so a result's images follow in a user message. */
function fromUser(blocks: UserBlock[]): Api.ChatCompletionMessageParam[] {
  const results = blocks
    .filter((block) => block.type === "tool_result")
    .map(({ callId, content, isError }) => ({
      role: "tool" as const,
      tool_call_id: callId,
      content: (isError ? "Error: " : "") + (textOf(content) || "The image follows."),
    }));
  const rest = blocks.flatMap((block): (TextBlock | ImageBlock)[] =>
    block.type === "tool_result" ? block.content.filter(({ type }) => type === "image") : [block],
  );
  if (rest.length === 0) return results;
  // Servers without vision take only a string.
  const content = rest.some(({ type }) => type === "image") ? rest.map(partOf) : textOf(rest);
  return [...results, { role: "user", content }];
}

const partOf = (block: TextBlock | ImageBlock): Api.ChatCompletionContentPart =>
  block.type === "text"
    ? { type: "text", text: block.text }
    : { type: "image_url", image_url: { url: `data:${block.mediaType};base64,${block.base64}` } };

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

class ChatReader implements ReplyReader<Api.ChatCompletionChunk> {
  readonly #calls: Call[] = [];
  readonly #reasoning: Reasoning = {};
  #text = "";
  #refused = false;
  #stop?: string;
  #tokens?: Tokens;

  take(chunk: Api.ChatCompletionChunk): void {
    this.#tokens = tokensOf(chunk.usage) ?? this.#tokens;
    const choice = chunk.choices?.[0];
    const delta: Api.ChatCompletionChunk.Choice.Delta & Reasoning = choice?.delta ?? {};
    this.#stop = choice?.finish_reason || this.#stop;
    this.#text += (delta.content ?? "") + (delta.refusal ?? "");
    this.#refused ||= Boolean(delta.refusal);
    const kept = this.#reasoning;
    if (delta.reasoning_content) kept.reasoning_content = (kept.reasoning_content ?? "") + delta.reasoning_content;
    if (delta.reasoning_details?.length)
      kept.reasoning_details = appendReasoning(kept.reasoning_details ?? [], delta.reasoning_details);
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
  #extend({ index, id, function: called }: Api.ChatCompletionChunk.Choice.Delta.ToolCall): void {
    const given: unknown = called?.arguments ?? "";
    const json = typeof given === "string" ? given : JSON.stringify(given);
    let call = this.#calls.findLast((one) => index == null || one.index === index);
    const restarts = ({ id: known, name, json: soFar }: Call) =>
      (id && known && id !== known) ||
      (name && name !== called?.name) ||
      (json.trim() && soFar.trim() && isRecord(parseInput(soFar)));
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
function appendReasoning(details: unknown[], pieces: unknown[]): unknown[] {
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

function tokensOf(usage: Api.ChatCompletionChunk["usage"]): Tokens | undefined {
  const [inputTokens, outputTokens] = [countOf(usage?.prompt_tokens), countOf(usage?.completion_tokens)];
  // No prompt is empty, so a zero is a server's way of not counting.
  if (!inputTokens || outputTokens === undefined) return undefined;
  const cache: { cached_tokens?: number; cache_write_tokens?: number } = usage?.prompt_tokens_details ?? {};
  const cacheReadTokens = countOf(cache.cached_tokens) ?? 0;
  return { inputTokens, outputTokens, cacheReadTokens, cacheWriteTokens: countOf(cache.cache_write_tokens) ?? 0 };
}

// The Anthropic Messages API, at Anthropic or in a cloud: the provider, its requests, and the reading of its replies.
import Anthropic from "@anthropic-ai/sdk";
import type * as Api from "@anthropic-ai/sdk/resources/messages";
import { Effort } from "../../core/protocol/config.js";
import {
  type AssistantBlock,
  type ImageBlock,
  type Message,
  type StopReason,
  type TextBlock,
  type Tokens,
  type ToolCall,
  type ToolResult,
  textBlock,
  type UserBlock,
} from "../../core/protocol/messages.js";
import { growingFold } from "../../core/util/memo.js";
import { countOf, type Endpoint } from "./endpoint.js";
import { isSigned, parseInput } from "./history.js";
import type { ModelReply, ModelRequest, Progress } from "./provider.js";
import { standardSchema } from "./schema.js";
import { type ModelDescription, type ReplyReader, type SendOptions, StreamingProvider } from "./streaming.js";
import { sdkOptions } from "./transport.js";

export type ClientOptions = ReturnType<typeof sdkOptions> & {
  streamIdleTimeout: null;
  openTelemetry: false;
  defaultHeaders?: Record<string, string>;
};

export interface MessagesClient {
  messages: Pick<Anthropic["messages"], "create">;
}

export class AnthropicProvider extends StreamingProvider<Api.RawMessageStreamEvent> {
  readonly #client: Promise<MessagesClient>;

  constructor(
    endpoint: Endpoint,
    connect = async (options: ClientOptions): Promise<MessagesClient> => new Anthropic(options),
  ) {
    super(endpoint);
    const options = { ...sdkOptions(endpoint, this.credentials), defaultHeaders: endpoint.headers };
    this.#client = connect({ ...options, streamIdleTimeout: null, openTelemetry: false });
    // The first call reports it.
    this.#client.catch(() => {});
  }

  protected async describe(signal: AbortSignal): Promise<ModelDescription> {
    const client = await this.#client;
    // No cloud has a models endpoint.
    if (this.endpoint.model.provider !== "anthropic" || !(client instanceof Anthropic)) return {};
    const info = await client.models.retrieve(this.endpoint.model.id, {}, { signal });
    const effort = info.capabilities?.effort;
    return {
      window: countOf(info.max_input_tokens),
      maxOutput: countOf(info.max_tokens),
      efforts: effort && Effort.options.filter((level) => effort.supported && effort[level]?.supported),
    };
  }

  protected async send(request: ModelRequest, options: SendOptions) {
    const given = request.wire?.body(request.maxTokens) as Api.MessageCreateParamsStreaming | undefined;
    return (await this.#client).messages.create(given ?? messageParams(this.endpoint.model.id, request), options);
  }

  protected reader() {
    return new MessageReader();
  }
}

const BREAKPOINT = { cache_control: { type: "ephemeral" } } as const;

/**
 * Uses all four cache breakpoints. The tools' serves agents that hold the same tools, and the system prompt's serves
 * siblings. The last user message's is written for the next step. The one before it reads what the last step wrote,
 * which the API would not find by itself from more than 20 blocks away.
 */
function messageParams(model: string, request: ModelRequest): Api.MessageCreateParamsStreaming {
  const tools = request.tools.map(({ name, description, schema }, index, all) => ({
    name,
    description: description.toWellFormed(),
    input_schema: standardSchema(schema) as Api.Tool.InputSchema,
    ...(index === all.length - 1 && BREAKPOINT),
  }));
  const last = request.messages.findLastIndex(({ role }) => role === "user");
  const previous = request.messages.findLastIndex(({ role }, index) => role === "user" && index < last);
  // Nothing follows a summary or a hook's question, so writing one to the cache would be money lost.
  const marked = request.purpose === "step" ? [last, previous] : [previous];
  const messages = [...paramsOf(request.messages)];
  for (const index of marked) if (messages[index]) messages[index] = withBreakpoint(messages[index]);
  return {
    model,
    max_tokens: request.maxTokens,
    stream: true,
    ...(tools.length > 0 && { tools }),
    ...(request.system.trim() && { system: [{ type: "text", text: request.system, ...BREAKPOINT }] }),
    ...(request.effort && { output_config: { effort: request.effort } }),
    messages,
  };
}

type MessageParam = { role: Message["role"]; content: Api.ContentBlockParam[] };

const paramsOf = growingFold<Message, MessageParam[]>(
  () => [],
  (params, { role, content }) => params.push({ role, content: content.flatMap(blockParam) }),
);

const withBreakpoint = ({ role, content }: MessageParam): MessageParam => ({
  role,
  content: content.map((block, index) => (index === content.length - 1 ? { ...block, ...BREAKPOINT } : block)),
});

function blockParam(block: UserBlock | AssistantBlock): Api.ContentBlockParam | [] {
  switch (block.type) {
    case "text":
    case "image":
      return contentParam(block);
    case "tool_call":
      return { type: "tool_use", id: block.id, name: block.name, input: block.input };
    case "tool_result":
      return resultParam(block);
    case "thinking":
      return isAnthropicThinking(block.raw) ? block.raw : [];
  }
}

function resultParam({ callId, content, isError }: ToolResult): Api.ToolResultBlockParam {
  const result = { type: "tool_result", tool_use_id: callId, content: content.map(contentParam) } as const;
  if (!isError) return result;
  // The API takes only text in a result that is marked as an error.
  if (content.every(({ type }) => type === "text")) return { ...result, is_error: true };
  return { ...result, content: [{ type: "text", text: "This tool call failed." }, ...result.content] };
}

const isAnthropicThinking = (raw: unknown): raw is Api.ThinkingBlockParam | Api.RedactedThinkingBlockParam =>
  isSigned(raw);

function contentParam(block: TextBlock | ImageBlock): Api.TextBlockParam | Api.ImageBlockParam {
  if (block.type === "text") return { type: "text", text: block.text };
  const media_type = block.mediaType as Api.Base64ImageSource["media_type"];
  return { type: "image", source: { type: "base64", media_type, data: block.base64 } };
}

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

/** Used in place of the SDK's accumulator, which makes tool input that was cut off look complete. */
class MessageReader implements ReplyReader<Api.RawMessageStreamEvent> {
  readonly #parts = new Map<number, Part>();
  readonly #usage: Partial<Api.MessageDeltaUsage> = {};
  #stop: Api.StopReason | null = null;
  #refusal?: string;
  #ended = false;
  #outputBytes = 0;

  get progress(): Progress {
    return { input: tokensOf({ ...this.#usage, output_tokens: 0 }), outputBytes: this.#outputBytes };
  }

  take(event: Api.RawMessageStreamEvent, onCall: ModelRequest["onCall"]): void {
    const part = "index" in event ? this.#parts.get(event.index) : undefined;
    switch (event.type) {
      case "message_start":
        // Its output count is only a beginning, and must not be taken for the total.
        this.#count({ ...event.message.usage, output_tokens: undefined });
        break;
      case "content_block_start": {
        const last = this.#parts.get(event.index - 1);
        if (last?.block.type === "tool_use") onCall?.(callOf(last.block, last.json));
        this.#parts.set(event.index, { block: event.content_block, json: "", closed: false });
        break;
      }
      case "content_block_delta":
        if (!part) throw new Error("the stream continued a block that it never began");
        this.#outputBytes += Buffer.byteLength(extend(part, event.delta));
        break;
      case "content_block_stop":
        if (part) part.closed = true;
        break;
      case "message_delta":
        this.#stop = event.delta.stop_reason ?? this.#stop;
        this.#refusal = reasonOf(event.delta.stop_details) || this.#refusal;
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
    return { content: parts.flatMap(blockOf), stop, refusal: this.#refusal, tokens: tokensOf(this.#usage) };
  }

  /** Counts are running totals, and an event leaves out those that it does not update. */
  #count(usage: Partial<Api.MessageDeltaUsage> | undefined): void {
    const counts = Object.entries(usage ?? {}).filter(([, value]) => countOf(value) !== undefined);
    Object.assign(this.#usage, Object.fromEntries(counts));
  }
}

const reasonOf = (details: Api.RefusalStopDetails | null | undefined): string =>
  [details?.category, details?.explanation].filter(Boolean).join(": ");

/** Gives the output that it added. */
function extend(part: Part, delta: Api.RawContentBlockDelta): string {
  const { block } = part;
  switch (delta.type) {
    case "input_json_delta":
      part.json += delta.partial_json;
      return delta.partial_json;
    case "text_delta":
      if (block.type === "text") block.text += delta.text;
      return delta.text;
    case "thinking_delta":
      if (block.type === "thinking") block.thinking += delta.thinking;
      return delta.thinking;
    case "signature_delta":
      if (block.type === "thinking") block.signature = delta.signature;
  }
  return "";
}

const callOf = ({ id, name, input }: Api.ToolUseBlock, json: string): ToolCall => ({
  type: "tool_call",
  id: id ?? "",
  name: name ?? "",
  input: json ? parseInput(json) : input,
});

function blockOf({ block, json }: Part): AssistantBlock | [] {
  if (block.type === "text") return textBlock(block.text);
  if (block.type === "tool_use") return callOf(block, json);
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

// The OpenAI Chat Completions API, which most other servers speak too: the provider and its requests.
import { OpenAI } from "openai";
import { _iterSSEMessages } from "openai/core/streaming";
import type * as Api from "openai/resources/chat/completions";
import {
  type AssistantBlock,
  type ImageBlock,
  type TextBlock,
  textOf,
  type UserBlock,
} from "../../core/protocol/messages.js";
import { type ChatEvent, ChatReader } from "./chat-reply.js";
import { countOf, type Endpoint } from "./endpoint.js";
import type { ApiError } from "./faults.js";
import { type ChatExtras, isChatExtras } from "./history.js";
import type { ModelRequest } from "./provider.js";
import { standardSchema } from "./schema.js";
import { type ModelDescription, type SendOptions, StreamingProvider } from "./streaming.js";
import { ErrorReturned, sdkOptions } from "./transport.js";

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

/**
 * The rules that some servers add, each with the refusal that shows it. A gateway can hide any server behind any name,
 * so they are learned from refusals, which cost nothing.
 */
const QUIRKS = {
  /** OpenAI and Azure refuse `max_tokens`, and some other servers ignore its successor. */
  newLimitName: /max_tokens.*max_completion_tokens/,
  /** Mistral, and chat templates like its own. */
  noUserAfterTool: /role.{0,3}user.{0,30}role.{0,3}tool|roles must alternate/i,
  /** DeepSeek and Kimi want it on every reply, even on one that had none. */
  reasoningRequired: /reasoning_content.{0,60}(missing|passed back|required)|missing.{0,20}reasoning_content/i,
  /** Groq and Cerebras send a field that they do not take back. */
  noReasoning: /reasoning(_content)?\W+(is )?(unsupported|not (allowed|permitted))/i,
  /** Gemini wants one on each reply's first call. */
  signatureRequired: /missing a thought.signature/i,
  noStreamOptions: /stream_options/,
};
type Quirk = keyof typeof QUIRKS;

export class ChatProvider extends StreamingProvider<ChatEvent> {
  readonly #client = new OpenAI(sdkOptions(this.endpoint, this.credentials));
  readonly #quirks = new Set<Quirk>(
    /(\.openai\.com|\.azure\.(com|us|cn)|\.azure-api\.net)$/.test(new URL(this.endpoint.url).hostname)
      ? ["newLimitName"]
      : [],
  );

  protected async describe(signal: AbortSignal): Promise<ModelDescription> {
    const models: ListedModel[] = (await this.#client.models.list({ signal })).data;
    const listed = models.find(({ id }) => id === this.endpoint.model.id);
    const takes = listed?.supported_parameters;
    return {
      window: countOf(listed?.max_model_len ?? listed?.context_length ?? listed?.meta?.n_ctx),
      maxOutput: countOf(listed?.top_provider?.max_completion_tokens),
      efforts: takes && (takes.includes("reasoning_effort") ? ["low", "medium", "high"] : []),
    };
  }

  protected async send(request: ModelRequest, options: SendOptions) {
    const params = chatParams(this.endpoint, request, this.#quirks);
    return eventsOf(await this.#client.chat.completions.create(params, options).asResponse());
  }

  protected override adapt({ clues }: ApiError): Quirk | undefined {
    const quirk = (Object.keys(QUIRKS) as Quirk[]).find((one) => QUIRKS[one].test(clues));
    if (quirk) this.#quirks.add(quirk);
    return quirk;
  }

  protected reader() {
    return new ChatReader();
  }
}

/** The SDK's own stream hides `[DONE]`, which is the only sign that some servers give of a whole reply. */
async function* eventsOf(response: Response): AsyncGenerator<ChatEvent> {
  for await (const { event, data } of _iterSSEMessages(response, new AbortController())) {
    const chunk = data.startsWith("[DONE]") ? "[DONE]" : JSON.parse(data.trim() || "{}");
    const error = [chunk].flat()[0]?.error ?? chunk.choices?.[0]?.error;
    if (error || event === "error") throw new ErrorReturned(error ?? chunk);
    yield chunk;
  }
}

type ChatMessage = Api.ChatCompletionMessageParam;

function chatParams(
  { model }: Endpoint,
  request: ModelRequest,
  quirks: Set<Quirk>,
): Api.ChatCompletionCreateParamsStreaming {
  const tools = request.tools.map(({ name, description, schema }) => ({
    type: "function" as const,
    function: { name, description: description.toWellFormed(), parameters: standardSchema(schema) },
  }));
  let messages: ChatMessage[] = [
    ...(request.system.trim() ? [{ role: "system" as const, content: request.system }] : []),
    ...request.messages.flatMap(({ role, content }) =>
      role === "user" ? fromUser(content) : fromAssistant(content, quirks),
    ),
  ];
  if (quirks.has("noUserAfterTool")) messages = messages.flatMap(withReplyBeforeUser);
  if (/^~?anthropic\//.test(model.id)) messages = withBreakpoints(messages, request);
  return {
    model: model.id,
    [quirks.has("newLimitName") ? "max_completion_tokens" : "max_tokens"]: request.maxTokens,
    stream: true,
    ...(!quirks.has("noStreamOptions") && { stream_options: { include_usage: true } }),
    ...(tools.length > 0 && { tools }),
    ...(request.effort && { reasoning_effort: request.effort }),
    messages,
  };
}

/** The user's words stay the user's: inside a tool's message, a model would rightly distrust them. */
const withReplyBeforeUser = (message: ChatMessage, index: number, all: ChatMessage[]): ChatMessage[] =>
  message.role === "user" && all[index - 1]?.role === "tool"
    ? [{ role: "assistant", content: "I have the results." }, message]
    : [message];

/** Claude behind OpenRouter caches only what is marked: the system prompt, and the input of this step and the last. */
function withBreakpoints(messages: ChatMessage[], { purpose }: ModelRequest): ChatMessage[] {
  const previous = messages.findLastIndex(({ role }) => role === "assistant") - 1;
  const last = purpose === "step" ? messages.length - 1 : -1;
  return messages.map((message, index) => {
    if (message.role !== "system" && index !== previous && index !== last) return message;
    const { content } = message;
    const parts = typeof content === "string" ? [{ type: "text", text: content }] : [...(content ?? [])];
    const marked = [...parts.slice(0, -1), { ...parts.at(-1), cache_control: { type: "ephemeral" } }];
    return { ...message, content: marked } as ChatMessage;
  });
}

/** What Google documents for a call that its model did not make, or whose signature is lost. */
const UNSIGNED = { extra_content: { google: { thought_signature: "skip_thought_signature_validator" } } };

function fromAssistant(blocks: AssistantBlock[], quirks: Set<Quirk>): ChatMessage {
  const raw = blocks.find((block) => block.type === "thinking")?.raw;
  const extras: ChatExtras = isChatExtras(raw) ? raw : { chat: {} };
  const calls = blocks
    .filter((block) => block.type === "tool_call")
    .map(({ id, name, input }, index) => ({
      ...(index === 0 && quirks.has("signatureRequired") && UNSIGNED),
      ...extras.calls?.[index],
      id,
      type: "function" as const,
      function: { name: name.slice(0, 64), arguments: JSON.stringify(input) },
    }));
  const text = textOf(blocks);
  const content = extras.parts ? [...extras.parts, ...(text ? [{ type: "text", text }] : [])] : text;
  return {
    ...(!quirks.has("noReasoning") && extras.chat),
    // Kimi takes an empty one for a missing one.
    ...(quirks.has("reasoningRequired") && !extras.chat.reasoning_content && { reasoning_content: " " }),
    role: "assistant",
    content: content as Api.ChatCompletionAssistantMessageParam["content"],
    ...(calls.length > 0 && { tool_calls: calls }),
  };
}

/** A tool message holds only text, so a result's images follow in a user message. */
function fromUser(blocks: UserBlock[]): ChatMessage[] {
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

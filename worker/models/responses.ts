// The OpenAI Responses API: the provider, its requests, and the reading of its replies.
import { createHash } from "node:crypto";
import { OpenAI } from "openai";
import type * as Api from "openai/resources/responses/responses";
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
import { countOf } from "./endpoint.js";
import type { ApiError } from "./faults.js";
import { parseInput } from "./history.js";
import type { ModelReply, ModelRequest, Progress } from "./provider.js";
import { standardSchema } from "./schema.js";
import { type ModelDescription, type ReplyReader, type SendOptions, StreamingProvider } from "./streaming.js";
import { ErrorReturned, sdkOptions } from "./transport.js";

export class ResponsesProvider extends StreamingProvider<Api.ResponseStreamEvent> {
  readonly #client = new OpenAI(sdkOptions(this.endpoint, this.credentials));
  #reasons = true;

  /** OpenAI's list of models states no sizes. */
  protected async describe(): Promise<ModelDescription> {
    return {};
  }

  protected send(request: ModelRequest, options: SendOptions) {
    const given = request.wire?.body(request.maxTokens) as Api.ResponseCreateParamsStreaming | undefined;
    if (given) return this.#client.responses.create(given, options);
    const params = responseParams(this.endpoint.model.id, request);
    if (this.#reasons) params.include = ["reasoning.encrypted_content"];
    return this.#client.responses.create(params, options);
  }

  protected override adapt({ clues }: ApiError): string | undefined {
    if (!/encrypted content is not supported/i.test(clues)) return undefined;
    this.#reasons = false;
    return "no reasoning";
  }

  protected reader() {
    return new ResponseReader();
  }
}

/** Nothing is stored at OpenAI, so that any worker can take the next step. Reasoning travels encrypted instead. */
function responseParams(model: string, request: ModelRequest): Api.ResponseCreateParamsStreaming {
  const tools = request.tools.map(({ name, description, schema }) => ({
    type: "function" as const,
    name,
    description: description.toWellFormed(),
    parameters: standardSchema(schema),
    // The default would make every optional field a required one.
    strict: false,
  }));
  return {
    model,
    // The API takes no less.
    max_output_tokens: Math.max(16, request.maxTokens),
    stream: true,
    store: false,
    prompt_cache_key: createHash("sha256").update(request.task).digest("hex").slice(0, 32),
    ...(request.system.trim() && { instructions: request.system }),
    ...(tools.length > 0 && { tools }),
    ...(request.effort && { reasoning: { effort: request.effort } }),
    input: request.messages.flatMap((one) =>
      one.role === "user" ? one.content.map(fromUser) : fromAssistant(one.content),
    ),
  };
}

function fromUser(block: UserBlock): Api.ResponseInputItem {
  if (block.type !== "tool_result") return { type: "message", role: "user", content: [partOf(block)] };
  const { callId, content, isError } = block;
  const output = content.some(({ type }) => type === "image")
    ? [...(isError ? [textBlock("Error:")] : []), ...content].map(partOf)
    : (isError ? "Error: " : "") + textOf(content);
  return { type: "function_call_output", call_id: callId, output };
}

const partOf = (block: TextBlock | ImageBlock): Api.ResponseInputText | Api.ResponseInputImage =>
  block.type === "text"
    ? { type: "input_text", text: block.text }
    : { type: "input_image", detail: "auto", image_url: `data:${block.mediaType};base64,${block.base64}` };

/**
 * A thinking block holds a whole `reasoning` item, or the `fields` of the text or call that follows it, such as its id.
 * The API refuses an id without the reasoning that came before it, and this way the two are only ever removed together.
 */
function fromAssistant(blocks: AssistantBlock[]): Api.ResponseInputItem[] {
  const stored = (block: AssistantBlock | undefined, key: string) => {
    const value = block?.type === "thinking" && isRecord(block.raw) && block.raw[key];
    return isRecord(value) ? value : undefined;
  };
  const items = blocks.flatMap((block, index): object | [] => {
    const fields = stored(blocks[index - 1], "fields");
    if (block.type === "thinking") return stored(block, "reasoning") ?? [];
    if (block.type === "text") {
      const content = [{ type: "output_text", text: block.text, annotations: [] }];
      return { ...fields, type: "message", role: "assistant", content };
    }
    const { id, name, input } = block;
    return { ...fields, type: "function_call", call_id: id, name: name.slice(0, 64), arguments: JSON.stringify(input) };
  });
  return items as Api.ResponseInputItem[];
}

const INCOMPLETE: Record<string, StopReason> = { max_output_tokens: "max_tokens", content_filter: "refusal" };

class ResponseReader implements ReplyReader<Api.ResponseStreamEvent> {
  readonly progress: Progress = { outputBytes: 0 };
  readonly #items: Api.ResponseOutputItem[] = [];
  /** How many items were done when the latest began. */
  #passed = 0;
  #ended?: Api.Response;

  take(event: Api.ResponseStreamEvent, onCall: ModelRequest["onCall"]): void {
    if ("delta" in event && typeof event.delta === "string")
      this.progress.outputBytes += Buffer.byteLength(event.delta);
    if (event.type === "response.output_item.added") {
      const last = blocksOf(this.#items.slice(this.#passed)).filter((block) => block.type === "tool_call");
      for (const call of last) onCall?.(call);
      this.#passed = this.#items.length;
    } else if (event.type === "response.output_item.done") this.#items.push(event.item);
    else if (event.type === "response.completed" || event.type === "response.incomplete") this.#ended = event.response;
    else if (event.type === "response.failed") throw new ErrorReturned(event.response.error);
    else if (event.type === "error") throw new ErrorReturned(event);
  }

  finish(): ModelReply | undefined {
    if (!this.#ended) return undefined;
    const { output = [], status, incomplete_details, usage } = this.#ended;
    const items = this.#items.length > 0 ? this.#items : output;
    const parts = items.flatMap((item) => (item.type === "message" ? item.content : []));
    const refused = parts.map((part) => (part.type === "refusal" ? part.refusal : "")).join("");
    const cause = incomplete_details?.reason ?? "";
    const stop = refused ? "refusal" : status === "incomplete" ? (INCOMPLETE[cause] ?? "invalid") : "done";
    const refusal = stop === "refusal" ? refused || cause : undefined;
    return { content: blocksOf(items), stop, refusal, tokens: tokensOf(usage) };
  }
}

function blocksOf(items: Api.ResponseOutputItem[]): AssistantBlock[] {
  // Reasoning that came as an id alone cannot be sent back, and then neither can the ids of what followed it.
  const replayable = items.every((item) => item.type !== "reasoning" || item.encrypted_content || item.content?.length);
  const kept = (raw: object): AssistantBlock[] => (replayable ? [{ type: "thinking", raw }] : []);
  const blocks = items.flatMap((item): AssistantBlock[] => {
    if (item.type === "reasoning") return kept({ reasoning: item });
    // Only an external engine offers custom tools, or puts tools in a namespace.
    if (item.type === "custom_tool_call")
      return [{ type: "tool_call", id: item.call_id, name: item.name, input: item.input }];
    if (item.type === "function_call") {
      const { type, call_id, name: bare = "", arguments: json, ...fields } = item;
      const name = item.namespace ? `${item.namespace}__${bare}` : bare;
      return [
        ...kept({ fields }),
        { type: "tool_call", id: call_id ?? "", name: name ?? "", input: parseInput(json ?? "") },
      ];
    }
    if (item.type !== "message") return [];
    const { type, role, content, ...fields } = item;
    const text = content.map((part) => (part.type === "refusal" ? part.refusal : part.text)).join("");
    return text.trim() ? [...kept({ fields }), textBlock(text)] : [];
  });
  // The API refuses reasoning that nothing follows.
  return blocks.slice(0, blocks.findLastIndex(({ type }) => type !== "thinking") + 1);
}

function tokensOf(usage: Api.ResponseUsage | undefined): Tokens | undefined {
  const [inputTokens, outputTokens] = [countOf(usage?.input_tokens), countOf(usage?.output_tokens)];
  if (!inputTokens || outputTokens === undefined) return undefined;
  const cache: { cached_tokens?: number; cache_write_tokens?: number } = usage?.input_tokens_details ?? {};
  const cacheReadTokens = countOf(cache.cached_tokens) ?? 0;
  return { inputTokens, outputTokens, cacheReadTokens, cacheWriteTokens: countOf(cache.cache_write_tokens) ?? 0 };
}

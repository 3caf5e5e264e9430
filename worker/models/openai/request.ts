import type * as Api from "openai/resources/chat/completions";
import {
  type AssistantBlock,
  type ImageBlock,
  type TextBlock,
  textOf,
  type UserBlock,
} from "../../../core/protocol/messages.js";
import { isRecord } from "../../../core/util/json.js";
import type { Endpoint } from "../endpoint.js";
import type { ModelRequest } from "../provider.js";
import { standardSchema } from "../schema.js";

export function chatParams({ model, url }: Endpoint, request: ModelRequest): Api.ChatCompletionCreateParamsStreaming {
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

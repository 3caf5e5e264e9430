import type * as Api from "@anthropic-ai/sdk/resources/messages";
import type { AssistantBlock, ImageBlock, Message, TextBlock, UserBlock } from "../../../core/protocol/messages.js";
import { isRecord } from "../../../core/util/json.js";
import { growingFold } from "../../../core/util/memo.js";
import type { ModelRequest } from "../provider.js";
import { standardSchema } from "../schema.js";

const BREAKPOINT = { cache_control: { type: "ephemeral" } } as const;

/**
 * Uses all four cache breakpoints. The tools' serves agents that hold the same tools, and the system prompt's serves
 * siblings. The last user message's is written for the next step. The one before it reads what the last step wrote,
 * which the API would not find by itself from more than 20 blocks away.
 */
export function messageParams(model: string, request: ModelRequest): Api.MessageCreateParamsStreaming {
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
      return {
        type: "tool_result",
        tool_use_id: block.callId,
        content: block.content.map(contentParam),
        ...(block.isError && { is_error: true }),
      };
    case "thinking":
      return isOurs(block.raw) ? block.raw : [];
  }
}

const isOurs = (raw: unknown): raw is Api.ThinkingBlockParam | Api.RedactedThinkingBlockParam =>
  isRecord(raw) && (raw.type === "thinking" || raw.type === "redacted_thinking");

function contentParam(block: TextBlock | ImageBlock): Api.TextBlockParam | Api.ImageBlockParam {
  if (block.type === "text") return { type: "text", text: block.text };
  const media_type = block.mediaType as Api.Base64ImageSource["media_type"];
  return { type: "image", source: { type: "base64", media_type, data: block.base64 } };
}

// A task's history, in the one shape that the journal stores. Each provider translates at its own edge.
import * as z from "zod";
import { AnyValue } from "./fields.js";

const TextBlock = z.object({ type: z.literal("text"), text: z.string() });
export type TextBlock = z.infer<typeof TextBlock>;

const ImageBlock = z.object({ type: z.literal("image"), mediaType: z.string(), base64: z.string() });
export type ImageBlock = z.infer<typeof ImageBlock>;

/** Material that comes with a prompt or a message. It is data, so no command or mention in it is expanded. */
export const Attached = z.array(z.discriminatedUnion("type", [TextBlock, ImageBlock]));
export type Attached = z.infer<typeof Attached>;

const ToolCall = z.object({ type: z.literal("tool_call"), id: z.string(), name: z.string(), input: AnyValue });
export type ToolCall = z.infer<typeof ToolCall>;

export const ToolResult = z.object({
  type: z.literal("tool_result"),
  callId: z.string(),
  content: z.array(z.discriminatedUnion("type", [TextBlock, ImageBlock])),
  isError: z.boolean(),
});
export type ToolResult = z.infer<typeof ToolResult>;

/** Signed reasoning, which only its provider can read and which must go back unchanged. */
const Thinking = z.object({ type: z.literal("thinking"), raw: AnyValue });

const UserBlock = z.discriminatedUnion("type", [TextBlock, ImageBlock, ToolResult]);
export type UserBlock = z.infer<typeof UserBlock>;

const AssistantBlock = z.discriminatedUnion("type", [TextBlock, Thinking, ToolCall]);
export type AssistantBlock = z.infer<typeof AssistantBlock>;

export const Message = z.discriminatedUnion("role", [
  z.object({ role: z.literal("user"), content: z.array(UserBlock) }),
  z.object({ role: z.literal("assistant"), content: z.array(AssistantBlock) }),
]);
export type Message = z.infer<typeof Message>;

export interface ToolDefinition {
  name: string;
  description: string;
  /** A JSON Schema of type `object`. */
  schema: Record<string, unknown>;
}

/** `inputTokens` is the whole input; the cache figures are parts of it. */
export const Tokens = z.object({
  inputTokens: z.number(),
  outputTokens: z.number(),
  cacheReadTokens: z.number(),
  cacheWriteTokens: z.number(),
});
export type Tokens = z.infer<typeof Tokens>;

/** `side` is a call without tools that an external engine makes for itself, as for a title. */
export const Purpose = z.enum(["step", "compact", "hook", "memory", "side"]);
export type Purpose = z.infer<typeof Purpose>;

export const StopReason = z.enum([
  // The reply is whole. It may hold tool calls.
  "done",
  // The output limit cut it short. Its tool calls must not run.
  "max_tokens",
  // The window filled up as it was written. Its tool calls must not run.
  "window",
  // The provider wants the reply sent back, to go on from it.
  "pause",
  "refusal",
  // The provider says to discard it.
  "invalid",
]);
export type StopReason = z.infer<typeof StopReason>;

/** A part of a request that a provider refused, and that the task can do without. */
export const RefusedPart = z.discriminatedUnion("kind", [
  z.object({ kind: z.enum(["images", "thinking"]) }),
  z.object({ kind: z.literal("tools"), names: z.array(z.string()) }),
]);
export type RefusedPart = z.infer<typeof RefusedPart>;

export const textBlock = (text: string): TextBlock => ({ type: "text", text });

export const textOf = (blocks: readonly (UserBlock | AssistantBlock)[]): string =>
  blocks
    .flatMap((block) =>
      block.type === "text" ? block.text : block.type === "tool_result" ? textOf(block.content) : [],
    )
    .join("\n");

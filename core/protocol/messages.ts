// A task's history, in the one shape that the journal stores. Each provider translates at its own edge.

export type TextBlock = { type: "text"; text: string };
export type ImageBlock = { type: "image"; mediaType: string; base64: string };
export type ToolCall = { type: "tool_call"; id: string; name: string; input: unknown };
export type ToolResult = { type: "tool_result"; callId: string; content: (TextBlock | ImageBlock)[]; isError: boolean };

/** Signed reasoning, which only its provider can read and which must go back unchanged. */
export type Thinking = { type: "thinking"; raw: unknown };

export type UserBlock = TextBlock | ImageBlock | ToolResult;
export type AssistantBlock = TextBlock | Thinking | ToolCall;
export type Message = { role: "user"; content: UserBlock[] } | { role: "assistant"; content: AssistantBlock[] };

export interface ToolDefinition {
  name: string;
  description: string;
  /** A JSON Schema of type `object`. */
  schema: Record<string, unknown>;
}

/** `inputTokens` is the whole input; the cache figures are parts of it. */
export interface Tokens {
  inputTokens: number;
  outputTokens: number;
  cacheReadTokens: number;
  cacheWriteTokens: number;
}

export type Purpose = "step" | "compact" | "hook";

export type StopReason =
  /** The reply is whole. It may hold tool calls. */
  | "done"
  /** The output limit cut it short. Its tool calls must not run. */
  | "max_tokens"
  /** The window filled up as it was written. Its tool calls must not run. */
  | "window"
  /** The provider wants the reply sent back, to go on from it. */
  | "pause"
  | "refusal"
  /** The provider says to discard it. */
  | "invalid";

export const textBlock = (text: string): TextBlock => ({ type: "text", text });

export const textOf = (blocks: readonly (UserBlock | AssistantBlock)[]): string =>
  blocks
    .flatMap((block) =>
      block.type === "text" ? block.text : block.type === "tool_result" ? textOf(block.content) : [],
    )
    .join("\n");

// What each vendor's Chat Completions server adds to a reply, and refuses, in the words that its users have reported.
import { createHash } from "node:crypto";
import { wireText } from "../../interfaces/cli/demo/model-server.js";
import type { Vendor } from "./dialect.js";

interface Habits {
  /** The deltas that come before a reply's text. */
  thinking?(body): object[];
  /** The fields that a reply's first call has. */
  callFields?: object;
  usage?(counts): object;
  objection?(body): string | undefined;
}

const replies = ({ messages }) => messages.filter(({ role }) => role === "assistant");
const when = (broken: unknown, words: string) => (broken ? words : undefined);

/** Claude's signature covers the history before it, by any route. */
const signatureOf = (messages) =>
  createHash("sha256")
    .update(messages.map(({ content }) => wireText(content)).join())
    .digest("base64");

export const VENDORS: Record<Vendor, Habits> = {
  azure: {
    objection: (body) =>
      when(
        "max_tokens" in body,
        "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.",
      ),
  },
  deepseek: {
    thinking: () => [{ reasoning_content: "Let me " }, { reasoning_content: "think." }],
    usage: ({ prompt_tokens_details, ...counts }) => ({
      ...counts,
      prompt_cache_hit_tokens: prompt_tokens_details.cached_tokens,
    }),
    objection: (body) =>
      when(
        replies(body).some((reply) => !reply.reasoning_content),
        "The `reasoning_content` in the thinking mode must be passed back to the API.",
      ),
  },
  gemini: {
    callFields: { extra_content: { google: { thought_signature: "c2lnbmVk" } } },
    usage: (counts) => ({
      ...counts,
      completion_tokens: 1,
      total_tokens: counts.prompt_tokens + counts.completion_tokens,
    }),
    objection: (body) =>
      when(
        replies(body).some(({ tool_calls }) => tool_calls && !tool_calls[0].extra_content?.google?.thought_signature),
        "Function call is missing a thought_signature in functionCall parts.",
      ),
  },
  groq: {
    thinking: () => [{ reasoning: "Let me think." }],
    objection: (body) =>
      when(
        replies(body).some((reply) => "reasoning" in reply),
        "'messages.2' : for 'role:assistant' the following must be satisfied[('messages.2' : property 'reasoning' is unsupported)]",
      ),
  },
  mistral: {
    thinking: () =>
      ["Let me ", "think."].map((text) => ({ content: [{ type: "thinking", thinking: [{ type: "text", text }] }] })),
    objection: ({ messages }) =>
      when(
        messages.some(({ role }, index) => role === "user" && messages[index - 1]?.role === "tool"),
        "Unexpected role 'user' after role 'tool'",
      ),
  },
  moonshot: {
    thinking: () => [{ reasoning_content: "Let me think." }],
    usage: ({ prompt_tokens_details, ...counts }) => ({
      ...counts,
      cached_tokens: prompt_tokens_details.cached_tokens,
    }),
    objection: (body) =>
      when(
        replies(body).some((reply) => reply.tool_calls && !reply.reasoning_content),
        "thinking is enabled but reasoning_content is missing in assistant tool call message at index 2",
      ),
  },
  openrouter: {
    thinking: ({ messages }) =>
      [{ text: "Let me think." }, { signature: signatureOf(messages) }].map((piece) => ({
        reasoning: piece.text,
        reasoning_details: [{ type: "reasoning.text", format: "anthropic-claude-v1", ...piece }],
      })),
    objection: ({ messages }) =>
      when(
        messages.some(
          ({ reasoning_details: details }, index) =>
            details && details[0].signature !== signatureOf(messages.slice(0, index)),
        ),
        "messages.1.content.0: Invalid `signature` in `thinking` block",
      ),
  },
};

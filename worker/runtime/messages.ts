// Text that the runtime writes for a model.
import type { Fact, Source } from "../../core/protocol/events.js";
import { type Message, textBlock, textOf } from "../../core/protocol/messages.js";
import { clip, clipMiddle, estimateTokens } from "../../core/util/text.js";

/** A piece of the system prompt. `cut` is how many tokens of it were left out. */
export interface Section extends Pick<Source, "source" | "cut"> {
  text: string;
}

/** The start of a text, with a pointer to the file that holds the rest. */
export function fit(text: string, tokens: number, file: string): Omit<Section, "source"> {
  const room = Math.max(1, Math.floor(tokens));
  const cut = estimateTokens(text) - room;
  return cut > 0 ? { text: `${clip(text, room * 4)}\n[The rest is in ${file}.]`, cut } : { text };
}

/** A history as text, which a model reads about and does not carry on. Thinking and images are left out. */
export function quoteHistory(messages: readonly Message[], resultCharacters = 8000): string {
  const quote = (role: Message["role"], block: Message["content"][number]) => {
    if (block.type === "text") return block.text.trim() ? `[${role}] ${block.text}` : [];
    if (block.type === "tool_call")
      return `[call] ${block.name} ${clipMiddle(JSON.stringify(block.input), resultCharacters)}`;
    return block.type === "tool_result" ? `[result] ${clipMiddle(textOf(block.content), resultCharacters)}` : [];
  };
  return messages.flatMap(({ role, content }) => content.flatMap((block) => quote(role, block))).join("\n\n");
}

/** A text for the model's next step. `source` says where it came from, and `key` names it if it may enter only once. */
export const note = (source: string, text: string, key?: string): Fact<"message.appended"> => ({
  type: "message.appended",
  message: { role: "user", content: [textBlock(text)] },
  source,
  key,
});

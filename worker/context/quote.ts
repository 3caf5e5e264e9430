import { type Message, textOf } from "../../core/protocol/messages.js";
import { clipMiddle } from "../../core/util/text.js";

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

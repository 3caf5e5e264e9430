// What to keep of a history. Pure.
import { type Message, type ToolResult, textBlock } from "../../../core/protocol/messages.js";
import { clipMiddle } from "../../../core/util/text.js";
import { withoutBoundThinking } from "../../models/history.js";
import { bytesOf } from "../../runtime/state/history.js";

const RESERVE_TOKENS = 16_384;
const RECENT_TOKENS = 20_000;

export const tokensOf = (messages: readonly Message[]): number =>
  Math.ceil(messages.reduce((sum, message) => sum + bytesOf(message), 0) / 4);

/** A small window keeps the same proportions that a large one would. */
export function sizesFor(window: number, ceiling: number): { threshold: number; recent: number } {
  const threshold = Math.min(ceiling, Math.max(window - RESERVE_TOKENS, window / 2));
  return { threshold, recent: Math.min(RECENT_TOKENS, threshold * 0.4) };
}

/** Where the newest steps that fit in `tokens` begin. It is always a reply, so no call is parted from its result. */
function cutPoint(messages: readonly Message[], tokens: number): number {
  let cut = messages.length;
  for (let index = messages.length - 1, size = 0; index > 0 && size <= tokens; index--) {
    size += tokensOf(messages.slice(index, index + 1));
    if (size <= tokens && messages[index]?.role === "assistant") cut = index;
  }
  return cut;
}

/** Changes a message's tool output. The runtime's notes, with the exit status and the receipt, stay. */
function withOutput(message: Message, change: (output: string) => string): Message {
  const changed = (result: ToolResult): ToolResult => {
    const [output = "", ...notes] = result.content.flatMap((block) => (block.type === "text" ? block.text : []));
    return { ...result, content: [change(output), ...notes].map(textBlock) };
  };
  if (message.role === "assistant") return message;
  return {
    ...message,
    content: message.content.map((block) => (block.type === "tool_result" ? changed(block) : block)),
  };
}

/** The same messages, with long tool output blanked before the newest `tokens`. The last step is never pruned. */
export function pruned(messages: readonly Message[], tokens: number): Message[] {
  const cut = Math.min(
    cutPoint(messages, tokens),
    messages.findLastIndex(({ role }) => role === "assistant"),
  );
  const blank = (output: string) => (output.length > 400 ? "[Old output, removed to save space.]" : output);
  return messages.map((message, index) => withoutBoundThinking(index < cut ? withOutput(message, blank) : message));
}

/** The newest steps, and where they begin. A last step that is too large by itself is kept with its output cut. */
export function tailOf(messages: readonly Message[], tokens: number): { cut: number; tail: Message[] } {
  const cut = cutPoint(messages, tokens);
  const last = messages.findLastIndex(({ role }) => role === "assistant");
  if (cut < messages.length || last < 1) return { cut, tail: messages.slice(cut) };
  const step = messages.slice(last);
  const share = Math.floor((tokens * 2) / step.length);
  const tail = step.map((message) => withOutput(message, (output) => clipMiddle(output, share)));
  return tokensOf(tail) <= tokens ? { cut: last, tail } : { cut, tail: [] };
}

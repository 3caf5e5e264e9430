// Keeps a history acceptable to any API, whatever a model or a tool put in it. A message is always repaired in the same
// way, so the prefix that signatures and caches depend on never changes.
import { randomBytes } from "node:crypto";
import {
  type AssistantBlock,
  type Message,
  type TextBlock,
  type ToolCall,
  textBlock,
  type UserBlock,
} from "../../../core/messages.js";
import { clip } from "../../../core/text.js";

export const isObject = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && !Array.isArray(value);

/** No blank text, no empty message, no two user messages in a row, and results first, in call order. */
export function sendable(messages: readonly Message[]): Message[] {
  const sent: Message[] = [];
  for (const message of messages) {
    if (message.role === "assistant") {
      const content = withoutBlanks(message.content).map(sendableCall);
      if (content.some((block) => block.type !== "thinking")) sent.push({ role: "assistant", content });
      continue;
    }
    const last = sent.at(-1);
    const content = withoutBlanks(message.content).map(sendableResult);
    if (last?.role === "user") last.content.push(...content);
    else sent.push({ role: "user", content: orElse(content, "(empty)") });
  }
  for (const [index, { content }] of sent.entries()) {
    const calls = sent[index - 1]?.content ?? [];
    const rank = (block: UserBlock | AssistantBlock) =>
      block.type === "tool_result" ? calls.findIndex((call) => "id" in call && call.id === block.callId) : calls.length;
    content.sort((a, b) => rank(a) - rank(b));
  }
  return sent;
}

const withoutBlanks = <Block extends UserBlock | AssistantBlock>(blocks: Block[]): Block[] =>
  blocks
    .filter((block) => block.type !== "text" || /\S/.test(block.text))
    .map((block) => (block.type === "text" ? { ...block, text: block.text.toWellFormed() } : block));

const orElse = <Block>(blocks: Block[], text: string): (Block | TextBlock)[] =>
  blocks.length > 0 ? blocks : [textBlock(text)];

const sendableResult = (block: UserBlock): UserBlock =>
  block.type === "tool_result" ? { ...block, content: orElse(withoutBlanks(block.content), "(no output)") } : block;

function sendableCall(block: AssistantBlock): AssistantBlock {
  if (block.type !== "tool_call") return block;
  const name = block.name.replace(/[^\w-]/g, "_").slice(0, 128) || "unnamed";
  const input = isObject(block.input) ? block.input : { malformed_arguments: clip(String(block.input), 1000) };
  return { ...block, name, input };
}

/** The object that a model wrote, or its text if that is not one whole JSON object. Nothing is guessed or completed. */
export function parseInput(json: string): unknown {
  if (!json.trim()) return {};
  const mend = (_: string, value: unknown) => (typeof value === "string" ? value.toWellFormed() : value);
  try {
    const value: unknown = JSON.parse(json.toWellFormed(), /\\ud[89a-f]/i.test(json) ? mend : undefined);
    return isObject(value) ? value : json.toWellFormed();
  } catch {
    return json.toWellFormed();
  }
}

/** A reply without blank text, whose calls have ids that are legal and new to the history. */
export function tidyReply(content: AssistantBlock[], history: readonly Message[]): AssistantBlock[] {
  const isCall = (block: UserBlock | AssistantBlock): block is ToolCall => block.type === "tool_call";
  const taken = new Set(history.flatMap((message) => [...message.content].filter(isCall).map((call) => call.id)));
  return withoutBlanks(content).map((block) => {
    if (!isCall(block)) return block;
    // Nine letters and digits is the one shape that every chat template accepts.
    const id =
      /^[\w-]{1,128}$/.test(block.id) && !taken.has(block.id) ? block.id : randomBytes(5).toString("hex").slice(1);
    taken.add(id);
    return { ...block, id };
  });
}

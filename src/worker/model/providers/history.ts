// Keeps a history acceptable to any API, whatever a model or a tool put in it. A message is always repaired in the same
// way, so the prefix that signatures and caches depend on never changes.
import { randomBytes } from "node:crypto";
import { memo } from "../../../core/memo.js";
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
  for (const given of messages) {
    const [message, last] = [repaired(given), sent.at(-1)];
    if (message.role === "assistant") {
      if (message.content.some((block) => block.type !== "thinking")) sent.push(message);
    } else if (last?.role === "user") {
      sent[sent.length - 1] = { role: "user", content: [...last.content, ...message.content] };
    } else sent.push(message.content.length > 0 ? message : { role: "user", content: [textBlock("(empty)")] });
  }
  return sent.map((message, index) => inCallOrder(message, sent[index - 1]));
}

/** Every step sends the whole history, and only its end is new. */
const repaired = memo(
  ({ role, content }: Message): Message =>
    role === "assistant"
      ? { role, content: withoutBlanks(content).map(sendableCall) }
      : { role, content: withoutBlanks(content).map(sendableResult) },
);

function inCallOrder(message: Message, before?: Message): Message {
  if (message.role === "assistant" || message.content.length < 2) return message;
  const calls = before ? callIdsOf(before) : [];
  const rank = (block: UserBlock) => (block.type === "tool_result" ? calls.indexOf(block.callId) : calls.length);
  return { role: "user", content: message.content.toSorted((a, b) => rank(a) - rank(b)) };
}

const isCall = (block: UserBlock | AssistantBlock): block is ToolCall => block.type === "tool_call";
const callIdsOf = memo(({ content }: Message) => [...content].filter(isCall).map(({ id }) => id));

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
  const given = new Set<string>();
  const isNew = (id: string) => !given.has(id) && !history.some((message) => callIdsOf(message).includes(id));
  return withoutBlanks(content).map((block) => {
    if (!isCall(block)) return block;
    // Nine letters and digits is the one shape that every chat template accepts.
    const id = /^[\w-]{1,128}$/.test(block.id) && isNew(block.id) ? block.id : randomBytes(5).toString("hex").slice(1);
    given.add(id);
    return { ...block, id };
  });
}

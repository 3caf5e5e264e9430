// Keeps a history acceptable to any API, whatever a model or a tool put in it. A message is always repaired in the same
// way, so the prefix that signatures and caches depend on never changes.

import { randomBytes } from "node:crypto";
import {
  type AssistantBlock,
  type ImageBlock,
  type Message,
  type RefusedPart,
  type TextBlock,
  type ToolCall,
  textBlock,
  type UserBlock,
} from "../../core/protocol/messages.js";
import { isRecord } from "../../core/util/json.js";
import { growingFold } from "../../core/util/memo.js";
import { clip } from "../../core/util/text.js";

/** No blank text, no empty message, no two user messages in a row, and results first, in call order. */
export const sendable = growingFold<Message, Message[]>(() => [], addSendable);

function addSendable(sent: Message[], message: Message): void {
  if (message.role === "assistant") {
    const content = withoutBlanks(message.content).map(sendableCall);
    if (content.some((block) => isCall(block) || (block.type === "text" && block.text.trim())))
      sent.push({ role: "assistant", content });
    return;
  }
  const last = sent.at(-1);
  const earlier = last?.role === "user" ? last.content : [];
  if (earlier.length > 0) sent.pop();
  const content = orElse([...earlier, ...withoutBlanks(message.content).map(sendableResult)], "(empty)");
  const calls = callIdsOf(sent.at(-1));
  const rank = (block: UserBlock) => (block.type === "tool_result" ? calls.indexOf(block.callId) : calls.length);
  sent.push({ role: "user", content: content.sort((a, b) => rank(a) - rank(b)) });
}

const isCall = (block: UserBlock | AssistantBlock): block is ToolCall => block.type === "tool_call";
const callIdsOf = (message?: Message) => [...(message?.content ?? [])].filter(isCall).map(({ id }) => id);

const callIdsIn = growingFold<Message, Set<string>>(
  () => new Set(),
  (ids, message) => {
    for (const id of callIdsOf(message)) ids.add(id);
  },
);

/** Blank text before thinking stays, since the thinking's signature covers it. */
function withoutBlanks<Block extends UserBlock | AssistantBlock>(blocks: Block[]): Block[] {
  const signed = blocks.findLastIndex((block) => block.type === "thinking" && isSigned(block.raw));
  return blocks
    .filter((block, index) => block.type !== "text" || (index < signed ? block.text : /\S/.test(block.text)))
    .map((block) => (block.type === "text" ? { ...block, text: block.text.toWellFormed() } : block));
}

/** Whether thinking is Claude's, whose signature covers all that comes before it. */
export const isSigned = (raw: unknown): boolean =>
  isRecord(raw) && (raw.type === "thinking" || raw.type === "redacted_thinking");

const orElse = <Block>(blocks: Block[], text: string): (Block | TextBlock)[] =>
  blocks.length > 0 ? blocks : [textBlock(text)];

const sendableResult = (block: UserBlock): UserBlock =>
  block.type === "tool_result" ? { ...block, content: orElse(withoutBlanks(block.content), "(no output)") } : block;

function sendableCall(block: AssistantBlock): AssistantBlock {
  if (block.type !== "tool_call") return block;
  const name = block.name.replace(/[^\w-]/g, "_").slice(0, 128) || "unnamed";
  const input = isRecord(block.input) ? block.input : { malformed_arguments: clip(String(block.input), 1000) };
  return { ...block, name, input };
}

/** The object that a model wrote, or its text if that is not one whole JSON object. Nothing is guessed or completed. */
export function parseInput(json: string): unknown {
  if (!json.trim()) return {};
  const repair = (_: string, value: unknown) => (typeof value === "string" ? value.toWellFormed() : value);
  try {
    const value: unknown = JSON.parse(json.toWellFormed(), /\\ud[89a-f]/i.test(json) ? repair : undefined);
    return isRecord(value) ? value : json.toWellFormed();
  } catch {
    return json.toWellFormed();
  }
}

/** A reply without blank text, whose calls have ids that are legal and new to the history. */
export function tidyReply(content: AssistantBlock[], history: readonly Message[]): AssistantBlock[] {
  const [taken, given] = [callIdsIn(history), new Set<string>()];
  const isNew = (id: string) => !taken.has(id) && !given.has(id);
  return withoutBlanks(content).map((block) => {
    if (!isCall(block)) return block;
    // Nine letters and digits is the one shape that every chat template accepts.
    const id = /^[\w-]{1,64}$/.test(block.id) && isNew(block.id) ? block.id : randomBytes(5).toString("hex").slice(1);
    given.add(id);
    return { ...block, id };
  });
}

/** What a Chat Completions server added to a reply, and wants back with it. It is stored as a thinking block. */
export interface ChatExtras {
  /** Fields of the message. */
  chat: Record<string, unknown>;
  /** Fields of each call, in order. */
  calls?: Record<string, unknown>[];
  /** Parts of the content that are not text. */
  parts?: unknown[];
}

export const isChatExtras = (raw: unknown): raw is ChatExtras => isRecord(raw) && isRecord(raw.chat);

const keepThinking = (message: Message, keep: (raw: unknown) => boolean): Message =>
  message.role === "assistant"
    ? { ...message, content: message.content.filter((block) => block.type !== "thinking" || keep(block.raw)) }
    : message;

/**
 * For a message whose history has changed. Claude's thinking, by any route, is signed for that history, and OpenAI's is
 * large and not needed. Gemini, DeepSeek and Kimi refuse a history that lacks theirs.
 */
export const withoutBoundThinking = (message: Message): Message =>
  keepThinking(message, (raw) => isChatExtras(raw) && !holdsClaudeThinking(raw));

const holdsClaudeThinking = ({ chat }: ChatExtras): boolean =>
  [chat.reasoning_details, chat.thinking_blocks]
    .flat()
    .some(
      (one) =>
        isSigned(one) || (isRecord(one) && /^anthropic/.test(String(one.format ?? (one.signature && "anthropic")))),
    );

/** The history without a part that the provider refused. Each message keeps its place. */
export function withoutPart(messages: readonly Message[], { kind }: RefusedPart): Message[] {
  if (kind === "thinking") return messages.map((message) => keepThinking(message, () => false));
  if (kind === "tools") return messages.map(withoutBoundThinking);
  // Images before the last reply were accepted once, so they go only if there are no newer ones.
  const lastReply = messages.findLastIndex(({ role }) => role === "assistant");
  const newer = messages.slice(lastReply + 1);
  if (newer.some(hasImage)) return [...messages.slice(0, lastReply + 1), ...newer.map(withoutImages)];
  return messages.map((message) => withoutBoundThinking(withoutImages(message)));
}

export const hasImage = ({ content }: Message): boolean =>
  content.some((block) =>
    (block.type === "tool_result" ? block.content : [block]).some(({ type }) => type === "image"),
  );

function withoutImages(message: Message): Message {
  if (message.role === "assistant") return message;
  const replaced = (block: TextBlock | ImageBlock) =>
    block.type === "image" ? textBlock("[An image that the model's provider refused is left out.]") : block;
  const content = message.content.map((block) =>
    block.type === "tool_result" ? { ...block, content: block.content.map(replaced) } : replaced(block),
  );
  return { role: "user", content };
}

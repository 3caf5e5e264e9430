// The Chat Completions API, with the rules that strict servers enforce.
import { randomUUID } from "node:crypto";
import { type WireBlock, type WireMessage, wireText } from "../../interfaces/cli/demo/model-server.js";
import { allDiffer, type Dialect, firstBroken, hasLoneSurrogate } from "./dialect.js";
import { VENDORS } from "./dialect-vendors.js";
import { blocksOf, type Request } from "./script.js";

export interface ChatMessage extends WireMessage {
  [field: string]: unknown;
  tool_call_id?: string;
  tool_calls?: { id: string; function: { name: string; arguments: string }; extra_content?: unknown }[];
}
export type ChatBody = Request["body"] & {
  messages: ChatMessage[];
  max_completion_tokens?: number;
  tools?: { function: { name: string; parameters: object } }[];
  stream_options?: { include_usage?: boolean };
};

const FINISH: Record<string, string> = { max_tokens: "length", refusal: "content_filter", end_turn: "stop" };
export const chunk = (fields: object) => `data: ${JSON.stringify({ object: "chat.completion.chunk", ...fields })}\n\n`;
export const choice = (delta: object, finish_reason: string | null = null) =>
  chunk({ choices: [{ index: 0, delta, finish_reason }] });

export const chatDialect: Dialect = (body: ChatBody, raw, { vendor }) => {
  const { objection, thinking, callFields, usage: usageOf = (counts) => counts } = VENDORS[vendor] ?? {};
  return {
    system: wireText(body.messages.find(({ role }) => role === "system")?.content),
    tools: (body.tools ?? []).map((tool) => tool.function.name),
    messages: asMessages(body.messages),
    violation: requestViolation(body, raw) ?? historyViolation(body.messages),
    objection: objection?.(body),
    overflow: (tokens, window) =>
      `This model's maximum context length is ${window} tokens. However, you requested ${tokens} tokens.`,
    overloaded: chunk({ error: { code: 503, message: "Overloaded" } }),
    frames({ blocks, stop, explanation }, usage) {
      const calls = blocks.filter(({ type }) => type === "tool_use");
      const cached_tokens = usage.cache_read_input_tokens ?? 0;
      const counts = usage.input_tokens !== undefined && {
        prompt_tokens: usage.input_tokens + cached_tokens,
        completion_tokens: usage.output_tokens,
        prompt_tokens_details: { cached_tokens },
      };
      const ending = [
        choice({}, stop ? (FINISH[stop] ?? stop) : calls.length > 0 ? "tool_calls" : "stop"),
        ...(counts && body.stream_options?.include_usage ? [chunk({ choices: [], usage: usageOf(counts) })] : []),
        "data: [DONE]\n\n",
      ];
      const content = blocks.map(({ text }) => text ?? "").join("");
      const frames = [
        ...(thinking?.(body) ?? []).map((delta) => choice(delta)),
        choice({ role: "assistant", content, refusal: explanation }),
        ...calls.flatMap((call, index) => callFrames(call, index, index === 0 ? callFields : {})),
      ];
      return { frames: [...frames, ...ending], ending: ending.length };
    },
  };
};

function callFrames({ id = `call_${randomUUID().slice(-12)}`, name, input }: WireBlock, index: number, more): string[] {
  const json = typeof input === "string" ? input : JSON.stringify(input);
  return [
    choice({ tool_calls: [{ index, id, type: "function", function: { name, arguments: json.slice(0, 3) }, ...more }] }),
    choice({ tool_calls: [{ index, function: { arguments: json.slice(3) } }] }),
  ];
}

/** Joins tool messages to the user's, so that a script sees the same request on either route. */
export function asMessages(messages: WireMessage[]): WireMessage[] {
  const joined: { role: string; content: WireBlock[] }[] = [];
  for (const { role, content } of messages.filter((message) => message.role !== "system")) {
    const last = joined.at(-1);
    // It only keeps the order of roles, and is no step.
    if (content === "I have the results.") continue;
    if (last?.role === (role === "tool" ? "user" : role)) last.content.push(...blocksOf(content ?? []));
    else joined.push({ role: role === "tool" ? "user" : role, content: blocksOf(content ?? []) });
  }
  return joined;
}

function requestViolation(body: ChatBody, raw: string): string | undefined {
  const { model, max_completion_tokens, max_tokens = max_completion_tokens, tools, messages } = body;
  const names = (tools ?? []).map((tool) => tool.function.name);
  const ids = messages.flatMap(({ tool_calls = [] }: ChatMessage) => tool_calls.map(({ id }) => id));
  return firstBroken({
    "model is required": model,
    "max_tokens must be a positive integer": Number.isInteger(max_tokens) && max_tokens > 0,
    "tools must not be empty": tools?.length !== 0,
    "tool names must be legal and differ": allDiffer(names) && names.every((name) => /^[\w-]{1,64}$/.test(name)),
    "text must not hold a lone surrogate": !hasLoneSurrogate(raw),
    "call ids must be legal and differ": allDiffer(ids) && ids.every((id) => /^[\w-]+$/.test(id)),
    "the history must end with a user or tool message": /^(user|tool)$/.test(messages.at(-1)?.role ?? ""),
  });
}

function historyViolation(messages: ChatMessage[]): string | undefined {
  let open = new Set<string | undefined>();
  for (const [index, { role, content, tool_calls, tool_call_id }] of messages.entries()) {
    const broken = firstBroken({
      "a system message must come first": role !== "system" || index === 0,
      "content must not be empty": content?.length || tool_calls?.length,
      "each call needs one tool message, at once": role === "tool" ? open.delete(tool_call_id) : open.size === 0,
      "a tool message holds only text": role !== "tool" || blocksOf(content).every(({ type }) => type === "text"),
      "a call needs a legal name and a JSON object": (tool_calls ?? []).every(
        (call) =>
          /^[\w-]{1,64}$/.test(call.function.name) && JSON.parse(call.function.arguments)?.constructor === Object,
      ),
    });
    if (broken) return `messages.${index}: ${broken}`;
    if (tool_calls) open = new Set(tool_calls.map(({ id }) => id));
  }
  return open.size > 0 ? "a call has no tool message" : undefined;
}

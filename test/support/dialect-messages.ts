// The Messages API, with the rules that the real one enforces.

import { createHash } from "node:crypto";
import { isRecord } from "../../core/util/json.js";
import {
  frame,
  messageFrames,
  type WireBlock,
  type WireContent,
  wireText,
} from "../../interfaces/cli/demo/model-server.js";
import { allDiffer, type Dialect, firstBroken, hasLoneSurrogate } from "./dialect.js";
import { blocksOf, type Request } from "./script.js";

type Body = Request["body"] & {
  system?: WireContent;
  tools?: { name: string; input_schema: Record<string, unknown> }[];
};

export const messagesDialect: Dialect = (body: Body, raw, { thinking }) => {
  const signatures = thinking ? signaturesOf(body) : [];
  return {
    system: wireText(body.system),
    tools: (body.tools ?? []).map(({ name }) => name),
    messages: body.messages,
    violation: requestViolation(body, raw) ?? historyViolation(body, signatures),
    objection: schemaObjection(body),
    overflow: (tokens, window) => `prompt is too long: ${tokens} tokens > ${window} maximum`,
    overloaded: frame("error", { error: { type: "overloaded_error", message: "Overloaded" } }),
    frames({ blocks, stop, explanation }, usage) {
      const thought = { type: "thinking", thinking: stop === "pause_turn" ? PAUSED : "", signature: signatures.at(-1) };
      const frames = messageFrames(thinking ? [thought, ...blocks] : blocks, usage, stop);
      const delta = { stop_reason: stop, stop_details: { type: "refusal", category: "cyber", explanation } };
      if (explanation) frames.splice(-2, 1, frame("message_delta", { delta, usage }));
      return { frames, ending: 3 };
    },
  };
};

function schemaObjection({ tools = [] }: Body): string | undefined {
  const index = tools.findIndex(({ input_schema }) =>
    Object.keys(input_schema.properties ?? {}).some((key) => !/^[\w.-]{1,64}$/.test(key)),
  );
  const rule = "Property keys should match pattern '^[a-zA-Z0-9_.-]{1,64}$'";
  return index < 0 ? undefined : `tools.${index}.custom.input_schema.properties: ${rule}`;
}

/** Marks the one kind of reply that may end a history. */
const PAUSED = "Pausing.";

/** Entry N is the signature that binds a thinking block in message N to all that comes before it. */
function signaturesOf({ system, tools, messages }: Body): string[] {
  const hash = createHash("sha256");
  const unmarked = (block: object) => ({ ...block, cache_control: undefined });
  const sign = (value: unknown) => hash.update(JSON.stringify(value)).copy().digest("base64");
  const said = (content: WireContent) => blocksOf(content).filter(({ type }) => !type.endsWith("thinking"));
  return [
    sign([wireText(system), tools?.map(unmarked)]),
    ...messages.map(({ role, content }) => sign([role, said(content).map(unmarked)])),
  ];
}

function requestViolation(body: Body, raw: string): string | undefined {
  const { tools = [], messages, system = [] } = body;
  const blocks = messages.flatMap(({ content }) => blocksOf(content));
  const last = messages.findLast(({ role }) => role !== "system");
  return firstBroken({
    "model is required": body.model,
    "max_tokens must be a positive integer": Number.isInteger(body.max_tokens) && body.max_tokens > 0,
    "sampling parameters are not accepted": !("temperature" in body || "top_p" in body || "top_k" in body),
    "tool_choice must not force a tool": !/^(any|tool)$/.test(Object(body.tool_choice).type),
    "at most 4 blocks may have cache_control":
      [...tools, ...blocksOf(system), ...blocks].filter((block) => "cache_control" in block).length <= 4,
    "system text must not be blank": !blocksOf(system).some(isBlank),
    "tool names must be legal": tools.every(({ name }) => /^[\w-]{1,128}$/.test(name)),
    "tool names must differ": allDiffer(tools.map(({ name }) => name)),
    "a tool's schema must be a plain object": tools.every(
      ({ input_schema: schema }) => schema.type === "object" && !(schema.anyOf || schema.oneOf || schema.allOf),
    ),
    "schemas must hold only standard keywords": !/"nullable":(true|false)/.test(JSON.stringify(tools)),
    "text must not hold a lone surrogate": !hasLoneSurrogate(raw),
    "tool_use ids must differ": allDiffer(blocks.flatMap(({ id }) => id ?? [])),
    "the history must start with a user message": messages[0]?.role === "user",
    "the history must end with a user message":
      last?.role === "user" || blocksOf(last?.content ?? []).some((block) => block.thinking === PAUSED),
  });
}

const isBlank = ({ type, text, content }: WireBlock): boolean =>
  type === "text" ? !text?.trim() : Array.isArray(content) && content.some(isBlank);

function historyViolation({ messages }: Body, signatures: string[]): string | undefined {
  let open: unknown[] = [];
  for (const [index, { content }] of messages.entries()) {
    const blocks: (WireBlock & { tool_use_id?: string; is_error?: boolean })[] = blocksOf(content);
    const of = (wanted: string) => blocks.filter(({ type }) => type === wanted);
    const answered = of("tool_result").map((block) => block.tool_use_id);
    // Blank text is taken back only where the model wrote it, before thinking.
    const signed = blocks.findLastIndex(({ type }) => type.endsWith("thinking"));
    const broken = firstBroken({
      "content must not be empty": blocks.length > 0 && !blocks.slice(signed + 1).some(isBlank),
      "all content must be type `text` if `is_error` is true": of("tool_result").every(
        ({ is_error, content = [] }) => !is_error || blocksOf(content).every(({ type }) => type === "text"),
      ),
      "each tool_use needs one tool_result in the next message": `${answered.toSorted()}` === `${open.toSorted()}`,
      "tool results must come first": blocks.slice(0, answered.length).every(({ type }) => type === "tool_result"),
      "a tool_use needs a legal id and an object as input": of("tool_use").every(
        ({ id = "", input }) => /^[\w-]+$/.test(id) && isRecord(input),
      ),
      "a thinking block is bound to a different prefix":
        signatures.length === 0 || of("thinking").every(({ signature }) => signature === signatures[index]),
    });
    if (broken) return `messages.${index}: ${broken}`;
    open = of("tool_use").map(({ id }) => id);
  }
  return undefined;
}

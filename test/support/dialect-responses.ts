// The Responses API, with the rules that the real one enforces.
import { randomUUID } from "node:crypto";
import { frame, type WireBlock } from "../../interfaces/cli/demo/model-server.js";
import { allDiffer, type Dialect, firstBroken, hasLoneSurrogate } from "./dialect.js";
import { asMessages } from "./dialect-chat.js";

const INCOMPLETE = { max_tokens: "max_output_tokens", refusal: "content_filter" };
const newId = (kind: string) => `${kind}_${randomUUID().slice(-12)}`;
const isCall = ({ type }) => type === "function_call";

export const responsesDialect: Dialect = (body, raw, { thinking }) => {
  const { instructions = "", input, include = [] } = body;
  const tools = [...(body.tools ?? []), ...input.flatMap((item) => item.tools ?? [])];
  return {
    system: instructions,
    tools: tools.flatMap(({ name, tools }) => tools?.map((inner) => `${name}/${inner.name}`) ?? name),
    messages: asMessages(input.filter(({ type, tools }) => type !== "reasoning" && !tools).map(asMessage)),
    violation: requestViolation(body, raw) ?? historyViolation(body),
    overflow: () => "Your input exceeds the context window of this model. Please adjust your input and try again.",
    overloaded: frame("response.failed", {
      response: { error: { code: "server_is_overloaded", message: "Overloaded" } },
    }),
    frames({ blocks, stop, explanation }, usage) {
      const id = newId("rs");
      const encrypted_content = include.includes("reasoning.encrypted_content") ? `sealed ${id}` : undefined;
      const output = [
        ...(thinking ? [{ type: "reasoning", id, summary: [], encrypted_content }] : []),
        ...blocks.map((block, index) => itemOf(block, thinking && index === 0 ? id : newId("no"))),
        ...(explanation ? [message(newId("msg"), { type: "refusal", refusal: explanation })] : []),
      ];
      const cached_tokens = usage.cache_read_input_tokens ?? 0;
      const counts = usage.input_tokens !== undefined && {
        input_tokens: usage.input_tokens + cached_tokens,
        input_tokens_details: { cached_tokens },
        output_tokens: usage.output_tokens,
        output_tokens_details: { reasoning_tokens: 0 },
        total_tokens: usage.input_tokens + cached_tokens + usage.output_tokens,
      };
      const status = stop && !explanation ? "incomplete" : "completed";
      const incomplete_details = status === "incomplete" ? { reason: INCOMPLETE[stop] ?? stop } : null;
      const response = { id: newId("resp"), status, incomplete_details, output, usage: counts || null };
      const frames = [
        frame("response.created", { response: { id: response.id, status: "in_progress", output: [] } }),
        ...output.flatMap(itemFrames),
        frame(`response.${status}`, { response }),
      ];
      return { frames, ending: 2 };
    },
  };
};

const message = (id: string, part: object) => ({
  type: "message",
  id,
  role: "assistant",
  status: "completed",
  content: [part],
});

/** An item's id names the reasoning that it follows, so that a history can be checked with no state. */
function itemOf({ type, id = newId("call"), name, input, text }: WireBlock, after: string) {
  if (type !== "tool_use")
    return { ...message(`msg_${after}`, { type: "output_text", text, annotations: [] }), phase: "commentary" };
  const json = typeof input === "string" ? input : JSON.stringify(input);
  const [bare, namespace] = name.split("/").reverse();
  const called = { call_id: id, name: bare, namespace, arguments: json };
  return { type: "function_call", id: `fc_${after}`, status: "completed", ...called };
}

function itemFrames(item, output_index: number): string[] {
  const [kind, delta] = isCall(item)
    ? ["function_call_arguments", item.arguments]
    : ["output_text", item.content?.[0].text];
  return [
    frame("response.output_item.added", { output_index, item: { ...item, arguments: "", content: [] } }),
    ...(delta ? [frame(`response.${kind}.delta`, { output_index, item_id: item.id, delta })] : []),
    frame("response.output_item.done", { output_index, item }),
  ];
}

const asMessage = (item) =>
  item.type.endsWith("_output")
    ? { role: "tool", content: item.output }
    : { role: item.role === "developer" ? "system" : (item.role ?? "assistant"), content: item.content };

function requestViolation(body, raw: string): string | undefined {
  const { model, max_output_tokens = 16, tools = [], input } = body;
  const functions = tools.filter(({ type }) => type === "function");
  const names = functions.map(({ name }) => name);
  return firstBroken({
    "model is required": model,
    "max_output_tokens must be at least 16": Number.isInteger(max_output_tokens) && max_output_tokens >= 16,
    "unknown or unsupported parameter": !["messages", "max_tokens", "reasoning_effort", "temperature"].some(
      (key) => key in body,
    ),
    "prompt_cache_key is at most 64 characters": (body.prompt_cache_key ?? "").length <= 64,
    "tool names must be legal and differ": allDiffer(names) && names.every((name) => /^[\w-]{1,64}$/.test(name)),
    "a strict schema must require every field": functions.every(
      ({ strict, parameters }) => strict === false || parameters.additionalProperties === false,
    ),
    "text must not hold a lone surrogate": !hasLoneSurrogate(raw),
    "item ids must differ": allDiffer(input.flatMap(({ id }) => id ?? [])),
    "call ids must differ": allDiffer(input.filter(isCall).map(({ call_id }) => call_id)),
  });
}

function historyViolation({ input, store }): string | undefined {
  const open = new Set<string>();
  for (const [index, item] of input.entries()) {
    const { type, id, role, content, call_id } = item;
    const follows = /^(?:fc|msg)_(rs_\w+)$/.exec(id)?.[1];
    const isReasoning = type === "reasoning";
    const broken = firstBroken({
      "items are not persisted when `store` is false": !isReasoning || store !== false || item.encrypted_content,
      "the encrypted content could not be verified": !isReasoning || item.encrypted_content === `sealed ${id}`,
      "reasoning was provided without its required following item":
        !isReasoning || !id || input[index + 1]?.id?.endsWith(id),
      "an item was provided without its required reasoning item": !follows || input[index - 1]?.id === follows,
      "a part's type must fit its role":
        type === "additional_tools" ||
        !role ||
        content.every((part) => part.type.startsWith(role === "assistant" ? "output_" : "input_")),
      "a call needs a legal name and a call_id of at most 64 characters":
        !isCall(item) || (/^[\w-]{1,64}$/.test(item.name) && /^.{1,64}$/.test(call_id)),
      "no tool call found for function call output": type !== "function_call_output" || open.delete(call_id),
    });
    if (broken) return `input[${index}]: ${broken}`;
    if (isCall(item)) open.add(call_id);
  }
  return open.size > 0 ? "no tool output found for function call" : undefined;
}

// What the gateway lets through of a request that an engine wrote, and what that can cost. Pure.

import { blobId } from "../../../core/protocol/checkpoint.js";
import { isRecord } from "../../../core/util/json.js";
import { oneLine } from "../../../core/util/text.js";

export type Api = "messages" | "responses";
export type Body = Record<string, unknown>;

/** Any other field is dropped, since it could choose a dearer tier or a feature that is newer than this list. */
const KEPT: Record<Api, string[]> = {
  messages: "system messages tools tool_choice thinking output_config context_management stop_sequences".split(" "),
  responses: "instructions input tools tool_choice parallel_tool_calls reasoning text include prompt_cache_key".split(
    " ",
  ),
};
const SAMPLING = ["temperature", "top_p"];

/** These make the provider reach other servers, or read what it has stored for the account. */
const REFUSED = ["mcp_servers", "container", "previous_response_id", "conversation", "prompt", "background"];

/** The types of tool that the engine runs itself. The provider would run any other, outside the sandbox. */
const CLIENT_TOOL = /^(custom|function|namespace|local_shell|apply_patch|(bash|text_editor|memory)_\d+)$/;

const IMAGE_TOKENS = 5000;
/** What a provider adds to a prompt by itself, such as how to call tools. */
const ADDED_TOKENS = 1000;
const LEAST_THINKING = 1024;

const listOf = (value: unknown): Body[] => [value].flat().filter(isRecord);

/** All the blocks of a request's history, however deep. A call's input is the model's own data, and is no block. */
function blocksIn({ system, messages, input }: Body): Body[] {
  const within = (block: Body): Body[] => [
    block,
    ...[block.source, block.content, block.output, block.tool_changes].flatMap(listOf).flatMap(within),
  ];
  return [system, messages, input].flatMap(listOf).flatMap(within);
}

/** Every tool on offer, those in a namespace and those that the history adds too. */
export function toolsIn(body: Body): Body[] {
  const within = (tool: Body): Body[] => [tool, ...listOf(tool.tools).flatMap(within)];
  const added = blocksIn(body).flatMap(({ tools, tool }) => [tools, Object(tool).definition]);
  return [body.tools, ...added].flatMap(listOf).flatMap(within);
}

/** Each program has its own way to say that a tool, or a namespace of them, is from the server `cordon`. */
export const CORDON_TOOL = /^(?:mcp_+)?cordon(?:_+|$)/;

/** A newer version of a program may have a tool that its preset does not switch off. The model is not offered it. */
export function withCordonToolsOnly(body: Body): Body {
  const cut = (holder: Body): Body =>
    holder.tools
      ? { ...holder, tools: listOf(holder.tools).filter(({ name }) => CORDON_TOOL.test(String(name))) }
      : holder;
  return { ...cut(body), ...(Array.isArray(body.input) && { input: listOf(body.input).map(cut) }) };
}

/** What a program's own tools print has not passed through Cordon's pipeline. The model's own words must stay as they were. */
export function withMaskedResults(body: Body, mask: (text: string) => string): Body {
  const copy = structuredClone(body);
  const results = blocksIn(copy).filter(({ type }) => /^tool_result$|_call_output$/.test(String(type)));
  for (const block of results.flatMap((result) => [result, result.content, result.output].flatMap(listOf)))
    for (const field of ["content", "output", "text"])
      if (typeof block[field] === "string") block[field] = mask(block[field]);
  return copy;
}

/** Whether a block has the provider fetch an address, or a file or an item that it has stored. */
function refersOutside({ type, source, image_url, file_url, file_id, id, role }: Body): boolean {
  if (file_url || file_id || type === "item_reference" || (id && !type && !role)) return true;
  if (image_url && !String(image_url).startsWith("data:")) return true;
  return isRecord(source) && !["base64", "text", "content"].includes(String(source.type));
}

/** The pages of a PDF can count as far more tokens than it has bytes. */
const isFile = ({ type, source }: Body): boolean =>
  type === "input_file" || (type === "document" && Object(source).type === "base64");

export function whyRefuse(body: Body, model: string): string | undefined {
  if (body.model !== model)
    return `It asked for the model ${oneLine(String(body.model), 80)}, and may use only ${model}.`;
  const field = REFUSED.find((name) => body[name]);
  if (field) return `It sent \`${field}\`, which would reach past the task's grant.`;
  const isClients = ({ type = "custom", execution }: Body) =>
    CLIENT_TOOL.test(String(type)) || (type === "tool_search" && execution === "client");
  const tool = toolsIn(body).find((one) => !isClients(one));
  if (tool) return `It offered ${oneLine(String(tool.type), 80)}, a tool that would run outside the sandbox.`;
  const edit = listOf(Object(body.context_management).edits).find(({ type }) => !String(type).startsWith("clear_"));
  if (edit) return `It asked for ${oneLine(String(edit.type), 80)}, whose cost cannot be reserved.`;
  const blocks = blocksIn(body);
  if (blocks.some(refersOutside))
    return "It named an address or a stored file, which the provider would fetch outside the sandbox.";
  return blocks.some(isFile)
    ? "It sent a PDF, whose cost cannot be reserved. Cordon's Read gives its text."
    : undefined;
}

/** For `JSON.parse`. A cache that lasts an hour costs more than the price list says. */
export const withoutLongCache = (key: string, value: unknown): unknown =>
  key === "cache_control" && isRecord(value) && typeof value.ttl === "string" ? { ...value, ttl: undefined } : value;

/** The request as it goes to the provider, which may write no more than was reserved. */
export function forwarded(api: Api, body: Body, reserved: number): Body {
  const kept = Object.fromEntries(Object.entries(body).filter(([name]) => [...KEPT[api], ...SAMPLING].includes(name)));
  const asked = Number(body.max_tokens ?? body.max_output_tokens);
  const most = asked >= 1 ? Math.min(Math.floor(asked), reserved) : reserved;
  const common = { ...kept, model: body.model, stream: true };
  if (api === "responses") return { ...common, store: false, max_output_tokens: Math.max(16, most) };
  const { thinking } = body;
  const thinksTooLong = isRecord(thinking) && Number(thinking.budget_tokens) >= most;
  const budget_tokens = Math.max(LEAST_THINKING, most >> 1);
  return { ...common, max_tokens: most, ...(thinksTooLong && { thinking: { ...thinking, budget_tokens } }) };
}

/** A block as the provider counts it. An image has a fixed most, and a cache mark moves from one request to the next. */
function counted(block: unknown, onImage: (image: Body) => unknown): unknown {
  if (Array.isArray(block)) return block.map((one) => counted(one, onImage));
  if (!isRecord(block)) return block;
  const { cache_control, content, output, ...rest } = block;
  if (block.type === "image" || block.type === "input_image") return onImage(rest);
  return { ...rest, content: counted(content, onImage), output: counted(output, onImage) };
}

/** A request's messages, tools and other fields. */
export const partsOf = (api: Api, body: Body): Part[] =>
  KEPT[api]
    .flatMap((name) => body[name] ?? [])
    .map((part) => {
      const images: string[] = [];
      const text = JSON.stringify(counted(part, (image) => images.push(blobId(Buffer.from(JSON.stringify(image))))));
      return { text: text + images.join(), tokens: Buffer.byteLength(text) + images.length * IMAGE_TOKENS };
    });

/** `tokens` is the most that it can have: a token is at least a byte. */
export interface Part {
  text: string;
  tokens: number;
}

/** An earlier request, with the size that the provider counted. */
export interface Measured {
  parts: Part[];
  tokens: number;
}

/** With one of these, a provider leaves other parts of a request out of its count. It may count them in the next. */
const SKIPS_PARTS = /"defer_loading":true|"type":"(clear_tool_uses|compaction)/;

/** A request mostly repeats the last, so only its new parts need the bound that holds for any text. */
export function inputTokens(parts: Part[], measured?: Measured): { likely: number; most: number } {
  const last = measured?.parts.some(({ text }) => SKIPS_PARTS.test(text)) ? undefined : measured;
  const known = new Set(last?.parts.map(({ text }) => text));
  const sum = (some: Part[]) => some.reduce((total, { tokens }) => total + tokens, 0);
  const [all, added] = [sum(parts), sum(parts.filter(({ text }) => !known.delete(text)))];
  const before = last?.tokens ?? 0;
  return {
    likely: Math.ceil(Math.min(all / 4, before + added / 4)),
    most: Math.min(all, before + added) + ADDED_TOKENS,
  };
}

// A Messages API on loopback whose replies come from a function, so that the demo needs no key and no network.
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { messageOf } from "../../../core/util/errors.js";
import { estimateTokens } from "../../../core/util/text.js";

/** Content as it is on the wire, with the fields that scripts read and write. */
export interface WireBlock {
  type: string;
  text?: string;
  id?: string;
  name?: string;
  /** A string is streamed as it is, in place of JSON. */
  input?: unknown;
  thinking?: string;
  signature?: string;
  content?: WireContent;
}
export type WireContent = string | WireBlock[];
export interface WireMessage {
  role: string;
  content: WireContent;
}

export interface ScriptedRequest {
  task: string;
  purpose: string;
  /** The first user message, which holds the task's prompt. */
  prompt: string;
  /** The last user message, tool results included. */
  last: string;
  /** How many replies the history holds. */
  step: number;
}

export interface Server {
  url: string;
  close(): void;
}

export const wireText = (content: WireContent | null = ""): string =>
  typeof content === "string"
    ? content
    : (content ?? []).map((block) => block.text ?? wireText(block.content)).join("\n");

export function scriptedRequest({ headers }: IncomingMessage, messages: WireMessage[]): ScriptedRequest {
  const users = messages.filter(({ role }) => role === "user");
  return {
    task: String(headers["x-cordon-task"]),
    purpose: String(headers["x-cordon-purpose"] ?? "step"),
    prompt: wireText(users[0]?.content),
    last: wireText(users.at(-1)?.content),
    step: messages.filter(({ role }) => role === "assistant").length,
  };
}

export const startModelServer = (reply: (request: ScriptedRequest) => WireBlock[] | Promise<WireBlock[]>) =>
  listen(async (incoming, body, response) => {
    if (incoming.url !== "/v1/messages") return sendError(response, 404, "not_found_error", "No such route.");
    const content = await reply(scriptedRequest(incoming, JSON.parse(body).messages));
    const usage = { input_tokens: estimateTokens(body), output_tokens: estimateTokens(JSON.stringify(content)) };
    response.writeHead(200, EVENT_STREAM).end(messageFrames(content, usage).join(""));
  });

export async function listen(
  handle: (incoming: IncomingMessage, body: string, response: ServerResponse) => Promise<void>,
): Promise<Server> {
  const server = createServer({ keepAliveTimeout: 60_000 }, async (incoming, response) => {
    try {
      await handle(incoming, await text(incoming), response);
    } catch (error) {
      if (response.headersSent) response.destroy();
      else sendError(response, 400, "invalid_request_error", messageOf(error));
    }
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    close: () => server.close().closeAllConnections(),
  };
}

export function sendError(response: ServerResponse, status: number, type: string, message: string, headers = {}): void {
  response.writeHead(status, { "content-type": "application/json", ...headers });
  response.end(JSON.stringify({ type: "error", error: { type, message } }));
}

export const EVENT_STREAM = { "content-type": "text/event-stream" };

export const frame = (type: string, fields: object = {}): string =>
  `event: ${type}\ndata: ${JSON.stringify({ type, ...fields })}\n\n`;

/** The server-sent events of one reply. */
export function messageFrames(content: WireBlock[], usage: Record<string, number>, stop?: string): string[] {
  const message = { id: `msg_${randomUUID()}`, type: "message", role: "assistant", content: [] };
  const stop_reason = stop ?? (content.some(({ type }) => type === "tool_use") ? "tool_use" : "end_turn");
  return [
    frame("message_start", { message: { ...message, usage: { ...usage, output_tokens: 1 } } }),
    ...content.flatMap((block, index) => {
      const [content_block, ...deltas] = piecesOf(block);
      return [
        frame("content_block_start", { index, content_block }),
        ...deltas.map((delta) => frame("content_block_delta", { index, delta })),
        frame("content_block_stop", { index }),
      ];
    }),
    frame("message_delta", { delta: { stop_reason }, usage: { output_tokens: usage.output_tokens } }),
    frame("message_stop"),
  ];
}

/** A block's opening, then its deltas. */
function piecesOf(block: WireBlock): object[] {
  const { type, text, thinking, signature, input } = block;
  if (type === "text")
    return [
      { type, text: "" },
      { type: "text_delta", text },
    ];
  if (type === "thinking")
    return [
      { type, thinking: "" },
      { type: "thinking_delta", thinking },
      { type: "signature_delta", signature },
    ];
  if (type !== "tool_use") return [block];
  const partial_json = typeof input === "string" ? input : JSON.stringify(input);
  return [
    { id: `toolu_${randomUUID()}`, ...block, input: {} },
    { type: "input_json_delta", partial_json },
  ];
}

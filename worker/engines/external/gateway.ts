// The server that an engine reaches from its sandbox. It speaks the Messages and Responses APIs, and holds no key: it
// only hands each request on to the task. It listens nowhere, and a backend gives it connections.

import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { Duplex } from "node:stream";
import { text } from "node:stream/consumers";
import { MessageStream } from "@anthropic-ai/sdk/lib/MessageStream";
import { isRecord, nestsDeeperThan } from "../../../core/util/json.js";
import { estimateTokens } from "../../../core/util/text.js";
import { limitConnections } from "../../../sandbox/network/proxy.js";
import { type Api, type Body, withoutLongCache } from "./wire.js";

/** A reply is passed on only once it is whole and charged. Until then, these keep the engine from giving up. */
const PING_MS = 10_000;
const MOST_DEPTH = 200;
const PASSED_ON = ["anthropic-beta", "x-openai-internal-codex-responses-lite"];

export interface GatewayOptions {
  token: string;
  onRequest(request: ModelAsked): void;
  /** A connection that carries MCP from here on. */
  onTools(connection: Duplex): void;
  /** `unfinished` is the size of all bodies that are still arriving. */
  onBytes(count: number, unfinished: number): void;
}

export class ModelAsked {
  readonly kind = "model";
  readonly headers: Record<string, string> = {};

  constructor(
    readonly api: Api,
    readonly body: Body,
    private readonly response: ServerResponse,
  ) {
    for (const name of PASSED_ON) if (response.req.headers[name]) this.headers[name] = `${response.req.headers[name]}`;
    if (!body.stream) return;
    const pings = setInterval(() => this.#stream(['{"type":"ping"}']), PING_MS).unref();
    response.once("close", () => clearInterval(pings));
  }

  /** The engine has hung up. */
  get gone(): boolean {
    return this.response.destroyed || this.response.req.socket.destroyed;
  }

  /** `events` is the provider's stream. */
  async answer(events: string[]): Promise<void> {
    if (this.body.stream) return void this.#stream(events).end();
    const whole =
      this.api === "messages"
        ? await MessageStream.fromReadableStream(new Blob([events.join("\n")]).stream()).finalMessage()
        : JSON.parse(events.at(-1) ?? "{}").response;
    sendJson(this.response, 200, whole);
  }

  refuse(message: string, code?: string): void {
    const error = { type: "invalid_request_error", code, message };
    if (!this.response.headersSent) sendJson(this.response, 400, { type: "error", error });
    else if (this.api === "messages") this.#stream([JSON.stringify({ type: "error", error })]).end();
    else this.#stream([JSON.stringify({ type: "response.failed", response: { error } })]).end();
  }

  #stream(events: string[]): ServerResponse {
    const { response } = this;
    if (!response.headersSent) response.writeHead(200, { "content-type": "text/event-stream" });
    if (!response.writableEnded) response.write(events.map(frameOf).join(""));
    return response;
  }
}

const frameOf = (json: string): string => `event: ${JSON.parse(json).type}\ndata: ${json}\n\n`;

function sendJson(response: ServerResponse, status: number, value: unknown): void {
  response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(value));
}

export function createGateway({ token, onRequest, onTools, onBytes }: GatewayOptions): (connection: Duplex) => void {
  const hasToken = ({ headers }: IncomingMessage) =>
    headers["x-api-key"] === token || headers.authorization === `Bearer ${token}`;

  let unfinished = 0;

  async function* metered(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
    let size = 0;
    try {
      for await (const chunk of chunks) {
        size += chunk.length;
        unfinished += chunk.length;
        onBytes(chunk.length, unfinished);
        yield chunk;
      }
    } finally {
      unfinished -= size;
    }
  }

  async function handle(incoming: IncomingMessage, response: ServerResponse): Promise<void> {
    const fail = (status: number, type: string, message: string) =>
      sendJson(response, status, { type: "error", error: { type, message } });
    const [, api, counts] = /^\/v1\/(messages|responses)(\/count_tokens)?(\?|$)/.exec(incoming.url ?? "") ?? [];
    if (!hasToken(incoming)) return fail(401, "authentication_error", "This is not the task's token.");
    if (incoming.method !== "POST" || !(api === "messages" || api === "responses"))
      return fail(404, "not_found_error", "Cordon's gateway serves only POST /v1/messages and /v1/responses.");
    const json = await text(metered(incoming));
    if (counts) return sendJson(response, 200, { input_tokens: estimateTokens(json) });
    const body = parse(json);
    if (body) onRequest(new ModelAsked(api, body, response));
    else fail(400, "invalid_request_error", `The body must be a JSON object, at most ${MOST_DEPTH} levels deep.`);
  }

  const server = createServer({ keepAliveTimeout: 0, requestTimeout: 0 }, (incoming, response) =>
    handle(incoming, response).catch(() => response.destroy()),
  );
  server.on("upgrade", (incoming, connection: Duplex, head) => {
    if (!hasToken(incoming)) return void connection.destroy();
    connection.unshift(head);
    onTools(connection.pause().on("data", (chunk: Buffer) => onBytes(chunk.length, unfinished)));
  });
  return limitConnections(
    (connection) => server.emit("connection", connection),
    (connection) => connection.destroy(),
  );
}

function parse(json: string): Body | undefined {
  try {
    const body: unknown = JSON.parse(json, withoutLongCache);
    return isRecord(body) && !nestsDeeperThan(body, MOST_DEPTH) ? body : undefined;
  } catch {
    return undefined;
  }
}

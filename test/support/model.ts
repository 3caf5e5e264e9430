// A scripted model on loopback that refuses what the real APIs refuse, so every scenario also checks its requests.
import { EventEmitter } from "node:events";
import type { IncomingMessage, ServerResponse } from "node:http";
import { estimateTokens } from "../../core/util/text.js";
import { EVENT_STREAM, listen, scriptedRequest, sendError } from "../../interfaces/cli/demo/model-server.js";
import type { Dialect, Exchange } from "./dialect.js";
import { chatDialect } from "./dialect-chat.js";
import { messagesDialect } from "./dialect-messages.js";
import { blocksOf, type Entry, play, type Reply, type Request, type Scripts } from "./script.js";

export * from "./script.js";

export const KEY = "made-up-key-for-tests";
/** The one model that the OpenAI-compatible route lists. It answers to any name. */
export const CHAT_MODEL = "local-model";

export interface ModelOptions {
  window?: number;
  maxOutput?: number;
  /** What each reply is said to have cost. */
  outputTokens?: number;
  /** Whether replies start with a signed thinking block. */
  thinking?: boolean;
  /** The key that the Messages route wants. The OpenAI-compatible route takes this one or none. */
  key?: string;
  /** The answers to requests that are not steps. */
  compact?: Entry;
  hook?: Entry;
}

export type ScriptedModel = Awaited<ReturnType<typeof startModel>>;

const DIALECTS: Record<string, Dialect> = { "/v1/messages": messagesDialect, "/v1/chat/completions": chatDialect };

export async function startModel(scripts: Scripts, options: ModelOptions = {}) {
  const { window = 1_000_000, maxOutput = 32_000, outputTokens = 50, thinking = true, key = KEY } = options;
  const { compact = "Summary: the work so far went well.", hook = '{"ok": true}' } = options;
  const requests: Request[] = [];
  const violations: string[] = [];
  const counts = new Map<string, number>();
  const arrivals = new EventEmitter().setMaxListeners(0);

  async function handle(incoming: IncomingMessage, raw: string, response: ServerResponse): Promise<void> {
    const { url = "", headers } = incoming;
    const json = (value: object) =>
      void response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify(value));
    const keyless = !headers.authorization && (url === "/v1/models" || url === "/v1/chat/completions");
    if (!keyless && headers.authorization !== `Bearer ${key}`)
      return sendError(response, 401, "authentication_error", "invalid key");
    if (url === "/v1/models") return json({ object: "list", data: [{ id: CHAT_MODEL, max_model_len: window }] });
    if (url.startsWith("/v1/models/")) return json({ type: "model", max_input_tokens: window, max_tokens: maxOutput });
    const dialect = DIALECTS[url];
    if (!dialect) return sendError(response, 404, "not_found_error", `no route ${url}`);

    const body: Request["body"] = JSON.parse(raw);
    const exchange = dialect(body, raw, { thinking });
    if (exchange.violation) throw new Error(exchange.violation);
    const tokens = estimateTokens(raw);
    if (tokens > window) return sendError(response, 400, "invalid_request_error", exchange.overflow(tokens, window));

    const basics = scriptedRequest(incoming, exchange.messages);
    const script = /@@([\w-]+)/.exec(basics.prompt)?.[1] ?? "";
    const seen = counts.get(`${basics.purpose} ${script}`) ?? 0;
    counts.set(`${basics.purpose} ${script}`, seen + 1);
    const aborted = new Promise<void>((resolve) => response.on("close", () => response.writableEnded || resolve()));
    const { system, tools } = exchange;
    const request = { ...basics, script, seen, system, tools, body, raw, headers, at: Date.now(), aborted };
    requests.push(request);
    arrivals.emit("request", request);

    const entries =
      { compact: [compact], hook: [hook], review: scripts["@review"] ?? ["No verdict."] }[request.purpose] ??
      scripts[script];
    if (!entries) throw new Error(`no script is named "${script}"`);
    const usage = { input_tokens: tokens, output_tokens: Math.min(outputTokens, body.max_tokens) };
    send(response, exchange, await play(entries, request.step, request), usage);
  }

  const server = await listen((...args) =>
    handle(...args).catch((error) => {
      violations.push(error.message);
      throw error;
    }),
  );

  /** The first request that matches, whether it has come or is still to come. */
  const until = (matches: (request: Request) => unknown) =>
    new Promise<Request>((resolve) => {
      const check = (request: Request) => matches(request) && resolve(request);
      requests.forEach(check);
      arrivals.on("request", check);
    });

  return {
    ...server,
    /** The `baseUrl` of the OpenAI-compatible route. */
    chatUrl: `${server.url}/v1`,
    requests,
    /** Requests that a real API would refuse, and errors that scripts threw. */
    violations,
    steps: (script: string) => requests.filter((one) => one.script === script && one.purpose === "step"),
    until,
    /** The request for a script's step, counted from 0. */
    reached: (script: string, step = 0) =>
      until((one) => one.script === script && one.purpose === "step" && one.step >= step),
  };
}

function send(response: ServerResponse, exchange: Exchange, reply: Reply, usage: Record<string, number>): void {
  if (typeof reply === "object" && "status" in reply) {
    sendError(response, reply.status, reply.error, reply.message, reply.headers);
    return;
  }
  const streamed = typeof reply === "object" && "blocks" in reply ? reply : { blocks: blocksOf(reply) };
  const { frames, ending } = exchange.frames(streamed, streamed.usage === null ? {} : { ...usage, ...streamed.usage });
  const text = (streamed.fault ? frames.slice(0, -ending) : frames).join("");
  response.writeHead(200, EVENT_STREAM);
  if (streamed.fault === "silent") response.write(text);
  else if (streamed.fault === "broken") response.write(text, () => response.socket?.end());
  else response.end(streamed.fault === "overloaded" ? text + exchange.overloaded : text);
}

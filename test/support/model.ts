// A scripted model on loopback that refuses what the real APIs refuse, so every scenario also checks its requests.
import { EventEmitter } from "node:events";
import type { IncomingMessage, ServerResponse } from "node:http";
import { estimateTokens } from "../../core/util/text.js";
import { listen, scriptedRequest } from "../../interfaces/cli/demo/model-server.js";
import type { Exchange, Vendor } from "./dialect.js";
import { type Route, routeOf } from "./routes.js";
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
  vendor?: Vendor;
  /** The key that every route wants, and AWS's secret key. The Chat Completions route also takes none. */
  key?: string;
  /** The answers to requests that are not steps. */
  compact?: Entry;
  hook?: Entry;
  memory?: Entry;
  /** The steps of a prompt that names no script. */
  unscripted?: Entry[];
}

export type ScriptedModel = Awaited<ReturnType<typeof startModel>>;

export async function startModel(scripts: Scripts, options: ModelOptions = {}) {
  const { window = 1_000_000, maxOutput = 32_000, outputTokens = 50, thinking = true, key = KEY, vendor } = options;
  const { compact = "Summary: the work so far went well.", hook = '{"ok": true}', memory = "none" } = options;
  const requests: Request[] = [];
  const violations: string[] = [];
  const objections: string[] = [];
  const counts = new Map<string, number>();
  const arrivals = new EventEmitter().setMaxListeners(0);

  async function handle(incoming: IncomingMessage, raw: string, response: ServerResponse): Promise<void> {
    const { url = "", headers } = incoming;
    const json = (value: object) =>
      void response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify(value));
    const route = routeOf(url, vendor);
    const refuse = (status: number, error: string, message: string) =>
      route.refuse(response, { status, error, message, headers: {} });
    if (!route.admits(incoming, raw, key)) return refuse(route.unauthorized, "authentication_error", "invalid key");
    if (url === "/v1/models") return json({ object: "list", data: [{ id: CHAT_MODEL, max_model_len: window }] });
    if (url.startsWith("/v1/models/")) return json({ type: "model", max_input_tokens: window, max_tokens: maxOutput });
    if (!route.dialect) return refuse(404, "not_found_error", `no route ${url}`);

    const body: Request["body"] = route.read(JSON.parse(raw), incoming);
    const exchange = route.dialect(body, raw, { thinking, vendor });
    if (exchange.violation) throw new Error(exchange.violation);
    if (exchange.objection) {
      objections.push(exchange.objection);
      return refuse(400, "invalid_request_error", exchange.objection);
    }
    const tokens = estimateTokens(raw);
    if (tokens > window) return refuse(400, "invalid_request_error", exchange.overflow(tokens, window));

    const basics = scriptedRequest(incoming, exchange.messages);
    const script = /@@([\w-]+)/.exec(basics.prompt)?.[1] ?? "";
    const seen = counts.get(`${basics.purpose} ${script}`) ?? 0;
    counts.set(`${basics.purpose} ${script}`, seen + 1);
    const aborted = new Promise<void>((resolve) => response.on("close", () => response.writableEnded || resolve()));
    const { system, tools } = exchange;
    const request = { ...basics, url, script, seen, system, tools, body, raw, headers, at: Date.now(), aborted };
    requests.push(request);
    arrivals.emit("request", request);

    const entries =
      { compact: [compact], hook: [hook], memory: [memory], review: scripts["@review"] ?? ["No verdict."] }[
        request.purpose
      ] ??
      scripts[script] ??
      (script ? undefined : options.unscripted);
    if (!entries) throw new Error(`no script is named "${script}"`);
    const usage = { input_tokens: tokens, output_tokens: Math.min(outputTokens, body.max_tokens ?? outputTokens) };
    await send(response, route, exchange, await play(entries, request.step, request), usage);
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
    /** Refusals that a client cannot foresee, and must recover from. */
    objections,
    steps: (script: string) => requests.filter((one) => one.script === script && one.purpose === "step"),
    until,
    /** The request for a script's step, counted from 0. */
    reached: (script: string, step = 0) =>
      until((one) => one.script === script && one.purpose === "step" && one.step >= step),
  };
}

async function send(
  response: ServerResponse,
  route: Route,
  exchange: Exchange,
  reply: Reply,
  usage: Record<string, number>,
): Promise<void> {
  if (typeof reply === "object" && "status" in reply) {
    route.refuse(response, reply);
    return;
  }
  const streamed = typeof reply === "object" && "blocks" in reply ? reply : { blocks: blocksOf(reply) };
  const { frames, ending } = exchange.frames(streamed, streamed.usage === null ? {} : { ...usage, ...streamed.usage });
  const whole = streamed.fault ? frames.slice(0, -ending) : [...frames];
  response.writeHead(200, { "content-type": route.streamType });
  if (streamed.until) {
    response.write(route.encode(whole.splice(0, frames.length - ending)));
    await streamed.until;
  }
  const bytes = route.encode(streamed.fault === "overloaded" ? [...whole, exchange.overloaded] : whole);
  if (streamed.fault === "silent") response.write(bytes);
  else if (streamed.fault === "broken") response.write(bytes, () => response.socket?.end());
  else response.end(bytes);
}

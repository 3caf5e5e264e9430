// The dashboard's web server. It reads archives, and hands whatever changes a run to its caller.
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingMessage, type Server } from "node:http";
import type { AddressInfo } from "node:net";
import { LRUCache } from "lru-cache";
import { codeOf, messageOf, UsageError } from "../../core/util/errors.js";
import { oneLine } from "../../core/util/text.js";
import { findRun } from "../../orchestrator/run/archive/runs.js";
import type { Site } from "../../orchestrator/run/site.js";
import type { Listing } from "./data.js";
import { admit, Refusal } from "./guard.js";
import { jsonOf, pageOf } from "./html.js";
import { Order } from "./order.js";
import { Reader } from "./reader.js";
import { RunResources } from "./resources.js";
import type { Words } from "./story.js";

export interface DashboardOptions {
  site: Site;
  /** Default: any that is free. */
  port?: number;
  words: Words;
  list(): Promise<Listing[]>;
  carryOut(run: string, order: Order): Promise<void>;
}

export interface Dashboard {
  /** With the token. */
  url: string;
  close(): void;
}

const BODY_BYTES = 4 * 1024 * 1024;
const OPEN_RUNS = 8;
const ROUTE = /^\/api\/runs\/([a-z][a-z0-9]{7})\/(.+)$/;

export async function serveDashboard({ site, port = 0, words, list, carryOut }: DashboardOptions): Promise<Dashboard> {
  const token = randomBytes(24).toString("base64url");
  const { html, policy } = pageOf();
  const readers = new LRUCache<string, Reader>({
    max: OPEN_RUNS,
    fetchMethod: async (run) => new Reader(await findRun(site, run), words),
  });

  async function read(run: string, path: string, since: number): Promise<unknown> {
    const resources = new RunResources(site, (await readers.forceFetch(run)).advance());
    return resources.get(path, since).finally(() => resources.close());
  }

  async function api(request: IncomingMessage, { pathname, searchParams }: URL): Promise<unknown> {
    const [, run, path] = ROUTE.exec(pathname) ?? [];
    if (request.method === "GET" && pathname === "/api/runs") {
      return (await list()).map((listing) => ({ ...listing, prompt: oneLine(listing.prompt, 300) }));
    }
    if (request.method === "GET" && run && path) return read(run, path, Number(searchParams.get("since")) || 0);
    if (request.method !== "POST" || !run || path !== "orders") throw new Refusal(404, "There is nothing here.");
    await carryOut(run, await orderIn(request));
    return {};
  }

  async function answer(request: IncomingMessage): Promise<[status: number, type: string, body: string]> {
    try {
      const url = admit(request, token);
      if (url.pathname === "/") return [200, "text/html", html];
      return [200, "application/json", jsonOf(await api(request, url))];
    } catch (error) {
      const status = error instanceof Refusal ? error.status : error instanceof UsageError ? 400 : 500;
      return [status, "text/plain", messageOf(error)];
    }
  }

  const server = createServer(async (request, response) => {
    const [status, type, body] = await answer(request);
    response.writeHead(status, {
      "content-type": `${type}; charset=utf-8`,
      "content-security-policy": `${policy}; frame-ancestors 'none'`,
      "cache-control": "no-store",
      "referrer-policy": "no-referrer",
      "x-content-type-options": "nosniff",
      "cross-origin-opener-policy": "same-origin",
      "cross-origin-resource-policy": "same-origin",
    });
    response.end(body);
  });
  return {
    url: `http://127.0.0.1:${await listen(server, port)}/?token=${token}`,
    close: () => server.close().closeAllConnections(),
  };
}

async function listen(server: Server, port: number): Promise<number> {
  try {
    await once(server.listen(port, "127.0.0.1"), "listening");
    return (server.address() as AddressInfo).port;
  } catch (error) {
    const cause = { EADDRINUSE: "is in use", EACCES: "needs more rights" }[codeOf(error) ?? ""];
    throw cause ? new UsageError(`Port ${port} ${cause}. Give another with --port, or leave it out.`) : error;
  }
}

async function orderIn(request: IncomingMessage): Promise<Order> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of request as AsyncIterable<Buffer>) {
    bytes += chunk.length;
    if (bytes <= BODY_BYTES) chunks.push(chunk);
  }
  if (bytes > BODY_BYTES) throw new Refusal(413, "That is more than 4 MB. Put it in a file, and name the file.");
  try {
    return Order.parse(JSON.parse(Buffer.concat(chunks).toString()));
  } catch {
    throw new Refusal(400, "The dashboard does not know that order.");
  }
}

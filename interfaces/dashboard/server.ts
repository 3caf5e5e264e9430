// The dashboard's web server. It reads archives, and changes runs only through the library.

import { createHash, randomBytes, timingSafeEqual } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingMessage, type Server } from "node:http";
import type { AddressInfo } from "node:net";
import { LRUCache } from "lru-cache";
import type * as z from "zod";
import { isCodeRoot } from "../../core/protocol/run.js";
import { codeOf, messageOf, UsageError } from "../../core/util/errors.js";
import { oneLine } from "../../core/util/text.js";
import { findRun } from "../../orchestrator/run/archive/runs.js";
import type { ProcessContext } from "../../orchestrator/run/context.js";
import { GROUPINGS } from "../../orchestrator/run/stats.js";
import { type HostOptions, listRuns, readStats } from "../api/index.js";
import { NewRun, RunAction } from "./action.js";
import type { Listing } from "./data.js";
import { renderPage, safeJson } from "./html.js";
import { perform, start } from "./perform.js";
import { RunReader } from "./reader.js";
import { RunResources } from "./resources.js";

interface DashboardOptions {
  context: ProcessContext;
  /** Default: any that is free. */
  port?: number;
  /** List and add up the runs of every repository. */
  all?: boolean;
  /** For the runs that the page starts or resumes. */
  hosting: HostOptions;
}

interface Dashboard {
  /** With the token. */
  url: string;
  close(): void;
}

const BODY_BYTES = 4 * 1024 * 1024;
const OPEN_RUNS = 8;
const ROUTE = /^\/api\/runs\/([a-z][a-z0-9]{7})\/(.+)$/;

export async function serveDashboard({ context, port = 0, all, hosting }: DashboardOptions): Promise<Dashboard> {
  const token = randomBytes(24).toString("base64url");
  const { html, policy } = renderPage();
  const readers = new LRUCache<string, RunReader>({
    max: OPEN_RUNS,
    fetchMethod: async (run) => new RunReader(await findRun(context, run)),
  });

  async function read(run: string, path: string, since: number): Promise<unknown> {
    const resources = new RunResources(context, (await readers.forceFetch(run)).advance());
    return resources.get(path, since).finally(() => resources.close());
  }

  async function api(request: IncomingMessage, { pathname, searchParams }: URL): Promise<unknown> {
    const [, run, path] = ROUTE.exec(pathname) ?? [];
    const route = `${request.method} ${pathname}`;
    if (route === "GET /api/runs") return (await listRuns({ all })).map(forList);
    if (route === "POST /api/runs") return start(await readAction(request, NewRun), hosting);
    const since = Number(searchParams.get("since")) || 0;
    if (route === "GET /api/stats")
      return readStats({ all, since, by: GROUPINGS.find((by) => by === searchParams.get("by")) });
    if (request.method === "GET" && run && path) return read(run, path, since);
    if (request.method !== "POST" || !run || path !== "actions") throw new HttpError(404, "There is nothing here.");
    return perform(run, await readAction(request, RunAction), hosting);
  }

  async function respond(request: IncomingMessage): Promise<[status: number, type: string, body: string]> {
    try {
      const url = authorize(request, token);
      if (url.pathname === "/") return [200, "text/html", html];
      return [200, "application/json", safeJson(await api(request, url))];
    } catch (error) {
      const status = error instanceof HttpError ? error.status : error instanceof UsageError ? 400 : 500;
      return [status, "text/plain", messageOf(error)];
    }
  }

  const server = createServer(async (request, response) => {
    const [status, type, body] = await respond(request);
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

const forList = (listing: Listing): Listing => ({
  ...listing,
  prompt: oneLine(listing.prompt, 300),
  reason: oneLine(listing.reason, 300),
  tasks: listing.tasks - (isCodeRoot(listing.agent) ? 1 : 0),
});

async function listen(server: Server, port: number): Promise<number> {
  try {
    await once(server.listen(port, "127.0.0.1"), "listening");
    return (server.address() as AddressInfo).port;
  } catch (error) {
    const cause = { EADDRINUSE: "is in use", EACCES: "needs more rights" }[codeOf(error) ?? ""];
    throw cause ? new UsageError(`Port ${port} ${cause}. Give another with --port, or leave it out.`) : error;
  }
}

async function readAction<Action>(request: IncomingMessage, schema: z.ZodType<Action>): Promise<Action> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of request as AsyncIterable<Buffer>) {
    bytes += chunk.length;
    if (bytes <= BODY_BYTES) chunks.push(chunk);
  }
  if (bytes > BODY_BYTES) throw new HttpError(413, "That is more than 4 MB. Put it in a file, and name the file.");
  try {
    return schema.parse(JSON.parse(Buffer.concat(chunks).toString()));
  } catch {
    throw new HttpError(400, "The dashboard does not know that action.");
  }
}

class HttpError extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

/** Any port, so that a tunnel may change it. A site that points its own name at this machine fails here. */
const LOOPBACK = /^(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?$/i;

const digest = (text: string) => createHash("sha256").update(text).digest();

/**
 * Accepts only the dashboard's own page, opened at the printed address, and returns the request's URL.
 * The token is never a cookie, which browsers would also send to this machine's other ports.
 */
export function authorize({ headers, method, url: target = "" }: IncomingMessage, token: string): URL {
  const { host = "", origin, authorization = "" } = headers;
  const own = `http://${host}`;
  if (!LOOPBACK.test(host)) throw new HttpError(403, "The dashboard answers only to 127.0.0.1 and localhost.");
  if (origin === undefined ? method !== "GET" : origin !== own) {
    throw new HttpError(403, "The dashboard takes requests only from its own page.");
  }
  if (!target.startsWith("/") || !URL.canParse(own + target)) throw new HttpError(400, "That is not an address.");
  const url = new URL(own + target);
  const given = url.pathname === "/" ? url.searchParams.get("token") : /^Bearer (.*)$/.exec(authorization)?.[1];
  if (!timingSafeEqual(digest(given ?? ""), digest(token))) {
    throw new HttpError(401, "The token is missing or out of date. Open the whole address that `cordon ui` printed.");
  }
  return url;
}

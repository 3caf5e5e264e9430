// A request that the worker makes for WebFetch or an HTTP hook, under an egress policy.

import { pipeline, type Readable } from "node:stream";
import { createBrotliDecompress, createUnzip } from "node:zlib";
import { buildConnector, Client, type Dispatcher } from "undici";
import { hostAndPort } from "../../core/policy/hosts.js";
import { basicAuthorization, portOf } from "../../core/util/url.js";
import { connectAlong, proxyHeaders } from "./connect.js";
import { type EgressPolicy, type Route, resolveRoute } from "./policy.js";

const MAX_REDIRECTS = 10;
const REDIRECTS = [301, 302, 303, 307, 308];

interface FetchOptions {
  signal: AbortSignal;
  /** Counted after decompression. */
  maxBytes: number;
  method?: string;
  headers?: Record<string, string>;
  body?: string | Buffer;
}

export interface Fetched {
  /** After redirects. */
  url: string;
  status: number;
  headers: Record<string, string | undefined>;
  body: Buffer;
  /** There was more than `maxBytes`. */
  truncated: boolean;
}

/** Each redirect is checked against the policy again. Throws `HostRefused`, the signal's reason, or an error that says what failed. */
export async function fetchThrough(
  policy: EgressPolicy,
  address: string | URL,
  options: FetchOptions,
): Promise<Fetched> {
  try {
    return await follow(policy, webUrl(String(address)), options, MAX_REDIRECTS);
  } catch (error) {
    options.signal.throwIfAborted();
    throw error instanceof AggregateError ? error.errors[0] : error;
  }
}

async function follow(policy: EgressPolicy, url: URL, options: FetchOptions, redirectsLeft: number): Promise<Fetched> {
  const response = await send(policy, url, options);
  const { statusCode: status } = response;
  // Of a repeated header, the first counts.
  const headers = Object.fromEntries(
    Object.entries(response.headers).map(([name, value]) => [name, [value].flat()[0]]),
  );
  if (!REDIRECTS.includes(status) || !headers.location) {
    const body = decoded(response.body, headers["content-encoding"]);
    return { url: url.href, status, headers, ...(await readUpTo(body, options.maxBytes)) };
  }

  response.body.on("error", () => {}).destroy();
  if (redirectsLeft === 0) throw new Error(`${url.href} is still redirecting after ${MAX_REDIRECTS} redirects`);
  const next = webUrl(headers.location, url);
  // Any other header may hold a secret that was meant for the first server alone.
  const kept = Object.entries(options.headers ?? {}).filter(
    ([name]) => next.origin === url.origin || /^(accept|content-type|user-agent)$/i.test(name),
  );
  const asGet = status < 307 && { method: "GET", body: undefined };
  return follow(policy, next, { ...options, ...asGet, headers: Object.fromEntries(kept) }, redirectsLeft - 1);
}

function webUrl(text: string, base?: URL): URL {
  const url = URL.canParse(text, base?.href) ? new URL(text, base) : undefined;
  if (url?.protocol !== "http:" && url?.protocol !== "https:") throw new Error(`${text} is not an http or https URL`);
  return url;
}

async function send(policy: EgressPolicy, url: URL, options: FetchOptions): Promise<Dispatcher.ResponseData> {
  const { signal, method = "GET", body } = options;
  signal.throwIfAborted();
  const route = await resolveRoute(policy, url.hostname, portOf(url));
  // Proxies take plain HTTP as a whole URL, and many refuse to tunnel it.
  const plainVia = url.protocol === "http:" ? route.via : undefined;
  // A client for this request alone, which can go only along the route. The signal is the only time limit.
  const client = new Client(plainVia?.origin ?? `${url.protocol}//${hostAndPort(route.host, route.port)}`, {
    // A socket never removes its abort listener, so each gets a signal of its own.
    connect: connectorFor(plainVia ? undefined : route, AbortSignal.any([signal])),
    headersTimeout: 0,
    bodyTimeout: 0,
  });
  const defaults = { "user-agent": "cordon", "accept-encoding": "gzip, br", authorization: basicAuthorization(url) };
  const headers = { ...defaults, ...options.headers, ...(plainVia && proxyHeaders(plainVia)), host: url.host };
  const path = (plainVia ? url.origin : "") + url.pathname + url.search;
  const response = client.request({ path, method, headers, body, signal });
  // This takes effect once the response has been read.
  client.close().catch(() => {});
  return response;
}

/** Without a route, it connects to the client's own origin. */
function connectorFor(route: Route | undefined, signal: AbortSignal): buildConnector.connector {
  const connector = buildConnector({ lookup: route?.lookup, autoSelectFamily: true, timeout: 0, signal });
  if (!route?.via) return connector;
  return (options, done) =>
    void connectAlong(route, signal).then(
      (httpSocket) => connector({ ...options, httpSocket }, done),
      (error: Error) => done(error, null),
    );
}

function decoded(body: Readable, encoding = ""): Readable {
  if (!/^(gzip|deflate|br)$/i.test(encoding)) return body;
  // A failure of either stream reaches whoever reads the second.
  return pipeline(body, /br/i.test(encoding) ? createBrotliDecompress() : createUnzip(), () => {});
}

async function readUpTo(stream: Readable, maxBytes: number): Promise<{ body: Buffer; truncated: boolean }> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of stream) {
    chunks.push(chunk);
    size += chunk.length;
    if (size > maxBytes) break;
  }
  return { body: Buffer.concat(chunks, Math.min(size, maxBytes)), truncated: size > maxBytes };
}

// A request that the worker makes for a task, under the same gate as the task's own.

import { request as http, type IncomingHttpHeaders, type IncomingMessage } from "node:http";
import { request as https } from "node:https";
import { pipeline, type Readable } from "node:stream";
import { createBrotliDecompress, createUnzip } from "node:zlib";
import { portOf } from "../../core/util/url.js";
import { type EgressPolicy, resolveRoute } from "./policy.js";

const MAX_REDIRECTS = 10;
const REDIRECTS = [301, 302, 303, 307, 308];

export interface FetchOptions {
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
  headers: IncomingHttpHeaders;
  body: Buffer;
  /** There was more than `maxBytes`. */
  truncated: boolean;
}

/** Each redirect is decided again. Throws `HostRefused`, the signal's reason, or an error that says what failed. */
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
  const { statusCode: status = 0, headers } = response;
  if (!REDIRECTS.includes(status) || !headers.location) {
    return { url: url.href, status, headers, ...(await readUpTo(decoded(response), options.maxBytes)) };
  }

  response.destroy();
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

async function send(
  policy: EgressPolicy,
  url: URL,
  { signal, method, headers, body }: FetchOptions,
): Promise<IncomingMessage> {
  signal.throwIfAborted();
  const route = await resolveRoute(policy, url.hostname, portOf(url));
  const request = url.protocol === "https:" ? https : http;
  return new Promise((resolve, reject) => {
    const all = { "user-agent": "cordon", "accept-encoding": "gzip, br", ...headers, host: url.host };
    request(url, { ...route, hostname: route.host, agent: false, signal, method, headers: all }, resolve)
      .on("error", reject)
      .once("close", () => reject(new Error(`${url.host} closed the connection`)))
      .end(body);
  });
}

function decoded(response: IncomingMessage): Readable {
  const encoding = response.headers["content-encoding"]?.toLowerCase() ?? "";
  if (!["gzip", "deflate", "br"].includes(encoding)) return response;
  // A failure of either stream reaches whoever reads the second.
  return pipeline(response, encoding === "br" ? createBrotliDecompress() : createUnzip(), () => {});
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

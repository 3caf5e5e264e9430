// How the SDKs reach a model's endpoint: undici, directly or through a proxy.

import { ReadableStream } from "node:stream/web";
import { Agent, type buildConnector, type Dispatcher, errors, Pool, ProxyAgent, request } from "undici";
import { unlessAborted } from "../../core/util/abort.js";
import { codeOf, messageOf } from "../../core/util/errors.js";
import { LONGEST_TIMER_MS } from "../../core/util/time.js";
import { basicAuthorization } from "../../core/util/url.js";
import type { Credentials } from "./credentials.js";
import type { Endpoint } from "./endpoint.js";

/** No response arrived. The SDKs discard an error whose message mentions a timeout, so the reason is a field. */
export class ConnectionFailed extends Error {
  constructor(
    readonly reason: string,
    /** The server may have received the request. */
    readonly sent: boolean,
  ) {
    super("The connection failed");
  }
}

/** A successful response that is a web page, such as a gateway's front page. It means that the address is wrong. */
export class WebPageReturned extends Error {}

/** An error response, or an error event in a stream. The SDKs would lose a body that is not in their vendor's shape. */
export class ErrorReturned extends Error {
  constructor(
    readonly body: unknown,
    readonly status?: number,
    readonly headers?: Headers,
  ) {
    super("The API returned an error");
  }
}

/** undici cannot cancel a connection that is still opening, so this also bounds how long one outlives its call. */
const MAX_CONNECT_MS = 30_000;
/** A reused connection that ends this soon had been closed by the server before the request went out. */
const STALE_CONNECTION_MS = 1000;
/** The SDKs also add headers from this process's variables, such as ANTHROPIC_CUSTOM_HEADERS, with no way to opt out. */
const FORWARDED_HEADERS =
  /^(accept|content-type|user-agent|anthropic-(version|beta)|x-openai-internal-.*|x-cordon-.*|x-stainless-(?!timeout).*)$/;

const SECRET_HEADERS = ["authorization", "x-api-key", "x-amz-security-token"];

/** The options that every SDK's client takes. Retries, time limits and the key are not left to them. */
export const sdkOptions = (endpoint: Endpoint, credentials: Credentials) =>
  ({
    baseURL: endpoint.url,
    // Given no key, an SDK would look for one in variables and on disk. `endpointFetch` sends the real one.
    apiKey: "unused",
    maxRetries: 0,
    timeout: LONGEST_TIMER_MS,
    fetch: endpointFetch(endpoint, credentials),
    logLevel: "off",
  }) as const;

/**
 * It follows no redirect, so a key goes to one address only. It is built on undici's `request`, because a standard
 * `fetch` refuses some ports, such as 6000 and 10080, on which a local model may listen.
 */
function endpointFetch(endpoint: Endpoint, credentials: Credentials): typeof fetch {
  const agent = createAgent(endpoint);

  return async (url, init = {}) => {
    const given = [...new Headers(init.headers)];
    // A cloud's client has signed its headers, so none may change.
    const sent: Record<string, string | undefined> = endpoint.cloudSignIn
      ? Object.fromEntries(given)
      : {
          ...Object.fromEntries(given.filter(([name]) => FORWARDED_HEADERS.test(name))),
          ...(await credentials.headers()),
        };
    for (const name of SECRET_HEADERS) if (!sent[name]?.startsWith("AWS4-")) credentials.remember(sent[name]);
    const signal = init.signal ?? new AbortController().signal;
    let sentAt: number | undefined;
    const responding = request(String(url), {
      method: init.method,
      headers: sent,
      body: init.body?.toString(),
      signal,
      dispatcher: agent.compose(onSend(() => (sentAt = performance.now()))),
    });
    const {
      statusCode: status,
      headers,
      body,
    } = await unlessAborted(responding, signal).catch((error: unknown) => {
      if (sentAt === undefined) throw new ConnectionFailed(reasonOf(error, connectMs(endpoint)), false);
      throw new ConnectionFailed(reasonOf(error, endpoint.idleMs), !wasStale(error, sentAt));
    });

    if (status < 300 && String(headers["content-type"]).startsWith("text/html")) {
      await body.dump();
      throw new WebPageReturned();
    }
    const pairs = Object.entries(headers).map(([name, value]): [string, string] => [name, String(value)]);
    if (status >= 300) throw new ErrorReturned(await body.text().catch(() => ""), status, new Headers(pairs));
    const stream = [204, 205].includes(status) ? null : ReadableStream.from(chunksOf(body, endpoint));
    return new Response(stream, { status, headers: pairs });
  };
}

const connectMs = ({ idleMs }: Endpoint) => Math.min(Math.ceil(idleMs), MAX_CONNECT_MS);

function createAgent(endpoint: Endpoint): Dispatcher {
  const { idleMs, proxy } = endpoint;
  const idle = { headersTimeout: Math.ceil(idleMs), bodyTimeout: Math.ceil(idleMs) };
  const connect = { timeout: connectMs(endpoint) };
  if (!proxy) return new Agent({ ...idle, connect });
  const url = new URL(proxy);
  return new ProxyAgent({
    ...idle,
    uri: url.origin,
    token: basicAuthorization(url),
    requestTls: connect,
    proxyTls: connect,
    clientFactory(origin, options) {
      const open = (options as { connect: buildConnector.connector }).connect;
      return new Pool(origin, {
        headersTimeout: connect.timeout,
        // ProxyAgent would send even an IP address as the TLS server name, which TLS forbids.
        connect: (target, done) => open({ ...target, servername: undefined }, done),
      });
    },
  });
}

/** Calls `notify` when a request has a connection and is about to be written to it. */
const onSend =
  (notify: () => unknown): Dispatcher.DispatcherComposeInterceptor =>
  (dispatch) =>
  (options, handler) =>
    dispatch(options, {
      onRequestStart(...args) {
        notify();
        handler.onRequestStart?.(...args);
      },
      onResponseStart: (...args) => handler.onResponseStart?.(...args),
      onResponseData: (...args) => handler.onResponseData?.(...args),
      onResponseEnd: (...args) => handler.onResponseEnd?.(...args),
      onResponseError: (...args) => handler.onResponseError?.(...args),
    });

/** No response has arrived, so any bytes that the socket has read are an earlier request's. */
const wasStale = (error: unknown, sentAt: number): boolean =>
  error instanceof errors.SocketError &&
  Boolean(error.socket?.bytesRead) &&
  performance.now() - sentAt < STALE_CONNECTION_MS;

async function* chunksOf(body: AsyncIterable<Uint8Array>, endpoint: Endpoint): AsyncGenerator<Uint8Array> {
  try {
    yield* body;
  } catch (error) {
    throw new Error(reasonOf(error, endpoint.idleMs));
  }
}

function reasonOf(error: unknown, timeoutMs: number): string {
  // These wrap the error of the connection to a proxy.
  if (error instanceof errors.UndiciError && error.cause) return reasonOf(error.cause, timeoutMs);
  const proxyStatus = /^Proxy response \((\d+)\)/.exec(messageOf(error))?.[1];
  if (proxyStatus) return `the proxy answered ${proxyStatus}`;
  const code = codeOf(error);
  if (code?.endsWith("_TIMEOUT")) return `silent for ${timeoutMs / 1000} s`;
  return code && !code.startsWith("UND_ERR") ? code : messageOf(error);
}

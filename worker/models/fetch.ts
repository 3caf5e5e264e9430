// The SDKs' transport. Node's own fetch costs far more CPU a call, and cannot say whether a request left the machine.

import { request as http, type IncomingMessage } from "node:http";
import { text } from "node:stream/consumers";
import { codeOf, messageOf } from "../../core/util/errors.js";
import type { Endpoint } from "./endpoint.js";

/** The SDKs discard an error whose message speaks of a timeout, so the cause travels in a field of its own. */
export class LinkError extends Error {
  constructor(
    readonly reason: string,
    /** The server may have the whole request. */
    readonly delivered: boolean,
  ) {
    super("The connection failed");
  }
}

/** A kept-alive socket that is reset this soon had been closed before the request went out. */
const STALE_SOCKET_MS = 1000;

/** As much of `fetch` as the SDKs use for JSON requests. It follows no redirect, so a key goes to one address only. */
export function leanFetch({ idleMs, proxy }: Pick<Endpoint, "idleMs" | "proxy">): typeof fetch {
  return async (input, { method, headers, body, signal } = {}) => {
    const url = new URL(String(input));
    const send = url.protocol === "https:" ? (await import("node:https")).request : http;
    const socket = proxy && (await tunnelled(proxy, url, idleMs, signal ?? undefined));
    return new Promise((resolve, reject) => {
      const began = performance.now();
      let sent = false;
      let incoming: IncomingMessage | undefined;
      const outgoing = send(url, {
        method,
        headers: Object.fromEntries(headers instanceof Headers ? headers : new Headers(headers)),
        signal: signal ?? undefined,
        timeout: idleMs,
        ...(socket && { createConnection: () => socket, defaultPort: 443 }),
      });
      outgoing.on("timeout", () => (incoming ?? outgoing).destroy(new Error(`silent for ${idleMs / 1000} s`)));
      outgoing.on("error", (error) => {
        const code = codeOf(error);
        const stale = outgoing.reusedSocket && code === "ECONNRESET" && performance.now() - began < STALE_SOCKET_MS;
        reject(new LinkError(code ?? error.message, sent && !stale));
      });
      outgoing.on("response", (response) => {
        incoming = response;
        resolve(responseOf(response, url));
      });
      outgoing.end(body ?? undefined, () => {
        sent = true;
      });
    });
  };
}

async function tunnelled(proxy: string, url: URL, idleMs: number, signal?: AbortSignal) {
  const { tunnel } = await import("./tunnel.js");
  return tunnel(proxy, url, idleMs, signal).catch((error: unknown) => {
    throw new LinkError(codeOf(error) ?? messageOf(error), false);
  });
}

function responseOf(incoming: IncomingMessage, url: URL): Response {
  const status = incoming.statusCode ?? 0;
  const headers = new Headers();
  for (const [name, value] of Object.entries(incoming.headers)) headers.set(name, String(value));
  const response = {
    // A web page, such as a gateway's front page, is a wrong address and not a reply that broke off.
    ok: status >= 200 && status < 300 && !headers.get("content-type")?.startsWith("text/html"),
    status,
    url: url.href,
    headers,
    // The SDKs only iterate over a body, which a Node stream allows.
    body: incoming as unknown as Response["body"],
    text: () => text(incoming),
    json: async () => JSON.parse(await text(incoming)),
  };
  return response as Response;
}

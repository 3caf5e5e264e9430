// Opens a connection along a checked route: directly, or through the company's proxy.

import { request as httpRequest, type IncomingMessage, type RequestOptions } from "node:http";
import { request as httpsRequest } from "node:https";
import { connect, type Socket } from "node:net";
import { hostAndPort } from "../../core/policy/hosts.js";
import { codeOf, messageOf } from "../../core/util/errors.js";
import { basicAuthorization, hostOf, portOf } from "../../core/util/url.js";
import type { Route } from "./policy.js";

/** The header that carries the user and password of a proxy's URL, if it has them. */
export function proxyHeaders(proxy: URL): Record<string, string> {
  const authorization = basicAuthorization(proxy);
  return authorization ? { "proxy-authorization": authorization } : {};
}

/** A request to the proxy itself. Its `path` names the real target. */
export function requestVia(proxy: URL, options: RequestOptions) {
  const [host, headers] = [hostOf(proxy), { ...options.headers, ...proxyHeaders(proxy) }];
  const own = { ...options, host, port: portOf(proxy), headers, agent: false };
  // Node would otherwise check the proxy's certificate against the Host header, which is the target's.
  const servername = /^[\d.]+$|:/.test(host) ? "" : host;
  return proxy.protocol === "https:" ? httpsRequest({ ...own, servername }) : httpRequest(own);
}

/** Aborting ends the attempt. A connection that was made is the caller's to end. */
export function connectAlong({ via, ...route }: Route, signal: AbortSignal): Promise<Socket> {
  signal.throwIfAborted();
  return new Promise((resolve, reject) => {
    const target = hostAndPort(route.host, route.port);
    const attempt = via
      ? requestVia(via, { method: "CONNECT", path: target, headers: { host: target } }).end()
      : connect({ ...route, allowHalfOpen: true, noDelay: true });
    const abort = () => attempt.destroy(signal.reason);
    signal.addEventListener("abort", abort);
    attempt.on("error", (error: Error) => {
      signal.removeEventListener("abort", abort);
      reject(via ? new Error(`HTTPS_PROXY gave no answer (${codeOf(error) ?? messageOf(error)})`) : error);
    });
    attempt.once("connect", (response?: IncomingMessage, socket = attempt as Socket, head?: Buffer) => {
      signal.removeEventListener("abort", abort);
      if (response && response.statusCode !== 200) {
        socket.destroy();
        const cure = "Check the user and password in it, or list the host in NO_PROXY";
        return reject(new Error(`HTTPS_PROXY answered ${response.statusCode} for ${target}. ${cure}`));
      }
      if (head?.length) socket.unshift(head);
      socket.allowHalfOpen = true;
      resolve(socket.on("error", () => {}));
    });
  });
}

// A TLS connection through an HTTP proxy. The usual agent for this can be neither cancelled nor timed while the proxy
// is silent, and holds an IP address's certificate against the wrong name.

import { once } from "node:events";
import { request as http } from "node:http";
import { request as https } from "node:https";
import { isIP } from "node:net";
import { unescape as decoded } from "node:querystring";
import { connect, type TLSSocket } from "node:tls";
import { hostOf, portOf } from "../../core/util/url.js";

/** Rejects with the cause, which never holds the proxy's password. */
export async function tunnel(proxy: string, url: URL, idleMs: number, signal?: AbortSignal): Promise<TLSSocket> {
  const { protocol, origin, username, password } = new URL(proxy);
  const path = `${url.hostname}:${portOf(url)}`;
  const credentials = Buffer.from(decoded(`${username}:${password}`)).toString("base64");
  const headers = { host: path, ...(username && { "proxy-authorization": `Basic ${credentials}` }) };
  const send = protocol === "https:" ? https : http;
  const outgoing = send(origin, {
    method: "CONNECT",
    path,
    headers,
    signal,
    timeout: idleMs,
    agent: false,
    servername: nameOf(new URL(origin)),
  });
  outgoing.on("timeout", () => outgoing.destroy(new Error(`silent for ${idleMs / 1000} s`))).end();
  const [{ statusCode }, socket] = await once(outgoing, "connect");
  socket.setTimeout(0);
  if (statusCode === 200) return connect({ socket, host: hostOf(url), servername: nameOf(url) }).setTimeout(idleMs);
  socket.destroy();
  throw new Error(`the proxy answered ${statusCode}`);
}

/** TLS may name a server only by a name. */
const nameOf = (url: URL): string => (isIP(hostOf(url)) ? "" : url.hostname);

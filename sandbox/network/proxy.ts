// The HTTP proxy that is a sandbox's only way out. It listens nowhere: a backend hands it connections.

import { createServer, type IncomingMessage, request, type ServerResponse, STATUS_CODES } from "node:http";
import { connect } from "node:net";
import { type Duplex, pipeline } from "node:stream";
import { codeOf, messageOf } from "../../core/util/errors.js";
import { portOf } from "../../core/util/url.js";
import { type EgressPolicy, HostRefused, resolveRoute } from "./policy.js";

/** One sandbox may not use up the descriptors of a worker that serves many. */
const MAX_CONNECTIONS = 256;
const HOP_BY_HOP = /^(connection|keep-alive|proxy-.*|te|trailer|upgrade|expect|host)$/i;

class BadRequest extends Error {}

export function createProxy(policy: EgressPolicy): (connection: Duplex) => void {
  const server = createServer({ requireHostHeader: false }, (incoming, reply) => {
    forward(policy, incoming, reply).catch((error: unknown) => {
      const { status, text } = explain(error);
      if (reply.headersSent) reply.destroy();
      else reply.writeHead(status, { "content-type": "text/plain; charset=utf-8", connection: "close" }).end(text);
    });
  });
  server.on("connect", (incoming, client, head) => {
    tunnel(policy, incoming.url ?? "", client, head).catch((error: unknown) => refuse(client, error));
  });

  let open = 0;
  return (connection) => {
    open += 1;
    connection.on("error", () => connection.destroy()).once("close", () => open--);
    if (open > MAX_CONNECTIONS) refuse(connection, new Error(`more than ${MAX_CONNECTIONS} connections are open`));
    else server.emit("connection", connection);
  };
}

async function forward(policy: EgressPolicy, incoming: IncomingMessage, reply: ServerResponse): Promise<void> {
  const url = URL.canParse(incoming.url ?? "") ? new URL(incoming.url ?? "") : undefined;
  if (url?.protocol !== "http:") throw new BadRequest("send a whole http:// URL, or CONNECT for anything else");
  const route = await resolveRoute(policy, url.hostname, portOf(url));
  if (incoming.socket.destroyed) return;

  const response = await new Promise<IncomingMessage>((resolve, reject) => {
    // The Host header is the one that was decided, so a shared server cannot be asked for another site.
    const headers = { ...endToEnd(incoming), host: url.host };
    const path = url.pathname + url.search;
    const outgoing = request({ ...route, agent: false, method: incoming.method, path, headers }, resolve);
    outgoing.on("error", reject).once("close", () => reject(new Error("the server closed the connection")));
    reply.once("close", () => outgoing.destroy());
    incoming.pipe(outgoing);
  });
  const { "transfer-encoding": _framing, ...headers } = endToEnd(response);
  reply.writeHead(response.statusCode ?? 502, headers);
  pipeline(response, reply, () => {});
}

async function tunnel(policy: EgressPolicy, target: string, client: Duplex, head: Buffer): Promise<void> {
  const [, host, digits] = /^(.+):(\d{1,5})$/.exec(target) ?? [];
  const port = Number(digits);
  if (!host || port < 1 || port > 65_535) throw new BadRequest("CONNECT takes host:port");
  const route = await resolveRoute(policy, host, port);
  if (client.destroyed) return;

  const server = connect({ ...route, allowHalfOpen: true, noDelay: true });
  client.once("close", () => (client.readableEnded ? server.destroySoon() : server.destroy()));
  await new Promise((resolve, reject) => server.once("connect", resolve).on("error", reject));
  server.on("error", () => client.destroy());
  client.write("HTTP/1.1 200 Connection Established\r\n\r\n");
  server.write(head);
  client.pipe(server).pipe(client);
}

const endToEnd = (message: IncomingMessage) =>
  Object.fromEntries(Object.entries(message.headers).filter(([name]) => !HOP_BY_HOP.test(name)));

function explain(error: unknown): { status: number; text: string } {
  if (error instanceof HostRefused) return { status: 403, text: `Cordon refused this connection. ${error.message}\n` };
  const status = error instanceof BadRequest ? 400 : 502;
  return { status, text: `Cordon's proxy could not connect: ${messageOf(error) || codeOf(error)}.\n` };
}

function refuse(client: Duplex, error: unknown): void {
  const { status, text } = explain(error);
  const head = `HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\ncontent-length: ${Buffer.byteLength(text)}`;
  client.resume().end(`${head}\r\nconnection: close\r\n\r\n${text}`, () => client.destroy());
}

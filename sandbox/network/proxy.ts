// The HTTP proxy that is a sandbox's only way out. It listens nowhere: a backend hands it connections.

import { createServer, type IncomingMessage, request, type ServerResponse, STATUS_CODES } from "node:http";
import { type Duplex, pipeline } from "node:stream";
import { codeOf, messageOf } from "../../core/util/errors.js";
import { portOf } from "../../core/util/url.js";
import { connectAlong, requestVia } from "./connect.js";
import { type EgressPolicy, HostRefused, type Route, resolveRoute } from "./policy.js";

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

  return limitConnections(
    (connection) => server.emit("connection", connection),
    (connection) => refuse(connection, new Error(`more than ${MAX_CONNECTIONS} connections are open`)),
  );
}

type Accept = (connection: Duplex) => void;

export function limitConnections(accept: Accept, turnAway: Accept): Accept {
  let open = 0;
  return (connection) => {
    open += 1;
    connection.on("error", () => connection.destroy()).once("close", () => open--);
    if (open > MAX_CONNECTIONS) turnAway(connection);
    else accept(connection);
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
    const { method } = incoming;
    const outgoing = route.via
      ? requestVia(route.via, { method, path: url.origin + path, headers })
      : request({ ...route, agent: false, method, path, headers });
    outgoing.once("response", resolve);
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
  await joinTo(await resolveRoute(policy, host, port), client, (server) => {
    client.write("HTTP/1.1 200 Connection Established\r\n\r\n");
    server.write(head);
  });
}

/** Connects along the route, and passes bytes both ways until either side ends. */
export async function joinTo(route: Route, client: Duplex, onConnect?: (server: Duplex) => void): Promise<void> {
  if (client.destroyed) return;
  const gone = new AbortController();
  client.once("close", () => gone.abort());
  const server = await connectAlong(route, gone.signal);
  if (client.destroyed) return void server.destroy();
  client.once("close", () => (client.readableEnded ? server.destroySoon() : server.destroy()));
  server.on("error", () => client.destroy());
  onConnect?.(server);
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

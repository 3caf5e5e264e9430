import { once } from "node:events";
import { createServer } from "node:http";
import { onTestFinished } from "vitest";

const decoded = (value) => value.arrayValue?.values.map(decoded) ?? Object.values(value)[0];
const attributesOf = (list) => Object.fromEntries(list.map(({ key, value }) => [key, decoded(value)]));

/** An OTLP/HTTP receiver on loopback. It decodes JSON, and keeps any other body as it came. */
export async function startCollector(status: () => number | "silent" | "dead" = () => 200) {
  const requests = [];
  const spans = [];
  const server = createServer(async (request, response) => {
    const body = Buffer.concat(await request.toArray());
    const answer = status();
    if (answer === "silent") return;
    if (answer === "dead") return void request.socket.destroy();
    requests.push({ url: request.url, headers: request.headers, body });
    if (answer === 200 && request.headers["content-type"] === "application/json")
      for (const { resource, scopeSpans } of JSON.parse(body.toString()).resourceSpans)
        for (const span of scopeSpans.flatMap((scope) => scope.spans))
          spans.push({
            ...span,
            attributes: attributesOf(span.attributes),
            resource: attributesOf(resource.attributes),
          });
    response.writeHead(answer).end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const close = () => void server.close().closeAllConnections();
  onTestFinished(close);
  const url = `http://127.0.0.1:${server.address().port}`;
  const env = { OTEL_EXPORTER_OTLP_ENDPOINT: url, OTEL_EXPORTER_OTLP_PROTOCOL: "http/json" };
  return { url, env, requests, spans, close, text: () => requests.map(({ body }) => body).join() };
}

/** The trace as indented names, in the order in which the spans began. */
export function outline(spans, parent = undefined, indent = ""): string[] {
  return spans
    .filter(({ parentSpanId }) => parentSpanId === parent)
    .sort((a, b) => Number(BigInt(a.startTimeUnixNano) - BigInt(b.startTimeUnixNano)))
    .flatMap(({ name, spanId }) => [indent + name, ...outline(spans, spanId, `${indent}  `)]);
}

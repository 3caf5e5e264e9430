// A shared worker's HTTP server, for probes and for Prometheus.
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { codeOf, messageOf, UsageError } from "../../core/util/errors.js";
import { oneLine } from "../../core/util/text.js";

export interface Health {
  /** Undefined if it is ready. */
  whyNotReady(): string | undefined;
  metrics(): Promise<string>;
}

const TEXT = "text/plain; charset=utf-8";
const PROMETHEUS = "text/plain; version=0.0.4; charset=utf-8";

export async function serveHealth(address: string, health: Health): Promise<{ url: string; close(): void }> {
  const [, host = "", port] = /^(\[[^\]]+\]|[^:\s]+):(\d{1,5})$/.exec(address.trim()) ?? [];
  if (!(Number(port) < 2 ** 16))
    throw new UsageError(`Cannot listen on "${oneLine(address, 100)}". Give HOST:PORT, such as 127.0.0.1:9464.`);
  const server = createServer(async ({ url = "" }, response) => {
    const [status, body, type = TEXT] = await answer(url.split("?", 1)[0], health);
    response.writeHead(status, { "content-type": type }).end(body);
  });
  await once(server.listen(Number(port), host.replace(/^\[|\]$/g, "")), "listening").catch((error: unknown) => {
    const cause = codeOf(error) ?? messageOf(error);
    throw new UsageError(`Cannot listen on ${oneLine(address)} (${cause}). Choose a free port of this machine.`);
  });
  return {
    url: `http://${host}:${(server.address() as AddressInfo).port}`,
    close: () => server.close().closeAllConnections(),
  };
}

async function answer(path: string | undefined, health: Health): Promise<[status: number, string, type?: string]> {
  switch (path) {
    case "/healthz":
      return [200, "ok\n"];
    case "/readyz": {
      const problem = health.whyNotReady();
      return problem ? [503, `${problem}\n`] : [200, "ok\n"];
    }
    case "/metrics":
      return [200, await health.metrics(), PROMETHEUS];
    default:
      return [404, "This worker serves /healthz, /readyz and /metrics.\n"];
  }
}

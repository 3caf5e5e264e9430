import { once } from "node:events";
import { createServer, type RequestListener } from "node:http";
import type { AddressInfo, Server, Socket } from "node:net";
import { onTestFinished } from "vitest";
import { hostMatches } from "../../../core/policy/hosts.js";
import type { EgressDecision, EgressPolicy } from "../../../sandbox/network/policy.js";

/** Listens on loopback until the test ends, and gives the port. */
export async function listen(server: Server): Promise<number> {
  const sockets = new Set<Socket>();
  server.on("connection", (socket) => sockets.add(socket));
  onTestFinished(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return (server.address() as AddressInfo).port;
}

export const site = (answer: RequestListener): Promise<number> => listen(createServer(answer));

export function policyFor(...patterns: string[]): EgressPolicy & { decisions: EgressDecision[] } {
  const decisions: EgressDecision[] = [];
  const lists = (host: string, port: number) => patterns.some((pattern) => hostMatches(pattern, host, port));
  return {
    decisions,
    lists,
    decide: async (host, port) => ({ allowed: lists(host, port), reason: lists(host, port) ? "listed" : "not listed" }),
    record: (decision) => void decisions.push(decision),
  };
}

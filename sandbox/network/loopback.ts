// Granted ports of this machine's loopback. Each appears on the sandbox's own, and carries any TCP protocol.

import type { Duplex } from "node:stream";
import { accessOf } from "../../core/policy/access.js";
import type { Grant } from "../../core/protocol/grant.js";
import { PROXY_PORT } from "../defaults.js";
import type { SandboxPlan } from "../sandbox.js";
import { type EgressPolicy, isLoopback, resolveRoute } from "./policy.js";
import { createProxy, joinTo, limitConnections } from "./proxy.js";

const LOOPBACK_PORT = /^(localhost|127\.0\.0\.1|\[::1\]):(\d+)$/i;
/** A sandbox lacks the privilege to listen below this. */
const LOWEST_PORT = 1024;

/** A sandbox's ways out: the proxy, and the loopback ports that the grant names. Both obey the policy. */
export function waysOut(grant: Grant, policy: EgressPolicy): Pick<SandboxPlan, "proxy" | "ports"> {
  const access = accessOf(grant);
  const ports: SandboxPlan["ports"] = {};
  for (const pattern of grant.flatMap(({ network = [] }) => network)) {
    const [, host = "", digits] = LOOPBACK_PORT.exec(pattern) ?? [];
    const port = Number(digits);
    if (port >= LOWEST_PORT && port !== PROXY_PORT && access.host(host, port).verdict === "allow")
      ports[port] = forwardTo(policy, host, port);
  }
  return { proxy: createProxy(policy), ports };
}

function forwardTo(policy: EgressPolicy, host: string, port: number): (connection: Duplex) => void {
  // Whoever grants a port of localhost means its private address.
  const own: EgressPolicy = { ...policy, lists: isLoopback };
  const accept = (client: Duplex) =>
    resolveRoute(own, host, port)
      .then((route) => joinTo(route, client))
      .catch(() => client.destroy());
  return limitConnections(accept, (client) => client.destroy());
}

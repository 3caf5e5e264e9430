// The egress policy: the check that every outgoing connection of a task must pass.
import type { LookupAddress } from "node:dns";
import { lookup } from "node:dns/promises";
import { isIP, type LookupFunction } from "node:net";
import ipaddr from "ipaddr.js";
import { canonicalHost, hostAndPort } from "../../core/policy/hosts.js";
import { codeOf, messageOf } from "../../core/util/errors.js";
import type { Env } from "../../core/util/places.js";
import { isWebUrl, proxyFor } from "../../core/util/url.js";

export interface EgressDecision {
  host: string;
  port: number;
  allowed: boolean;
  reason: string;
}

export interface EgressPolicy {
  /** The grant's answer for a name or address. */
  decide(host: string, port: number): Promise<{ allowed: boolean; reason: string }>;
  /** Whether the grant lists this address itself. */
  lists(address: string, port: number): boolean;
  /** Gets every final decision. Nothing connects until it has returned, or if it throws. */
  record(decision: EgressDecision): void | Promise<void>;
  /** The worker's variables, which may name the company's proxy. */
  env?: Env;
}

/** Its message is the reason. */
export class HostRefused extends Error {
  override readonly name = "HostRefused";
}

/** Connection options that lead to the checked addresses and nowhere else. */
export interface Route {
  host: string;
  port: number;
  lookup: LookupFunction;
  autoSelectFamily: true;
  /** The company's proxy, which is given the name and looks it up again. */
  via?: URL;
}

const GLOBAL_IPV6 = ipaddr.parseCIDR("2000::/3");
const NAT64 = ipaddr.parseCIDR("64:ff9b::/96");

/** Whether an address is on the open internet. An IPv4 address that is wrapped in IPv6 counts as itself. */
export function isPublic(address: string): boolean {
  if (!ipaddr.isValid(address)) return false;
  const parsed = ipaddr.process(address);
  if (parsed.kind() === "ipv4") return parsed.range() === "unicast";
  if (parsed.match(NAT64)) return isPublic(parsed.toByteArray().slice(12).join("."));
  return parsed.range() === "unicast" && parsed.match(GLOBAL_IPV6);
}

export const isLoopback = (host: string): boolean =>
  host === "localhost" || (ipaddr.isValid(host) && ipaddr.process(host).range() === "loopback");

/** It serves plain HTTP too, since a network that has one has no other way out. */
function companyProxy(env: Env, host: string, port: number): URL | undefined {
  const proxy = isLoopback(host) ? undefined : proxyFor(`https://${hostAndPort(host, port)}`, env);
  if (proxy && !isWebUrl(proxy))
    throw new Error("HTTPS_PROXY is not the address of an HTTP proxy. Set it as in http://proxy.example.com:3128");
  return proxy ? new URL(proxy) : undefined;
}

/** Checks a host against the policy, records the decision, and pins the addresses that were checked. Throws `HostRefused`. */
export async function resolveRoute(policy: EgressPolicy, name: string, port: number): Promise<Route> {
  const host = canonicalHost(name);
  const refuse = async (reason: string) => {
    await policy.record({ host: host ?? name, port, allowed: false, reason });
    return new HostRefused(reason);
  };
  if (host === undefined) throw await refuse(`${JSON.stringify(name)} is not a host name.`);

  // The grant comes first, since even a DNS query for a name can leak data.
  const { allowed, reason } = await policy.decide(host, port);
  if (!allowed) throw await refuse(reason);

  const via = companyProxy(policy.env ?? {}, host, port);
  const found = await lookup(host, { all: true }).catch(async (error: unknown) => {
    // Behind a proxy, it is often only the proxy that can look up outside names.
    if (via) return [];
    await policy.record({ host, port, allowed, reason });
    throw new Error(`${host} could not be looked up (${codeOf(error) ?? messageOf(error)})`);
  });
  const usable = found.filter(({ address }) => isIP(host) || isPublic(address) || policy.lists(address, port));
  // A proxy cannot be held to some of the addresses, so all must pass.
  if (via ? usable.length < found.length : usable.length === 0)
    throw await refuse(
      notPublic(
        host,
        port,
        found.filter((one) => !usable.includes(one)),
      ),
    );

  await policy.record({ host, port, allowed, reason });
  return {
    host,
    port,
    autoSelectFamily: true,
    ...(via && { via }),
    lookup: (_host, _options, done) => process.nextTick(done, null, usable),
  };
}

function notPublic(host: string, port: number, found: LookupAddress[]): string {
  const address = (found.find(({ family }) => family === 4) ?? found[0])?.address ?? host;
  return `${host} resolves to ${address}, a private address. To allow it, add --allow-host ${hostAndPort(address, port)}.`;
}

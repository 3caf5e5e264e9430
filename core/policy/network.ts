import { formatList } from "../util/text.js";
import { hostMatches } from "./hosts.js";
import type { Grant } from "./limits.js";
import { domainMatches, firmDenies } from "./rules.js";

export interface HostVerdict {
  /** `ask`: only the run's list lacks the host, so a user could allow it. */
  verdict: "allow" | "ask" | "deny";
  reason: string;
}

export interface Network {
  /** Whether any host at all is allowed. */
  hasNetwork: boolean;
  /** What is left of the run's list, as patterns. */
  hosts: string[];
  host(host: string, port: number): HostVerdict;
  /** Whether the address itself is listed, as a private one must be. */
  listsAddress(address: string, port: number): boolean;
}

/** Flags and trusted config add up to the run's list. */
export const runList = (grant: Grant, part: "network" | "env"): string[] => [
  ...new Set(grant.flatMap((layer) => (layer.kind === "run" && layer[part]) || [])),
];

const PORT = /(?<=^[^:]*|\]):(\d+)$/;
const OTHER_NAME = "any-other-name";
/** No pattern can name it, so only a pattern without a port matches it. */
const OTHER_PORT = 0;

/** Hosts and ports that stand for all that some patterns match. If lists share a target, they share one of these. */
export function samplesOf(patterns: string[]): [host: string, port: number][] {
  const ports = new Set([OTHER_PORT, ...patterns.flatMap((pattern) => PORT.exec(pattern)?.slice(1).map(Number) ?? [])]);
  const hosts = new Set(patterns.map((pattern) => pattern.replace(PORT, "").replace("*", OTHER_NAME)));
  return [...hosts].flatMap((host) => [...ports].map((port): [string, number] => [host, port]));
}

export function networkOf(grant: Grant): Network {
  const opened = runList(grant, "network");
  const lists = grant.flatMap(({ kind, from, network }) =>
    kind !== "run" && network ? [{ kind, from, network }] : [],
  );
  const denies = firmDenies(grant, "WebFetch");

  function host(name: string, port: number): HostVerdict {
    const listed = (patterns: string[]) => patterns.some((pattern) => hostMatches(pattern, name, port));
    const shown = name.includes(":") && !name.startsWith("[") ? `[${name}]` : name;
    const target = port === 80 || port === 443 ? shown : `${shown}:${port}`;

    const rule = denies.find(({ specifier = "" }) => domainMatches(specifier, name));
    if (rule) return { verdict: "deny", reason: `${target} is denied by ${rule.text} (${rule.from}).` };
    const list = lists.find(({ network }) => !listed(network));
    if (list) {
      const cure = list.kind === "worker" ? ` Start the worker with --allow-host ${target}.` : "";
      const reason = `${target} is not in the network list of ${list.from} (${formatList(list.network) || "empty"}).${cure}`;
      return { verdict: "deny", reason };
    }
    return listed(opened)
      ? { verdict: "allow", reason: `${target} is granted.` }
      : { verdict: "ask", reason: `${target} is not granted to this run. Allow it with --allow-host ${target}.` };
  }

  const everyList = [opened, ...lists.map(({ network }) => network)];
  const reachable = samplesOf(everyList.flat()).filter((target) => host(...target).verdict === "allow");
  const hosts = reachable
    .filter(([name, port]) => port === OTHER_PORT || host(name, OTHER_PORT).verdict !== "allow")
    .map(([name, port]) => name.replace(OTHER_NAME, "*") + (port === OTHER_PORT ? "" : `:${port}`));
  return {
    hasNetwork: hosts.length > 0,
    hosts,
    host,
    listsAddress: (address, port) =>
      host(address, port).verdict === "allow" &&
      everyList.every((list) => list.some((pattern) => !pattern.includes("*") && hostMatches(pattern, address, port))),
  };
}

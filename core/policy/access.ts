// The paths, hosts, variables and agents that a grant allows. Every layer's list is kept, and a request must pass them all.

import { posix } from "node:path";
import { HELD_OUT, PROOF_REVIEWER } from "../protocol/config.js";
import type { Grant } from "../protocol/grant.js";
import { formatList } from "../util/text.js";
import { covers } from "./glob.js";
import { hostMatches } from "./hosts.js";
import { domainMatches, finalDenies, isOutside, namesAgent, pathMatcher } from "./rules.js";

/** Paths are relative to the repository, or absolute if outside it. */
export interface Access extends Network {
  whyNotWrite(path: string): string | undefined;
  /** The globs to leave out of the workspace. */
  hide: string[];
  hidden(path: string): boolean;
  readOnly: boolean;
  variables: string[];
  whyNotStart(agent: string): string | undefined;
}

/** The model's keys and the address of Redis stay with the worker, whoever asks. */
export const isReserved = (variable: string): boolean =>
  /^(ANTHROPIC_.*|OPENAI_API_KEY|AWS_BEARER_TOKEN_BEDROCK|CORDON_KEY_HELPER|CORDON_REDIS_URL)$/i.test(variable);

/** The `Read(path)` or `Edit(path)` denies, which hold against the shell too. */
export const pathDenies = (grant: Grant, tool: "Read" | "Edit"): { glob: string; by: string }[] =>
  finalDenies(grant, tool).flatMap(({ specifier, text, from, ...rule }) =>
    rule.tool === tool && specifier ? [{ glob: specifier, by: `${text} (${from})` }] : [],
  );

const coversAll = (glob: string): boolean => /^(\.\/?|(\.\/)?(\*|\*\*|\*\*\/\*))$/.test(glob);

function inRepository(globs: string[]): (path: string) => boolean {
  const matches = covers(globs);
  return (path) => !isOutside(path) && matches(posix.normalize(path));
}

/** The grant of a check that sees the held-out files. */
export const withHeldOut = (grant: Grant): Grant =>
  grant.filter(({ kind, from }) => !(kind === "run" && from === HELD_OUT));

export function accessOf(grant: Grant): Access {
  const [readDenies, editDenies] = [pathDenies(grant, "Read"), pathDenies(grant, "Edit")];
  const hides = [
    ...grant.flatMap(({ hide, from }) =>
      hide ? [{ matches: inRepository(hide), by: `the hide list of ${from}` }] : [],
    ),
    ...readDenies.map(({ glob, by }) => ({ matches: pathMatcher(glob), by })),
  ];
  const writeBlocks = [
    ...hides.map(({ matches, by }) => ({ stops: matches, why: `is hidden by ${by}` })),
    ...editDenies.map(({ glob, by }) => ({ stops: pathMatcher(glob), why: `is protected by ${by}` })),
    ...grant.flatMap(({ write, from }) => {
      if (!write) return [];
      const listed = inRepository(write);
      const why =
        write.length > 0
          ? `is not in the write list of ${from} (${formatList(write)})`
          : `cannot be changed: ${from} makes this task read-only`;
      return [{ stops: (path: string) => !listed(path), why }];
    }),
  ];
  const hide = [
    ...grant.flatMap((layer) => layer.hide ?? []),
    ...readDenies.map(({ glob }) => glob).filter((glob) => !glob.startsWith("/")),
  ];

  return {
    ...networkOf(grant),
    whyNotWrite(path) {
      const block = writeBlocks.find(({ stops }) => stops(path));
      return block && `${path} ${block.why}.`;
    },
    hide: [...new Set(hide)].sort(),
    hidden: (path) => hides.some(({ matches }) => matches(path)),
    readOnly: grant.some(({ write }) => write?.length === 0) || editDenies.some(({ glob }) => coversAll(glob)),
    variables: runList(grant, "env")
      .filter((name) => !isReserved(name))
      .filter((name) => grant.every(({ kind, env }) => kind === "run" || (env?.includes(name) ?? true)))
      .sort(),
    whyNotStart(agent) {
      if (agent.toLowerCase() === PROOF_REVIEWER) return `Only Cordon starts ${PROOF_REVIEWER}.`;
      const rule = finalDenies(grant, "Agent").find(({ specifier = "*" }) => namesAgent(specifier, agent));
      if (rule) return `Starting ${agent} is denied by ${rule.text} (${rule.from}).`;
      const list = grant.find(({ agents }) => agents && !agents.some((name) => namesAgent(name, agent)));
      return (
        list &&
        `${agent} is not among the agents that ${list.from} allows (${formatList(list.agents ?? []) || "none"}).`
      );
    },
  };
}

export interface HostVerdict {
  /** `ask`: only the run's list lacks the host, so a user could allow it. */
  verdict: "allow" | "ask" | "deny";
  reason: string;
}

interface Network {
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

/** Sample hosts and ports for some patterns. If several lists allow a common target, they all allow one of these. */
export function samplesOf(patterns: string[]): [host: string, port: number][] {
  const ports = new Set([OTHER_PORT, ...patterns.flatMap((pattern) => PORT.exec(pattern)?.slice(1).map(Number) ?? [])]);
  const hosts = new Set(patterns.map((pattern) => pattern.replace(PORT, "").replace("*", OTHER_NAME)));
  return [...hosts].flatMap((host) => [...ports].map((port): [string, number] => [host, port]));
}

function networkOf(grant: Grant): Network {
  const opened = runList(grant, "network");
  const lists = grant.flatMap(({ kind, from, network }) =>
    kind !== "run" && network ? [{ kind, from, network }] : [],
  );
  const denies = finalDenies(grant, "WebFetch");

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

/** Whether a grant allows a host without asking. */
export function reachedBy(grant: Grant): (host: string, port: number) => boolean {
  const access = accessOf(grant);
  return (host, port) => access.host(host, port).verdict === "allow";
}

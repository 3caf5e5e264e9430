// What a grant comes to. Lists are never intersected: each is kept, and a request must pass them all.
import { posix } from "node:path";
import { formatList } from "../util/text.js";
import { covers } from "./glob.js";
import type { Grant } from "./limits.js";
import { type Network, networkOf, runList } from "./network.js";
import { firmDenies, isOutside, namesAgent, pathMatcher } from "./rules.js";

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
  /^(ANTHROPIC_.*|OPENAI_API_KEY|CORDON_REDIS_URL)$/i.test(variable);

/** The `Read(path)` or `Edit(path)` denies, which hold against the shell too. */
export const pathDenies = (grant: Grant, tool: "Read" | "Edit"): { glob: string; by: string }[] =>
  firmDenies(grant, tool).flatMap(({ specifier, text, from, ...rule }) =>
    rule.tool === tool && specifier ? [{ glob: specifier, by: `${text} (${from})` }] : [],
  );

const coversAll = (glob: string): boolean => /^(\.\/?|(\.\/)?(\*|\*\*|\*\*\/\*))$/.test(glob);

function inRepository(globs: string[]): (path: string) => boolean {
  const matches = covers(globs);
  return (path) => !isOutside(path) && matches(posix.normalize(path));
}

export function accessOf(grant: Grant): Access {
  const [readDenies, editDenies] = [pathDenies(grant, "Read"), pathDenies(grant, "Edit")];
  const hides = [
    ...grant.flatMap(({ hide, from }) =>
      hide ? [{ matches: inRepository(hide), by: `the hide list of ${from}` }] : [],
    ),
    ...readDenies.map(({ glob, by }) => ({ matches: pathMatcher(glob), by })),
  ];
  const barriers = [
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
      const barrier = barriers.find(({ stops }) => stops(path));
      return barrier && `${path} ${barrier.why}.`;
    },
    hide: [...new Set(hide)].sort(),
    hidden: (path) => hides.some(({ matches }) => matches(path)),
    readOnly: grant.some(({ write }) => write?.length === 0) || editDenies.some(({ glob }) => coversAll(glob)),
    variables: runList(grant, "env")
      .filter((name) => !isReserved(name))
      .filter((name) => grant.every(({ kind, env }) => kind === "run" || (env?.includes(name) ?? true)))
      .sort(),
    whyNotStart(agent) {
      const rule = firmDenies(grant, "Agent").find(({ specifier = "*" }) => namesAgent(specifier, agent));
      if (rule) return `Starting ${agent} is denied by ${rule.text} (${rule.from}).`;
      const list = grant.find(({ agents }) => agents && !agents.some((name) => namesAgent(name, agent)));
      return (
        list &&
        `${agent} is not among the agents that ${list.from} allows (${formatList(list.agents ?? []) || "none"}).`
      );
    },
  };
}

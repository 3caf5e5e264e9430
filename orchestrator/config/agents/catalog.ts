// Every agent that a run can start, strongest definition first.
import { basename, join } from "node:path";
import type { Agent, Config, Problem } from "../../../core/protocol/config.js";
import { isKnownModel } from "../../../core/protocol/models.js";
import { packagePath, stateHome } from "../../../core/util/places.js";
import { readMemory } from "../memory.js";
import { describeProblem, FileError, problemOf, quoted } from "../read/problem.js";
import type { Scope, Scopes } from "../scope.js";
import { untrustedModel } from "../widening.js";
import type { Definition, Draft } from "./definition.js";
import { findAgents } from "./find.js";

export interface Catalog extends Pick<Config, "agents" | "aliases" | "brokenAgents"> {
  errors: Problem[];
}

interface Known extends Pick<Config, "models" | "skills"> {
  builtIns: string;
  untrustedModels: string[];
}

/** The built-in agents of Claude Code, Codex and OpenCode. */
const ALIASES = {
  implementer: ["general-purpose", "general", "worker", "default"],
  explorer: ["Explore", "explore", "Plan", "plan"],
};

/** A name is typed in commands and rules, and shown in terminals. */
const safeName = (name: string): string =>
  name
    .slice(0, 100)
    .replace(/[^\p{L}\p{N}_.]+/gu, "-")
    .replace(/^[.-]+|-$/g, "");

/** An agent may be on a local model so that its code stays at home, so its parent's does not stand in. */
function withTrustedModel(draft: Draft, { untrustedModels }: Known): Draft {
  const { file, model, modelLine: line = 1 } = draft;
  if (model && untrustedModels.includes(model)) throw new FileError({ file, line }, untrustedModel(model));
  return draft;
}

function finish(scope: Scope, name: string, { remembers, modelLine = 1, ...draft }: Draft, known: Known): Agent {
  const where = { file: draft.file, line: modelLine };
  const written = draft.model?.replace(/#.*/, "").replace(/^inherit$/i, "") || undefined;
  // OpenCode writes `provider/model`.
  const model = [written, written?.replace(/^[^/]*\//, "")].find((name) => name && isKnownModel(name, known.models));
  if (written && !model) {
    scope.warn(where, `The model ${quoted(written)} is unknown, so the agent uses its parent's. Add it to "models".`);
  }
  for (const skill of draft.skills.filter((skill) => !known.skills.some((other) => other.name === skill))) {
    scope.warn({ ...where, line: 1 }, `There is no skill ${quoted(skill)} to preload. Correct its name.`);
  }
  const builtIn = draft.file === join(known.builtIns, basename(draft.file));
  const layer = builtIn ? { ...draft.layer, from: `the built-in ${name}` } : draft.layer;
  const memory = remembers ? readMemory(stateHome(scope.env), scope.root, name) : undefined;
  return { name, ...draft, model, layer, memory };
}

/** `entries` are the agents that settings files define. */
export async function readAgents(
  scopes: Scopes,
  entries: Definition[],
  config: Omit<Known, "builtIns">,
): Promise<Catalog> {
  const known = { ...config, builtIns: packagePath("agents") };
  const agents: Agent[] = [];
  const errors: Problem[] = [];
  const broken = new Map<string, string>();
  const taken = new Map<string, { name: string; file: string }>();
  const otherNames = Object.entries(ALIASES).flatMap(([name, others]) => others.map((other) => [other, name] as const));

  for (const { scope, file, id, read } of findAgents(scopes, entries)) {
    let stated = id;
    const claim = (name: string) => {
      if (safeName(name)) stated = name.trim();
    };
    const outcome = await read(scope, claim)
      .then((draft) => draft && withTrustedModel(draft, known))
      .catch(problemOf);
    if (!outcome) continue;
    if ("severity" in outcome) errors.push(outcome);
    const name = safeName(stated) || "agent";
    const winner = taken.get(name.toLowerCase());
    if (winner) {
      const message = `${winner.file} also defines ${name}, and wins. Rename one to keep both.`;
      if (!file.startsWith(known.builtIns)) scope.warn({ file, line: 1 }, message);
      continue;
    }
    taken.set(name.toLowerCase(), { name, file });
    otherNames.push([stated, name], [id, name]);
    if ("severity" in outcome) broken.set(name, describeProblem(outcome));
    else agents.push(finish(scope, name, outcome, known));
  }

  const aliases = new Map<string, string>();
  for (const [other, wanted] of otherNames) {
    const name = taken.get(wanted.toLowerCase())?.name;
    if (!name || taken.has(other.toLowerCase()) || aliases.has(other) || broken.has(other)) continue;
    const reason = broken.get(name);
    if (reason) broken.set(other, reason);
    else aliases.set(other, name);
  }
  return { agents, aliases: Object.fromEntries(aliases), brokenAgents: Object.fromEntries(broken), errors };
}

// Every agent that a run can start. Where two have one name, the one with higher precedence wins.

import { basename, join } from "node:path";
import { type Agent, BUILT_IN, type Config, type Problem } from "../../../core/protocol/config.js";
import { isKnownModel } from "../../../core/protocol/models.js";
import { packagePath, stateHome } from "../../../core/util/places.js";
import { findPaths, findUpwards, walk } from "../files.js";
import { readMemory } from "../memory.js";
import { describeProblem, FileError, orProblem, quoted } from "../read/located.js";
import { type Scope, type Scopes, userFolders, withoutWarnings } from "../scope.js";
import { untrustedModel } from "../trust.js";
import type { AgentSource, ParsedAgent } from "./fields.js";
import { codexAgent, markdownAgents } from "./formats.js";

interface Catalog extends Pick<Config, "agents" | "aliases" | "brokenAgents"> {
  errors: Problem[];
}

interface CatalogInputs extends Pick<Config, "models" | "skills"> {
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

/** An agent may use a local model to keep code private, so an untrusted model is an error and is never replaced. */
function withTrustedModel(parsed: ParsedAgent, { untrustedModels }: CatalogInputs): ParsedAgent {
  const { file, model, modelLine: line = 1 } = parsed;
  if (model && untrustedModels.includes(model)) throw new FileError({ file, line }, untrustedModel(model));
  return parsed;
}

function completeAgent(
  scope: Scope,
  name: string,
  { hasMemory, modelLine = 1, ...parsed }: ParsedAgent,
  inputs: CatalogInputs,
): Agent {
  const where = { file: parsed.file, line: modelLine };
  const written = parsed.model?.replace(/#.*/, "").replace(/^inherit$/i, "") || undefined;
  // OpenCode writes `provider/model`.
  const model = [written, written?.replace(/^[^/]*\//, "")].find((name) => name && isKnownModel(name, inputs.models));
  if (written && !model) {
    scope.warn(where, `The model ${quoted(written)} is unknown, so the agent uses its parent's. Add it to "models".`);
  }
  for (const skill of parsed.skills.filter((skill) => !inputs.skills.some((other) => other.name === skill))) {
    scope.warn({ ...where, line: 1 }, `There is no skill ${quoted(skill)} to preload. Correct its name.`);
  }
  const builtIn = parsed.file === join(inputs.builtIns, basename(parsed.file));
  const layer = builtIn ? { ...parsed.layer, from: BUILT_IN + name } : parsed.layer;
  const memory = hasMemory ? readMemory(stateHome(scope.env), scope.root, name) : undefined;
  return { name, ...parsed, model, layer, memory };
}

/** `entries` are the agents that settings files define. */
export function readAgents(scopes: Scopes, entries: AgentSource[], config: Omit<CatalogInputs, "builtIns">): Catalog {
  const inputs = { ...config, builtIns: packagePath("agents") };
  const agents: Agent[] = [];
  const errors: Problem[] = [];
  const broken = new Map<string, string>();
  const taken = new Map<string, { name: string; file: string }>();
  const otherNames = Object.entries(ALIASES).flatMap(([name, others]) => others.map((other) => [other, name] as const));

  for (const { scope, file, id, read } of findAgents(scopes, entries)) {
    let stated = id;
    const onName = (name: string) => {
      if (safeName(name)) stated = name.trim();
    };
    const outcome = orProblem(() => {
      const parsed = read(scope, onName);
      return parsed && withTrustedModel(parsed, inputs);
    });
    if (!outcome) continue;
    if ("severity" in outcome) errors.push(outcome);
    const name = safeName(stated) || "agent";
    const winner = taken.get(name.toLowerCase());
    if (winner) {
      const message = `${winner.file} also defines ${name}, and wins. Rename one to keep both.`;
      if (!file.startsWith(inputs.builtIns)) scope.warn({ file, line: 1 }, message);
      continue;
    }
    taken.set(name.toLowerCase(), { name, file });
    otherNames.push([stated, name], [id, name]);
    if ("severity" in outcome) broken.set(name, describeProblem(outcome));
    else agents.push(completeAgent(scope, name, outcome, inputs));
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

type Folders = Record<"cordon" | "claude" | "opencode" | "codex", string[]>;

const OPENCODE_FOLDERS = ["agents", "agent", "modes", "mode"];

function agentsIn(scope: Scope, folders: Folders, entries: AgentSource[]): AgentSource[] {
  const under = (parents: string[], names = ["agents"]) => parents.flatMap((parent) => findPaths(scope, parent, names));
  const mine = entries.filter((entry) => entry.scope.isUser === scope.isUser);
  const tomls = under(folders.codex).flatMap((folder) => walk(scope, folder, /\.toml$/i));
  return [
    ...under(folders.cordon).flatMap((folder) => markdownAgents(scope, folder, scope.isUser ? "claude" : "shared")),
    ...under(folders.claude).flatMap((folder) => markdownAgents(scope, folder, "claude")),
    ...under(folders.opencode, OPENCODE_FOLDERS).flatMap((folder) => markdownAgents(scope, folder, "opencode")),
    ...mine,
    ...tomls.map((path) => codexAgent(scope, path)).filter(({ file }) => !mine.some((entry) => entry.file === file)),
  ].map((source) => ({ ...source, scope }));
}

/** In order of precedence. `entries` are the agents that settings files define. */
function findAgents({ repository, user }: Scopes, entries: AgentSource[]): AgentSource[] {
  const inRepository = {
    cordon: [repository.root],
    claude: findUpwards(repository, [".claude"]),
    opencode: findUpwards(repository, [".opencode"]),
    codex: findUpwards(repository, [".codex"]),
  };
  const { cordon, claude, opencode, codex } = userFolders(user.env);
  return [
    ...agentsIn(withoutWarnings(repository), inRepository, entries),
    ...agentsIn(
      withoutWarnings(user),
      { cordon: [cordon], claude: [claude], opencode: [opencode], codex: [codex] },
      entries,
    ),
    ...markdownAgents(withoutWarnings(user), packagePath("agents"), "claude"),
  ];
}

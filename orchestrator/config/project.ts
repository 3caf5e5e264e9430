// Reads all that a repository and its user have set up, once, at the start of a run.

import { join } from "node:path";
import type { Config, Hook, Problem } from "../../core/protocol/config.js";
import { distinctHooks } from "../../core/protocol/config.js";
import type { Budget, Layer } from "../../core/protocol/grant.js";
import { isKnownModel } from "../../core/protocol/models.js";
import { type Env, stateHome } from "../../core/util/places.js";
import { formatList, oneLine, plural } from "../../core/util/text.js";
import { readAgents } from "./agents/catalog.js";
import { isFolder } from "./files.js";
import { filesNamed } from "./git.js";
import { readHooks } from "./hooks.js";
import { describeProblem, problemAt } from "./read/problem.js";
import { RULE_NAMES } from "./rules/find.js";
import { readRuleFiles } from "./rules/rules.js";
import { type Scope, type Scopes, userFolders } from "./scope.js";
import { DEFAULT_CARRY, DEFAULT_COMPACT_AT } from "./settings.js";
import { readSkills } from "./skills.js";
import { hooksOff, layersOf, readSides, type Side, serversOf } from "./sources/sources.js";
import { realOrSame } from "./state.js";
import { Trust, type Widening } from "./widening.js";

export interface ProjectOptions {
  root: string;
  cwd: string;
  env: Env;
  /** `--trust`: all that the repository asks for is allowed, this once. */
  trust: boolean;
  /** False turns every hook off. */
  hooks: boolean;
}

export interface Project {
  config: Config;
  /** Of kind `run`, one for each file that limits anything. They never hold `network` or `env`. */
  layers: Layer[];
  /** From trusted config only. */
  granted: { network: string[]; env: string[] };
  budget: Budget;
  verify?: string;
  model?: string;
  /** Names that would mean a model if the repository were trusted, and mean none as it is. */
  untrustedModels: string[];
  carry: string[];
  /** Absolute: trusted `sandbox.mounts`, and the user's own hook and skill folders. */
  mounts: string[];
  /** Everything that is wrong, for `cordon agents`. */
  problems: Problem[];
  /** The part of that which bears on every run, and what was left out for want of trust. */
  warnings: string[];
  /** What the repository asks for beyond its sandbox. */
  widening: Widening[];
}

const unique = <Item>(...lists: (Item[] | undefined)[]): Item[] => [...new Set(lists.flatMap((list) => list ?? []))];

/** The lower of each limit, so that a repository cannot raise the user's. */
function lowest<Key extends string>(...sets: (Partial<Record<Key, number>> | undefined)[]) {
  const limits: Partial<Record<string, number>> = {};
  for (const [key, value] of sets.flatMap((set) => Object.entries<number | undefined>(set ?? {}))) {
    if (value !== undefined) limits[key] = Math.min(value, limits[key] ?? value);
  }
  return limits as Partial<Record<Key, number>>;
}

function openScopes({ root, cwd, env, trust, hooks }: ProjectOptions, problems: Problem[], warnings: string[]): Scopes {
  const repository: Scope = {
    root: realOrSame(root),
    cwd: realOrSame(cwd),
    env,
    own: false,
    hooks,
    trust: new Trust(stateHome(env), root, trust),
    disk: { listings: new Map(), characters: 0 },
    note: (where, message) => void problems.push(problemAt(where, message, "warning")),
    warn(where, message) {
      const problem = problemAt(where, message, "warning");
      problems.push(problem);
      warnings.push(describeProblem(problem));
    },
  };
  return { repository, user: { ...repository, own: true } };
}

const hooksOf = (scope: Scope, { sources }: Side): Hook[] =>
  sources.flatMap(({ hooks }) => (hooks ? readHooks(scope, hooks) : []));

function hookFolders({ env, hooks }: Scope): string[] {
  const { cordon, claude, codex } = userFolders(env);
  return hooks ? [cordon, claude, codex].map((folder) => join(folder, "hooks")).filter(isFolder) : [];
}

/** Throws `UsageError` for a broken settings file. A broken agent stops only the runs that use it. */
export async function loadProject(options: ProjectOptions): Promise<Project> {
  const problems: Problem[] = [];
  const warnings: string[] = [];
  const scopes = openScopes(options, problems, warnings);
  const { repository, user } = scopes;
  // Git lists the tree while the rest is read.
  const nestedRules = filesNamed(repository.root, options.env, RULE_NAMES);

  const { shared, own } = await readSides(scopes);
  const [ours, mine] = [shared.cordon, own.cordon];
  const sources = [...shared.sources, ...own.sources];
  // A repository can turn off its own hooks, but not the user's.
  user.hooks &&= !hooksOff(own);
  repository.hooks = user.hooks && !hooksOff(shared);
  const hooks = distinctHooks([...hooksOf(user, own), ...hooksOf(repository, shared)]);
  const models = { ...ours?.models, ...mine?.models };
  const untrustedModels = (ours?.modelsLeftOut ?? []).filter((name) => !isKnownModel(name, models));
  const { skills, mounts } = await readSkills(scopes);
  const entries = sources.flatMap(({ agents = [] }) => agents);
  const { errors, ...agents } = await readAgents(scopes, entries, { models, skills, untrustedModels });
  const rules = await readRuleFiles(scopes, sources, await nestedRules);
  const layers = layersOf(repository, sources);
  if (errors.length > 0) {
    const files = formatList(
      errors.map(({ file, line }) => oneLine(`${file}:${line}`)),
      3,
    );
    warnings.push(`${plural(errors.length, "agent")} cannot be used (${files}). \`cordon agents\` says why.`);
  }

  return {
    config: {
      ...agents,
      skills,
      rules,
      hooks,
      mcpServers: serversOf(sources),
      extensions: unique(mine?.extensions, ours?.extensions),
      models,
      compactAt: ours?.compactAt ?? mine?.compactAt ?? DEFAULT_COMPACT_AT,
      image: ours?.image ?? mine?.image,
      setup: ours?.setup ?? mine?.setup,
      resources: lowest(ours?.resources, mine?.resources),
    },
    layers,
    granted: { network: unique(ours?.network, mine?.network), env: unique(ours?.env, mine?.env) },
    budget: lowest(ours?.budget, mine?.budget),
    verify: ours?.verify ?? mine?.verify,
    model: ours?.model ?? mine?.model,
    untrustedModels,
    carry: ours?.carry ?? mine?.carry ?? DEFAULT_CARRY,
    mounts: unique(ours?.mounts, mine?.mounts, hookFolders(user), mounts),
    problems: [...errors, ...problems],
    warnings: unique(repository.trust.warnings(), warnings),
    widening: repository.trust.asked,
  };
}

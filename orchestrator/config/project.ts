// Reads all that a repository and its user have set up, once, at the start of a run.

import { join } from "node:path";
import { pathDenies } from "../../core/policy/access.js";
import { pathMatcher } from "../../core/policy/rules.js";
import { type Config, distinctHooks, type Hook, type Problem } from "../../core/protocol/config.js";
import type { Budget, Layer } from "../../core/protocol/grant.js";
import { isKnownModel } from "../../core/protocol/models.js";
import { within } from "../../core/protocol/names.js";
import { isFolder } from "../../core/util/paths.js";
import { type Env, stateHome } from "../../core/util/places.js";
import { formatList, oneLine, plural } from "../../core/util/text.js";
import { readAgents } from "./agents/catalog.js";
import { filesNamed } from "./files.js";
import { readHookScripts } from "./hook-scripts.js";
import { readHooks } from "./hooks.js";
import { RULE_NAMES, readRuleFiles } from "./instructions.js";
import { defaultModel, withClaudeSetUp } from "./models.js";
import { readOutputStyle } from "./output-style.js";
import { describeProblem, problemAt } from "./read/located.js";
import { type Scope, type Scopes, userFolders } from "./scope.js";
import { DEFAULT_COMPACT_AT, USUAL_CARRY } from "./settings.js";
import { readSkills } from "./skills.js";
import { hooksOff, mergeServers, readAllSettings, type SettingsFiles, settingsLayers } from "./sources/sources.js";
import { realOrSame } from "./state.js";
import { Trust, type TrustRequest } from "./trust.js";

interface ProjectOptions {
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
  /** The variables that a worker on this machine would call models with. */
  modelEnv: Env;
  /** Models that the repository defines, and that were left out because it is not trusted. */
  untrustedModels: string[];
  /** Absent: the folders are found. */
  carry?: string[];
  /** Trusted `sandbox.include`. */
  include: string[];
  /** Absolute: trusted `sandbox.mounts`, and the user's own hook and skill folders. */
  mounts: string[];
  /** Everything that is wrong, for `cordon agents`. */
  problems: Problem[];
  /** The problems that affect every run, and what was left out because it is not trusted. */
  warnings: string[];
  /** What the repository asks for beyond its sandbox. */
  trustRequests: TrustRequest[];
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

export function openScopes(
  { root, cwd, env, trust, hooks }: ProjectOptions,
  problems: Problem[] = [],
  warnings: string[] = [],
): Scopes {
  const repository: Scope = {
    root: realOrSame(root),
    cwd: realOrSame(cwd),
    env,
    isUser: false,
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
  return { repository, user: { ...repository, isUser: true } };
}

const hooksOf = (scope: Scope, { sources }: SettingsFiles): Hook[] =>
  sources.flatMap(({ hooks, folder }) =>
    (hooks ? readHooks(scope, hooks) : []).map((hook) => (folder ? { ...hook, folder } : hook)),
  );

function hookFolders({ env, hooks }: Scope): string[] {
  const { cordon, claude, codex } = userFolders(env);
  return hooks ? [cordon, claude, codex].map((folder) => join(folder, "hooks")).filter(isFolder) : [];
}

/** A folder is mounted whole, so a deny within it binds only the file tools. */
function warnOfMountedDenies(scope: Scope, layers: Layer[], mounts: string[]): void {
  for (const layer of layers) {
    for (const { glob } of pathDenies([layer], "Read")) {
      const mount = mounts.find((folder) => within(folder, glob) || pathMatcher(glob)(folder));
      const message = `Commands can still read ${glob} where it lies in ${mount}, which is mounted. Move or unmount it.`;
      if (mount) scope.warn({ file: layer.from, line: 1 }, message);
    }
  }
}

/** Throws `UsageError` for a broken settings file. A broken agent stops only the runs that use it. */
export async function loadProject(options: ProjectOptions): Promise<Project> {
  const problems: Problem[] = [];
  const warnings: string[] = [];
  const scopes = openScopes(options, problems, warnings);
  const { repository, user } = scopes;
  // Git lists the tree while the rest is read.
  const nestedRules = filesNamed(repository.root, options.env, RULE_NAMES);

  const { shared, own } = await readAllSettings(scopes);
  const [repoFile, userFile] = [shared.cordon, own.cordon];
  const sources = [...shared.sources, ...own.sources];
  // A repository can turn off its own hooks, but not the user's.
  user.hooks &&= !hooksOff(own);
  repository.hooks = user.hooks && !hooksOff(shared);
  const hooks = distinctHooks([...hooksOf(user, own), ...hooksOf(repository, shared)]);
  const modelEnv = withClaudeSetUp(options.env);
  const { model, models } = defaultModel(repoFile?.model ?? userFile?.model, modelEnv, {
    ...repoFile?.models,
    ...userFile?.models,
  });
  const untrustedModels = (repoFile?.modelsLeftOut ?? []).filter((name) => !isKnownModel(name, models));
  const { skills, mounts } = readSkills(scopes);
  const entries = sources.flatMap(({ agents = [] }) => agents);
  const { errors, ...agents } = readAgents(scopes, entries, { models, skills, untrustedModels });
  const rules = readRuleFiles(scopes, sources, await nestedRules);
  const layers = settingsLayers(repository, sources);
  const carry = repoFile?.carry ?? userFile?.carry;
  const everyHook = [...hooks, ...agents.agents.flatMap((agent) => agent.hooks)];
  const hookScripts = readHookScripts(repository, everyHook, unique(carry, USUAL_CARRY));
  const mounted = unique(repoFile?.mounts, userFile?.mounts, hookFolders(user), mounts);
  warnOfMountedDenies(repository, layers, mounted);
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
      outputStyle: readOutputStyle(scopes, sources.find(({ outputStyle }) => outputStyle?.value)?.outputStyle),
      hooks,
      hookScripts,
      mcpServers: mergeServers(sources),
      extensions: unique(userFile?.extensions, repoFile?.extensions),
      models,
      compactAt: repoFile?.compactAt ?? userFile?.compactAt ?? DEFAULT_COMPACT_AT,
      image: repoFile?.image ?? userFile?.image,
      setup: repoFile?.setup ?? userFile?.setup,
      services: repoFile?.services ?? userFile?.services,
      checks: {
        proof: true,
        paths: unique(repoFile?.checks?.paths, userFile?.checks?.paths),
        mayChange: unique(repoFile?.checks?.mayChange, userFile?.checks?.mayChange),
        heldOut: unique(repoFile?.checks?.heldOut, userFile?.checks?.heldOut),
        results: unique(repoFile?.checks?.results, userFile?.checks?.results),
        review: repoFile?.checks?.review ?? userFile?.checks?.review ?? "auto",
      },
      resources: lowest(repoFile?.resources, userFile?.resources),
    },
    layers,
    granted: { network: unique(repoFile?.network, userFile?.network), env: unique(repoFile?.env, userFile?.env) },
    budget: lowest(repoFile?.budget, userFile?.budget),
    verify: repoFile?.verify ?? userFile?.verify,
    model,
    modelEnv,
    untrustedModels,
    carry,
    include: unique(repoFile?.include, userFile?.include),
    mounts: mounted,
    problems: [...errors, ...problems],
    warnings: unique(repository.trust.warnings(), warnings),
    trustRequests: repository.trust.requests,
  };
}

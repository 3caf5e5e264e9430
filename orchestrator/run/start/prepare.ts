// Builds a `Run` from the user's settings and repository. It spends nothing, and stores nothing but cached packs.

import { noLines } from "../../../core/git/commits.js";
import { gitLines } from "../../../core/git/git.js";
import { readRefs } from "../../../core/git/land.js";
import { findRepo, nameOf, type Repo } from "../../../core/git/repo.js";
import { type Snapshot, snapshot } from "../../../core/git/snapshot.js";
import { settleTree } from "../../../core/git/transaction.js";
import { runList } from "../../../core/policy/access.js";
import { whyNotVerify } from "../../../core/policy/decide.js";
import {
  inFolder,
  joinVerify,
  narrow,
  type Parent,
  rootParent,
  tightest,
  unpricedError,
} from "../../../core/policy/narrow.js";
import { type Blobs, blobId, Checkpoint } from "../../../core/protocol/checkpoint.js";
import type { Config } from "../../../core/protocol/config.js";
import { HELD_OUT } from "../../../core/protocol/config.js";
import { type Budget, DEFAULTS, type Grant, type Layer } from "../../../core/protocol/grant.js";
import { credentialTest, type Model, modelWarning, resolveModel } from "../../../core/protocol/models.js";
import type { Brief, Run } from "../../../core/protocol/run.js";
import { UsageError } from "../../../core/util/errors.js";
import { userName } from "../../../core/util/places.js";
import { oneLine } from "../../../core/util/text.js";
import { withChosenModel } from "../../config/models.js";
import { loadProject, type Project } from "../../config/project.js";
import { untrustedModel } from "../../config/trust.js";
import type { ProcessContext } from "../context.js";
import { definedLimits } from "../steer.js";
import { environmentOf } from "./environment.js";
import type { Narrowing, RunSettings } from "./settings.js";

/** The repository as a run finds it. The parts arrive one by one, so that each can be used as soon as it is known. */
export interface RepositoryState {
  repo: Promise<Repo>;
  project: Promise<Project>;
  snapshot: Promise<Snapshot>;
}

/** What a root is made from. */
export interface RootInputs {
  id: string;
  repo: Repo;
  config: Config;
  parent: Parent;
  /** The limits that the user set, without the defaults. */
  budget: Budget;
  verify?: string;
  /** The user's uncommitted work. */
  checkpoint: string;
}

export interface Root {
  brief: Brief;
  warnings: string[];
  /** A batch's plan, or a workflow. */
  plan?: Buffer;
  /** Other contents that the brief names. */
  blobs?: Blobs;
  issue?: number;
}

/** A run that passed its checks and is stored nowhere yet. */
export interface PreparedRun {
  repo: Repo;
  run: Run;
  blobs: Blobs;
}

/** Names the layer of a grant that `readOnly` adds. */
export const READ_ONLY = "--read-only";

export function readRepository(
  { cwd, env, home, notify }: ProcessContext,
  { trust = false, hooks = true, base }: RunSettings,
): RepositoryState {
  const repo = findRepo(cwd, env).then((found) => settleTree(found, { home, notify }));
  const project = repo.then(({ top }) => loadProject({ root: top, cwd, env, trust, hooks }));
  const repository = { repo, project, snapshot: repo.then((found) => snapshot(found, { home, from: base })) };
  // A failure is reported by whoever awaits that part.
  for (const part of Object.values(repository)) part.catch(() => {});
  return repository;
}

export async function prepareRun(
  id: string,
  repository: RepositoryState,
  settings: RunSettings & { remote?: boolean; moreModels?: string[] },
  makeRoot: (inputs: RootInputs) => Root | Promise<Root>,
): Promise<PreparedRun> {
  await Promise.allSettled(Object.values(repository));
  const [repo, captured, project] = [await repository.repo, await repository.snapshot, await repository.project];
  const config = configOf(project, settings);
  const untrusted = project.untrustedModels.find((name) =>
    [settings.model, ...(settings.moreModels ?? [])].includes(name),
  );
  if (untrusted) throw new UsageError(untrustedModel(untrusted));
  const start = Checkpoint.base.with(captured.uncommitted.changes);
  const { grant, warnings } = grantOf(project, settings);
  const budget = { ...project.budget, ...definedLimits(settings.budget) };
  const { brief, plan, ...root } = await makeRoot({
    id,
    repo,
    config,
    parent: rootParent(grant, settings.model ?? project.model ?? DEFAULTS.model, budget),
    budget,
    verify: typedVerify(repo, settings.verify) ?? (settings.readOnly ? undefined : project.verify),
    checkpoint: start.id,
  });
  const model = resolveModel(brief.model, config.models, project.modelEnv);
  const usd = model.priced ? DEFAULTS.usd : undefined;
  const limits = { ...definedLimits({ usd, tasks: DEFAULTS.tasks }), ...brief.budget };
  const blobs = new Map([...captured.uncommitted.blobs, ...(root.blobs ?? [])]).set(start.id, start.toBlob());
  if (plan) blobs.set(blobId(plan), plan);
  const { local, builtAt, ...environment } = environmentOf(repo, captured.ignored, project, grant, settings);
  const run: Run = {
    version: 1,
    id,
    createdAt: Date.now(),
    base: builtAt === undefined ? captured.base : { ...captured.base, builtAt },
    local,
    config,
    approvals: settings.approvals ?? "deny",
    root: narrowedRoot({ ...brief, budget: limits }, settings.narrow ?? {}, config, repo),
    plan: plan && blobId(plan),
    branch: await newBranch(repo, settings.branch),
    issue: root.issue,
    user: userName(repo.env),
    repository: settings.remote ? await nameOf(repo) : undefined,
    warnings: [
      ...project.warnings,
      ...captured.warnings,
      ...environment.warnings,
      ...warnings,
      ...root.warnings,
      ...modelWarnings(model, grant, credentialTest(config.models, project.modelEnv)),
    ],
  };
  return { repo, run, blobs };
}

/** Throws a `UsageError` unless the name is valid and free. */
export async function newBranch(repo: Repo, name?: string): Promise<string | undefined> {
  if (name === undefined) return undefined;
  const [valid] = await gitLines(repo, ["check-ref-format", "--branch", name]).catch(noLines);
  if (valid !== name)
    throw new UsageError(`"${oneLine(name, 100)}" cannot name a branch. Choose one such as fix/login.`);
  if ((await readRefs(repo, [`refs/heads/${name}`])).size === 0) return name;
  throw new UsageError(`The branch ${name} exists. Choose a new name. To start from that branch, use --base.`);
}

/** A command that the user gave runs in the folder where they gave it. */
export const typedVerify = ({ folder }: Repo, command?: string): string | undefined =>
  command?.trim() ? inFolder(folder, command.trim()) : undefined;

function configOf(
  { config }: Project,
  {
    image = config.image,
    proof = true,
    review,
    mayChange = [],
    model,
    moreModels = [],
  }: RunSettings & { moreModels?: string[] },
): Config {
  const { checks } = config;
  return {
    ...config,
    image,
    models: [model, ...moreModels].reduce(withChosenModel, config.models),
    checks: checks && {
      ...checks,
      proof,
      review: review ?? checks.review,
      mayChange: [...checks.mayChange, ...mayChange],
    },
  };
}

function narrowedRoot(root: Brief, { budget = {}, verify }: Narrowing, config: Config, repo: Repo): Brief {
  const capped = root.capped || budget.usd !== undefined;
  if (budget.usd !== undefined && !resolveModel(root.model, config.models).priced) throw unpricedError(root.model);
  const command = verify?.trim();
  const refusal = command && whyNotVerify(root.grant, command);
  if (refusal) throw new UsageError(refusal);
  // Its exit status could tell the caller what the held-out files hold.
  if (command && config.checks?.heldOut.length)
    throw new UsageError("Some checks are held out, and only the user's own verify may see them. Leave verify out.");
  const depth = Math.min(root.depth, budget.depth ?? root.depth);
  const limits = tightest(root.budget, budget, budget.depth === undefined ? {} : { depth });
  return { ...root, capped, depth, budget: limits, verify: joinVerify(root.verify, typedVerify(repo, command)) };
}

function grantOf({ granted, layers, config }: Project, settings: RunSettings): { grant: Grant; warnings: string[] } {
  const network = [...new Set([...granted.network, ...(settings.allowHosts ?? [])])];
  const env = [...new Set([...granted.env, ...(settings.allowEnv ?? [])])];
  const all: Layer[] = [{ kind: "run", from: "flags and trusted config", network, env }, ...layers];
  if (config.checks?.heldOut.length) all.push({ kind: "run", from: HELD_OUT, hide: config.checks.heldOut });
  if (settings.readOnly) all.push({ kind: "run", from: READ_ONLY, write: [] });
  if (settings.narrow) {
    const { write, hide, network, env, permissions: { ask, deny } = {} } = settings.narrow;
    all.push({ kind: "call", from: "the run's caller", write, hide, network, env, permissions: { ask, deny } });
  }
  let grant: Grant = [];
  const warnings = all.flatMap((layer) => {
    const narrowed = narrow(grant, layer);
    grant = narrowed.grant;
    return narrowed.warnings;
  });
  return { grant, warnings };
}

const modelWarnings = (model: Model, grant: Grant, isCredential: (name: string) => boolean): string[] => [
  ...[modelWarning(model) ?? []].flat(),
  ...runList(grant, "env")
    .filter(isCredential)
    .map((name) => `${name} is what a model signs in with, so no task gets it. Give tasks a variable of their own.`),
];

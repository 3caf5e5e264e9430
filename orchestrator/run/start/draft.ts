// From what a user asks for to a `Run`. It spends nothing, and stores nothing but cached packs.

import { findRepo, type Repo } from "../../../core/git/repo.js";
import { type Snapshot, snapshot } from "../../../core/git/snapshot.js";
import { whyNotVerify } from "../../../core/policy/decide.js";
import { joinVerify, narrow, type Parent, rootParent, tightest, unpricedError } from "../../../core/policy/narrow.js";
import { type Blobs, blobId, Checkpoint } from "../../../core/protocol/checkpoint.js";
import type { Config } from "../../../core/protocol/config.js";
import { type Budget, DEFAULTS, type Grant, type Layer } from "../../../core/protocol/grant.js";
import { resolveModel } from "../../../core/protocol/models.js";
import type { Brief, Run } from "../../../core/protocol/run.js";
import { UsageError } from "../../../core/util/errors.js";
import { loadProject, type Project } from "../../config/project.js";
import { untrustedModel } from "../../config/trust.js";
import type { Site } from "../site.js";
import { namedLimits } from "../steer.js";
import type { Narrowing, Terms } from "./terms.js";

/** The repository as a run finds it. The parts arrive one by one, so that each can be used as soon as it is known. */
export interface Ground {
  repo: Promise<Repo>;
  project: Promise<Project>;
  snapshot: Promise<Snapshot>;
}

/** What a root is made from. */
export interface Footing {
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
  /** A batch's plan. */
  plan?: Buffer;
}

/** A run that passed its checks and is stored nowhere yet. */
export interface Draft {
  repo: Repo;
  run: Run;
  blobs: Blobs;
}

export function survey({ cwd, env, home }: Site, { trust = false, hooks = true }: Terms): Ground {
  const repo = findRepo(cwd, env);
  const project = repo.then(({ top }) => loadProject({ root: top, cwd, env, trust, hooks }));
  const carry = project.then(
    ({ carry }) => carry,
    () => [],
  );
  const ground = { repo, project, snapshot: repo.then((found) => snapshot(found, { home, carry })) };
  // Whoever awaits a part hears of its failure.
  for (const part of Object.values(ground)) part.catch(() => {});
  return ground;
}

export async function draftRun(
  id: string,
  ground: Ground,
  terms: Terms,
  rootOn: (footing: Footing) => Root | Promise<Root>,
): Promise<Draft> {
  await Promise.allSettled(Object.values(ground));
  const [repo, taken, project] = [await ground.repo, await ground.snapshot, await ground.project];
  const config = { ...project.config, image: terms.image ?? project.config.image };
  if (terms.model && project.untrustedModels.includes(terms.model)) throw new UsageError(untrustedModel(terms.model));
  const start = Checkpoint.base.with(taken.uncommitted.changes);
  const { grant, warnings } = grantOf(project, terms);
  const budget = { ...project.budget, ...namedLimits(terms.budget) };
  const { brief, plan, ...root } = await rootOn({
    id,
    repo,
    config,
    parent: rootParent(grant, terms.model ?? project.model ?? DEFAULTS.model, budget),
    budget,
    verify: terms.verify?.trim() || (terms.readOnly ? undefined : project.verify),
    checkpoint: start.id,
  });
  const usd = resolveModel(brief.model, config.models).priced ? DEFAULTS.usd : undefined;
  const limits = { ...namedLimits({ usd, tasks: DEFAULTS.tasks }), ...brief.budget };
  const blobs = new Map(taken.uncommitted.blobs).set(start.id, start.toBlob());
  if (plan) blobs.set(blobId(plan), plan);
  const run: Run = {
    version: 1,
    id,
    createdAt: Date.now(),
    base: taken.base,
    local: { checkout: repo.top, carried: taken.carried, mounts: project.mounts },
    config,
    approvals: terms.approvals ?? "deny",
    root: await narrowedRoot({ ...brief, budget: limits }, terms.narrow ?? {}, config),
    plan: plan && blobId(plan),
    warnings: [...project.warnings, ...taken.warnings, ...warnings, ...root.warnings, ...priceWarnings(brief, config)],
  };
  return { repo, run, blobs };
}

async function narrowedRoot(root: Brief, { budget = {}, verify }: Narrowing, config: Config): Promise<Brief> {
  const capped = root.capped || budget.usd !== undefined;
  if (budget.usd !== undefined && !resolveModel(root.model, config.models).priced) throw unpricedError(root.model);
  const gate = verify?.trim();
  const refusal = gate && whyNotVerify(root.grant, gate);
  if (refusal) throw new UsageError(refusal);
  const depth = Math.min(root.depth, budget.depth ?? root.depth);
  const limits = tightest(root.budget, budget, budget.depth === undefined ? {} : { depth });
  return { ...root, capped, depth, budget: limits, verify: joinVerify(root.verify, gate) };
}

function grantOf({ granted, layers }: Project, terms: Terms): { grant: Grant; warnings: string[] } {
  const network = [...new Set([...granted.network, ...(terms.allowHosts ?? [])])];
  const env = [...new Set([...granted.env, ...(terms.allowEnv ?? [])])];
  const all: Layer[] = [{ kind: "run", from: "flags and trusted config", network, env }, ...layers];
  if (terms.readOnly) all.push({ kind: "run", from: "--read-only", write: [] });
  if (terms.narrow) {
    const { write, hide, network, env, permissions: { ask, deny } = {} } = terms.narrow;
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

function priceWarnings({ model }: Brief, { models }: Config): string[] {
  const { priced, replaces, id } = resolveModel(model, models);
  if (!priced)
    return [`No money limit holds, since the price of ${model} is unknown. Set models.${model}.price in cordon.yaml.`];
  return replaces ? [`${replaces} is retired, so ${id} stands in for it.`] : [];
}

// Updates a stopped run before it goes on: with new grants, and with the project's environment as it is now.

import { existsSync } from "node:fs";
import { join } from "node:path";
import type { Repo } from "../../../core/git/repo.js";
import { readStatus } from "../../../core/git/uncommitted.js";
import { runList } from "../../../core/policy/access.js";
import type { Setup } from "../../../core/protocol/config.js";
import type { Grant } from "../../../core/protocol/grant.js";
import type { Local } from "../../../core/protocol/local.js";
import { within } from "../../../core/protocol/names.js";
import type { Run } from "../../../core/protocol/run.js";
import { UsageError } from "../../../core/util/errors.js";
import { findCarried } from "../../../sandbox/environment/carry.js";
import type { Project } from "../../config/project.js";
import { loadProject } from "../../config/project.js";
import type { ProcessContext } from "../context.js";
import type { Widening } from "../steer.js";
import { READ_ONLY } from "./prepare.js";

/** Agents, rules, hooks and limits stay as they were, since the run's own work may have changed them in the checkout. */
export async function amended(context: ProcessContext, repo: Repo, run: Run, widening: Widening = {}): Promise<Run> {
  const project = await projectNow(context, repo, run, widening);
  const network = [...(project?.granted.network ?? []), ...(widening.allowHosts ?? [])];
  const env = [...(project?.granted.env ?? []), ...(widening.allowEnv ?? [])];
  const kept = run.root.grant.filter(
    ({ kind, from }) => !(widening.allowWrites && kind === "run" && from === READ_ONLY),
  );
  const verify = run.root.verify ?? (kept.length < run.root.grant.length ? project?.verify : undefined);
  const root = { ...run.root, verify, grant: withMore(kept, { network, env }) };
  if (!project) return { ...run, root };
  const setup = setupNow(run.config.setup, project.config.setup);
  const config = { ...run.config, setup, services: project.config.services ?? run.config.services };
  return { ...run, root, config, local: run.local && (await localNow(repo, run.local, project)) };
}

/** A run carries its own config, so one that has since been broken need not stop it. */
async function projectNow({ env, notify }: ProcessContext, { top }: Repo, run: Run, { trust = false }: Widening) {
  const folder = join(top, run.root.folder ?? "");
  try {
    return await loadProject({ root: top, cwd: existsSync(folder) ? folder : top, env, trust, hooks: true });
  } catch (error) {
    if (trust || !(error instanceof UsageError)) throw error;
    notify(`The run keeps the config that it has. ${error.message}`);
    return undefined;
  }
}

function withMore(grant: Grant, wanted: Record<"network" | "env", string[]>): Grant {
  const added = (part: "network" | "env") =>
    [...new Set(wanted[part])].filter((one) => !runList(grant, part).includes(one));
  const [network, env] = [added("network"), added("env")];
  return network.length + env.length > 0
    ? [...grant, { kind: "run", from: "flags and trusted config", network, env }]
    : grant;
}

/** The same command keeps what it was trusted with, since `--trust` was for the whole run. */
function setupNow(before: Setup | undefined, now: Setup | undefined): Setup | undefined {
  if (!now || now.run !== before?.run) return now ?? before;
  return { ...before, ...now, network: now.network.length > 0 ? now.network : before.network };
}

async function localNow(repo: Repo, local: Local, { include, mounts }: Project): Promise<Local> {
  const ignored = include.length > 0 ? (await readStatus(repo)).ignored : [];
  const { included } = findCarried(repo.top, ignored, { carry: [], include, proof: false });
  const added = included.filter((path) => !local.carried.some((folder) => within(folder, path)));
  return {
    ...local,
    mounts: [...new Set([...local.mounts, ...mounts])],
    ...(added.length > 0 && { carried: [...local.carried, ...added], included: [...(local.included ?? []), ...added] }),
  };
}

// From a grant and a checkpoint to a workspace in a sandbox.

import { accessOf } from "../core/policy/access.js";
import type { Checkpoint } from "../core/protocol/checkpoint.js";
import type { Grant } from "../core/protocol/grant.js";
import type { Run } from "../core/protocol/run.js";
import type { EgressDecision, EgressPolicy } from "../sandbox/network/policy.js";
import type { SandboxPlan } from "../sandbox/sandbox.js";
import { Workspace } from "../sandbox/workspace.js";
import { ceilingOf, checkImage, resourcesUnder } from "./fleet.js";
import type { RunFiles } from "./run-files.js";
import type { Site } from "./site.js";

export interface SandboxOrder {
  site: Site;
  run: Run;
  files: RunFiles;
  task: string;
  grant: Grant;
  /** Absent: the sandbox has no proxy. */
  gate?: EgressPolicy;
  signal?: AbortSignal;
  record?(decision: EgressDecision): void | Promise<void>;
  warn?(text: string): void;
}

/** The values of some granted variables. A model's key is never among them, whatever it is called. */
export function valuesOf(names: string[], { env }: Site, { config }: Run): Record<string, string> {
  const keys = Object.values(config.models).map(({ keyEnv }) => keyEnv);
  const given = names.filter((name) => Object.hasOwn(env, name) && !keys.includes(name));
  return Object.fromEntries(given.flatMap((name) => (env[name] === undefined ? [] : [[name, env[name]]])));
}

/** A gate that asks nobody. */
export function egressPolicyOf(grant: Grant, record: EgressPolicy["record"] = () => {}): EgressPolicy {
  const access = accessOf(grant);
  const decide = async (host: string, port: number) => {
    const { verdict, reason } = access.host(host, port);
    return { allowed: verdict === "allow", reason };
  };
  return { decide, lists: access.listsAddress, record };
}

/** Most sandboxes never make a connection, so the proxy loads at the first. */
function proxyOf(gate: EgressPolicy): SandboxPlan["proxy"] {
  let proxy: Promise<NonNullable<SandboxPlan["proxy"]>> | undefined;
  return (connection) => {
    connection.on("error", () => {});
    proxy ??= import("../sandbox/network/proxy.js").then(({ createProxy }) => createProxy(gate));
    proxy.then((serve) => serve(connection)).catch(() => connection.destroy());
  };
}

export interface Opened {
  workspace: Workspace;
  close(): Promise<void>;
}

/** `setup` runs on the files of `setUpOn`. */
export async function openWorkspace(
  order: SandboxOrder,
  checkpoint: Checkpoint,
  setUpOn = checkpoint,
): Promise<Opened> {
  const { site, run, files, task, grant, gate } = order;
  const { hide, variables } = accessOf(grant);
  const [backend, checkout] = await Promise.all([site.backend, files.checkout(hide)]);
  try {
    if (site.fleet && backend.name === "docker") checkImage(site.fleet, run.config);
    const plan = {
      run: run.id,
      task,
      checkout,
      hide,
      local: site.fleet ? undefined : run.local,
      env: valuesOf(variables, site, run),
      proxy: gate && proxyOf(gate),
      image: run.config.image,
      resources: site.fleet ? resourcesUnder(site.fleet, run.config.resources, order.warn) : run.config.resources,
    };
    const prepared = await runSetup(order, plan, setUpOn);
    const workspace = await Workspace.open(backend, { ...plan, prepared }, checkpoint, files.read);
    return { workspace, close: () => workspace.close().finally(() => checkout.release()) };
  } catch (error) {
    checkout.release();
    throw error;
  }
}

async function runSetup(order: SandboxOrder, plan: Omit<SandboxPlan, "files" | "prepared">, checkpoint: Checkpoint) {
  const { site, run, files, signal, record, warn } = order;
  const { setup } = run.config;
  if (!setup) return {};
  const { prepare } = await import("../sandbox/environment/prepare.js");
  const hosts: Grant = [{ kind: "run", from: "setup.network", network: setup.network }];
  const proxy = proxyOf(egressPolicyOf(site.fleet ? [...hosts, ceilingOf(site.fleet)] : hosts, record));
  const backend = await site.backend;
  return prepare({ backend, home: site.home, setup, plan, checkpoint, read: files.read, proxy, signal, warn });
}

// From a grant and a checkpoint to a workspace in a sandbox.

import { accessOf, reachedBy, withHeldOut } from "../../core/policy/access.js";
import type { Checkpoint } from "../../core/protocol/checkpoint.js";
import type { Grant } from "../../core/protocol/grant.js";
import type { Run } from "../../core/protocol/run.js";
import { workspaceRoot } from "../../sandbox/defaults.js";
import { prepare } from "../../sandbox/environment/prepare.js";
import { waysOut } from "../../sandbox/network/loopback.js";
import type { EgressDecision, EgressPolicy } from "../../sandbox/network/policy.js";
import type { SandboxPlan } from "../../sandbox/sandbox.js";
import { Workspace } from "../../sandbox/workspace.js";
import type { Machine } from "./machine.js";
import { ceilingOf, checkImage, grantedValues, resourcesUnder } from "./machine.js";
import type { RunFiles } from "./run-files.js";

export interface WorkspaceOptions {
  machine: Machine;
  run: Run;
  files: RunFiles;
  task: string;
  grant: Grant;
  /** The workspace also gets the held-out checks. `setup` never does, since it has a network. */
  heldOut?: boolean;
  /** Absent: the sandbox has no proxy. */
  egress?: EgressPolicy;
  signal?: AbortSignal;
  record?(decision: EgressDecision): void | Promise<void>;
  warn?(text: string): void;
}

/** A policy that asks nobody. */
export function egressPolicyOf(grant: Grant, record: EgressPolicy["record"] = () => {}): EgressPolicy {
  const access = accessOf(grant);
  const decide = async (host: string, port: number) => {
    const { verdict, reason } = access.host(host, port);
    return { allowed: verdict === "allow", reason };
  };
  return { decide, lists: access.listsAddress, record };
}

export interface Place {
  /** The workspace's path inside. */
  root: string;
  platform: string;
}

/** Where this machine's sandboxes put a run's workspace. */
export async function placeOf(machine: Machine, run: Run): Promise<Place> {
  const { name } = await machine.backend;
  const platform = name === "docker" ? "Linux, in a container" : `Linux on ${process.arch}`;
  return { root: workspaceRoot(name, machine.fleet ? undefined : run.local), platform };
}

export interface OpenWorkspace {
  workspace: Workspace;
  close(): Promise<void>;
}

/** `setup` runs on the files of `setUpOn`. */
export async function openWorkspace(
  options: WorkspaceOptions,
  checkpoint: Checkpoint,
  setUpOn = checkpoint,
): Promise<OpenWorkspace> {
  const { machine, run, files, task, grant, egress } = options;
  const { hide, variables } = accessOf(options.heldOut ? withHeldOut(grant) : grant);
  const [backend, checkout] = await Promise.all([machine.backend, files.checkout(hide)]);
  try {
    if (machine.fleet && backend.name === "docker") checkImage(machine.fleet, run.config);
    const plan = {
      run: run.id,
      task,
      checkout,
      hide,
      local: machine.fleet ? undefined : run.local,
      env: grantedValues(variables, machine, run),
      ...(egress && waysOut(grant, { ...egress, env: machine.env })),
      reaches: reachedBy(grant),
      image: run.config.image,
      resources: machine.fleet
        ? resourcesUnder(machine.fleet, run.config.resources, options.warn)
        : run.config.resources,
    };
    const prepared = await runSetup(options, plan, setUpOn);
    const workspace = await Workspace.open(backend, { ...plan, prepared }, checkpoint, files.read, options.signal);
    return { workspace, close: () => workspace.close().finally(() => checkout.release()) };
  } catch (error) {
    checkout.release();
    // The cache was deleted or damaged meanwhile, and the next checkout is a new one.
    if (!checkout.isIntact([])) return openWorkspace(options, checkpoint, setUpOn);
    throw error;
  }
}

async function runSetup(
  options: WorkspaceOptions,
  plan: Omit<SandboxPlan, "files" | "prepared">,
  checkpoint: Checkpoint,
) {
  const { machine, run, files, signal, record, warn } = options;
  const { setup } = run.config;
  if (!setup) return {};
  const hosts: Grant = [{ kind: "run", from: "setup.network", network: setup.network }];
  const grant = machine.fleet ? [...hosts, ceilingOf(machine.fleet)] : hosts;
  const ways = waysOut(grant, { ...egressPolicyOf(grant, record), env: machine.env });
  const backend = await machine.backend;
  const { hide } = accessOf(options.grant);
  const checkout = await files.checkout(hide);
  const common = { backend, home: machine.home, setup, checkpoint, read: files.read, ...ways, signal, warn };
  return prepare({ ...common, plan: { ...plan, hide, checkout } }).finally(() => checkout.release());
}

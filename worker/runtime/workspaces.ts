// From a grant and a checkpoint to a workspace in a sandbox.

import { accessOf, reachedBy, withHeldOut } from "../../core/policy/access.js";
import type { Checkpoint } from "../../core/protocol/checkpoint.js";
import type { Setup } from "../../core/protocol/config.js";
import type { Grant } from "../../core/protocol/grant.js";
import type { Run } from "../../core/protocol/run.js";
import { oneLine } from "../../core/util/text.js";
import { workspaceRoot } from "../../sandbox/defaults.js";
import { changedLockFiles, installFrom, isInstalled } from "../../sandbox/environment/install.js";
import { prepare } from "../../sandbox/environment/prepare.js";
import { waysOut } from "../../sandbox/network/loopback.js";
import type { EgressDecision, EgressPolicy } from "../../sandbox/network/policy.js";
import type { SandboxPlan } from "../../sandbox/sandbox.js";
import { SetupFailed } from "../../sandbox/sandbox.js";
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
  /** Ports on which the worker itself answers. `setup` gets none. */
  served?: SandboxPlan["ports"];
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
    const prepared = await dependenciesFor(options, plan, setUpOn);
    const whole = { ...plan, prepared, ports: { ...plan.ports, ...options.served } };
    const workspace = await Workspace.open(backend, whole, checkpoint, files.read, options.signal);
    return { workspace, close: () => workspace.close().finally(() => checkout.release()) };
  } catch (error) {
    checkout.release();
    // The cache was deleted or damaged meanwhile, and the next checkout is a new one.
    if (!checkout.isIntact([])) return openWorkspace(options, checkpoint, setUpOn);
    throw error;
  }
}

type Plan = Omit<SandboxPlan, "files" | "prepared">;

/** What the project's `setup` makes of these files. Without one, the packages that their changed lock files name. */
async function dependenciesFor(options: WorkspaceOptions, plan: Plan, checkpoint: Checkpoint) {
  const { run, files, grant, warn } = options;
  if (run.config.setup) {
    const prepared = await runSetup(options, run.config.setup, plan, checkpoint);
    if (Object.keys(prepared).length === 0) warn?.(NOTHING_KEPT);
    return prepared;
  }
  const lockFiles = changedLockFiles(run, checkpoint.since(await files.checkpoint(run.root.checkpoint)));
  if (lockFiles.length === 0) return {};
  const { hosts, hasNetwork } = accessOf(grant);
  const install = installFrom(lockFiles, hosts);
  try {
    const prepared = await runSetup(options, install, plan, checkpoint, grant);
    return Object.fromEntries(Object.entries(prepared).filter(([path]) => isInstalled(path)));
  } catch (error) {
    if (!(error instanceof SetupFailed)) throw error;
    // Nobody asked for this install, and the user's own packages may be enough.
    const cure = hasNetwork
      ? "Give `setup` in cordon.yaml a command that works"
      : "Allow its registry with --allow-host HOST";
    warn?.(`\`${oneLine(install.run)}\` failed on the changed lock file, so checks lack its new packages. ${cure}.`);
    return {};
  }
}

const NOTHING_KEPT =
  "setup left no ignored files in the workspace, and nothing else of it is kept. Have it install into a folder that .gitignore lists.";

/** `reach` is the grant of the command itself. */
async function runSetup(
  { machine, run, files, grant, signal, record }: WorkspaceOptions,
  setup: Setup,
  plan: Plan,
  checkpoint: Checkpoint,
  reach: Grant = [{ kind: "run", from: "setup", network: setup.network, env: setup.env }],
) {
  const own = machine.fleet ? [...reach, ceilingOf(machine.fleet)] : reach;
  const ways = waysOut(own, { ...egressPolicyOf(own, record), env: machine.env });
  const env = { ...plan.env, ...grantedValues(accessOf(own).variables, machine, run) };
  const backend = await machine.backend;
  const { hide } = accessOf(grant);
  const checkout = await files.checkout(hide);
  const common = { backend, home: machine.home, setup, checkpoint, read: files.read, ...ways, signal };
  return prepare({ ...common, plan: { ...plan, env, hide, checkout } }).finally(() => checkout.release());
}

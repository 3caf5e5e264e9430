// The machine that a worker runs on, and the limits that its operator sets.

import { accessOf, reachedBy } from "../../core/policy/access.js";
import { covers } from "../../core/policy/glob.js";
import type { Config, Resources } from "../../core/protocol/config.js";
import type { MoneyCeilings } from "../../core/protocol/fleet.js";
import type { Grant, Layer } from "../../core/protocol/grant.js";
import { credentialTest } from "../../core/protocol/models.js";
import type { Run } from "../../core/protocol/run.js";
import { UsageError } from "../../core/util/errors.js";
import type { Env } from "../../core/util/places.js";
import { oneLine } from "../../core/util/text.js";
import { DEFAULT_RESOURCES } from "../../sandbox/defaults.js";
import type { Outside } from "../../sandbox/environment/gaps.js";
import type { Backend } from "../../sandbox/sandbox.js";
import { allowedCredentialTest } from "../models/fleet.js";

export interface Machine {
  backend: Backend | Promise<Backend>;
  home: string;
  env: Env;
  /** `env`, with the model set-up from the user's own settings. Default: `env`. */
  modelEnv?: Env;
  /** Absent on the user's own machine. */
  fleet?: WorkerLimits;
}

// The ceiling of a shared worker.

/** What the operator of a shared worker allows. No job can exceed it. */
export interface WorkerLimits {
  hosts: string[];
  variables: string[];
  /** The model endpoints that a run's config may name. */
  endpoints: string[];
  extensions: boolean;
  /** The one Docker image that tasks may have. Absent: any. */
  image?: string;
  /** The most for one task. Absent: the default. */
  resources?: Resources;
  maxUsd?: MoneyCeilings;
}

/** The values of some granted variables. A model's key is never among them, whatever it is called. */
export function grantedValues(names: string[], machine: Machine, { config }: Run): Record<string, string> {
  const { env, modelEnv = env, fleet } = machine;
  const isCredential = credentialTest(config.models, modelEnv);
  const isWorkers = allowedCredentialTest(fleet?.endpoints ?? [], modelEnv);
  const given = names.filter((name) => Object.hasOwn(env, name) && !isCredential(name) && !isWorkers(name));
  return Object.fromEntries(given.flatMap((name) => (env[name] === undefined ? [] : [[name, env[name]]])));
}

/** The limits as a layer of a grant. */
export const ceilingOf = ({ hosts, variables }: WorkerLimits): Layer => ({
  kind: "worker",
  from: "the worker",
  network: hosts,
  env: variables,
});

const FLAGS = { memoryMb: "memory", cpus: "cpus", processes: "processes", diskMb: "disk" } as const;

/** A run's resources, lowered to the worker's. */
export function resourcesUnder(fleet: WorkerLimits, asked: Resources, warn?: (text: string) => void): Resources {
  const usual: Resources = DEFAULT_RESOURCES;
  const granted: Resources = {};
  for (const [key, flag] of Object.entries(FLAGS) as [keyof Resources, string][]) {
    const most = fleet.resources?.[key] ?? usual[key] ?? Number.POSITIVE_INFINITY;
    const amount = Math.min(asked[key] ?? usual[key] ?? most, most);
    if (Number.isFinite(amount)) granted[key] = amount;
    if ((asked[key] ?? 0) <= most) continue;
    const unit = key.endsWith("Mb") ? "m" : "";
    warn?.(
      `A worker lowered sandbox.${flag} to ${most}${unit}. For more, start it with --${flag} ${asked[key]}${unit}.`,
    );
  }
  return granted;
}

export function checkImage({ image: only }: WorkerLimits, { image = only }: Config): void {
  if (only === undefined || image === only) return;
  throw new UsageError(
    `This worker runs only the image ${only}, and the run names ${oneLine(image ?? "")}. Run with --image ${only}, or start the worker without --image.`,
  );
}

/** What the user has beside a run's sandboxes. Undefined on a remote worker. */
export function outsideOf({ local, config }: Run, { env, fleet }: Machine, grant: Grant): Outside | undefined {
  if (fleet || !local) return undefined;
  const keys = Object.values(config.models).map(({ keyEnv }) => keyEnv);
  const grantable = Object.fromEntries(Object.entries(env).filter(([name]) => !keys.includes(name)));
  return { local, env: grantable, hidden: covers(accessOf(grant).hide), reaches: reachedBy(grant) };
}

// The ceiling of a shared worker.

import type { Config, Resources } from "../core/protocol/config.js";
import type { Layer } from "../core/protocol/grant.js";
import { UsageError } from "../core/util/errors.js";
import { oneLine } from "../core/util/text.js";
import { DEFAULT_RESOURCES } from "../sandbox/defaults.js";

/** What the operator of a shared worker allows. No job can exceed it. */
export interface Fleet {
  hosts: string[];
  variables: string[];
  /** The model endpoints that a run's config may name. */
  endpoints: string[];
  extensions: boolean;
  /** The one Docker image that tasks may have. Absent: any. */
  image?: string;
  /** The most for one task. Absent: the default. */
  resources?: Resources;
}

export const ceilingOf = ({ hosts, variables }: Fleet): Layer => ({
  kind: "worker",
  from: "the worker",
  network: hosts,
  env: variables,
});

const FLAGS = { memoryMb: "memory", cpus: "cpus", processes: "processes" } as const;

/** A run's resources, lowered to the worker's. */
export function resourcesUnder(fleet: Fleet, asked: Resources, warn?: (text: string) => void): Resources {
  const usual: Resources = DEFAULT_RESOURCES;
  const granted: Resources = {};
  for (const [key, flag] of Object.entries(FLAGS) as [keyof Resources, string][]) {
    const most = fleet.resources?.[key] ?? usual[key] ?? Number.POSITIVE_INFINITY;
    const amount = Math.min(asked[key] ?? usual[key] ?? most, most);
    if (Number.isFinite(amount)) granted[key] = amount;
    if ((asked[key] ?? 0) <= most) continue;
    const unit = key === "memoryMb" ? "m" : "";
    warn?.(
      `A worker lowered sandbox.${flag} to ${most}${unit}. For more, start it with --${flag} ${asked[key]}${unit}.`,
    );
  }
  return granted;
}

export function checkImage({ image: only }: Fleet, { image = only }: Config): void {
  if (only === undefined || image === only) return;
  throw new UsageError(
    `This worker runs only the image ${only}, and the run names ${oneLine(image ?? "")}. Run with --image ${only}, or start the worker without --image.`,
  );
}

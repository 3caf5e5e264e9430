import * as z from "zod";
import { hostProblem } from "../../../core/policy/hosts.js";
import type { Layer, SandboxLimits } from "../../../core/protocol/grant.js";
import type { Data } from "../read/data.js";
import { quoted } from "../read/problem.js";
import type { Scope } from "../scope.js";
import { repositoryGlob } from "./paths.js";
import { joinPermissions } from "./rules.js";

export const Mode = z.enum(["default", "manual", "acceptEdits", "auto", "bypassPermissions", "dontAsk", "plan"]);
export type Mode = z.infer<typeof Mode>;

/** Calls in a sandbox need no approval, so only two modes change anything, and both narrow. */
export function withMode(layer: Layer, mode: Mode | undefined): Layer {
  if (mode === "plan") return { ...layer, write: [] };
  if (mode !== "dontAsk" || !layer.permissions) return layer;
  const { ask, ordered, ...rest } = layer.permissions;
  const firm = ordered?.map(({ rule, effect }) => ({ rule, effect: effect === "ask" ? ("deny" as const) : effect }));
  return { ...layer, permissions: joinPermissions(rest, { deny: ask, ordered: firm }) };
}

export function readHost(data: Data<string>): string {
  const problem = hostProblem(data.value.trim());
  if (problem) throw data.error(`${problem}.`);
  return data.value.trim();
}

export function readVariable(data: Data<string>): string {
  if (/^[A-Za-z_]\w*$/.test(data.value)) return data.value;
  // What follows an equals sign may be a secret.
  const shown = quoted(data.value.replace(/=.*/s, "=…"));
  throw data.error(`${shown} is not a variable's name. List names alone: values come from the environment.`);
}

/** The four lists of `sandbox`, checked. An absent list stays absent. */
export function readSandbox(scope: Scope, data: Data<SandboxLimits | undefined>): SandboxLimits {
  const glob = (item: Data<string>) => repositoryGlob(scope, item);
  const readers = [
    ["write", glob],
    ["hide", glob],
    ["network", readHost],
    ["env", readVariable],
  ] as const;
  const present = readers.filter(([key]) => data.value?.[key]);
  return Object.fromEntries(present.map(([key, read]) => [key, data.at(key).items().map(read)]));
}

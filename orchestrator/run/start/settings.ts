// The settings that runs and batches share.
import type { Checks } from "../../../core/protocol/config.js";
import type { EngineChoice } from "../../../core/protocol/engines.js";
import type { Budget, Permissions, SandboxLimits } from "../../../core/protocol/grant.js";
import type { Approvals } from "../../../core/protocol/run.js";

/** Limits from a caller who may be less trusted than the user. Each can only take away. */
export interface Narrowing extends SandboxLimits {
  permissions?: Pick<Permissions, "ask" | "deny">;
  /** Each limit holds where it is lower than the run's own. */
  budget?: Budget;
  /** A command that must pass as well as the run's own. The run's Bash rules must allow it. */
  verify?: string;
}

export interface RunSettings {
  model?: string;
  /** The program that takes the root's steps, or those of a batch's or a workflow's agents. Default: the agent's. */
  engine?: EngineChoice;
  image?: string;
  /** A commit or branch to start from, in place of the working tree. Config is still read from the working tree. */
  base?: string;
  /** A new branch for the result. Default: `cordon/` and the run's id. */
  branch?: string;
  /** A command that must pass on the root's final files. */
  verify?: string;
  /** False: a passing `verify` or a supported claim is enough, and no check is tried on other mixes of the files. */
  proof?: boolean;
  /** When the reviewer runs. Default: that of `cordon.yaml`, or `auto`, which is on a doubt. */
  review?: Checks["review"];
  /** Globs of check files whose changes raise no doubt, beside those of `cordon.yaml`. */
  mayChange?: string[];
  /** Each limit that is named replaces that of `cordon.yaml`. */
  budget?: Budget;
  /** Default: `deny`. Under `ask` and `wait`, answer the view's questions with `answer`. */
  approvals?: Approvals;
  /** No file may change, and the `verify` of `cordon.yaml` does not run. */
  readOnly?: boolean;
  /** Hosts that tasks may reach, beside those of trusted config. */
  allowHosts?: string[];
  /** Variables that tasks may have, beside those of trusted config. */
  allowEnv?: string[];
  /** Limits that only narrow what the run would have without them. */
  narrow?: Narrowing;
  /** Let the repository's config reach outside the sandbox, for this run. */
  trust?: boolean;
  /** False turns every hook off. */
  hooks?: boolean;
}

import type { McpServer } from "../../../core/protocol/config.js";
import type { Permissions, SandboxLimits } from "../../../core/protocol/grant.js";
import type { Definition } from "../agents/definition.js";
import type { Mode } from "../permissions/layer.js";
import type { Data } from "../read/data.js";

/** What one settings file adds to a project, whichever tool it was written for. */
export interface Source {
  file: string;
  limits?: Pick<SandboxLimits, "write" | "hide">;
  permissions?: Permissions;
  mode?: Data<Mode | undefined>;
  /** Not yet read, since another file may turn hooks off. */
  hooks?: Data;
  hooksOff?: boolean;
  servers?: McpServer[];
  agents?: Definition[];
  /** Globs of more instruction files, and of those to skip. */
  instructions?: Data<string>[];
  excludedRules?: string[];
}

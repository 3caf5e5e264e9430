import type { McpServer } from "../../../core/protocol/config.js";
import type { Permissions, SandboxLimits } from "../../../core/protocol/grant.js";
import type { AgentSource } from "../agents/fields.js";
import type { Mode } from "../permissions/rules.js";
import type { Located } from "../read/located.js";

/** What one settings file adds to a project, whichever tool it was written for. */
export interface Source {
  file: string;
  limits?: Pick<SandboxLimits, "write" | "hide">;
  permissions?: Permissions;
  mode?: Located<Mode | undefined>;
  /** Not yet read, since another file may turn hooks off. */
  hooks?: Located;
  hooksOff?: boolean;
  /** The subfolder that it belongs to, from the repository's top. */
  folder?: string;
  servers?: McpServer[];
  agents?: AgentSource[];
  /** Globs of more instruction files, and of those to skip. */
  instructions?: Located<string>[];
  excludedRules?: string[];
  outputStyle?: Located<string | undefined>;
}

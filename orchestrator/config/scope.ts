import type { Dirent } from "node:fs";
import { join } from "node:path";
import { type Env, userHome } from "../../core/util/places.js";
import type { Position } from "./read/located.js";
import type { Trust } from "./trust.js";

/** What a reader needs to know of the project, and of whose files it is reading. */
export interface Scope {
  /** With links resolved, as is `cwd`. */
  root: string;
  cwd: string;
  env: Env;
  /** The files are the user's own, which need no trust. */
  isUser: boolean;
  /** Whether their hooks are on. */
  hooks: boolean;
  trust: Trust;
  /** Shown at the start of every run, and by `cordon agents`. */
  warn(where: Position, message: string): void;
  /** Shown only by `cordon agents`. */
  note(where: Position, message: string): void;
  /** Cached folder listings, and the amount of text read so far. Both scopes share it. */
  disk: { listings: Map<string, Dirent[]>; characters: number };
}

export interface Scopes {
  repository: Scope;
  user: Scope;
}

/** Turns warnings into notes. A user may have hundreds of agents, and most runs use few of them. */
export const withoutWarnings = (scope: Scope): Scope => ({ ...scope, warn: scope.note });

/** Whether something that reaches beyond the sandbox may take effect. `content` is what a user's trust is tied to. */
export const isTrusted = (scope: Scope, where: Position, what: string, content?: unknown): boolean =>
  scope.isUser || scope.trust.allows(where, what, content);

/** The folders in which each tool keeps the user's own files. */
export function userFolders(env: Env) {
  const home = userHome(env);
  const config = env.XDG_CONFIG_HOME || join(home, ".config");
  return {
    cordon: join(config, "cordon"),
    claude: env.CLAUDE_CONFIG_DIR || join(home, ".claude"),
    codex: env.CODEX_HOME || join(home, ".codex"),
    opencode: join(config, "opencode"),
    agents: join(home, ".agents"),
  };
}

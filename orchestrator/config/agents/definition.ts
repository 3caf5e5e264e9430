import type { Agent } from "../../../core/protocol/config.js";
import type { Scope } from "../scope.js";

/** Something that may define an agent, not yet read. */
export interface Definition {
  scope: Scope;
  /** Its file, or the file that it is an entry of. */
  file: string;
  /** The name that it has if it states none. */
  id: string;
  /**
   * Calls `claim` as soon as it knows its name, so that even a broken file keeps a weaker agent from taking its place.
   * Undefined if it is not an agent. Throws `FileError`.
   */
  read(scope: Scope, claim: (name: string) => void): Promise<Draft | undefined>;
}

export interface Draft extends Omit<Agent, "name" | "memory"> {
  remembers?: boolean;
  /** Where its model is named, in case there is no such model. */
  modelLine?: number;
}

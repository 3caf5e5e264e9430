import { resolve } from "node:path";
import { type Env, stateHome } from "../../core/util/places.js";

/** All that the orchestrator knows of the process that it runs in. */
export interface ProcessContext {
  cwd: string;
  home: string;
  env: Env;
  /** Shows the user a notice. */
  notify(text: string): void;
}

export function processContext(given: { cwd?: string; env?: Env; onNotice?(text: string): void }): ProcessContext {
  const cwd = resolve(given.cwd ?? ".");
  const env = given.env ?? process.env;
  const home = env.CORDON_HOME ? resolve(cwd, env.CORDON_HOME) : stateHome(env);
  return { cwd, home, env: { ...env, CORDON_HOME: home }, notify: given.onNotice ?? (() => {}) };
}

// `cordon trust`: what a repository asks for beyond its sandbox, and the user's consent to it.
import { existsSync, rmSync } from "node:fs";
import { type Env, stateHome } from "../../core/util/places.js";
import { loadProject } from "./project.js";
import { writeState } from "./state.js";
import { trustFile, type Widening } from "./widening.js";

export type { Widening } from "./widening.js";

export interface Repository {
  root: string;
  /** Default: the root. */
  cwd?: string;
  env: Env;
}

/** All that the repository asks for, each with its place and whether it is trusted now. Runs none of its code. */
export async function wideningOf({ root, cwd = root, env }: Repository): Promise<Widening[]> {
  return (await loadProject({ root, cwd, env, trust: true, hooks: true })).widening;
}

/**
 * Trusts exactly these, in place of whatever was trusted before, and returns them. Pass the list that the user was
 * shown, so that a file that changed since is not trusted unseen. Default: all that the repository asks for now.
 */
export async function trustProject(repository: Repository, shown?: Widening[]): Promise<Widening[]> {
  const widening = shown ?? (await wideningOf(repository));
  const lines = widening.map(({ hash, what }) => `${hash} ${what}\n`);
  writeState(trustFile(stateHome(repository.env), repository.root), lines.join(""));
  return widening.map((item) => ({ ...item, trusted: true }));
}

/** Forgets all trust in the repository. Returns whether there was any. */
export function untrustProject({ root, env }: Repository): boolean {
  const file = trustFile(stateHome(env), root);
  const existed = existsSync(file);
  rmSync(file, { force: true });
  return existed;
}

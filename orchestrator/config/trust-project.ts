// What `cordon trust` does: lists what a repository asks for, and remembers or forgets the user's consent.
import { existsSync, rmSync } from "node:fs";
import { type Env, stateHome } from "../../core/util/places.js";
import { loadProject } from "./project.js";
import { writeState } from "./state.js";
import { type TrustRequest, trustFile } from "./trust.js";

interface Repository {
  root: string;
  /** Default: the root. */
  cwd?: string;
  env: Env;
}

/** All that the repository asks for, each with its place and whether it is trusted now. Runs none of its code. */
export async function listTrustRequests({ root, cwd = root, env }: Repository): Promise<TrustRequest[]> {
  return (await loadProject({ root, cwd, env, trust: true, hooks: true })).trustRequests;
}

/**
 * Trusts exactly these, in place of whatever was trusted before, and returns them. Pass the list that the user was
 * shown, so that a file that changed since is not trusted unseen. Default: all that the repository asks for now.
 */
export async function trustProject(repository: Repository, shown?: TrustRequest[]): Promise<TrustRequest[]> {
  const requests = shown ?? (await listTrustRequests(repository));
  const lines = requests.map(({ hash, what }) => `${hash} ${what}\n`);
  writeState(trustFile(stateHome(repository.env), repository.root), lines.join(""));
  return requests.map((item) => ({ ...item, trusted: true }));
}

/** Forgets all trust in the repository. Returns whether there was any. */
export function untrustProject({ root, env }: Repository): boolean {
  const file = trustFile(stateHome(env), root);
  const existed = existsSync(file);
  rmSync(file, { force: true });
  return existed;
}

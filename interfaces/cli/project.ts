import { findRepo } from "../../core/git/repo.js";
import { loadProject, type Project } from "../../orchestrator/config/project.js";

/** The repository around the current folder. */
export async function here() {
  const [cwd, { env }] = [process.cwd(), process];
  return { root: (await findRepo(cwd, env)).top, cwd, env };
}

export const projectHere = async (trust = false): Promise<Project> =>
  loadProject({ ...(await here()), trust, hooks: true });

// The parts of a project's environment that git cannot list: its Python environment, and dependencies kept elsewhere.

import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import type { Repo } from "../../core/git/repo.js";
import type { Local } from "../../core/protocol/local.js";
import { foldersAbove, within } from "../../core/protocol/names.js";
import { isFolder, namesIn, readText, realPath } from "../../core/util/paths.js";
import { type Env, userHome } from "../../core/util/places.js";

export const isVenv = (folder: string): boolean => existsSync(join(folder, "pyvenv.cfg"));

export function findOutside(repo: Repo, carried: string[]): Pick<Local, "outside" | "venv"> {
  const { top, folder, env } = repo;
  const nearestFirst = ["", ...foldersAbove(folder), folder].reverse().map((path) => join(top, path));
  const managed = nearestFirst.flatMap((project) => [...poetryVenvs(env, project), ...pipenvVenvs(env, project)]);
  const usualFirst = (path: string) => [".venv", "venv"].findIndex((name) => path.endsWith(`/${name}`)) >>> 0;
  const inCheckout = carried.map((path) => join(top, path)).sort((a, b) => usualFirst(a) - usualFirst(b));
  const beside = nearestFirst.flatMap((project) => inCheckout.filter((path) => dirname(path) === project));
  const active = env.VIRTUAL_ENV && realPath(env.VIRTUAL_ENV);
  const venv = [...(active ? [active] : []), ...beside, ...managed].find(isVenv);
  // An active environment may share its folder with anything, so it is shown in parts, as other programs on the PATH are.
  const outside = [...new Set([...managed, ...modulesAbove(repo)])];
  return { venv, outside: outside.filter((path) => !within(top, path) && !within(path, top)) };
}

/** Poetry names an environment by a hash of its project's path, and notes in `envs.toml` which one is in use. */
function poetryVenvs(env: Env, project: string): string[] {
  const cache = env.POETRY_CACHE_DIR || join(env.XDG_CACHE_HOME || join(userHome(env), ".cache"), "pypoetry");
  const folder = env.POETRY_VIRTUALENVS_PATH || join(cache, "virtualenvs");
  const hash = createHash("sha256").update(project).digest("base64url").slice(0, 8);
  const inUse = new RegExp(`-${hash}"?\\]\\s*minor = "([\\d.]+)"`).exec(readText(join(folder, "envs.toml")))?.[1];
  const names = namesIn(folder).filter((name) => name.includes(`-${hash}-py`) && name.endsWith(inUse ?? ""));
  return names.map((name) => join(folder, name));
}

function pipenvVenvs(env: Env, project: string): string[] {
  if (!existsSync(join(project, "Pipfile"))) return [];
  const folder = env.WORKON_HOME || join(env.XDG_DATA_HOME || join(userHome(env), ".local/share"), "virtualenvs");
  return namesIn(folder)
    .map((name) => join(folder, name))
    .filter((venv) => readText(join(venv, ".project")).trim() === project);
}

/** Node looks upwards for packages, so a worktree that lies inside its main checkout may use that one's. */
function modulesAbove({ top, commonDir }: Repo): string[] {
  return foldersAbove(top)
    .filter((folder) => folder && within(dirname(commonDir), folder))
    .map((folder) => join(folder, "node_modules"))
    .filter((path) => isFolder(path) && realPath(path) === path);
}

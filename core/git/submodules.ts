// The submodules whose commits the user has. Tasks get their files, and may not change them.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { isSafePath } from "../protocol/names.js";
import { UsageError } from "../util/errors.js";
import { GitError, git, records } from "./git.js";
import { type Pack, packCommit } from "./packs.js";
import { findRepo, type Repo } from "./repo.js";
import { lstatInTree } from "./working-tree.js";

export interface Submodule {
  /** From the top of the outermost repository. */
  path: string;
  repo: Repo;
  commit: string;
  pack: Pack;
}

/** Packs each submodule of a commit, an outer one before those inside it. `absent` has the paths of those that it cannot. */
export async function packSubmodules(
  outer: Repo,
  home: string,
  head: string,
): Promise<{ present: Submodule[]; absent: string[] }> {
  const [present, absent]: [Submodule[], string[]] = [[], []];
  async function visit(parent: Repo, parentCommit: string, prefix: string): Promise<void> {
    if (!existsSync(join(parent.top, ".gitmodules"))) return;
    for (const row of records(await git(parent, ["ls-tree", "-r", "-d", "-z", parentCommit]), "\0")) {
      const [, commit, name] = /^160000 commit (\w+)\t(.*)$/s.exec(row) ?? [];
      if (!commit || !name) continue;
      const path = prefix + name;
      const repo = await openSubmodule(outer, path);
      const [pack] = (repo && (await packCommit(repo, home, commit).catch(unlessLacking))) ?? [];
      if (repo && pack) {
        present.push({ path, repo, commit, pack });
        await visit(repo, commit, `${path}/`);
      } else absent.push(path);
    }
  }
  await visit(outer, head, "");
  return { present, absent };
}

/** Undefined if the user has not checked it out. */
export async function openSubmodule(outer: Repo, path: string): Promise<Repo | undefined> {
  if (!isSafePath(path) || !lstatInTree(outer.top, `${path}/.git`)) return undefined;
  const env = Object.fromEntries(Object.entries(outer.env).filter(([name]) => !LOCATES_OUTER.test(name)));
  return findRepo(join(outer.top, path), env).catch(unlessLacking);
}

const LOCATES_OUTER = /^GIT_(DIR|WORK_TREE|COMMON_DIR|OBJECT_DIRECTORY)$/;

function unlessLacking(error: unknown): undefined {
  if (error instanceof UsageError || (error instanceof GitError && error.command === "rev-list")) return undefined;
  throw error;
}

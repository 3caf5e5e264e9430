// Makes a checkout that is more or less than its commit: with submodules and LFS content, or without hidden files.
import { appendFile, rm } from "node:fs/promises";
import { join, posix } from "node:path";
import { encodeName, within } from "../protocol/names.js";
import type { Base } from "../protocol/run.js";
import { borrowingFrom, buildFiles, buildFromPacks, buildSingleCommit } from "./build.js";
import { mergeRows, pathOfRow, rowsBeneath, rowsOf, stagedFrom } from "./checkout.js";
import { type GitContext, git, isolatedRepo, withEnv } from "./git.js";
import { ownPacks } from "./packs.js";

/** The repository or one of its submodules. */
interface Part {
  /** Empty for the repository. */
  path: string;
  repo: GitContext;
  base: Base;
}

type IsHidden = (path: string) => boolean;

/** With `isHidden`, each `.git` holds a single commit. Returns the listing, in which a submodule is a folder of files. */
export async function buildFromHistory(
  repo: GitContext,
  history: GitContext,
  base: Base,
  isHidden?: IsHidden,
): Promise<Buffer> {
  const parts = partsOf(repo, base).filter(({ path }) => !path || !isHidden?.(path));
  if (isHidden) await buildSingleCommits(parts, history, isHidden);
  else for (const part of parts) await buildFromPacks(part.repo, history, part.base);

  const listings: string[][] = [];
  for (const part of parts) {
    const rows = rowsOf(await buildFiles(part.repo));
    listings.push(part.path ? rowsBeneath(part.path, rows) : rows);
    // Or `git submodule status` would say that they have not been fetched.
    if (parts.length > 1) await appendFile(join(part.repo.top, ".git", "config"), "[submodule]\n\tactive = .\n");
  }
  const filled = new Set(parts.map(({ path }) => path));
  const own = listings.flat().filter((row) => !row.startsWith("160000") || !filled.has(pathOfRow(row)));
  const lfs = base.lfs ? await writeLfsContent(repo, history, base.lfs.tree, isHidden) : [];
  await keepFromGit(parts, lfs.map(pathOfRow));
  return stagedFrom(mergeRows([...own, ...lfs]));
}

/** An outer part comes before those inside it. */
function partsOf(repo: GitContext, base: Base): Part[] {
  const submodules = (base.submodules ?? []).map(({ path, commit, pack }) => {
    const packs = base.packs.filter(({ name }) => name === pack);
    return {
      path,
      repo: isolatedRepo(join(repo.top, path), repo.env),
      base: { head: commit, branch: null, refs: {}, shallow: [commit], packs, exclude: base.exclude },
    };
  });
  return [{ path: "", repo, base: { ...base, packs: ownPacks(base) } }, ...submodules];
}

/** The innermost part that has a path beneath it, and the path from there. */
function locate(parts: Part[], path: string): [Part | undefined, string] {
  const part = parts.findLast((each) => each.path !== path && (!each.path || within(each.path, path)));
  return [part, part?.path ? path.slice(part.path.length + 1) : path];
}

/** From the inside out, since a commit names those of its submodules. */
async function buildSingleCommits(parts: Part[], history: GitContext, isHidden: IsHidden): Promise<void> {
  const inner = new Map(parts.map((part) => [part, new Map<string, string>()]));
  for (const [part, submodules] of [...inner].reverse()) {
    const hides = (path: string) => isHidden(posix.join(part.path, path));
    const commit = await buildSingleCommit(part.repo, history, part.base, hides, submodules);
    const [outer, name] = locate(parts, part.path);
    if (outer) inner.get(outer)?.set(name, commit);
  }
}

/** Writes the files of `tree` over their pointers, and returns their rows. The checkout's `.git` gets none of them. */
async function writeLfsContent(repo: GitContext, history: GitContext, tree: string, isHidden?: IsHidden) {
  const index = join(repo.top, ".git", "lfs-index");
  const borrowing = withEnv(borrowingFrom(history, repo), { GIT_INDEX_FILE: index });
  await git(borrowing, ["read-tree", tree]);
  const all = rowsOf(await git(borrowing, ["ls-files", "--stage", "-z"]));
  const rows = all.filter((row) => !isHidden?.(pathOfRow(row)));
  await git(borrowing, ["checkout-index", "--force", "-z", "--stdin"], { input: asInput(rows.map(pathOfRow)) });
  await rm(index);
  return rows;
}

/** A task's git has no LFS filter. It would call these files changed, and `git restore` would make them pointers. */
async function keepFromGit(parts: Part[], paths: string[]): Promise<void> {
  const located = paths.map((path) => locate(parts, path));
  for (const part of parts) {
    const names = located.flatMap(([owner, name]) => (owner === part ? name : []));
    if (names.length === 0) continue;
    await git(part.repo, ["update-index", "--skip-worktree", "-z", "--stdin"], { input: asInput(names) });
  }
}

const asInput = (paths: string[]) => paths.map((path) => encodeName(`${path}\0`));

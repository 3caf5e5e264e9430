// Questions about commits in the user's repository.

import type { Patch } from "../protocol/checkpoint.js";
import { Entry, entryOf } from "../protocol/checkpoint.js";
import type { Base } from "../protocol/run.js";
import { isRegularFile } from "./attributes.js";
import { blobReader } from "./blobs.js";
import type { GitContext } from "./git.js";
import { GitError, git, gitLines, records } from "./git.js";
import { contentOf, mayUseLfs } from "./lfs.js";
import type { Repo } from "./repo.js";

/** Undefined if it names no commit. */
export async function resolveCommit(repo: GitContext, name: string): Promise<string | undefined> {
  const args = ["rev-parse", "--verify", "--quiet", "--end-of-options", `${name}^{commit}`];
  return (await gitLines(repo, args).catch(noLines))[0];
}

/** Undefined if they share no history, or if one is gone. */
export const mergeBase = async (repo: GitContext, one: string, other: string): Promise<string | undefined> =>
  (await gitLines(repo, ["merge-base", one, other]).catch(noLines))[0];

/** A commit counts as its own ancestor. */
export const isAncestor = async (repo: GitContext, ancestor: string, commit: string): Promise<boolean> =>
  (await mergeBase(repo, ancestor, commit)) === ancestor;

/** For a command whose failure means that there is no answer. */
export const noLines = (error: unknown): string[] => {
  if (error instanceof GitError) return [];
  throw error;
};

/**
 * How a commit's files differ from a base's, as a task would see them. `blobs` has only the contents that git lacks,
 * which are those of LFS files. Submodules stay as the base has them.
 */
export async function patchTo(repo: Repo, base: Pick<Base, "head">, commit: string): Promise<Patch> {
  const patch: Patch = { changes: [], blobs: new Map() };
  if (commit === base.head) return patch;
  const fields = records(await git(repo, ["diff-tree", "-r", "-z", "--no-renames", base.head, commit]), "\0");
  const [stored, usesLfs] = [blobReader(repo), mayUseLfs(repo)];
  async function asSeen(mode?: string, oid?: string): Promise<Entry | null> {
    const entry = Entry.safeParse({ mode, oid }).data ?? null;
    if (!usesLfs || !isRegularFile(entry)) return entry;
    const content = await contentOf(repo, await stored.read(entry.oid));
    const seen = entryOf(entry.mode, content);
    if (seen.oid !== entry.oid) patch.blobs.set(seen.oid, content);
    return seen;
  }
  try {
    for (let at = 0; at < fields.length; at += 2) {
      const [[oldMode, mode, oldOid, oid], path = ""] = [fields[at]?.slice(1).split(" ") ?? [], fields[at + 1]];
      if (oldMode === "160000" || mode === "160000") continue;
      patch.changes.push({ path, before: await asSeen(oldMode, oldOid), after: await asSeen(mode, oid) });
    }
    return patch;
  } finally {
    await stored.close();
  }
}

// What the user's repository holds under the names that Cordon lands on.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { UsageError } from "../util/errors.js";
import { git, gitLines, IDENTITY, records } from "./git.js";
import type { Repo } from "./repo.js";

export interface RefState {
  commit: string;
  /** A worktree has it checked out, or is rebasing it. */
  inUse: boolean;
}

export interface Logged {
  commit: string;
  tree: string;
  message: string;
  /** Cordon committed it. Amending or rebasing makes a commit the user's. */
  own: boolean;
}

/** The refs that are one of `patterns` or lie beneath one. */
export async function readRefs(repo: Repo, patterns: string[]): Promise<Map<string, RefState>> {
  const format = "--format=%(refname) %(objectname) %(if)%(worktreepath)%(then)checked-out%(end)";
  const rebasing = beingRebased(repo);
  const rows = (await gitLines(repo, ["for-each-ref", format, "--", ...patterns])).map((line) => line.split(" "));
  return new Map(rows.map(([ref = "", commit = "", used]) => [ref, { commit, inUse: !!used || rebasing.has(ref) }]));
}

/** HEAD is detached during a rebase, so git does not list its branch as checked out. */
function beingRebased({ commonDir }: Repo): Set<string> {
  const orNone = (read: () => string[]) => {
    try {
      return read();
    } catch {
      return [];
    }
  };
  const linked = orNone(() => readdirSync(join(commonDir, "worktrees"))).map((name) => join("worktrees", name));
  const files = ["", ...linked].flatMap((dir) =>
    ["rebase-merge", "rebase-apply"].map((kind) => join(commonDir, dir, kind, "head-name")),
  );
  return new Set(files.flatMap((file) => orNone(() => [readFileSync(file, "utf8").trim()])));
}

/** The commits from after `base` up to `tip`, oldest first. */
export async function commitsSince(repo: Repo, base: string, tip: string): Promise<Logged[]> {
  const args = ["log", "-z", "--reverse", "--topo-order", "--encoding=none", "--format=%H%n%T%n%cn <%ce>%n%B"];
  return records(await git(repo, [...args, "--no-mailmap", tip, `^${base}`, "--"]), "\0").map((record) => {
    const [commit = "", tree = "", committer, ...message] = record.split("\n");
    return { commit, tree, message: message.join("\n"), own: committer === `${IDENTITY.name} <${IDENTITY.email}>` };
  });
}

/**
 * Deletes a ref that Cordon landed on `base`, unless it is checked out or the user has added to it.
 * Gives whether it is gone.
 */
export async function deleteRef(repo: Repo, base: { head: string }, ref: string): Promise<boolean> {
  if (!/^refs\/(heads\/)?cordon[/-]/.test(ref)) throw new UsageError(`${ref} is not one of Cordon's refs.`);
  const state = (await readRefs(repo, [ref])).get(ref);
  if (!state) return true;
  if (state.inUse || !(await commitsSince(repo, base.head, state.commit)).every(({ own }) => own)) return false;
  await git(repo, ["update-ref", "--no-deref", "-d", ref, state.commit]);
  return true;
}

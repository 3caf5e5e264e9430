// The remote that a pull request goes to: which it is, who hosts it, and its branches.

import { noLines, resolveCommit } from "../../core/git/commits.js";
import { GitError, git, gitLines } from "../../core/git/git.js";
import { mayUseLfs } from "../../core/git/lfs.js";
import type { Repo } from "../../core/git/repo.js";
import { maskLikelySecrets } from "../../core/policy/mask.js";
import type { Run } from "../../core/protocol/run.js";
import { UsageError } from "../../core/util/errors.js";
import { oneLine } from "../../core/util/text.js";
import type { Forge } from "./forge.js";
import { commandIn } from "./forge.js";
import { gitHub } from "./github.js";
import { gitLab } from "./gitlab.js";

export async function chooseRemote(repo: Repo): Promise<string> {
  const [[preferred], all] = await Promise.all([
    gitLines(repo, ["config", "--default=", "remote.pushDefault"]),
    gitLines(repo, ["remote"]),
  ]);
  const remote =
    [preferred, "origin"].find((name) => name && all.includes(name)) ?? (all.length === 1 ? all[0] : undefined);
  if (remote) return remote;
  throw new UsageError(
    "This repository has no remote named origin. Add one with `git remote add origin URL`, or set remote.pushDefault.",
  );
}

export async function forgeOf(repo: Repo, notify: (text: string) => void): Promise<Forge> {
  const [address = ""] = await gitLines(repo, ["ls-remote", "--get-url", await chooseRemote(repo)]);
  const host = /^(?:\w+:\/\/)?(?:[^@/]*@)?([^:/]*)/.exec(address)?.[1] ?? "";
  const isGitLab = host.includes("gitlab") || (host !== "" && repo.env.GITLAB_HOST?.includes(host));
  return isGitLab ? gitLab(commandIn(repo, "glab")) : gitHub(commandIn(repo, "gh"), notify);
}

/** The run's own branch if the remote has that, and else the remote's main one, as last fetched. */
export async function targetBranch(
  repo: Repo,
  remote: string,
  { base }: Run,
): Promise<{ name: string; commit: string }> {
  const prefix = `refs/remotes/${remote}/`;
  const [main] = await gitLines(repo, ["symbolic-ref", "--quiet", `${prefix}HEAD`]).catch(noLines);
  for (const name of [base.branch?.replace("refs/heads/", ""), main?.replace(prefix, ""), "main", "master"]) {
    const commit = name && (await resolveCommit(repo, prefix + name));
    if (name && commit) return { name, commit };
  }
  throw new UsageError(
    `No branch of ${remote} is known here for the pull request to go into. Push yours, or run \`git fetch ${remote}\`.`,
  );
}

/** Where a branch is on the remote now. Its commits are fetched. */
export async function fetchBranch(repo: Repo, remote: string, branch: string): Promise<string | undefined> {
  const ref = `refs/heads/${branch}`;
  const lines = await gitLines(repo, ["ls-remote", "--", remote, ref]).catch(explain(`reach ${remote}`));
  const commit = lines.find((line) => line.endsWith(`\t${ref}`))?.slice(0, 40);
  if (commit && !(await resolveCommit(repo, commit)))
    await git(repo, ["fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--", remote, ref]).catch(
      explain(`fetch ${branch}`),
    );
  return commit;
}

/** Never by force, so nothing that is on the remote can be lost. */
export async function pushBranch(repo: Repo, remote: string, branch: string, commit: string): Promise<void> {
  // Cordon's git runs no hooks, and it is a hook that usually sends LFS content.
  if (mayUseLfs(repo)) await git(repo, ["lfs", "push", remote, commit]).catch(explain("push the LFS content"));
  await git(repo, ["push", "--quiet", "--no-follow-tags", "--", remote, `${commit}:refs/heads/${branch}`]).catch(
    explain(`push ${branch}`),
  );
}

const explain = (what: string) => (error: unknown) => {
  if (!(error instanceof GitError)) throw error;
  throw new UsageError(
    `Git could not ${what}: ${oneLine(maskLikelySecrets(error.stderr), 500)} It must work with no prompt, as with a credential helper or an SSH agent.`,
  );
};

// The user's own repository.
import { existsSync, realpathSync } from "node:fs";
import { mkdir, mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { basename, join, relative, resolve } from "node:path";
import { isSafePath, shellWord } from "../protocol/names.js";
import { UsageError } from "../util/errors.js";
import type { Env } from "../util/places.js";
import { oneLine } from "../util/text.js";
import { type GitContext, GitError, git, gitLines, quoted, records, withEnv } from "./git.js";

export interface Repo extends GitContext {
  /** The top of the working tree. */
  readonly top: string;
  readonly gitDir: string;
  /** Holds objects and refs. It differs from `gitDir` in a linked worktree. */
  readonly commonDir: string;
  /** The folder from which it was found, relative to the top. Empty for the top itself. */
  readonly folder: string;
  /** The environment in which to run git on it. */
  readonly env: Env;
}

/** Set by git for its hooks and aliases, from which Cordon may be started. They describe another command's work. */
const INHERITED = /^GIT_(INDEX_FILE|PREFIX|NAMESPACE|(LITERAL|GLOB|NOGLOB|ICASE)_PATHSPECS)$/;

export async function findRepo(cwd: string, given: Env): Promise<Repo> {
  if (!existsSync(cwd)) throw new UsageError(`The folder ${oneLine(cwd)} does not exist. Change to your repository.`);
  const env = Object.fromEntries(Object.entries(given).filter(([name]) => !INHERITED.test(name)));
  const questions = ["--show-object-format", "--show-toplevel", "--absolute-git-dir", "--git-common-dir"];
  const answers = await gitLines({ top: cwd, env }, ["rev-parse", "--path-format=absolute", ...questions]).catch(
    (error: unknown) => {
      throw error instanceof GitError ? new UsageError(explain(error, oneLine(cwd))) : error;
    },
  );
  const [format, top = "", gitDir = "", commonDir = ""] = answers;
  // An older git prints back the option that it does not know.
  if (format?.startsWith("--")) throw new UsageError("This git is too old. Install git 2.31 or newer.");
  if (format !== "sha1") {
    throw new UsageError(`This repository names its objects by ${format}, which Cordon cannot read. Use a SHA-1 one.`);
  }
  if (answers.length !== questions.length) {
    throw new UsageError("The path of this repository holds a line break. Move it to a path without one.");
  }
  const located = env.GIT_DIR || env.GIT_WORK_TREE ? { GIT_DIR: gitDir, GIT_WORK_TREE: top } : {};
  const folder = relative(top, realpathSync.native(cwd));
  return {
    top: resolve(top),
    folder: isSafePath(folder) ? folder : "",
    gitDir,
    commonDir,
    env: { ...env, ...located },
  };
}

function explain({ stderr, message }: GitError, cwd: string): string {
  const foreign = /(?:dubious ownership in repository at|unsafe repository \() ?'(.*)'/.exec(stderr)?.[1];
  if (foreign) {
    const cure = `git config --global --add safe.directory ${shellWord(foreign)}`;
    return `Git does not trust this repository, which another user owns. If you do, run: ${cure}`;
  }
  if (stderr.includes("must be run in a work tree")) {
    return `${cwd} is a bare repository or a .git folder, with no working tree. Run Cordon in a clone or a worktree.`;
  }
  if (stderr.includes("not a git repository (or any")) {
    return `${cwd} is not in a git repository. Change to one, or run \`git init\` and commit your files.`;
  }
  return `${message}. Fix the repository until \`git status\` works.`;
}

/** What others know the repository by: the end of its origin's address, as in `acme/shop`, or else its folder's name. */
export async function nameOf(repo: Repo): Promise<string> {
  const [address = ""] = await gitLines(repo, ["config", "--default=", "remote.origin.url"]);
  // All before the path goes, since it may hold a password.
  const path = /^(?:\w+:\/\/[^/]*|[^/]*:)([^?#@]*)$/.exec(address)?.[1] ?? "";
  const names = path
    .replace(/(\.git)?\/*$/, "")
    .split("/")
    .filter(Boolean);
  return names.slice(-2).join("/") || basename(repo.top);
}

/** The files of the working tree that git does not ignore, tracked or not, in path order. */
export async function listFiles(repo: Repo): Promise<string[]> {
  const list = async (...which: string[]) => records(await git(repo, ["ls-files", "-z", ...which]), "\0");
  const [all, deleted] = await Promise.all([list("--cached", "--others", "--exclude-standard"), list("--deleted")]);
  const files = new Set(all.filter((path) => !path.endsWith("/")));
  for (const path of deleted) files.delete(path);
  return [...files].sort();
}

/** Runs `use` on a view of the repository whose new objects and index go to a temporary folder inside `parent`. */
export async function withScratchObjects<T>(
  repo: Repo,
  use: (scratch: GitContext, folder: string) => Promise<T>,
  parent = tmpdir(),
): Promise<T> {
  const folder = await mkdtemp(join(parent, "tmp-cordon-"));
  try {
    await mkdir(join(folder, "objects", "pack"), { recursive: true });
    const own = quoted(repo.env.GIT_OBJECT_DIRECTORY ?? join(repo.commonDir, "objects"));
    const scratch = withEnv(repo, {
      GIT_INDEX_FILE: join(folder, "index"),
      GIT_OBJECT_DIRECTORY: join(folder, "objects"),
      GIT_ALTERNATE_OBJECT_DIRECTORIES: [own, repo.env.GIT_ALTERNATE_OBJECT_DIRECTORIES].filter(Boolean).join(":"),
    });
    return await use(scratch, folder);
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}

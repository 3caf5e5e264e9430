// Every git process that Cordon starts outside a sandbox starts here.
import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { Entry } from "../protocol/checkpoint.js";
import { decodeLatin1, encodeName } from "../protocol/names.js";
import { codeOf, UsageError } from "../util/errors.js";
import type { Env } from "../util/places.js";
import { oneLine } from "../util/text.js";

/** The folder and the environment in which git runs. */
export interface GitContext {
  readonly top: string;
  readonly env: Env;
}

export class GitError extends Error {
  override readonly name = "GitError";

  constructor(
    readonly command: string,
    readonly stderr: string,
    /** Null if a signal ended it. */
    readonly exit: number | null,
  ) {
    super(`git ${command} failed: ${oneLine(stderr, 400)}`);
  }
}

const SETTINGS = [
  "core.hooksPath=/dev/null",
  "core.fsmonitor=false",
  "core.splitIndex=false",
  "core.sparseCheckout=false",
  "core.safecrlf=false",
  "pack.packSizeLimit=0",
  "log.showSignature=false",
  "gc.auto=0",
].flatMap((setting) => ["-c", setting]);

const VARIABLES = {
  LC_ALL: "C",
  // Otherwise `git status` rewrites the index.
  GIT_OPTIONAL_LOCKS: "0",
  GIT_TERMINAL_PROMPT: "0",
  // Packs hold history as it is stored, so replacements and grafts must not apply.
  GIT_NO_REPLACE_OBJECTS: "1",
  GIT_GRAFT_FILE: "/dev/null/none",
};

/** Author and committer of all that Cordon commits. */
export const IDENTITY = { name: "Cordon", email: "cordon@localhost" };

export const withEnv = (repo: GitContext, env: Env): GitContext => ({ top: repo.top, env: { ...repo.env, ...env } });

/** A repository that Cordon made. No config or attributes of the user or the system apply to it. */
export const isolatedRepo = (top: string, env: Env): GitContext => ({
  top,
  env: { PATH: env.PATH, GIT_DIR: join(top, ".git"), GIT_CONFIG_NOSYSTEM: "1", GIT_ATTR_NOSYSTEM: "1" },
});

export function startGit(repo: GitContext, args: string[], settings: string[] = []): ChildProcessWithoutNullStreams {
  const all = [...SETTINGS, ...settings.flatMap((setting) => ["-c", setting]), ...args];
  // `spawn` would report this as it reports a missing program.
  if (!existsSync(repo.top)) {
    throw new UsageError(`${oneLine(repo.top)} has been moved or deleted. Run Cordon where the repository is now.`);
  }
  // A session of its own keeps the terminal's signals from it, which Cordon may outlive, as under `nohup`.
  const child = spawn("git", all, { cwd: repo.top, env: { ...repo.env, ...VARIABLES }, detached: true });
  // When git stops reading, its exit status says why.
  child.stdin.on("error", () => {});
  return child;
}

/** Settles when the process has ended, and rejects with git's error output if it failed. */
export function waitForExit(child: ChildProcessWithoutNullStreams, command: string): Promise<void> {
  let stderr = "";
  child.stderr.on("data", (chunk) => {
    stderr += chunk;
  });
  return new Promise((resolve, reject) => {
    child.on("error", (error) => {
      const missing = codeOf(error) === "ENOENT";
      reject(missing ? new UsageError("git is not on the PATH. Install it, as with `apt install git`.") : error);
    });
    child.on("close", (exit, signal) =>
      exit === 0 ? resolve() : reject(new GitError(command, stderr || `it ended with ${signal ?? exit}`, exit)),
    );
  });
}

type Parts = Buffer[] | AsyncIterable<Buffer>;

export interface GitOptions {
  /** Parts are taken one at a time, as git reads them. */
  input?: string | Buffer | Parts;
  /** Config for this command, each as `name=value`. */
  settings?: string[];
}

export async function git(
  repo: GitContext,
  args: string[],
  { input = "", settings }: GitOptions = {},
): Promise<Buffer> {
  const child = startGit(repo, args, settings);
  const output: Buffer[] = [];
  child.stdout.on("data", (chunk: Buffer) => output.push(chunk));
  const exited = waitForExit(child, args[0] ?? "");
  if (typeof input === "string" || Buffer.isBuffer(input)) {
    child.stdin.end(typeof input === "string" ? encodeName(input) : input);
  } else {
    const [fed] = await Promise.allSettled([feed(child, input), exited]);
    if (fed.status === "rejected") throw fed.reason;
  }
  await exited;
  return Buffer.concat(output);
}

/** Rejects only if the parts do. Git is then ended, so that it does not take half of its input for the whole. */
async function feed(child: ChildProcessWithoutNullStreams, parts: Parts): Promise<void> {
  try {
    for await (const part of parts) if (await new Promise((written) => child.stdin.write(part, written))) return;
  } catch (error) {
    child.kill();
    throw error;
  } finally {
    child.stdin.end();
  }
}

/** Output cut at each `separator`, with names as `decodeName` gives them. */
export function records(output: Buffer, separator: "\0" | "\n"): string[] {
  const parts = output.toString("latin1").split(separator).filter(Boolean);
  // Fields before a name are ASCII, so they do not change how the name is decoded.
  return parts.map((part) => (/[\x80-\xff]/.test(part) ? decodeLatin1(part) : part));
}

export const gitLines = async (repo: GitContext, args: string[], options?: GitOptions): Promise<string[]> =>
  records(await git(repo, args, options), "\n");

export const asLines = (items: Iterable<string>): string => Array.from(items, (item) => `${item}\n`).join("");

/** A path in git's C-style quotes, which hold any bytes. */
export function quoted(path: string): string {
  const escaped = encodeName(path)
    .toString("latin1")
    .replace(/[^ -~]|["\\]/g, (char) => `\\${char.charCodeAt(0).toString(8).padStart(3, "0")}`);
  return `"${escaped}"`;
}

/** A blob as `git fast-import` reads it. */
export const importedBlob = (content: Buffer): Buffer[] => [Buffer.from(`blob\ndata ${content.length}\n`), content];

/** The files of a commit whose paths are wanted. */
export async function listTree(
  repo: GitContext,
  commit: string,
  isWanted: (path: string) => boolean,
): Promise<Map<string, Entry>> {
  const files = new Map<string, Entry>();
  for (const record of records(await git(repo, ["ls-tree", "-r", "-z", commit]), "\0")) {
    const tab = record.indexOf("\t");
    const path = record.slice(tab + 1);
    if (!isWanted(path)) continue;
    const [mode, , oid] = record.slice(0, tab).split(" ");
    files.set(path, Entry.parse({ mode, oid }));
  }
  return files;
}

// A throwaway repository, in which git merges and compares contents that Cordon holds in memory.
//
// It has no config of its own and reads neither the user's nor the system's. Attributes can name a merge driver, a
// textconv or a filter, but only config can define one. So no program that a repository chooses ever runs here.

import { mkdirSync, mkdtempSync, writeFileSync } from "node:fs";
import { rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import type { Entry, ReadEntry } from "../protocol/checkpoint.js";
import { searchPath } from "../util/programs.js";
import { type GitContext, git, IDENTITY, importedBlob, isolatedRepo, quoted } from "./git.js";

export interface TreeFile {
  path: string;
  entry: Entry;
}

export const isRegular = ({ entry }: TreeFile): boolean => entry.mode.startsWith("100");

export async function withTempRepo<T>(use: (repo: GitContext) => Promise<T>): Promise<T> {
  const top = makeTempFolder();
  try {
    for (const folder of ["objects", "refs"]) mkdirSync(join(top, ".git", folder), { recursive: true });
    writeFileSync(join(top, ".git", "HEAD"), "ref: refs/heads/main\n");
    return await use(isolatedRepo(top, { PATH: searchPath(process.env).join(delimiter) || undefined }));
  } finally {
    await rm(top, { recursive: true, force: true });
  }
}

function makeTempFolder(): string {
  try {
    return mkdtempSync(join(tmpdir(), "cordon-git-"));
  } catch {
    // A TMPDIR that is missing or read-only is no reason to fail.
    return mkdtempSync("/tmp/cordon-git-");
  }
}

/** The output of `git diff-tree` between two trees that hold just these files. */
export async function diffTrees(
  trees: Record<"before" | "after", TreeFile[]>,
  read: ReadEntry,
  { flags, settings }: { flags: string[]; settings?: string[] },
): Promise<Buffer> {
  const files = [...trees.before, ...trees.after].filter(({ entry }) => entry.mode !== "160000");
  const distinct = new Map(files.map((file) => [file.entry.oid, file]));
  const commits = Object.entries(trees).flatMap(([name, tree]) => [
    `commit refs/heads/${name}\ncommitter ${IDENTITY.name} <${IDENTITY.email}> 0 +0000\ndata 0\n`,
    ...tree.map(({ path, entry }) => `M ${entry.mode} ${entry.oid} ${quoted(path)}\n`),
  ]);
  async function* input() {
    for (const { path, entry } of distinct.values()) yield* importedBlob(await read(path, entry));
    yield Buffer.from(commits.join(""));
  }
  // The objects are read once, so they stay in one plain pack.
  const quick = ["pack.compression=0", "fastimport.unpackLimit=0", "core.fsync=none"];
  return withTempRepo(async (repo) => {
    await git(repo, ["fast-import", "--quiet", "--depth=0"], { input: input(), settings: quick });
    return git(repo, ["diff-tree", "-r", ...flags, "before", "after", "--"], { settings });
  });
}

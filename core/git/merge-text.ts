// Git's three-way merge of one file's lines, and the `merge` attribute that says how to do it.
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join, posix } from "node:path";
import { CONFLICT_LABELS } from "../protocol/checkpoint.js";
import { foldersAbove } from "../protocol/names.js";
import { type GitContext, GitError, git } from "./git.js";
import { withTempRepo } from "./temp-repo.js";
import { onDisk } from "./working-tree.js";

/** Git's built-in merge drivers. */
export type MergeDriver = "text" | "union" | "binary";

/** The driver of each path, by the attributes in `repo`. A custom driver is never run: its files merge as text. */
export async function driversIn(repo: GitContext, paths: string[]): Promise<MergeDriver[]> {
  const input = paths.map((path) => `${path}\0`).join("");
  const fields = (await git(repo, ["check-attr", "-z", "--stdin", "merge"], { input })).toString("latin1").split("\0");
  // Each answer is three fields: the path, the attribute and its value.
  return paths.map((_, index) => {
    const value = fields[index * 3 + 2];
    if (value === "unset") return "binary";
    return value === "union" || value === "binary" ? value : "text";
  });
}

/** The same for a tree that is not on disk. `readFile` gives one of its `.gitattributes` files, if it has that one. */
export async function driversFrom(
  readFile: (path: string) => Promise<Buffer | undefined>,
  paths: string[],
): Promise<MergeDriver[]> {
  const names = ["", ...new Set(paths.flatMap(foldersAbove))].map((folder) => posix.join(folder, ".gitattributes"));
  const found = await Promise.all(names.map(async (path) => ({ path, content: await readFile(path) })));
  const files = found.flatMap(({ path, content }) => (content ? { path, content } : []));
  if (files.length === 0) return paths.map(() => "text");
  return withTempRepo((repo) => {
    for (const { path, content } of files) {
      mkdirSync(onDisk(repo.top, posix.dirname(path)), { recursive: true });
      writeFileSync(onDisk(repo.top, path), content);
    }
    return driversIn(repo, paths);
  });
}

/** Git's own test: a NUL near the start. */
export const isBinary = (content: Buffer): boolean => content.subarray(0, 8000).includes(0);

export async function mergeText(
  [ancestor, ours, theirs]: [Buffer, Buffer, Buffer],
  driver: "text" | "union",
): Promise<{ content: Buffer; clean: boolean }> {
  const versions = { ours, ancestor, theirs };
  const labels = [CONFLICT_LABELS.ours, "ancestor", CONFLICT_LABELS.theirs].flatMap((label) => ["-L", label]);
  const args = ["merge-file", ...(driver === "union" ? ["--union"] : []), ...labels];
  return withTempRepo(async (repo) => {
    for (const [name, content] of Object.entries(versions)) writeFileSync(join(repo.top, name), content);
    const clean = await git(repo, [...args, ...Object.keys(versions)]).then(
      () => true,
      (error: unknown) => {
        // An exit status up to 127 is the number of conflicts.
        if (error instanceof GitError && error.exit !== null && error.exit <= 127) return false;
        throw error;
      },
    );
    return { content: readFileSync(join(repo.top, "ours")), clean };
  });
}

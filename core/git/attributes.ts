// The attributes of paths in a run's result. Git only reads them here, so no filter runs.
import { basename } from "node:path";
import type { Change, Entry, ReadEntry } from "../protocol/checkpoint.js";
import { git, importedBlob } from "./git.js";
import { type Repo, withScratchObjects } from "./repo.js";

export const isAttributeFile = (path: string): boolean => basename(path) === ".gitattributes";

export const isRegularFile = (entry?: Entry | null): entry is Entry => !!entry?.mode.startsWith("100");

/** For each path, the values of `names`, as they are once `changes` have been made to `head`. */
export function attributesAfter(
  repo: Repo,
  { head, changes, read }: { head: string; changes: readonly Change[]; read: ReadEntry },
  paths: string[],
  names: string[],
): Promise<Map<string, string[]>> {
  const latest = new Map(changes.map(({ path, after }) => [path, after]));
  const rules = [...latest].filter(([path]) => isAttributeFile(path));
  return withScratchObjects(repo, async (scratch) => {
    const contents = await Promise.all(
      rules.flatMap(([path, entry]) => (isRegularFile(entry) ? read(path, entry) : [])),
    );
    const rows = rules.map(
      ([path, entry]) => `${isRegularFile(entry) ? `${entry.mode} ${entry.oid}` : `0 ${"0".repeat(40)}`}\t${path}\0`,
    );
    await git(scratch, ["fast-import", "--quiet"], { input: contents.flatMap(importedBlob) });
    await git(scratch, ["read-tree", "--no-recurse-submodules", head]);
    await git(scratch, ["update-index", "-z", "--index-info"], { input: rows.join("") });
    const input = paths.map((path) => `${path}\0`).join("");
    const answers = await git(scratch, ["check-attr", "--cached", "-z", "--stdin", ...names], { input });
    // Each answer is three fields: the path, the attribute and its value.
    const values = answers
      .toString("latin1")
      .split("\0")
      .filter((_, at) => at % 3 === 2);
    return new Map(paths.map((path, at) => [path, values.slice(at * names.length, (at + 1) * names.length)]));
  });
}

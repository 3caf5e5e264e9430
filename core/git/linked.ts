// The content that a commit names and does not hold: that of its submodules and its LFS files.
import { blobId, type ReadEntry } from "../protocol/checkpoint.js";
import { within } from "../protocol/names.js";
import type { Base } from "../protocol/run.js";
import { formatList, oneLine } from "../util/text.js";
import { blobReader } from "./blobs.js";
import { GitError, git } from "./git.js";
import { contentOf, type LfsFile, listLfsFiles, mayUseLfs } from "./lfs.js";
import { packFiles } from "./packs.js";
import type { Repo } from "./repo.js";
import { openSubmodule, packSubmodules } from "./submodules.js";
import { megabytes } from "./uncommitted.js";

const MAX_LFS_BYTES = 500e6;

interface Linked {
  base: Base;
  /** The LFS files whose content the base has. */
  lfsFiles: LfsFile[];
  warnings: string[];
}

/** Adds to a base as much of that content as the user has, and warns of the rest. */
export async function withLinkedContent(repo: Repo, home: string, own: Base): Promise<Linked> {
  const warnings: string[] = [];
  const warn = (paths: string[], text: (list: string) => string) => {
    if (paths.length > 0) warnings.push(text(oneLine(formatList(paths, 5), 400)));
  };
  const { present, absent } = await packSubmodules(repo, home, own.head);
  warn(
    absent,
    (list) =>
      `These submodules are empty folders for tasks, since you lack their commits: ${list}. ` +
      "Run `git submodule update --init --recursive`.",
  );

  const [found, lacking]: [Required<LfsFile>[], string[]] = [[], []];
  const repos = [{ path: "", repo, commit: own.head }, ...present].filter((each) => mayUseLfs(each.repo));
  for (const { path: folder, ...each } of repos) {
    const { files, installed } = await listLfsFiles(each.repo, each.commit);
    if (!installed && !folder) {
      warnings.push("Git LFS is not set up, so files that tasks write are not put in it. Run `git lfs install`.");
    }
    for (const { object, ...file } of files) {
      const path = folder ? `${folder}/${file.path}` : file.path;
      if (object) found.push({ ...file, path, object });
      else lacking.push(path);
    }
  }
  let room = MAX_LFS_BYTES;
  const lfsFiles = found
    .sort((a, b) => a.size - b.size)
    .filter(({ size }) => {
      room -= size;
      return room >= 0;
    });
  const pull = present.length > 0 ? "`git lfs pull`, in the submodule if they lie in one" : "`git lfs pull`";
  warn(lacking, (list) => `Tasks see these LFS files as pointers, since you lack their content: ${list}. Run ${pull}.`);
  warn(
    found.slice(lfsFiles.length).map(({ path }) => path),
    (list) => `Tasks get at most ${megabytes(MAX_LFS_BYTES)} of LFS content, and see these files as pointers: ${list}.`,
  );

  const [lfs] = lfsFiles.length > 0 ? await packFiles(repo, home, lfsFiles) : [];
  // With no tips, they are no part of the repository's history.
  const packs = [...present.map(({ pack }) => pack), ...(lfs ? [lfs] : [])].map((pack) => ({ ...pack, tips: [] }));
  const base = { ...own, packs: [...own.packs, ...packs] };
  if (present.length > 0)
    base.submodules = present.map(({ path, commit, pack }) => ({ path, commit, pack: pack.name }));
  if (lfs) base.lfs = { tree: lfs.tips[0] ?? "", pack: lfs.name, files: lfsFiles.length };
  return { base, lfsFiles, warnings };
}

/** A file of a base as tasks see it, from the user's repository. Undefined if that lacks it. */
export async function readBaseFile(outer: Repo, base: Base, path: string): Promise<Buffer | undefined> {
  const inner = base.submodules?.findLast((submodule) => within(submodule.path, path));
  const repo = inner ? await openSubmodule(outer, inner.path) : outer;
  if (!repo) return undefined;
  const name = inner ? `${inner.commit}:${path.slice(inner.path.length + 1)}` : `${base.head}:${path}`;
  return git(repo, ["cat-file", "blob", name]).then(
    (stored) => (base.lfs ? contentOf(repo, stored) : stored),
    (error: unknown) => (error instanceof GitError ? undefined : Promise.reject(error)),
  );
}

export interface BaseReader {
  read: ReadEntry;
  close(): Promise<void>;
}

/** Reads the user's blobs, and the linked content of a base, which can be found only by its path. */
export function baseReader(repo: Repo, base: Base): BaseReader {
  const blobs = blobReader(repo);
  const read: ReadEntry = (path, { oid }) =>
    blobs.read(oid).catch(async (error: unknown) => {
      const content = (base.submodules || base.lfs) && (await readBaseFile(repo, base, path));
      if (content && blobId(content) === oid) return content;
      throw error;
    });
  return { read, close: blobs.close };
}

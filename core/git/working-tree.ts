// Files of the user's working tree. On disk they may differ from what git stores: by line endings, or through a filter.
import { constants, lstatSync, readdirSync, readFileSync, readlinkSync, type Stats } from "node:fs";
import { join } from "node:path";
import { blobId, type Entry } from "../protocol/checkpoint.js";
import { decodeName, encodeName, foldersAbove } from "../protocol/names.js";
import { codeOf } from "../util/errors.js";
import { blobReader } from "./blobs.js";
import { asLines, git, gitLines, importedBlob, quoted } from "./git.js";
import { type Repo, withScratchObjects } from "./repo.js";

export interface WorkingFile {
  path: string;
  mode: Entry["mode"];
  content: Buffer;
}

export const onDisk = (top: string, path: string): Buffer => encodeName(`${top}/${path}`);

/** What is at a path itself, or undefined if nothing is, or if a link or a file stands in place of a folder above. */
export function lstatInTree(top: string, path: string): Stats | undefined {
  const lstat = (at: string) => lstatSync(onDisk(top, at), { throwIfNoEntry: false });
  return foldersAbove(path).every((folder) => lstat(folder)?.isDirectory()) ? lstat(path) : undefined;
}

/** The paths of what a folder holds. */
export const namesInTree = (top: string, folder: string): string[] =>
  readdirSync(onDisk(top, folder), "buffer").map((name) => `${folder}/${decodeName(name)}`);

/** Stays the same when a file or folder is renamed, and changes when anything in it is written or replaced. */
export function stampOf(top: string, path: string): string | undefined {
  const stats = lstatInTree(top, path);
  if (!stats?.isDirectory()) return stats && `${stats.ino} ${stats.size} ${stats.mtimeMs}`;
  const inner = namesInTree(top, path).sort();
  return `${stats.ino} (${inner.map((name) => stampOf(top, name)).join()})`;
}

/** The bytes of a file or the target of a link. Null for anything else. */
export function readWorking(top: string, path: string, stats = lstatInTree(top, path)): WorkingFile | null {
  const place = onDisk(top, path);
  try {
    if (stats?.isSymbolicLink()) return { path, mode: "120000", content: readlinkSync(place, "buffer") };
    if (!stats?.isFile()) return null;
    return { path, mode: stats.mode & constants.S_IXUSR ? "100755" : "100644", content: readFileSync(place) };
  } catch (error) {
    if (codeOf(error) === "ENOENT") return null;
    throw error;
  }
}

const isRegular = (file: WorkingFile) => file.mode.startsWith("100");

/** The files as `git add` would store them. `earlier` gives the id of a file's stored version. */
export async function asStored(
  repo: Repo,
  files: WorkingFile[],
  earlier: (path: string) => string | undefined,
): Promise<WorkingFile[]> {
  const regular = files.filter(isRegular);
  if (regular.length === 0) return files;
  const paths = (some: WorkingFile[]) => ({ input: asLines(some.map((file) => quoted(file.path))) });
  const ids = await gitLines(repo, ["hash-object", "--stdin-paths"], paths(regular));
  const converted = regular.filter((file, index) => blobId(file.content) !== ids[index]);
  if (converted.length === 0) return files;

  return withScratchObjects(repo, async (scratch) => {
    const written = await gitLines(scratch, ["hash-object", "-w", "--stdin-paths"], paths(converted));
    const blobs = blobReader(scratch);
    const stored = async (file: WorkingFile, index: number) => {
      const [content, oid] = [await blobs.read(written[index] ?? ""), earlier(file.path)];
      // Git leaves the line endings of a file that was committed with CRLF. `hash-object` does not know that.
      const old = oid && !content.includes("\r\n") ? await blobs.read(oid).catch(() => undefined) : undefined;
      return [file, hasCrlf(old) ? file : { ...file, content }] as const;
    };
    const replaced = new Map(await Promise.all(converted.map(stored)).finally(blobs.close));
    return files.map((file) => replaced.get(file) ?? file);
  });
}

const hasCrlf = (content?: Buffer) => content?.includes("\r\n") && !content.includes(0);

/** Stored files as `git checkout` would write them. */
export async function asCheckedOut(repo: Repo, files: WorkingFile[]): Promise<WorkingFile[]> {
  const regular = files.filter(isRegular);
  if (regular.length === 0) return files;
  return withScratchObjects(repo, async (scratch, folder) => {
    const out = join(folder, "files");
    const entries = regular.map(({ mode, content, path }) => `${mode} ${blobId(content)}\t${path}\0`).join("");
    await git(scratch, ["fast-import", "--quiet"], { input: regular.flatMap((file) => importedBlob(file.content)) });
    await git(scratch, ["update-index", "-z", "--index-info"], { input: entries });
    await git(scratch, ["checkout-index", "--all", `--prefix=${out}/`]);
    return files.map((file) => (isRegular(file) ? { ...file, content: readFileSync(onDisk(out, file.path)) } : file));
  });
}

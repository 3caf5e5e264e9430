// Git LFS. Tasks and checkpoints have a file's content, and commits have its pointer. Nothing here reaches a server.

import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, statSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import {
  type Blobs,
  type Change,
  type Entry,
  entryOf,
  type Patch,
  type ReadEntry,
  sameEntry,
} from "../protocol/checkpoint.js";
import type { Base } from "../protocol/run.js";
import { readText } from "../util/paths.js";
import { writeWhole } from "../util/write.js";
import { attributesAfter, isAttributeFile, isRegularFile } from "./attributes.js";
import { blobReader } from "./blobs.js";
import { pathOfRow, rowsOf } from "./checkout.js";
import { git, gitLines, listTree } from "./git.js";
import { type Repo, withScratchObjects } from "./repo.js";
import { readWorking } from "./working-tree.js";

interface Pointer {
  sha256: string;
  size: number;
}

/** A file that a commit holds as a pointer. */
export interface LfsFile {
  path: string;
  mode: string;
  size: number;
  /** Where its content is on this machine, if it is. */
  object?: string;
}

const VERSION = "version https://git-lfs.github.com/spec/v1";
const MAX_POINTER_BYTES = 1024;

export function parsePointer(content: Buffer): Pointer | undefined {
  const text = content.length < MAX_POINTER_BYTES ? content.toString("latin1") : "";
  const [, sha256, size] =
    (text.startsWith(VERSION) && /^oid sha256:([0-9a-f]{64})\r?\nsize (\d+)\s*$/m.exec(text)) || [];
  return sha256 ? { sha256, size: Number(size) } : undefined;
}

/** It starts no process, so that other repositories pay nothing. */
export const mayUseLfs = ({ top, commonDir }: Repo): boolean =>
  existsSync(join(commonDir, "lfs")) || readText(join(top, ".gitattributes")).includes("filter=lfs");

/** The folder of LFS objects, and whether the user's git has the filter that turns files into pointers and back. */
async function readSettings(repo: Repo): Promise<{ folder: string; installed: boolean }> {
  const read = (name: string) => gitLines(repo, ["config", "--default=", name]);
  const [[storage = "lfs"], [filter]] = await Promise.all([read("lfs.storage"), read("filter.lfs.clean")]);
  return { folder: resolve(repo.commonDir, storage, "objects"), installed: !!filter };
}

const objectFile = (folder: string, { sha256 }: Pointer) =>
  join(folder, sha256.slice(0, 2), sha256.slice(2, 4), sha256);

function findObject(folder: string, pointer: Pointer): string | undefined {
  const file = objectFile(folder, pointer);
  return statSync(file, { throwIfNoEntry: false })?.size === pointer.size ? file : undefined;
}

/** The LFS files of a commit. Without the filter, the user's own files are pointers, so none has an `object`. */
export async function listLfsFiles(repo: Repo, commit: string): Promise<{ files: LfsFile[]; installed: boolean }> {
  const { folder, installed } = await readSettings(repo);
  const rows = await withScratchObjects(repo, async (scratch) => {
    await git(scratch, ["read-tree", "--no-recurse-submodules", commit]);
    return rowsOf(await git(scratch, ["ls-files", "--stage", "-z", ":(attr:filter=lfs)"]));
  });
  const blobs = blobReader(repo);
  const describe = async (row: string): Promise<LfsFile[]> => {
    const [mode = "", oid = ""] = row.split(" ", 2);
    const pointer = mode.startsWith("100") && parsePointer(await blobs.read(oid));
    if (!pointer) return [];
    const object = installed ? findObject(folder, pointer) : undefined;
    return [{ path: pathOfRow(row), mode, size: pointer.size, object }];
  };
  return { files: (await Promise.all(rows.map(describe)).finally(blobs.close)).flat(), installed };
}

/** What a pointer stands for, if the user has that. Anything else comes back as it is. */
export async function contentOf(repo: Repo, stored: Buffer): Promise<Buffer> {
  const pointer = parsePointer(stored);
  const object = pointer && findObject((await readSettings(repo)).folder, pointer);
  return object ? readFileSync(object) : stored;
}

/** Uncommitted work with content in place of pointers. `given` has the files whose content the base has. */
export function withContent(repo: Repo, { changes, blobs }: Patch, given: readonly LfsFile[]): Patch {
  const objects = new Map(given.map(({ path, object }) => [path, object]));
  const patch: Patch = { changes: [], blobs: new Map() };
  for (const { path, ...change } of changes) {
    const [object, stored] = [objects.get(path), change.after && blobs.get(change.after.oid)];
    const content = stored && parsePointer(stored) ? (readWorking(repo.top, path)?.content ?? stored) : stored;
    const before = change.before && object ? entryOf(change.before.mode, readFileSync(object)) : change.before;
    const after = change.after && content ? entryOf(change.after.mode, content) : change.after;
    if (sameEntry(before, after)) continue;
    patch.changes.push({ path, before, after });
    if (after && content) patch.blobs.set(after.oid, content);
  }
  return patch;
}

/**
 * Converts a series of changes on a base to what `git add` would store, and puts the contents among the user's LFS
 * objects. The attributes are those that the last step leaves on `head`. `blobs` has the pointers.
 */
export async function withPointers(
  repo: Repo,
  base: Base,
  head: string,
  steps: readonly (readonly Change[])[],
  read: ReadEntry,
): Promise<{ steps: readonly (readonly Change[])[]; blobs: Blobs }> {
  const [changes, blobs]: [Change[], Blobs] = [steps.flat(), new Map()];
  const paths = new Set(changes.map(({ path }) => path));
  if (!base.lfs && !mayUseLfs(repo) && ![...paths].some(isAttributeFile)) return { steps, blobs };
  const { folder, installed } = await readSettings(repo);
  if (!base.lfs && !installed) return { steps, blobs };

  const filters = await attributesAfter(repo, { head, changes, read }, [...paths], ["filter"]);
  async function convert({ path, after }: Change): Promise<Entry | null> {
    if (!isRegularFile(after) || filters.get(path)?.[0] !== "lfs") return after;
    const content = await read(path, after);
    if (content.length === 0 || parsePointer(content)) return after;
    const pointer = store(folder, content);
    const entry = entryOf(after.mode, pointer);
    blobs.set(entry.oid, pointer);
    return entry;
  }
  const stored = new Map<string, Entry | null>(base.lfs ? await listTree(repo, base.head, (at) => paths.has(at)) : []);
  const result: Change[][] = [];
  for (const step of steps) {
    const converted: Change[] = [];
    for (const change of step) {
      const [before, after] = [stored.get(change.path) ?? change.before, await convert(change)];
      stored.set(change.path, after);
      if (!sameEntry(before, after)) converted.push({ path: change.path, before, after });
    }
    result.push(converted);
  }
  return { steps: result, blobs };
}

/** Returns the pointer. */
function store(folder: string, content: Buffer): Buffer {
  const pointer = { sha256: createHash("sha256").update(content).digest("hex"), size: content.length };
  if (!findObject(folder, pointer)) {
    mkdirSync(dirname(objectFile(folder, pointer)), { recursive: true });
    writeWhole(objectFile(folder, pointer), content);
  }
  return Buffer.from(`${VERSION}\noid sha256:${pointer.sha256}\nsize ${pointer.size}\n`);
}

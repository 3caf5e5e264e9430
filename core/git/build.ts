// Makes the repositories that Cordon keeps in its cache. None of the user's config reaches them.
import { createHash, randomUUID } from "node:crypto";
import { constants, lutimesSync, readFileSync, statSync } from "node:fs";
import { copyFile, link, mkdir, rename, rm, writeFile } from "node:fs/promises";
import { join, posix } from "node:path";
import { setImmediate } from "node:timers/promises";
import { encodeName } from "../protocol/names.js";
import { type Base, packFile } from "../protocol/run.js";
import { writeWhole } from "../util/write.js";
import { pathOfRow, rowsOf, stagedFrom } from "./checkout.js";
import { asLines, type GitContext, git, gitLines, IDENTITY, quoted, records, withEnv } from "./git.js";
import { type FetchPack, indexFile, packFolder } from "./packs.js";
import { isWholePackFile } from "./seal.js";

// Inodes, owners and change times differ in each workspace, so git must not go by them.
const CONFIG = `[core]
\trepositoryformatversion = 0
\tcheckStat = minimal
\ttrustctime = false
[index]
\tversion = 2
[gc]
\tauto = 0
[maintenance]
\tauto = false
[user]
\tname = ${IDENTITY.name}
\temail = ${IDENTITY.email}
`;

/** A file holds the bytes of its blob, whatever the repository's own attributes ask for. */
const ATTRIBUTES = "* -text -filter -ident -working-tree-encoding\n";

const inGit = (repo: GitContext, ...names: string[]) => join(repo.top, ".git", ...names);

async function init(repo: GitContext, { head, branch, refs, shallow, exclude }: Omit<Base, "packs">): Promise<void> {
  const folders = ["objects/pack", "refs/heads", "refs/tags", "info"];
  await Promise.all(folders.map((folder) => mkdir(inGit(repo, folder), { recursive: true })));
  const files = {
    HEAD: branch ? `ref: ${branch}\n` : `${head}\n`,
    config: CONFIG,
    "packed-refs": asLines(Object.entries(refs).map(([name, oid]) => `${oid} ${name}`)),
    shallow: asLines(shallow),
    "info/exclude": exclude,
    "info/attributes": ATTRIBUTES,
  };
  await Promise.all(
    Object.entries(files).map(([name, text]) => text && writeFile(inGit(repo, name), encodeName(text))),
  );
}

const share = (from: string, to: string) => link(from, to).catch(() => copyFile(from, to, constants.COPYFILE_FICLONE));

/** A `.git` with the base's history and refs. */
export async function buildHistory(repo: GitContext, home: string, base: Base, fetchPack?: FetchPack): Promise<void> {
  await init(repo, base);
  for (const name of new Set(base.packs.map((pack) => pack.name))) {
    if (!(await isWholePackFile(packFile(home, name)))) {
      if (!fetchPack) {
        await rm(packFile(home, name), { force: true });
        throw new Error(`The pack ${name} of the run's base is damaged or not on this machine.`);
      }
      await fetchPack(name, packFile(home, name));
    }
    if (!(await isWholePackFile(indexFile(home, name)))) await indexPack(repo, home, name);
    await share(packFile(home, name), inGit(repo, "objects", "pack", `pack-${name}.pack`));
    await share(indexFile(home, name), inGit(repo, "objects", "pack", `pack-${name}.idx`));
  }
}

/** A `.git` with a base whose packs are among those of `history`. */
export async function buildFromPacks(repo: GitContext, history: GitContext, base: Base): Promise<void> {
  await init(repo, base);
  for (const name of new Set(base.packs.map((pack) => pack.name))) {
    for (const file of [`pack-${name}.pack`, `pack-${name}.idx`]) {
      await share(inGit(history, "objects", "pack", file), inGit(repo, "objects", "pack", file));
    }
  }
}

/** A view of `repo` that can read the objects of `history` too. */
export const borrowingFrom = (history: GitContext, repo: GitContext): GitContext =>
  withEnv(repo, { GIT_ALTERNATE_OBJECT_DIRECTORIES: quoted(inGit(history, "objects")) });

/** A pack from another machine comes without an index. Making one checks every object in it. */
async function indexPack(repo: GitContext, home: string, name: string): Promise<void> {
  const draft = join(packFolder(home), `tmp-${randomUUID()}.idx`);
  try {
    const args = ["index-pack", "-o", draft, packFile(home, name)];
    const [checksum] = await gitLines(repo, args, { settings: ["pack.writeReverseIndex=false"] });
    if (checksum !== name) throw new Error(`The pack ${name} is damaged: its checksum does not match its name.`);
    await rename(draft, indexFile(home, name));
  } catch (error) {
    // With the damaged file gone, the next attempt fetches it again.
    await Promise.all([draft, packFile(home, name)].map((file) => rm(file, { force: true })));
    throw error;
  }
}

/** Whether any commit in the base's packs has a file that `isHidden`. */
export async function historyHasPath(
  history: GitContext,
  base: Base,
  isHidden: (path: string) => boolean,
): Promise<boolean> {
  const names = async (args: string[], input?: string) => [
    ...new Set(records(await git(history, [...args, "-z", "--name-only"], { input }), "\0")),
  ];
  for (const { path, commit } of [{ path: ".", commit: base.head }, ...(base.submodules ?? [])]) {
    const files = await names(["ls-tree", "-r", commit]);
    if (files.some((file) => isHidden(posix.join(path, file)))) return true;
  }
  const tips = asLines([base.head, ...Object.values(base.refs), ...base.packs.flatMap((pack) => pack.tips)]);
  // Each path is new in some commit, against all of that commit's parents.
  const log = ["log", "--stdin", "--format=", "--root", "-c", "--no-renames"];
  return (await names(log, tips)).some(isHidden);
}

/**
 * A `.git` with one commit, which it returns: the base's files, less the hidden ones, and with the given commits for
 * `submodules`. It holds no other object of `history`.
 */
export async function buildSingleCommit(
  repo: GitContext,
  history: GitContext,
  base: Base,
  isHidden: (path: string) => boolean,
  submodules: ReadonlyMap<string, string>,
): Promise<string> {
  await init(repo, { ...base, branch: base.branch ?? "refs/heads/main", refs: {}, shallow: [] });
  const date = "946684800 +0000";
  const borrowing = withEnv(borrowingFrom(history, repo), { GIT_AUTHOR_DATE: date, GIT_COMMITTER_DATE: date });
  // Only an index without cached trees is sure to name nothing hidden, so the first one is thrown away.
  await git(borrowing, ["read-tree", base.head]);
  const rows = rowsOf(await git(borrowing, ["ls-files", "--stage", "-z"])).filter((row) => !isHidden(pathOfRow(row)));
  await rm(inGit(repo, "index"));
  await git(borrowing, ["update-index", "-z", "--index-info"], { input: stagedFrom(rows) });
  const links = Array.from(submodules, ([path, commit]) => `160000 ${commit}\t${path}\0`).join("");
  if (links) await git(borrowing, ["update-index", "-z", "--index-info"], { input: links });
  const [tree = ""] = await gitLines(borrowing, ["write-tree"]);
  const [head = ""] = await gitLines(borrowing, ["commit-tree", "-m", "The files that this task starts from", tree]);
  const pack = ["pack-objects", "--quiet", "--revs", "--window=0", inGit(repo, "objects", "pack", "pack")];
  await git(borrowing, pack, { input: `${head}\n` });
  await rm(inGit(repo, "index"), { force: true });
  await init(repo, { ...base, head, refs: base.branch ? { [base.branch]: head } : {}, shallow: [] });
  return head;
}

/** Writes the files of HEAD and an index for them. Returns their listing. */
export async function buildFiles(repo: GitContext): Promise<Buffer> {
  await git(repo, ["read-tree", "--reset", "-u", "HEAD"], { settings: ["checkout.workers=0"] });
  const [listing] = await Promise.all([git(repo, ["ls-files", "--stage", "-z"]), backdate(repo.top)]);
  return listing;
}

// Offsets in version 2 of the index format (gitformat-index).
const HEADER = { count: 8, length: 12 };
const ENTRY = { mtime: 8, mtimeNanos: 12, path: 62 };
const CHECKSUM_LENGTH = 20;

/**
 * Makes a new checkout's youngest files two seconds old, on disk and in its index. Git reads every file that is as young
 * as the index, so each task's `git status` would read them all. Having git refresh the index would read them all now.
 */
async function backdate(top: string): Promise<void> {
  const file = join(top, ".git", "index");
  const index = readFileSync(file);
  // By the file system's own clock. Any later edit has at least this date, and so differs from an older file.
  const written = Math.floor(statSync(file).mtimeMs / 1000);
  const seconds = written - 2;
  const prefix = Buffer.from(`${top}/`);
  for (let left = index.readUInt32BE(HEADER.count), at = HEADER.length; left > 0; left--) {
    const end = index.indexOf(0, at + ENTRY.path);
    if (index.readUInt32BE(at + ENTRY.mtime) >= written) {
      lutimesSync(Buffer.concat([prefix, index.subarray(at + ENTRY.path, end)]), seconds, seconds);
      index.writeUInt32BE(seconds, at + ENTRY.mtime);
      index.writeUInt32BE(0, at + ENTRY.mtimeNanos);
    }
    at += (end - at + 8) & ~7;
    if (left % 2000 === 0) await setImmediate();
  }
  const body = index.subarray(0, -CHECKSUM_LENGTH);
  // Whole, since git may be reading it.
  writeWhole(file, Buffer.concat([body, createHash("sha1").update(body).digest()]));
}

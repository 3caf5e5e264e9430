// Makes the repositories that Cordon keeps in its cache. None of the user's config reaches them.
import { randomUUID } from "node:crypto";
import { constants, existsSync } from "node:fs";
import { copyFile, link, mkdir, rename, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { encodeName } from "../protocol/names.js";
import { type Base, packFile } from "../protocol/run.js";
import type { Env } from "../util/places.js";
import { backdate } from "./backdate.js";
import { asLines, git, gitLines, IDENTITY, type Place, quoted, records, withEnv } from "./git.js";
import { pathOfRow, rowsOf } from "./listing.js";
import { indexFile, packFolder } from "./packs.js";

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

export const cachedRepo = (top: string, env: Env): Place => ({
  top,
  env: { PATH: env.PATH, GIT_DIR: join(top, ".git"), GIT_CONFIG_NOSYSTEM: "1", GIT_ATTR_NOSYSTEM: "1" },
});

const inGit = (place: Place, ...names: string[]) => join(place.top, ".git", ...names);

async function init(place: Place, { head, branch, refs, shallow, exclude }: Omit<Base, "packs">): Promise<void> {
  const folders = ["objects/pack", "refs/heads", "refs/tags", "info"];
  await Promise.all(folders.map((folder) => mkdir(inGit(place, folder), { recursive: true })));
  const files = {
    HEAD: branch ? `ref: ${branch}\n` : `${head}\n`,
    config: CONFIG,
    "packed-refs": asLines(Object.entries(refs).map(([name, oid]) => `${oid} ${name}`)),
    shallow: asLines(shallow),
    "info/exclude": exclude,
    "info/attributes": ATTRIBUTES,
  };
  await Promise.all(
    Object.entries(files).map(([name, text]) => text && writeFile(inGit(place, name), encodeName(text))),
  );
}

/** A `.git` with the base's history and refs. */
export async function buildHistory(place: Place, home: string, base: Base): Promise<void> {
  await init(place, base);
  const share = (from: string, to: string) =>
    link(from, to).catch(() => copyFile(from, to, constants.COPYFILE_FICLONE));
  for (const name of new Set(base.packs.map((pack) => pack.name))) {
    if (!existsSync(packFile(home, name)))
      throw new Error(`The pack ${name} of the run's base is not on this machine.`);
    if (!existsSync(indexFile(home, name))) await indexPack(place, home, name);
    await share(packFile(home, name), inGit(place, "objects", "pack", `pack-${name}.pack`));
    await share(indexFile(home, name), inGit(place, "objects", "pack", `pack-${name}.idx`));
  }
}

/** A pack from another machine comes without an index. Making one checks every object in it. */
async function indexPack(place: Place, home: string, name: string): Promise<void> {
  const draft = join(packFolder(home), `tmp-${randomUUID()}.idx`);
  try {
    const args = ["index-pack", "-o", draft, packFile(home, name)];
    const [checksum] = await gitLines(place, args, { settings: ["pack.writeReverseIndex=false"] });
    if (checksum !== name) throw new Error(`The pack ${name} holds something else than its name says.`);
    await rename(draft, indexFile(home, name));
  } catch (error) {
    // With the damaged file gone, the next attempt fetches it again.
    await Promise.all([draft, packFile(home, name)].map((file) => rm(file, { force: true })));
    throw error;
  }
}

/** Whether any commit in the base's packs has a file that `isHidden`. */
export async function historyHolds(history: Place, base: Base, isHidden: (path: string) => boolean): Promise<boolean> {
  const holds = async (args: string[], input?: string) =>
    [...new Set(records(await git(history, [...args, "-z", "--name-only"], { input }), "\0"))].some(isHidden);
  const tips = asLines([base.head, ...Object.values(base.refs), ...base.packs.flatMap((pack) => pack.tips)]);
  // Each path is new in some commit, against all of that commit's parents.
  const log = ["log", "--stdin", "--format=", "--root", "-c", "--no-renames"];
  return (await holds(["ls-tree", "-r", base.head])) || holds(log, tips);
}

/** A `.git` with one commit: the base's files, less the hidden ones. No other object of `history` gets in. */
export async function buildSingleCommit(
  place: Place,
  history: Place,
  base: Base,
  isHidden: (path: string) => boolean,
): Promise<void> {
  await init(place, { ...base, branch: base.branch ?? "refs/heads/main", refs: {}, shallow: [] });
  const date = "946684800 +0000";
  const borrowing = withEnv(place, {
    GIT_ALTERNATE_OBJECT_DIRECTORIES: quoted(inGit(history, "objects")),
    GIT_AUTHOR_DATE: date,
    GIT_COMMITTER_DATE: date,
  });
  // Only an index without cached trees is sure to name nothing hidden, so the first one is thrown away.
  await git(borrowing, ["read-tree", base.head]);
  const rows = rowsOf(await git(borrowing, ["ls-files", "--stage", "-z"])).filter((row) => !isHidden(pathOfRow(row)));
  await rm(inGit(place, "index"));
  const input = Buffer.from(rows.map((row) => `${row}\0`).join(""), "latin1");
  await git(borrowing, ["update-index", "-z", "--index-info"], { input });
  const [tree = ""] = await gitLines(borrowing, ["write-tree"]);
  const [head = ""] = await gitLines(borrowing, ["commit-tree", "-m", "The files that this task starts from", tree]);
  const pack = ["pack-objects", "--quiet", "--revs", "--window=0", inGit(place, "objects", "pack", "pack")];
  await git(borrowing, pack, { input: `${head}\n` });
  await rm(inGit(place, "index"), { force: true });
  await init(place, { ...base, head, refs: base.branch ? { [base.branch]: head } : {}, shallow: [] });
}

/** Writes the files of HEAD and an index for them. Gives their listing. */
export async function buildFiles(place: Place): Promise<Buffer> {
  await git(place, ["read-tree", "--reset", "-u", "HEAD"], { settings: ["checkout.workers=0"] });
  const [listing] = await Promise.all([git(place, ["ls-files", "--stage", "-z"]), backdate(place.top)]);
  return listing;
}

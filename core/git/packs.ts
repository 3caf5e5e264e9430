// A repository's history as a chain of cached packs, each holding only what those before it lack.
import { createReadStream, mkdirSync, readdirSync, readFileSync, renameSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import * as z from "zod";
import { Base, packFile } from "../protocol/run.js";
import { UsageError } from "../util/errors.js";
import { writeWhole } from "../util/write.js";
import { keyOf } from "./cache.js";
import { asLines, type GitContext, GitError, git, gitLines, quoted, startGit, waitForExit } from "./git.js";
import { type Repo, withScratchObjects } from "./repo.js";
import { isWholePackFile, markWhole } from "./seal.js";

export type Pack = Base["packs"][number];

/** Brings a pack from another machine to `file`. */
export type FetchPack = (name: string, file: string) => Promise<void>;

const MAX_CHAIN = 12;

/** `wanted` is a hash of the tips that the chain was last made for. */
const Chain = z.object({ wanted: z.string(), packs: Base.shape.packs });
type Chain = z.infer<typeof Chain>;

export const packFolder = (home: string): string => dirname(packFile(home, "any"));
export const indexFile = (home: string, name: string): string => packFile(home, name).replace(/pack$/, "idx");

/**
 * Packs that hold all that `tips` reach, down to `shallow`.
 * `trunk` gets a pack of its own, which outlives the rewriting of other branches.
 */
export function packHistory(repo: Repo, home: string, tips: string[], shallow: string[], trunk?: string) {
  return cachedChain(repo, home, ["history", shallow], tips, async (old) => {
    const kept = await stillReachable(repo, old.length < MAX_CHAIN ? old : old.slice(0, 1), tips);
    const packed = new Set(kept.flatMap((pack) => pack.tips));
    const fresh = tips.filter((tip) => !packed.has(tip));
    const groups = trunk && kept.length === 0 ? [[trunk], fresh.filter((tip) => tip !== trunk)] : [fresh];
    const made = groups
      .filter((group) => group.length > 0)
      .map((group) => {
        const revisions = [...group, ...Array.from(packed, (tip) => `^${tip}`)];
        for (const tip of group) packed.add(tip);
        return writePack(repo, home, group, ["--revs"], asLines(revisions));
      });
    return [...kept, ...(await Promise.all(made))];
  });
}

/** One pack with a commit and its files, and none of its ancestors. */
export function packCommit(repo: Repo, home: string, commit: string) {
  return cachedChain(repo, home, ["commit"], [commit], async () => {
    const objects = await gitLines(repo, [
      "rev-list",
      "--objects",
      "--no-object-names",
      "--missing=print",
      "-1",
      commit,
    ]);
    if (objects.some((line) => line.startsWith("?"))) {
      throw new UsageError(
        "This partial clone has not fetched every file of HEAD. Run `git sparse-checkout disable`, or use a full clone.",
      );
    }
    return [await writePack(repo, home, [commit], [], asLines(objects))];
  });
}

/** One pack with a tree, which is its tip. At each `path` that has the bytes of `object`, a file named after its content. */
export function packFiles(repo: Repo, home: string, files: { path: string; mode: string; object: string }[]) {
  const pack = async (scratch: GitContext) => {
    const oids = await gitLines(scratch, ["hash-object", "-w", "--no-filters", "--stdin-paths"], {
      input: asLines(files.map(({ object }) => quoted(object))),
      settings: ["core.looseCompression=0"],
    });
    const input = files.map(({ path, mode }, at) => `${mode} ${oids[at]}\t${path}\0`).join("");
    await git(scratch, ["update-index", "-z", "--index-info"], { input });
    const tips = await gitLines(scratch, ["write-tree"]);
    return [await writePack({ ...repo, ...scratch }, home, tips, ["--revs"], asLines(tips))];
  };
  return cachedChain(repo, home, ["files"], [keyOf(files)], () => withScratchObjects(repo, pack, packFolder(home)));
}

async function cachedChain(
  repo: Repo,
  home: string,
  kind: unknown[],
  tips: string[],
  make: (old: Pack[]) => Promise<Pack[]>,
): Promise<Pack[]> {
  const file = join(packFolder(home), `${keyOf(repo.commonDir, kind)}.json`);
  const wanted = keyOf(tips.toSorted());
  const chain = readChain(file);
  const gap = (await touchPacks(home, chain.packs)).indexOf(false);
  if (gap < 0 && chain.wanted === wanted) return chain.packs;

  mkdirSync(packFolder(home), { recursive: true, mode: 0o700 });
  const packs = await make(gap < 0 ? chain.packs : chain.packs.slice(0, gap));
  writeWhole(file, JSON.stringify({ wanted, packs }));
  return packs;
}

function readChain(file: string): Chain {
  try {
    return Chain.parse(JSON.parse(readFileSync(file, "utf8")));
  } catch {
    return { wanted: "", packs: [] };
  }
}

/** Marks packs as just used, and says of each whether it is there and whole. */
export const touchPacks = (home: string, packs: readonly Pack[]): Promise<boolean[]> =>
  Promise.all(
    packs.map(async ({ name }) => {
      const whole = await isWholePackFile(packFile(home, name));
      if (whole) markWhole(packFile(home, name));
      return whole;
    }),
  );

/** The packs of the repository itself, without those of submodules and LFS content, which have no tips. */
export const ownPacks = ({ packs }: Base): Pack[] => packs.filter(({ tips }) => tips.length > 0);

/** Puts a run's base commit back in the repository, if git has pruned it since the run began. False if it cannot. */
export async function recoverBase(repo: Repo, home: string, base: Base): Promise<boolean> {
  const [{ head }, packs] = [base, ownPacks(base)];
  const isPresent = () =>
    git(repo, ["rev-list", "--quiet", "--objects", head, "--not", "--all"]).then(
      () => true,
      (error: unknown) => (error instanceof GitError ? false : Promise.reject(error)),
    );
  if (await isPresent()) return true;
  const whole = await touchPacks(home, packs);
  for (const { name } of packs.filter((_, index) => whole[index])) {
    // It writes only the objects that the repository lacks.
    const child = startGit(repo, ["unpack-objects", "-q"]);
    createReadStream(packFile(home, name))
      .on("error", () => child.stdin.end())
      .pipe(child.stdin);
    await waitForExit(child, "unpack-objects");
  }
  return isPresent();
}

export const baseIsMissing = (head: string): UsageError =>
  new UsageError(`The run started from ${head}, which this repository lacks. Fetch that commit first.`);

/** The start of a chain, up to the first pack with a commit that the user has since dropped: tasks must not see that. */
async function stillReachable(repo: Repo, packs: Pack[], tips: string[]): Promise<Pack[]> {
  if (packs.length === 0) return packs;
  const input = asLines([...packs.flatMap((pack) => pack.tips), ...tips.map((tip) => `^${tip}`)]);
  // It fails when git has collected one of the old tips.
  const dropped = await gitLines(repo, ["rev-list", "--stdin"], { input }).then(
    (commits) => new Set(commits),
    () => undefined,
  );
  const stale = packs.findIndex((pack) => !dropped || pack.tips.some((tip) => dropped.has(tip)));
  return stale < 0 ? packs : packs.slice(0, stale);
}

function writePack(repo: Repo, home: string, tips: string[], flags: string[], input: string): Promise<Pack> {
  // Deltas that exist are reused. A search for new ones would cost more time than it saves.
  const quick = ["--quiet", "--delta-base-offset", "--window=0", "--compression=1"];
  return withScratchObjects(
    repo,
    async (scratch, folder) => {
      const name = String(
        await git(scratch, ["pack-objects", ...quick, ...flags, join(folder, "new")], { input }),
      ).trim();
      renameSync(join(folder, `new-${name}.idx`), indexFile(home, name));
      renameSync(join(folder, `new-${name}.pack`), packFile(home, name));
      for (const file of [indexFile(home, name), packFile(home, name)]) markWhole(file);
      return { name, bytes: statSync(packFile(home, name)).size, tips };
    },
    packFolder(home),
  );
}

/** The size of the repository's packs, and whether it is a partial clone. It starts no git process. */
export function storedPacks(repo: Repo): { bytes: number; partial: boolean } {
  const folder = join(repo.commonDir, "objects", "pack");
  const names = statSync(folder, { throwIfNoEntry: false }) ? readdirSync(folder) : [];
  const sizeOf = (name: string) => statSync(join(folder, name), { throwIfNoEntry: false })?.size ?? 0;
  return {
    bytes: names.filter((name) => name.endsWith(".pack")).reduce((sum, name) => sum + sizeOf(name), 0),
    partial: names.some((name) => name.endsWith(".promisor")),
  };
}

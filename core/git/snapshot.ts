// Where a run starts: the user's HEAD and history, and their uncommitted work.

import { existsSync } from "node:fs";
import { join, resolve } from "node:path";
import { literalGlob } from "../policy/glob.js";
import type { Patch } from "../protocol/checkpoint.js";
import type { Base } from "../protocol/run.js";
import { UsageError } from "../util/errors.js";
import { readText } from "../util/paths.js";
import { userHome } from "../util/places.js";
import { formatList, oneLine } from "../util/text.js";
import { resolveCommit } from "./commits.js";
import { GitError, gitLines } from "./git.js";
import { mayUseLfs, withContent } from "./lfs.js";
import { withLinkedContent } from "./linked.js";
import { baseIsMissing, packCommit, packHistory, storedPacks, touchPacks } from "./packs.js";
import type { Repo } from "./repo.js";
import { megabytes, readStatus, readUncommitted, TOOL_CACHE_RULES } from "./uncommitted.js";

/** The most that a run may send to remote workers: packs and uncommitted files together. */
export const MAX_SNAPSHOT_BYTES = 1000e6;

const TRUNKS = ["remotes/origin/HEAD", "remotes/origin/main", "remotes/origin/master", "heads/main", "heads/master"];
const OPERATIONS = {
  MERGE_HEAD: "merge",
  "rebase-merge": "rebase",
  "rebase-apply": "rebase",
  CHERRY_PICK_HEAD: "cherry-pick",
  REVERT_HEAD: "revert",
};

export interface Snapshot {
  base: Base;
  uncommitted: Patch;
  /** Files, and folders with a final slash, that an ignore pattern names. */
  ignored: string[];
  warnings: string[];
}

export interface SnapshotOptions {
  home: string;
  /** A commit to start from, in place of the working tree. */
  from?: string;
}

export async function snapshot(repo: Repo, options: SnapshotOptions): Promise<Snapshot> {
  const working = async () => {
    const status = await readStatus(repo);
    const nothing = { ...status, differences: new Map(), nested: [], unmerged: [] };
    const taken = options.from === undefined ? status : nothing;
    return { status: taken, ...(await readUncommitted(repo, taken)) };
  };
  const committed = async () => {
    const { base, warning } = await readBase(repo, options);
    const linked = await withLinkedContent(repo, options.home, base);
    return { ...linked, warnings: [...(warning ? [warning] : []), ...linked.warnings] };
  };
  const [head, { status, patch, warnings }] = await both(committed(), working());
  return {
    base: { ...head.base, exclude: head.base.exclude + status.venvs.map(ruleForFolder).join("") },
    uncommitted: mayUseLfs(repo) ? withContent(repo, patch, head.lfsFiles) : patch,
    ignored: status.ignored,
    warnings: [...head.warnings, ...workspaceWarnings(repo, status.unmerged), ...warnings],
  };
}

const ruleForFolder = (path: string): string => `/${literalGlob(path).replace(/[\r\n]/g, "?")}/\n`;

/** Like `Promise.all`, but waits for both even if one fails, so that no git process is left running. */
async function both<A, B>(a: Promise<A>, b: Promise<B>): Promise<[A, B]> {
  await Promise.allSettled([a, b]);
  return [await a, await b];
}

/** Refuses a snapshot that is too large for remote workers. */
export function checkTravelSize({ base, uncommitted }: Pick<Snapshot, "base" | "uncommitted">): void {
  const sizes = [...base.packs.map((pack) => pack.bytes), ...Array.from(uncommitted.blobs.values(), (b) => b.length)];
  const bytes = sizes.reduce((sum, size) => sum + size, 0);
  if (bytes <= MAX_SNAPSHOT_BYTES) return;
  throw new UsageError(
    `This repository packs to ${megabytes(bytes)}, and at most ${megabytes(MAX_SNAPSHOT_BYTES)} can be sent to remote ` +
      "workers. Start from a shallow clone (`git clone --depth 1`), or run without --redis.",
  );
}

/** An earlier run's base, with packs that are on this machine. If they have to be made again, only HEAD is in them. */
export async function restoreBase(repo: Repo, home: string, base: Base): Promise<Base> {
  if ((await touchPacks(home, base.packs)).every(Boolean)) return base;
  const packs = await packCommit(repo, home, base.head).catch((error: unknown) => {
    throw error instanceof GitError ? baseIsMissing(base.head) : error;
  });
  const { submodules = [], lfs, ...rest } = base;
  const own = { ...rest, ...withoutHistory(base), packs };
  if (submodules.length === 0 && !lfs) return own;
  const { base: whole } = await withLinkedContent(repo, home, own);
  const lacks = submodules.some(({ path }) => !whole.submodules?.some((found) => found.path === path));
  if (!lacks && (whole.lfs?.files ?? 0) >= (lfs?.files ?? 0)) return whole;
  throw new UsageError(
    `The run had ${lacks ? "submodules" : "LFS content"} that this repository lacks. With ${base.head} checked out, ` +
      `run \`${lacks ? "git submodule update --init --recursive" : "git lfs pull"}\`.`,
  );
}

const withoutHistory = ({ head, branch }: Pick<Base, "head" | "branch">) => ({
  refs: branch ? { [branch]: head } : {},
  shallow: [head],
});

async function readBase(repo: Repo, { home, from }: SnapshotOptions): Promise<{ base: Base; warning?: string }> {
  const [{ head, branch, refs, tips }, exclude] = await both(readBaseRefs(repo, from), readExclude(repo));
  const { bytes, partial } = storedPacks(repo);
  if (partial || bytes > MAX_SNAPSHOT_BYTES) {
    const packs = await packCommit(repo, home, head);
    const why = partial ? "This is a partial clone" : `The history is over ${megabytes(MAX_SNAPSHOT_BYTES)}`;
    const base = { head, branch, ...withoutHistory({ head, branch }), packs, exclude };
    return { base, warning: `${why}, so tasks see only the latest commit.` };
  }
  const shallow = readText(join(repo.commonDir, "shallow")).split("\n").filter(Boolean);
  const trunk = TRUNKS.map((name) => refs[`refs/${name}`]).find(Boolean);
  const packs = await packHistory(repo, home, tips, shallow, trunk);
  return { base: { head, branch, refs, shallow, packs, exclude } };
}

async function readBaseRefs(repo: Repo, from?: string) {
  const format = "--format=%(HEAD)%(refname) %(objectname) %(objecttype)%(*objecttype) %(*objectname)";
  const refs: Base["refs"] = {};
  const tips = new Set<string>();
  let branch: string | null = null;
  for (const line of await gitLines(repo, ["for-each-ref", format, "refs/heads", "refs/remotes", "refs/tags"])) {
    const [name = "", oid = "", type, tagged] = line.slice(1).split(" ");
    if (line.startsWith("*")) branch = name;
    // The results of other runs stay out, or each run would need a new checkout.
    else if (/^refs\/heads\/cordon\//.test(name) || !type?.endsWith("commit")) continue;
    refs[name] = oid;
    tips.add(oid).add(tagged || oid);
  }
  if (from !== undefined) {
    const head = await resolveCommit(repo, from);
    if (!head)
      throw new UsageError(`${oneLine(from, 100)} names no commit here. Fetch it, or see \`git branch --all\`.`);
    // A remote's branch stands for the one that a pull request would go to, so tasks get a local one of that name.
    const [full = ""] = await gitLines(repo, [
      "rev-parse",
      "--symbolic-full-name",
      "--verify",
      "--end-of-options",
      from,
    ]);
    const named = /^refs\/(?:heads|remotes\/[^/]+)\/(.+)/.exec(full)?.[1];
    const local = named ? `refs/heads/${named}` : null;
    return { head, branch: local, refs: { ...refs, ...(local && { [local]: head }) }, tips: [...tips.add(head)] };
  }
  const head = (branch && refs[branch]) || (await detachedHead(repo));
  return { head, branch, refs, tips: [...tips.add(head)] };
}

async function detachedHead(repo: Repo): Promise<string> {
  const [head] = await gitLines(repo, ["rev-list", "--ignore-missing", "-1", "HEAD", "--"]);
  if (head) return head;
  throw new UsageError('This branch has no commits yet. Make one: git add -A && git commit -m "Start"');
}

async function readExclude(repo: Repo): Promise<string> {
  const usual = join(repo.env.XDG_CONFIG_HOME || join(userHome(repo.env), ".config"), "git", "ignore");
  const [file = usual] = await gitLines(repo, ["config", "--type=path", "--default=", "core.excludesFile"]);
  // The last pattern that matches wins, and the repository's own file outranks the global one.
  const texts = [resolve(repo.top, file), join(repo.commonDir, "info", "exclude")].map(readText);
  return TOOL_CACHE_RULES + texts.map((text) => text && `${text}\n`).join("");
}

/** Warns of the ways in which a task's files will differ from the user's. */
function workspaceWarnings(repo: Repo, unmerged: string[]): string[] {
  const found: string[] = [];
  const attributes = readText(join(repo.top, ".gitattributes"));
  for (const filter of new Set(Array.from(attributes.matchAll(/^[^#\n]*\sfilter=([\w.-]+)/gm), ([, name]) => name))) {
    if (filter === "lfs") continue;
    found.push(
      `Tasks see files under the git filter "${filter}" as they are stored, and what they write is not filtered.`,
    );
  }
  const operation = Object.entries(OPERATIONS).find(([file]) => existsSync(join(repo.gitDir, file)))?.[1];
  if (operation)
    found.push(`A ${operation} is in progress. Tasks get its files as uncommitted work, and cannot end it.`);
  if (unmerged.length > 0)
    found.push(`These files have unresolved conflicts: ${oneLine(formatList(unmerged, 5), 400)}.`);
  return found;
}

// Results as commits in the user's repository. Only objects and refs are written: no file, no index and no HEAD.

import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { blobId, type Change } from "../protocol/checkpoint.js";
import { foldersAbove } from "../protocol/names.js";
import { UsageError } from "../util/errors.js";
import { asLines, GitError, git, gitLines, IDENTITY, importedBlob, quoted, records } from "./git.js";
import type { Repo } from "./repo.js";

export interface Landing {
  /** A full name, such as `refs/heads/cordon/<run>`. */
  ref: string;
  /** What its first commit builds on, the first of which has the files that it changes. Default: the base. */
  parents?: string[];
  /** Each builds on the one before. One without changes is left out, and a ref with neither commits nor `parents` is not made. */
  commits: readonly Commit[];
}

interface Commit {
  message: string;
  changes: readonly Change[];
  /** Its date, in milliseconds. With one, it is the same commit wherever it is landed. Default: now. */
  at?: number;
}

/** The commits that a run's work has been built on. A ref that adds only Cordon's commits to these may be moved. */
export interface KnownCommits {
  head: string;
  /** Those that follow-ups have taken in. */
  later?: string[];
}

export interface Landed {
  wanted: string;
  /** Differs from `wanted` if the user has taken over that ref. */
  ref: string;
  commit: string;
}

/** `fast-import` builds on a ref. This one is reset before the end, so it never reaches the disk. */
const DRAFT = "refs/cordon-draft";
const ATTEMPTS = 3;
/** Git would hold each large file whole, and look in vain for what it shares with the file before it. */
const IMPORT_SETTINGS = ["core.ignoreCase=false", "core.bigFileThreshold=512k", "pack.compression=1"];

export async function land(
  repo: Repo,
  base: KnownCommits,
  refs: readonly Landing[],
  readBlob: (oid: string) => Promise<Buffer>,
): Promise<Landed[]> {
  const landings = refs
    .map(({ commits, ...rest }) => ({ ...rest, commits: commits.filter(({ changes }) => changes.length > 0) }))
    .filter(({ commits, parents }) => commits.length > 0 || parents);
  if (landings.length === 0) return [];
  const families = [...new Set(landings.map(({ ref }) => ref.split("/", 2).join("/")))];
  const withCommits = landings.filter(({ commits }) => commits.length > 0);
  let [written, existing] = await Promise.all([
    writeCommits(repo, base.head, withCommits, readBlob),
    readRefs(repo, families),
  ]);
  const tips = landings.map(({ commits, parents }) => (commits.length > 0 ? written.shift() : parents?.[0]));

  for (let attempt = 1; ; attempt++) {
    const landed: Landed[] = [];
    for (const [index, { ref }] of landings.entries()) {
      landed.push({ wanted: ref, ...(await chooseRef(repo, base, ref, tips[index] ?? "", existing)) });
    }
    // Each update names what it replaces, so one that another process got ahead of fails and is planned again.
    const updates = landed.flatMap(({ ref, commit }) => {
      const old = existing.get(ref)?.commit;
      if (old === commit) return [];
      return old ? `update ${ref} ${commit} ${old}` : `create ${ref} ${commit}`;
    });
    try {
      const options = { input: asLines(updates), settings: ["core.filesRefLockTimeout=1000"] };
      if (updates.length > 0) await git(repo, ["update-ref", "--no-deref", "-m", "cordon", "--stdin"], options);
      return landed;
    } catch (error) {
      if (!(error instanceof GitError) || attempt === ATTEMPTS) throw error;
      existing = await readRefs(repo, families);
    }
  }
}

/** The first of `wanted`, `wanted-2`, ... that is free, that already has these commits, or that may be moved. */
async function chooseRef(repo: Repo, base: KnownCommits, wanted: string, tip: string, existing: Map<string, RefState>) {
  // Beside a branch named `cordon`, git can have no `cordon/x`.
  const blocker = foldersAbove(wanted).find((name) => existing.has(name));
  const stem = blocker ? `${blocker}-${wanted.slice(blocker.length + 1)}` : wanted;
  for (let number = 1; ; number++) {
    const ref = number === 1 ? stem : `${stem}-${number}`;
    const state = existing.get(ref);
    if (!state) {
      if ([...existing.keys()].some((name) => name.startsWith(`${ref}/`))) continue;
      return { ref, commit: tip };
    }
    const [there, ours] = await Promise.all([commitsSince(repo, base, state.commit), commitsSince(repo, base, tip)]);
    const same = ours.every(({ tree, message }, at) => there[at]?.tree === tree && there[at].message === message);
    if (state.commit === tip) return { ref, commit: tip };
    if (same && ours.length > 0 && !there[ours.length]?.own) return { ref, commit: state.commit };
    if (!state.inUse && there.every(({ own }) => own)) return { ref, commit: tip };
  }
}

/** One process for all commits, which reads only the folders that change. Returns the tip of each landing. */
export async function writeCommits(
  repo: Repo,
  base: string,
  landings: Omit<Landing, "ref">[],
  readBlob: (oid: string) => Promise<Buffer>,
): Promise<string[]> {
  const now = Date.now();
  const script = landings.flatMap(({ commits, parents: [first, ...merged] = [base] }) => [
    `reset ${DRAFT}\nfrom ${first}`,
    ...commits.flatMap(({ message, changes, at = now }, index) => {
      const committer = `committer ${IDENTITY.name} <${IDENTITY.email}> ${Math.floor(at / 1000)} +0000`;
      const text = `${message.replaceAll("\0", "").toWellFormed().trim()}\n`;
      return [
        `commit ${DRAFT}\nmark :1\n${committer}\ndata ${Buffer.byteLength(text)}\n${text}`,
        ...(index === 0 ? merged.map((parent) => `merge ${parent}`) : []),
        // Deletions go first, since a file may take the place of a folder.
        ...changes.flatMap(({ path, after }) => (after ? [] : `D ${quoted(path)}`)),
        ...changes.flatMap(({ path, after }) => (after ? `M ${after.mode} ${after.oid} ${quoted(path)}` : [])),
        "",
      ];
    }),
    "get-mark :1",
  ]);
  async function* input() {
    for await (const content of newBlobs(repo, landings, readBlob)) yield* importedBlob(content);
    yield Buffer.from(asLines([...script, `reset ${DRAFT}`, "", "done"]));
  }
  return gitLines(repo, ["fast-import", "--quiet", "--done"], { input: input(), settings: IMPORT_SETTINGS });
}

/** The contents that the commits name. One that `readBlob` lacks must be in the repository, as a moved file's is. */
async function* newBlobs(
  repo: Repo,
  landings: Omit<Landing, "ref">[],
  readBlob: (oid: string) => Promise<Buffer>,
): AsyncGenerator<Buffer> {
  const changes = landings.flatMap(({ commits }) => commits.flatMap((commit) => commit.changes));
  const oids = new Set(changes.flatMap(({ after }) => (after && after.mode !== "160000" ? after.oid : [])));
  const unread = new Map<string, unknown>();
  for (const oid of oids) {
    const content = await readBlob(oid).catch((error: unknown) => void unread.set(oid, error));
    if (content && blobId(content) !== oid) throw new Error(`The stored content of ${oid} is damaged.`);
    if (content) yield content;
  }
  if (unread.size === 0) return;
  const answers = await gitLines(repo, ["cat-file", "--batch-check"], { input: asLines(unread.keys()) });
  const missing = answers.find((line) => line.endsWith(" missing"));
  if (missing) throw unread.get(missing.slice(0, 40));
}

interface RefState {
  commit: string;
  /** A worktree has it checked out, or is rebasing it. */
  inUse: boolean;
}

interface LoggedCommit {
  commit: string;
  tree: string;
  message: string;
  /** Cordon committed it. Amending or rebasing makes a commit the user's. */
  own: boolean;
}

/** The refs that are one of `patterns` or lie beneath one. */
export async function readRefs(repo: Repo, patterns: string[]): Promise<Map<string, RefState>> {
  const format = "--format=%(refname) %(objectname) %(if)%(worktreepath)%(then)checked-out%(end)";
  const rebasing = beingRebased(repo);
  const rows = (await gitLines(repo, ["for-each-ref", format, "--", ...patterns])).map((line) => line.split(" "));
  return new Map(rows.map(([ref = "", commit = "", used]) => [ref, { commit, inUse: !!used || rebasing.has(ref) }]));
}

/** HEAD is detached during a rebase, so git does not list its branch as checked out. */
function beingRebased({ commonDir }: Repo): Set<string> {
  const orNone = (read: () => string[]) => {
    try {
      return read();
    } catch {
      return [];
    }
  };
  const linked = orNone(() => readdirSync(join(commonDir, "worktrees"))).map((name) => join("worktrees", name));
  const files = ["", ...linked].flatMap((dir) =>
    ["rebase-merge", "rebase-apply"].map((kind) => join(commonDir, dir, kind, "head-name")),
  );
  return new Set(files.flatMap((file) => orNone(() => [readFileSync(file, "utf8").trim()])));
}

/** The commits of `tip` that are not known, oldest first. */
export async function commitsSince(
  repo: Repo,
  { head, later = [] }: KnownCommits,
  tip: string,
): Promise<LoggedCommit[]> {
  const args = ["log", "-z", "--reverse", "--topo-order", "--encoding=none", "--format=%H%n%T%n%cn <%ce>%n%B"];
  const range = ["--ignore-missing", tip, "--not", head, ...later, "--"];
  return records(await git(repo, [...args, "--no-mailmap", ...range]), "\0").map((record) => {
    const [commit = "", tree = "", committer, ...message] = record.split("\n");
    return { commit, tree, message: message.join("\n"), own: committer === `${IDENTITY.name} <${IDENTITY.email}>` };
  });
}

export const isCordonsRef = (ref: string): boolean => /^refs\/(heads\/)?cordon[/-]/.test(ref);

/**
 * Deletes a ref that Cordon landed on `base`, unless it is checked out or the user has added to it.
 * Returns whether it is gone.
 */
export async function deleteRef(repo: Repo, base: KnownCommits, ref: string): Promise<boolean> {
  if (!isCordonsRef(ref)) throw new UsageError(`${ref} is not one of Cordon's refs.`);
  const state = (await readRefs(repo, [ref])).get(ref);
  if (!state) return true;
  if (state.inUse || !(await commitsSince(repo, base, state.commit)).every(({ own }) => own)) return false;
  await git(repo, ["update-ref", "--no-deref", "-d", ref, state.commit]);
  return true;
}

// Puts a run's work in the user's repository: the root's on a branch, and each unmerged task's on a ref of its own.

import { isAncestor, resolveCommit } from "../../../core/git/commits.js";
import { countLines } from "../../../core/git/diff.js";
import { deleteRef, isCordonsRef, land, type Landing as Plan } from "../../../core/git/land.js";
import { baseIsMissing, recoverBase } from "../../../core/git/packs.js";
import type { Repo } from "../../../core/git/repo.js";
import { Checkpoint, gitRefuses } from "../../../core/protocol/checkpoint.js";
import type { LineCount } from "../../../core/protocol/report.js";
import type { Run } from "../../../core/protocol/run.js";
import { formatList, oneLine, plain } from "../../../core/util/text.js";
import type { Archive, Landed } from "../archive/archive.js";
import {
  checkpointOf,
  filesOfCommit,
  onCommit,
  originOf,
  storedChangesOf,
  storedSteps,
  withContents,
} from "../archive/contents.js";
import { discardOldVersions } from "../archive/versions.js";
import type { Landing } from "../view/report.js";
import type { RunView, TaskView } from "../view/run.js";
import { isUnmerged, knownCommits, parentsOf } from "../view/run.js";

const UNCOMMITTED = "Uncommitted work from before the run\n\nThese changes are yours. No agent made them.";
const TAKEN_IN = "Your work from before a follow-up\n\nThese changes are yours. No agent made them.";

/** Landing again, after a crash or a later turn, moves the same refs. It never drops a commit of the user's. */
export async function landRun(archive: Archive, repo: Repo, run: Run, view: RunView): Promise<Landing> {
  const plans = new Map<string, Plan>();
  const known = knownCommits(run, view);
  for (const task of view.tasks.values()) {
    const commits = task === view.root ? rootCommits(archive, run, view) : unmergedCommits(archive, run, task);
    if (commits.length > 0) plans.set(task.id, { ref: refFor(run, task), commits });
  }
  if (plans.size > 0 && !(await recoverBase(repo, archive.home, run.base))) throw baseIsMissing(run.base.head);
  const refreshed = await commitsOnPresent(archive, repo, run, view);
  if (refreshed?.commits.length === 0) plans.delete(run.id);
  else if (refreshed) plans.set(run.id, { ref: refFor(run, view.root), ...refreshed });
  const all = [...plans.values()].flatMap(({ commits }) => commits.flatMap(({ changes }) => changes));
  const refused = [...new Set(all.filter(gitRefuses).map(({ path }) => path))];
  const stored: Plan[] = [];
  for (const plan of plans.values()) stored.push(await asGitStores(archive, repo, run, plan));
  const [made, lines] = await Promise.all([
    land(repo, known, stored, async (oid) => archive.blob(oid)),
    // A partial clone may lack a file's old content. That costs the counts, and must not cost the branch.
    linesChanged(archive, repo, run, view.root).catch(() => undefined),
  ]);
  const byWantedRef = new Map(made.map(({ wanted, ...place }) => [wanted, place]));
  const landed: Landed = {};
  for (const [task, { ref }] of plans) {
    const place = byWantedRef.get(ref);
    if (place) landed[task] = place;
  }
  for (const [task, { ref }] of Object.entries(archive.landed())) {
    if (!landed[task] && isCordonsRef(ref)) await deleteRef(repo, known, ref);
  }
  archive.saveLanded(landed);
  if (view.over) discardOldVersions(archive);

  const branch = landed[run.id]?.ref.replace("refs/heads/", "") ?? null;
  const moved = branch !== null && branch !== branchOf(run);
  return {
    branch,
    lines,
    refs: new Map(Object.entries(landed).flatMap(([task, { ref }]) => (task === run.id ? [] : [[task, ref]]))),
    warnings: [
      ...(moved ? [`The work is on ${branch}, since ${branchOf(run)} is in use or holds commits of yours.`] : []),
      ...(refused.length > 0
        ? [`Git would refuse to check these out, so they were left out: ${oneLine(formatList(refused, 5), 400)}.`]
        : []),
    ],
  };
}

/** The commits with only what `git add` would have taken. The first is always the user's uncommitted work. */
async function asGitStores(archive: Archive, repo: Repo, run: Run, { ref, parents, commits }: Plan): Promise<Plan> {
  const accepted = commits.map(({ changes }) => changes.filter((change) => !gitRefuses(change)));
  const steps = await storedSteps(archive, repo, onCommit(run, parents?.[0]), accepted);
  return { ref, parents, commits: commits.map((commit, at) => ({ ...commit, changes: steps[at] ?? [] })) };
}

async function linesChanged(archive: Archive, repo: Repo, run: Run, root: TaskView): Promise<LineCount[]> {
  if (checkpointOf(archive, root).id === originOf(archive, root).id) return [];
  const { changes } = await storedChangesOf(archive, repo, run, root);
  return withContents(archive, repo, (read) => countLines(changes, read));
}

export const branchOf = ({ id, branch }: Run): string => branch ?? `cordon/${id}`;

/** Git has no ref whose name ends in `.lock`, and a batch may name a task so. */
const refFor = (run: Run, { id }: TaskView): string =>
  id === run.id ? `refs/heads/${branchOf(run)}` : `refs/cordon/${run.id}/${id.replace(/\.lock$/, ".lock+")}`;

function rootCommits(archive: Archive, run: Run, { root, commits }: RunView): Plan["commits"] {
  const [start, end] = [archive.checkpoint(root.start), checkpointOf(archive, root)];
  if (end.id === start.id) return [];
  const queued = start.with(commits.flatMap(({ changes }) => changes));
  return [
    // With their own dates, a batch that is resumed on another machine only adds to a branch that was pushed.
    { message: UNCOMMITTED, changes: start.changes, at: run.createdAt },
    ...commits.map((commit) => ({ ...commit, message: plain(commit.message) })),
    { message: messageFor(root, run.root.prompt), changes: end.since(queued) },
  ];
}

/** After a follow-up, the work goes on what the user has by then. Undefined if it still goes on the base. */
async function commitsOnPresent(archive: Archive, repo: Repo, run: Run, view: RunView) {
  if (view.refreshes.length === 0) return undefined;
  const [origin, end] = [originOf(archive, view.root), checkpointOf(archive, view.root)];
  const { head, tip } = parentsOf(run, view);
  // If git has pruned them since, all that they held still lands, as uncommitted work on the base.
  if (!(await resolveCommit(repo, tip ?? head))) return undefined;
  const onto = await filesOfCommit(archive, repo, run, tip ?? head);
  const own = (since: Checkpoint) => ({ message: messageFor(view.root, run.root.prompt), changes: end.since(since) });
  const first = view.refreshes.find((refresh) => tip && refresh.tip === tip);
  if (!tip || !first) {
    const commits = [{ message: UNCOMMITTED, changes: origin.since(onto), at: run.createdAt }, own(origin)];
    return { parents: [head], commits: end.id === origin.id ? [] : commits };
  }
  const merged = archive.checkpoint(first.checkpoint);
  const taken = onto.taking(merged, (path) => !merged.at(path)?.marked);
  const parents = (await isAncestor(repo, head, tip)) ? [tip] : [tip, head];
  return { parents, commits: [{ message: TAKEN_IN, changes: taken.since(onto) }, own(taken)] };
}

/** The last commit holds the task's own changes, so it can be picked alone. */
function unmergedCommits(archive: Archive, run: Run, task: TaskView): Plan["commits"] {
  if (!task.conflicted && (task.outcome ? !isUnmerged(task) : task.changes.size === 0)) return [];
  const [origin, end] = [originOf(archive, task), checkpointOf(archive, task)];
  if (end.id === origin.id || (end.id === task.merged && !task.conflicted)) return [];
  const start = archive.checkpoint(run.root.checkpoint);
  return [
    { message: UNCOMMITTED, changes: start.since(Checkpoint.base) },
    { message: `The work that task ${task.id} started from`, changes: origin.since(start) },
    { message: messageFor(task, task.description), changes: end.since(origin) },
  ];
}

function messageFor({ id, outcome }: TaskView, job: string): string {
  const trailers = `Cordon-Task: ${id}\nCordon-Status: ${outcome?.status ?? "cancelled"}`;
  return [oneLine(job, 72) || `Task ${id}`, plain(outcome?.summary ?? "").trim(), trailers]
    .filter(Boolean)
    .join("\n\n");
}

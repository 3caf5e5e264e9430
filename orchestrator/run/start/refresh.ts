// The mail that gives a finished run what its user has committed or edited since.

import { stillApplied } from "../../../core/git/apply.js";
import { isAncestor } from "../../../core/git/commits.js";
import { commitsSince, readRefs } from "../../../core/git/land.js";
import type { Repo } from "../../../core/git/repo.js";
import { snapshot } from "../../../core/git/snapshot.js";
import { Checkpoint, pathsBetween } from "../../../core/protocol/checkpoint.js";
import type { Refresh } from "../../../core/protocol/mail.js";
import type { Run } from "../../../core/protocol/run.js";
import { oneLine } from "../../../core/util/text.js";
import { writeWhole } from "../../../core/util/write.js";
import type { Archive } from "../archive/archive.js";
import {
  appliedFileOf,
  checkpointOf,
  filesOfCommit,
  keepCheckpoint,
  mergeFiles,
  originOf,
  withContents,
} from "../archive/contents.js";
import type { ProcessContext } from "../context.js";
import { knownCommits, parentsOf, type RunView } from "../view/run.js";

export interface StoppedRun {
  archive: Archive;
  repo: Repo;
  run: Run;
  view: RunView;
}

/** Undefined if nothing has changed. All that the mail names is in the archive. */
export async function refreshMail(
  context: ProcessContext,
  stopped: StoppedRun,
  sameCheckout: boolean,
): Promise<Refresh | undefined> {
  const { archive, repo, run, view } = stopped;
  const [origin, result, before] = [
    originOf(archive, view.root),
    checkpointOf(archive, view.root),
    parentsOf(run, view),
  ];
  const branch = await fromBranch(stopped);
  const committed = branch.files ?? result;
  const unchanged = {
    ...before,
    ...(branch.files && { tip: branch.commit }),
    origin,
    checkpoint: committed,
    conflicts: [],
  };
  const now = { ...unchanged, ...(sameCheckout && (await fromWorkingTree(context, stopped, branch, committed))) };
  const { head, tip, conflicts } = now;
  if (head === before.head && tip === before.tip && now.origin.id === origin.id && now.checkpoint.id === result.id)
    return undefined;
  const keep = (checkpoint: Checkpoint) => keepCheckpoint(archive, repo, checkpoint);
  const ids = {
    committed: await keep(committed),
    checkpoint: await keep(now.checkpoint),
    origin: await keep(now.origin),
  };
  return { kind: "refresh", head, tip, conflicts, ...ids };
}

interface Branch {
  ref?: string;
  commit?: string;
  /** Present if it holds new commits of the user's. */
  files?: Checkpoint;
}

export async function fromBranch({ archive, repo, run, view }: StoppedRun): Promise<Branch> {
  const landed = archive.landed()[run.id];
  const commit = landed && (await readRefs(repo, [landed.ref])).get(landed.ref)?.commit;
  if (!commit) return landed ?? {};
  const branch = { ref: landed.ref, commit };
  if ((await commitsSince(repo, knownCommits(run, view), commit)).every(({ own }) => own)) return branch;
  const files = await filesOfCommit(archive, repo, run, commit);
  const head = await filesOfCommit(archive, repo, run, parentsOf(run, view).head);
  // Taking their uncommitted work off the branch is no wish to delete it.
  const [uncommitted, onBranch] = [pathsBetween(head, originOf(archive, view.root)), pathsBetween(head, files)];
  const result = checkpointOf(archive, view.root);
  return { ...branch, files: files.taking(result, (path) => uncommitted.has(path) && !onBranch.has(path)) };
}

/** An edit to a file that this tree has from the run is a fix of the run's change. Any other edit stays the user's own. */
async function fromWorkingTree(
  { home, notify }: ProcessContext,
  stopped: StoppedRun,
  branch: Branch,
  theirs: Checkpoint,
) {
  const { archive, repo, run, view } = stopped;
  const [origin, before] = [originOf(archive, view.root), parentsOf(run, view)];
  const { base: here, uncommitted } = await snapshot(repo, { home });
  const onBranch = here.branch === branch.ref;
  if (
    !onBranch &&
    (here.branch !== run.base.branch || (!here.branch && !(await isAncestor(repo, before.head, here.head))))
  ) {
    const name = (ref: string | null) => oneLine(ref?.replace("refs/heads/", "") ?? "another commit");
    return void notify(
      `You are on ${name(here.branch)} and the run is on ${name(run.base.branch)}, so it does not take in your files.`,
    );
  }
  await archive.keepBlobs(uncommitted.blobs);
  const head = await filesOfCommit(archive, repo, run, here.head);
  const ours = head.with(uncommitted.changes);
  const mergeFrom = async (ancestor: Checkpoint) => {
    const { checkpoint, conflicts } = await mergeFiles(archive, repo, { ancestor, ours, theirs });
    return { checkpoint, conflicts };
  };
  if (onBranch) {
    const [runs, edited] = [pathsBetween(origin, theirs), pathsBetween(head, ours)];
    return { ...(await mergeFrom(head)), origin: origin.taking(ours, (path) => edited.has(path) && !runs.has(path)) };
  }
  // The user has merged the run's branch, so its next change starts from nothing.
  if (branch.commit && (await isAncestor(repo, branch.commit, here.head)))
    return { ...(await mergeFrom(theirs)), origin: ours, head: here.head, tip: undefined };

  const record = appliedFileOf(archive, repo, run.id, origin);
  const applied = await withContents(archive, repo, (read) => stillApplied(record, ours.since(origin), read));
  const paths = new Set(applied.map(({ path }) => path));
  const moved = pathsBetween(await filesOfCommit(archive, repo, run, before.head), head);
  const next = ours.taking(
    origin.taking(head, (path) => moved.has(path)),
    (path) => paths.has(path),
  );
  const merged = await mergeFrom(origin.with(applied));
  // The tree now has the run's change as far as the user's fix, which is where the next `apply` has to start.
  const had = Checkpoint.base.with(ours.since(next));
  if (applied.length > 0) writeWhole(appliedFileOf(archive, repo, run.id, next), had.toBlob());
  return { ...merged, origin: next, head: here.head };
}

// From a finished run to a pull request that holds its change and nothing else.

import { isAncestor, mergeBase, noLines } from "../../core/git/commits.js";
import { gitLines } from "../../core/git/git.js";
import { commitsSince } from "../../core/git/land.js";
import { type Checkpoint, pathsBetween } from "../../core/protocol/checkpoint.js";
import type { Report } from "../../core/protocol/report.js";
import type { Run } from "../../core/protocol/run.js";
import { UsageError } from "../../core/util/errors.js";
import { formatList, oneLine, plain } from "../../core/util/text.js";
import type { Shipped } from "../run/archive/archive.js";
import {
  checkpointOf,
  eventsOf,
  filesOfCommit,
  keepCheckpoint,
  mergeFiles,
  originOf,
} from "../run/archive/contents.js";
import type { ProcessContext } from "../run/context.js";
import { branchOf } from "../run/host/landing.js";
import { fromBranch, type StoppedRun } from "../run/start/refresh.js";
import { knownCommits, parentsOf } from "../run/view/run.js";
import { planCommits, writeAsUser } from "./commits.js";
import { descriptionOf, titleOf } from "./description.js";
import { chooseRemote, fetchBranch, forgeOf, pushBranch, targetBranch } from "./remote.js";

export interface ShipOptions {
  draft?: boolean;
  /** Runs a command on a checkpoint of the archive, in a fresh sandbox. */
  check(command: string, checkpoint: string): Promise<{ exit: number; output: string }>;
}

export async function openPullRequest(
  { notify }: ProcessContext,
  stopped: StoppedRun,
  { draft = false, check }: ShipOptions,
): Promise<{ url: string; branch: string }> {
  const { archive, repo, run } = stopped;
  const report = archive.report();
  if (!report) throw new UsageError(`Run ${run.id} has not ended. Wait for it with \`cordon watch\`, or resume it.`);
  const [remote, branch] = [await chooseRemote(repo), branchOf(run)];
  const target = await targetBranch(repo, remote, run);
  const change = await isolateChange(stopped, target);
  const caveats = await checkAgain(stopped, report, change, check);
  if (change.leftOut.length > 0)
    notify(`Left out, since only the run's change is pushed: your own changes to ${namesOf(change.leftOut)}.`);

  const summaries = summariesOf(stopped, report);
  const [tip, last] = [await fetchBranch(repo, remote, branch), archive.shipped()];
  // A first push holds every turn, and the first of them says what the work is for.
  const told = tip && last ? report.summary : summaries.join("\n\n");
  const title = titleOf(told, run);
  const message = commitMessage(title, told);
  if (tip && !last)
    throw new UsageError(
      `${remote} already has a branch ${branch}, which this run did not push. Delete it there first.`,
    );
  const plan =
    tip && last
      ? await planUpdate(stopped, change, { tip, last, message: change.handMessage ?? message })
      : await planFirst(stopped, change, message);
  if (plan.commits.at(-1)?.files.id !== change.files.id && plan.onto.id !== change.files.id)
    caveats.push("The branch also holds commits that others pushed, which no check here has seen.");
  const commit = await writeAsUser(stopped, plan, notify);
  if (commit !== tip) await pushBranch(repo, remote, branch, commit);
  const shipped = { remote, branch, commit, files: await keepCheckpoint(archive, repo, change.files) };
  archive.saveShipped(shipped);

  const asDraft = draft || report.status !== "completed";
  if (asDraft && !draft) notify(`The run is ${report.status}, so a new pull request is a draft.`);
  const body = descriptionOf(report, run, summaries, caveats);
  const url = await (await forgeOf(repo, notify))
    .publish({ branch, target: target.name, title, body, draft: asDraft })
    .catch((error: unknown) => {
      throw error instanceof UsageError
        ? new UsageError(`${branch} is pushed, but its pull request is not up to date. ${error.message}`)
        : error;
    });
  archive.saveShipped({ ...shipped, url });
  return { url, branch };
}

const namesOf = (paths: string[]) => oneLine(formatList(paths, 5), 400);

/** One for each turn that completed, and the last turn's. A batch's last summary covers all of it. */
function summariesOf({ archive, run }: StoppedRun, report: Report): string[] {
  const earlier = eventsOf(archive, run.id).flatMap((event) =>
    !run.plan && event.type === "turn.stopped" && event.status === "completed" ? event.summary : [],
  );
  return [...new Set([...earlier, report.summary])];
}

const commitMessage = (title: string, summary: string): string => {
  const body = plain(summary).trim();
  return `${title}\n\n${body.startsWith(title) ? body.slice(title.length).replace(/^\.?\s*/, "") : body}`;
};

interface IsolatedChange {
  /** The user's newest commit that the remote's branch has, and its files. */
  parent: string;
  onto: Checkpoint;
  /** Those files with the run's change. */
  files: Checkpoint;
  /** What the run had beneath its change and the remote lacks: uncommitted work, and commits that are not pushed. */
  leftOut: string[];
  /** That of the user's last commit, if they have committed on the run's branch since it ended. */
  handMessage?: string;
}

async function isolateChange(stopped: StoppedRun, target: { name: string; commit: string }): Promise<IsolatedChange> {
  const { archive, repo, run, view } = stopped;
  const [{ head, tip }, branch] = [parentsOf(run, view), await fromBranch(stopped)];
  const own = branch.files ? branch.commit : tip;
  const [shared] = await gitLines(repo, ["merge-base", target.commit, head, ...(own ? [own] : [])]).catch(noLines);
  if (!shared)
    throw new UsageError(
      `The run shares no history with the remote's ${target.name}. Push your branch, or fetch more of it.`,
    );
  const origin = originOf(archive, view.root);
  const beneath = pathsBetween(await filesOfCommit(archive, repo, run, shared), origin);
  // The user may have committed and pushed, since the run, the work that it built on.
  const pushed = beneath.size > 0 && (await mergeBase(repo, target.commit, run.base.branch ?? head));
  const parent = pushed && (await isAncestor(repo, shared, pushed)) ? pushed : shared;
  const onto = await filesOfCommit(archive, repo, run, parent);
  const theirs = branch.files ?? checkpointOf(archive, view.root);
  const { checkpoint: files, conflicts } = await mergeFiles(archive, repo, { ancestor: origin, ours: onto, theirs });
  if (conflicts.length > 0)
    throw dependsOnOwnWork(run, `It builds on your version of ${namesOf(conflicts.map(({ path }) => path))}.`);
  if (files.id === onto.id)
    throw new UsageError(`Run ${run.id} has no change that ${target.name} lacks, so there is nothing to push.`);
  const byHand = branch.files && branch.commit && (await commitsSince(repo, knownCommits(run, view), branch.commit));
  const handMessage = byHand ? byHand.findLast(({ own }) => !own)?.message : undefined;
  return {
    parent,
    onto,
    files,
    leftOut: [...pathsBetween(files, theirs)].filter((path) => beneath.has(path)),
    handMessage,
  };
}

const dependsOnOwnWork = ({ id }: Run, why: string) =>
  new UsageError(
    `Nothing was pushed, since the change depends on work of yours that is uncommitted or not pushed. ${why}\nCommit and push that work, then run \`cordon pr ${id}\` again.`,
  );

/** The files to push may not be those that were proved, so the run's check has to pass on them too. Gives what a reviewer should know. */
async function checkAgain(
  { archive, repo, run, view }: StoppedRun,
  report: Report,
  change: IsolatedChange,
  check: ShipOptions["check"],
) {
  const { files, leftOut, handMessage } = change;
  if (files.id === checkpointOf(archive, view.root).id) return [];
  const command = report.status === "completed" && (report.verify?.command ?? report.proof?.command);
  if (!command) return handMessage ? ["Commits by hand came after the run, and no check has seen them."] : [];
  const { exit, output } = await check(command, await keepCheckpoint(archive, repo, files));
  if (exit === 0) return handMessage ? ["Commits by hand came after the proof. The check passes with them too."] : [];
  const failure = `\`${oneLine(command)}\` exits with ${exit}:\n${plain(output).trim().slice(-1500)}`;
  if (!handMessage && leftOut.length > 0) throw dependsOnOwnWork(run, `Without your ${namesOf(leftOut)}, ${failure}`);
  throw new UsageError(`Nothing was pushed. With the commits that came after the run, ${failure}`);
}

async function planFirst(stopped: StoppedRun, { parent, onto, files }: IsolatedChange, message: string) {
  return { parents: [parent], onto, commits: await planCommits(stopped, onto, { message, files }) };
}

/** One more commit, so that reviewers see what is new and what others have pushed stays. */
async function planUpdate(
  { archive, repo, run }: StoppedRun,
  { parent, files }: IsolatedChange,
  { tip, last, message }: { tip: string; last: Shipped; message: string },
) {
  const onto = await filesOfCommit(archive, repo, run, tip);
  const merged = await mergeFiles(archive, repo, {
    ancestor: archive.checkpoint(last.files),
    ours: onto,
    theirs: files,
  });
  if (merged.conflicts.length > 0) {
    const paths = namesOf(merged.conflicts.map(({ path }) => path));
    throw new UsageError(
      `Commits that others pushed to ${last.branch} conflict with the run's, in ${paths}. Cherry-pick theirs onto the run's branch here, then try again.`,
    );
  }
  if (merged.checkpoint.id === onto.id) return { parents: [tip], onto, commits: [] };
  const parents = (await isAncestor(repo, parent, tip)) ? [tip] : [tip, parent];
  return { parents, onto, commits: [{ message, files: merged.checkpoint }] };
}

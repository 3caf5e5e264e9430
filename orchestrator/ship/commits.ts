// The commits of a pull request: the run's change alone, on a commit that the remote has, under the user's name.

import { noLines } from "../../core/git/commits.js";
import { gitLines, IDENTITY } from "../../core/git/git.js";
import { writeCommits } from "../../core/git/land.js";
import type { Repo } from "../../core/git/repo.js";
import { type Checkpoint, gitRefuses, pathsBetween } from "../../core/protocol/checkpoint.js";
import type { Event } from "../../core/protocol/events.js";
import { plain } from "../../core/util/text.js";
import { eventsOf, mergeFiles, onCommit, originOf, storedSteps, taskAtReceipt } from "../run/archive/contents.js";
import type { StoppedRun } from "../run/start/refresh.js";

export interface PlannedCommit {
  message: string;
  files: Checkpoint;
}

/** More would be slow to write, and no reviewer would read them. */
const MOST_COMMITS = 500;

/** The agent's commits, or a batch's, moved onto `onto` and ending in `final`. One commit where those are not good. */
export async function planCommits(
  stopped: StoppedRun,
  onto: Checkpoint,
  final: PlannedCommit,
): Promise<PlannedCommit[]> {
  const { archive, repo, view } = stopped;
  const steps = view.commits.length > 0 ? batchSteps(stopped) : agentSteps(stopped);
  const changed = pathsBetween(onto, final.files);
  const commits: PlannedCommit[] = [];
  for (const { message, origin, files, paths } of steps) {
    const moved = await mergeFiles(archive, repo, { ancestor: origin, ours: onto, theirs: files });
    if (moved.conflicts.length > 0) return [final];
    const before = commits.at(-1)?.files ?? onto;
    // A file that came and went again, such as a scratch file, is in no commit.
    const after = before.taking(
      moved.checkpoint,
      (path) => changed.has(path) && paths.includes(path) && !files.at(path)?.marked,
    );
    if (after.id !== before.id) commits.push({ message, files: after });
  }
  return commits.at(-1)?.files.id === final.files.id ? commits : [...commits, final];
}

interface Step extends PlannedCommit {
  origin: Checkpoint;
  paths: string[];
}

function batchSteps({ archive, view }: StoppedRun): Step[] {
  const origin = originOf(archive, view.root);
  let files = origin;
  return (view.commits.length > MOST_COMMITS ? [] : view.commits).map(({ message, changes }) => {
    files = files.with(changes);
    return { message: plain(message), origin, files, paths: changes.map(({ path }) => path) };
  });
}

export const isGoodMessage = (message: string): boolean =>
  /^(?=.{8,100}$)\S+ +\S/.test(message.split("\n", 1)[0] ?? "") &&
  !/^(wip|tmp|temp|checkpoint|fixup!|squash!|amend!)(?!\w)/i.test(message);

/** Each commit has the files that the task had when that commit was first seen. */
function agentSteps({ archive, view: { root } }: StoppedRun): Step[] {
  const events = eventsOf(archive, root.id);
  const sandboxes: Event<"git.committed">["commits"][] = [[]];
  const firstSeen = new Map<string, string>();
  for (const event of events) {
    // A new sandbox starts with none of the earlier commits, which stay as they last were.
    if (event.type === "message.appended" && event.source === "recovery") sandboxes.push([]);
    if (event.type !== "git.committed") continue;
    sandboxes.splice(-1, 1, event.commits);
    for (const { id } of event.commits) if (!firstSeen.has(id)) firstSeen.set(id, event.receipt);
  }
  const commits = sandboxes.flat();
  if (!commits.every(({ message }) => isGoodMessage(message))) return [];
  return commits.map(({ id, message, paths }) => {
    const { files, origin } = taskAtReceipt(archive, root, firstSeen.get(id) ?? "", events);
    return { message, paths, files, origin: archive.checkpoint(origin) };
  });
}

/** Writes them as `git commit` would for the user, signature included, and gives the last. `onto` is the first parent's files. */
export async function writeAsUser(
  { archive, repo, run }: StoppedRun,
  { parents, onto, commits }: { parents: string[]; onto: Checkpoint; commits: PlannedCommit[] },
  notify: (text: string) => void,
): Promise<string> {
  const accepted = commits.map(({ files }, at) =>
    files.since(commits[at - 1]?.files ?? onto).filter((change) => !gitRefuses(change)),
  );
  const [, ...steps] = await storedSteps(archive, repo, onCommit(run, parents[0]), [[], ...accepted]);
  const [signs] = await gitLines(repo, ["config", "--type=bool", "--default=false", "commit.gpgSign"]);
  const settings = await identitySettings(repo, notify);
  let tips = parents;
  for (const [at, { message }] of commits.entries()) {
    const draft = { parents: tips.slice(0, 1), commits: [{ message, changes: steps[at] ?? [] }] };
    const [made] = await writeCommits(repo, run.base.head, [draft], async (oid) => archive.blob(oid));
    const args = [
      "commit-tree",
      ...(signs === "true" ? ["-S"] : []),
      ...tips.flatMap((tip) => ["-p", tip]),
      `${made}^{tree}`,
    ];
    tips = await gitLines(repo, args, { input: `${message.trim()}\n`, settings });
  }
  return tips[0] ?? "";
}

async function identitySettings(repo: Repo, notify: (text: string) => void): Promise<string[]> {
  const [author] = await gitLines(repo, ["var", "GIT_AUTHOR_IDENT"], { settings: ["user.useConfigOnly=true"] }).catch(
    noLines,
  );
  if (author) return [];
  notify("Git has no user.name and user.email here, so the commits are under Cordon's name.");
  return [`user.name=${IDENTITY.name}`, `user.email=${IDENTITY.email}`];
}

// Finds runs among the archives, and follows them.

import { existsSync, statSync } from "node:fs";
import { asLines, gitLines } from "../../../core/git/git.js";
import { findRepo, type Repo } from "../../../core/git/repo.js";
import { settleTree } from "../../../core/git/transaction.js";
import type { LogEntry } from "../../../core/protocol/events.js";
import { askerOf, RunId } from "../../../core/protocol/ids.js";
import type { Report } from "../../../core/protocol/report.js";
import { UsageError } from "../../../core/util/errors.js";
import { variable } from "../../../core/util/places.js";
import { formatList, oneLine } from "../../../core/util/text.js";
import type { ProcessContext } from "../context.js";
import { interrupted, RUNNING, reportOf } from "../view/report.js";
import type { RunView, TaskView } from "../view/run.js";
import { Archive, type RunRecord, runsFolder } from "./archive.js";
import { namesIn } from "./files.js";
import { formerHost, liveHost } from "./host-lock.js";

export interface ArchivedRun {
  archive: Archive;
  record: RunRecord;
}

export const archivesIn = (home: string): Archive[] =>
  namesIn(runsFolder(home)).flatMap((id) => (RunId.safeParse(id).success ? new Archive(home, id) : []));

/** A folder with neither a record nor a journal is that of a run that is only starting, or that never did. */
const isRun = (archive: Archive): boolean => archive.written || archive.exists;

/** Newest first. One that cannot be read is reported and left out, so that it does not hide the others. */
export function allRuns(
  { home, notify }: Pick<ProcessContext, "home" | "notify">,
  among = archivesIn(home),
): ArchivedRun[] {
  const archived = readable({ notify }, among.filter(isRun), (archive) => ({ archive, record: archive.record() }));
  return archived.sort((a, b) => b.record.run.createdAt - a.record.run.createdAt);
}

/** What `read` gives for each run. A damaged one is reported and left out. */
export function readable<Stored, T>(
  { notify }: Pick<ProcessContext, "notify">,
  runs: Stored[],
  read: (run: Stored) => T,
): T[] {
  return runs.flatMap((run) => {
    try {
      return [read(run)];
    } catch (error) {
      if (!(error instanceof UsageError)) throw error;
      notify(error.message);
      return [];
    }
  });
}

/** Whether the archive or its repository has moved, as when it is copied to another machine. */
const isRelocated = ({ archive, record }: ArchivedRun): boolean =>
  record.folder !== archive.folder || !existsSync(record.repository.commonDir);

/** The runs of the repository around `cwd`, and relocated ones that started from one of its commits. */
export async function runsHere(context: ProcessContext): Promise<ArchivedRun[]> {
  const repo = await settleTree(await findRepo(context.cwd, context.env), context);
  const runs = allRuns(context);
  const heads = runs.filter(isRelocated).map(({ record }) => record.run.base.head);
  const known = new Set(
    heads.length > 0
      ? await gitLines(repo, ["cat-file", "--batch-check=%(objectname)"], { input: asLines(heads) })
      : [],
  );
  return runs.filter((archived) =>
    isRelocated(archived)
      ? known.has(archived.record.run.base.head)
      : archived.record.repository.commonDir === repo.commonDir,
  );
}

const withoutBranchPrefix = (ref: string): string => ref.trim().replace(/^cordon\//, "");

/** The part of a task's or a question's id, or of a run's branch, that names the run. */
export const runPart = (ref: string): string => withoutBranchPrefix(ref).split(/[.@]/, 1)[0] ?? "";

/** A task's or a question's id, with the run's own in place of a prefix or `last`. */
export function fullId(run: string, given: string): string {
  const ref = withoutBranchPrefix(given);
  const name = runPart(ref);
  return name === "last" || (name && run.startsWith(name)) ? run + ref.slice(name.length) : ref;
}

/** The task that `ref` names, whatever follows an `@`. */
export function taskIn({ tasks, root }: RunView, ref: string): TaskView {
  const task = tasks.get(askerOf(fullId(root.id, ref)));
  if (task) return task;
  throw new UsageError(
    `Run ${root.id} has no task ${oneLine(askerOf(ref), 100)}. \`cordon show ${root.id}\` lists them.`,
  );
}

/** A receipt as people copy it: `r3`, `3` or `[r3]`. */
export const receiptNamed = (text: string): string => text.trim().replace(/^\[?r?(\d+)\]?$/i, "r$1");

/** The receipt of `TASK@r3`. */
export const receiptIn = (ref: string): string | undefined =>
  ref.includes("@") ? receiptNamed(ref.slice(ref.indexOf("@") + 1)) : undefined;

/** A whole id names a run wherever it is. A prefix or `last` names one of this repository. */
export async function findRun(context: ProcessContext, ref: string): Promise<ArchivedRun> {
  const name = runPart(ref);
  const archive = new Archive(context.home, name);
  if (RunId.safeParse(name).success && isRun(archive)) return { archive, record: archive.record() };

  const runs = await runsHere(context);
  const matches =
    name === "last" ? runs.slice(0, 1) : runs.filter(({ archive }) => name && archive.id.startsWith(name));
  const [match, ...others] = matches;
  refuseIfUnreadable(context.home, name, match);
  if (match && others.length === 0) return match;
  if (match)
    throw new UsageError(
      `${name} starts several runs: ${formatList(matches.map((m) => m.archive.id))}. Give more of the id.`,
    );
  if (name !== "last" && variable(context.env, "CORDON_REDIS_URL")) {
    throw new UsageError(
      `This repository has no run "${oneLine(name, 40)}". See \`cordon ls\`. Someone else's run, which \`cordon ls --fleet\` lists, can only be watched, answered, cancelled or fetched.`,
    );
  }
  if (runs.length === 0)
    throw new UsageError('This repository has no runs yet. Start one with `cordon run "<prompt>"`.');
  throw new UsageError(`This repository has no run "${oneLine(name, 40)}". See \`cordon ls\`.`);
}

/** A run whose record cannot be read may belong to any repository, so a name that could mean it means no other. */
function refuseIfUnreadable(home: string, name: string, match?: ArchivedRun): void {
  const couldBeMeant = ({ id, folder }: Archive) => {
    if (name !== "last") return name !== "" && id.startsWith(name);
    const stats = statSync(folder, { throwIfNoEntry: false });
    return (stats?.birthtimeMs || stats?.mtimeMs || 0) >= (match?.record.run.createdAt ?? 0);
  };
  const notify = (problem: string) => {
    throw new UsageError(`"${name}" may mean a run that cannot be read. To use another, give its whole id. ${problem}`);
  };
  allRuns({ home, notify }, archivesIn(home).filter(couldBeMeant));
}

/** Where the run lands: the repository that it started from or, once relocated, the one around `cwd`. */
export async function repoOf(context: ProcessContext, archived: ArchivedRun): Promise<Repo> {
  const { top } = archived.record.repository;
  const repo = await findRepo(isRelocated(archived) || !existsSync(top) ? context.cwd : top, context.env);
  return settleTree(repo, context);
}

/** The report as things stand. A caller that already follows the journal gives its `view`. */
export function currentReport({ archive, record }: ArchivedRun, view?: RunView): Report {
  // A host saves the report before it releases the run, so with no host before and no report after, the run was cut short.
  const hosted = liveHost(archive) !== undefined;
  const unfinished = hosted ? RUNNING : interrupted(archive.id, formerHost(archive)?.left);
  return archive.report() ?? reportOf(view ?? archive.view(record.run), unfinished);
}

/** About a terminal's frame. Polling works on every file system, and gathers a busy run's events into batches. */
const POLL_MS = 40;

/** Waits one polling interval, or until one of the signals aborts. */
export function pause(signals: AbortSignal[]): Promise<void> {
  return new Promise((resolve) => {
    const end = () => {
      clearTimeout(timer);
      for (const signal of signals) signal.removeEventListener("abort", end);
      resolve();
    };
    const timer = setTimeout(end, POLL_MS);
    for (const signal of signals) signal.addEventListener("abort", end);
  });
}

/** A run's log from its start, for as long as a process hosts it. `wait` pauses between reads. */
export async function* tail(
  archive: Archive,
  wait: () => Promise<void>,
  signal?: AbortSignal,
): AsyncGenerator<LogEntry[]> {
  const journal = archive.journal();
  while (!signal?.aborted) {
    // Asked first, so that all that a host wrote before it ended is read.
    const hosted = liveHost(archive) !== undefined;
    yield* journal.read();
    if (!hosted) return;
    await wait();
  }
}

// Finds runs among the archives.
import { existsSync } from "node:fs";
import { asLines, gitLines } from "../../../core/git/git.js";
import { findRepo, type Repo } from "../../../core/git/repo.js";
import { RunId } from "../../../core/protocol/ids.js";
import type { Report } from "../../../core/protocol/report.js";
import { UsageError } from "../../../core/util/errors.js";
import { formatList, oneLine } from "../../../core/util/text.js";
import type { Site } from "../site.js";
import { interrupted, RUNNING, reportOf } from "../view/report.js";
import type { RunView } from "../view/run.js";
import { Archive, type RunRecord, runsFolder } from "./archive.js";
import { formerHost, liveHost } from "./claim.js";
import { namesIn } from "./files.js";

export interface Found {
  archive: Archive;
  record: RunRecord;
}

export const archivesIn = (home: string): Archive[] =>
  namesIn(runsFolder(home)).flatMap((id) => (RunId.safeParse(id).success ? new Archive(home, id) : []));

/** Newest first. One that cannot be read is reported and left out, so that it does not hide the others. */
export function allRuns({ home, notify }: Pick<Site, "home" | "notify">, among = archivesIn(home)): Found[] {
  const found = among.flatMap((archive) => {
    try {
      return archive.exists ? { archive, record: archive.record() } : [];
    } catch (error) {
      if (!(error instanceof UsageError)) throw error;
      notify(error.message);
      return [];
    }
  });
  return found.sort((a, b) => b.record.run.createdAt - a.record.run.createdAt);
}

/** Whether the archive has parted from its repository, as when it is copied to another machine. */
const isAstray = ({ archive, record }: Found): boolean =>
  record.folder !== archive.folder || !existsSync(record.repository.commonDir);

/** The runs of the repository around `cwd`, and those astray that started from one of its commits. */
export async function runsHere(site: Site): Promise<Found[]> {
  const repo = await findRepo(site.cwd, site.env);
  const runs = allRuns(site);
  const heads = runs.filter(isAstray).map(({ record }) => record.run.base.head);
  const known = new Set(
    heads.length > 0
      ? await gitLines(repo, ["cat-file", "--batch-check=%(objectname)"], { input: asLines(heads) })
      : [],
  );
  return runs.filter((found) =>
    isAstray(found) ? known.has(found.record.run.base.head) : found.record.repository.commonDir === repo.commonDir,
  );
}

/** The part of a task's or a question's id that names its run. */
export const runPart = (ref: string): string => ref.trim().split(/[.@]/, 1)[0] ?? "";

/** A whole id names a run wherever it is. A prefix or `last` names one of this repository. */
export async function findRun(site: Site, ref: string): Promise<Found> {
  const name = runPart(ref.replace(/^cordon\//, ""));
  const archive = new Archive(site.home, name);
  if (RunId.safeParse(name).success && archive.exists) return { archive, record: archive.record() };

  const runs = await runsHere(site);
  const matches =
    name === "last" ? runs.slice(0, 1) : runs.filter(({ archive }) => name && archive.id.startsWith(name));
  const [match, ...others] = matches;
  if (match && others.length === 0) return match;
  if (match)
    throw new UsageError(
      `${name} starts several runs: ${formatList(matches.map((m) => m.archive.id))}. Give more of the id.`,
    );
  if (runs.length === 0)
    throw new UsageError('This repository has no runs yet. Start one with `cordon run "<prompt>"`.');
  throw new UsageError(`This repository has no run "${oneLine(name, 40)}". See \`cordon ls\`.`);
}

/** Where the run lands: the repository that it started from or, once astray, the one around `cwd`. */
export function repoOf({ cwd, env }: Site, found: Found): Promise<Repo> {
  const { top } = found.record.repository;
  return findRepo(isAstray(found) || !existsSync(top) ? cwd : top, env);
}

/** The report as things stand. A caller that already follows the journal gives its `view`. */
export function currentReport({ archive, record }: Found, view?: RunView): Report {
  // A host saves the report before it lets go, so with no host before and no report after, the run was cut short.
  const hosted = liveHost(archive) !== undefined;
  const standing = hosted ? RUNNING : interrupted(archive.id, formerHost(archive)?.left);
  return archive.report() ?? reportOf(view ?? archive.view(record.run), standing);
}

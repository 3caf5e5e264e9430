// What runs have cost and how they went. Each finished run leaves a small record, which outlives its archive.

import { mkdirSync, statSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { z } from "zod";
import { findRepo } from "../../core/git/repo.js";
import { RunStatus } from "../../core/protocol/report.js";
import { isCodeRoot } from "../../core/protocol/run.js";
import { attempt, namesIn } from "../../core/util/paths.js";
import { Archive } from "./archive/archive.js";
import { readJson, writeJson } from "./archive/files.js";
import type { ArchivedRun } from "./archive/runs.js";
import { allRuns, currentReport, readable, runsHere } from "./archive/runs.js";
import type { ProcessContext } from "./context.js";
import { RunView } from "./view/run.js";

const Figures = z.object({
  tasks: z.number(),
  completed: z.number(),
  /** Tasks whose report or change went back to them at least once. */
  sentBack: z.number(),
  usd: z.number(),
  inputTokens: z.number(),
  outputTokens: z.number(),
  cacheReadTokens: z.number(),
  /** Tasks work side by side, so this can be more than the time that their runs took. */
  taskMs: z.number(),
});
type Figures = z.infer<typeof Figures>;

const RunStats = z.object({
  /** The size of the journal that it was made from. */
  bytes: z.number(),
  createdAt: z.number(),
  repository: z.string(),
  user: z.string(),
  status: RunStatus,
  applied: z.boolean(),
  ms: z.number(),
  parts: z.array(Figures.extend({ agent: z.string(), model: z.string() })),
});
type RunStats = z.infer<typeof RunStats>;

export interface Totals extends Figures {
  runs: number;
  runsCompleted: number;
  /** Runs that were applied, or pushed for a pull request. */
  runsApplied: number;
  runMs: number;
}

export interface Stats {
  total: Totals;
  /** By day they are in order of time, and otherwise the costliest comes first. */
  groups: (Totals & { key: string })[];
}

export const GROUPINGS = ["agent", "model", "user", "day"] as const;

export interface StatsQuery {
  /** Only runs that began at this time or later, in milliseconds since 1970. */
  since?: number;
  /** Default: `day`, in local time. */
  by?: (typeof GROUPINGS)[number];
  /** The runs of every repository. */
  all?: boolean;
}

const folderIn = (home: string) => join(home, "stats");
const readRecord = (file: string) => RunStats.safeParse(attempt(() => readJson(file))).data;
const noFigures = () => Object.fromEntries(Figures.keyof().options.map((key) => [key, 0])) as Figures;

/** Also brings the run's record up to date. */
export function statsOf(archived: ArchivedRun): RunStats {
  const { archive } = archived;
  const file = join(folderIn(archive.home), `${archive.id}.json`);
  const bytes = statSync(archive.journal().file, { throwIfNoEntry: false })?.size ?? 0;
  const [kept, applied] = [readRecord(file), archive.applied || archive.shipped() !== undefined];
  if (archive.finished && kept?.bytes === bytes && kept.applied === applied) return kept;
  const stats = { ...measure(archived), bytes, applied };
  if (!archive.finished) return stats;
  mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
  writeJson(file, stats);
  return stats;
}

function measure(archived: ArchivedRun): Omit<RunStats, "bytes" | "applied"> {
  const { run, repository } = archived.record;
  const view = new RunView(run);
  const parts = new Map<string, RunStats["parts"][number]>();
  const partOf = (agent: string, model: string) => {
    const key = `${agent}\n${model}`;
    const part = parts.get(key) ?? { agent, model, ...noFigures() };
    parts.set(key, part);
    return part;
  };
  // A hook may call another model than its task's.
  const [lastModel, sentBack] = [new Map<string, string>(), new Set<string>()];
  for (const entries of archived.archive.journal().read()) {
    for (const entry of entries) {
      view.add(entry);
      if (entry.type === "model.requested") lastModel.set(entry.task, entry.model);
      if (entry.type === "verification.completed" && !entry.final) sentBack.add(entry.task);
      if (entry.type === "turn.started" && entry.cause === "rework") sentBack.add(entry.task);
      if (entry.type !== "model.responded" && entry.type !== "model.failed") continue;
      const { agent = "", model = "" } = view.tasks.get(entry.task) ?? {};
      const called = entry.purpose === "hook" ? (lastModel.get(entry.task) ?? model) : model;
      addTo(partOf(agent, called), { usd: entry.usd, ...("tokens" in entry && entry.tokens) });
    }
  }
  for (const { id, agent, model, state, finishedMs, startedAt } of view.tasks.values()) {
    if (isCodeRoot(agent) || startedAt === undefined) continue;
    const ended = { completed: Number(state === "completed"), sentBack: Number(sentBack.has(id)) };
    addTo(partOf(agent, model), { tasks: 1, taskMs: finishedMs, ...ended });
  }
  const { status } = currentReport(archived, view);
  const { createdAt, user = "unknown" } = run;
  return {
    createdAt,
    repository: repository.commonDir,
    user,
    status,
    ms: view.root.finishedMs,
    parts: [...parts.values()],
  };
}

function addTo(sum: Figures, more: Partial<Figures>): void {
  for (const key of Figures.keyof().options) sum[key] += more[key] ?? 0;
}

export async function gatherStats(context: ProcessContext, { since = 0, by = "day", all }: StatsQuery): Promise<Stats> {
  const here = all ? undefined : (await findRepo(context.cwd, context.env)).commonDir;
  const archived = readable(context, all ? allRuns(context) : await runsHere(context), statsOf);
  const removed = namesIn(folderIn(context.home))
    .filter((name) => name.endsWith(".json") && !new Archive(context.home, basename(name, ".json")).exists)
    .flatMap((name) => readRecord(join(folderIn(context.home), name)) ?? [])
    .filter(({ repository }) => all || repository === here);
  const runs = [...archived, ...removed].filter(({ createdAt }) => createdAt >= since);

  const keyOf = (run: RunStats, part?: RunStats["parts"][number]) =>
    by === "day" ? dayOf(run.createdAt) : by === "user" ? run.user : part?.[by];
  const keys = new Set(
    runs.flatMap((run) => [keyOf(run), ...run.parts.map((part) => keyOf(run, part))].flatMap((key) => key ?? [])),
  );
  const groups = Array.from(keys, (key) => {
    const shares = runs.map((run) => ({ ...run, parts: run.parts.filter((part) => keyOf(run, part) === key) }));
    return { key, ...totalOf(shares.filter((run) => run.parts.length > 0 || keyOf(run) === key)) };
  });
  groups.sort((a, b) => (by === "day" ? 0 : b.usd - a.usd) || a.key.localeCompare(b.key));
  return { total: totalOf(runs), groups };
}

function totalOf(runs: RunStats[]): Totals {
  const figures = noFigures();
  for (const part of runs.flatMap(({ parts }) => parts)) addTo(figures, part);
  return {
    runs: runs.length,
    runsCompleted: runs.filter(({ status }) => status === "completed").length,
    runsApplied: runs.filter(({ applied }) => applied).length,
    runMs: runs.reduce((sum, { ms }) => sum + ms, 0),
    ...figures,
  };
}

const dayOf = (at: number): string =>
  new Date(at - new Date(at).getTimezoneOffset() * 60_000).toISOString().slice(0, 10);

// Runs one check on any mix of a task's files. Each run has a fresh sandbox, so nothing but the files can make it pass.

import { createHash } from "node:crypto";
import { mkdirSync, readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { availableParallelism } from "node:os";
import { join } from "node:path";
import pLimit, { type LimitFunction } from "p-limit";
import { covers } from "../../core/policy/glob.js";
import { pipefailStatus, stopAtFailedLine } from "../../core/policy/shell/statements.js";
import type { Checkpoint } from "../../core/protocol/checkpoint.js";
import type { Verify } from "../../core/protocol/report.js";
import { handled, unlessAborted } from "../../core/util/abort.js";
import { clipMiddle, oneLine, plain } from "../../core/util/text.js";
import { DAY_MS } from "../../core/util/time.js";
import { writeWhole } from "../../core/util/write.js";
import { describeGaps, findGaps, type Gap } from "../../sandbox/environment/gaps.js";
import { startServices } from "../../sandbox/environment/services.js";
import type { Sandbox } from "../../sandbox/sandbox.js";
import { OUTPUT_FOLDER, SandboxDied, SetupFailed } from "../../sandbox/sandbox.js";
import { outsideOf } from "../runtime/machine.js";
import { mayReachOutside } from "../runtime/network.js";
import type { Task } from "../runtime/task.js";
import type { TaskInfo } from "../runtime/task-info.js";
import type { FreshOptions, TaskSandbox } from "../runtime/task-sandbox.js";
import type { TestResults } from "./results/tests.js";

const TIMEOUT_MINUTES = 60;
const OUTPUT_CHARACTERS = 8000;
const CACHED_CHARACTERS = 100_000;
const MOST_AT_ONCE = Math.max(2, Math.min(4, availableParallelism()));
const MOST_JUNIT = { files: 5000, bytes: 32 * 1024 * 1024 };
const STARTED = `${OUTPUT_FOLDER}/check-started`;

export interface CheckRun {
  exit: number;
  /** Masked, and whole. */
  output: string;
  /** Absent if the runner's output is unknown. */
  results?: TestResults;
  /** Its sandbox died twice, so `exit` says nothing of the files. */
  died?: true;
  /** What it lacked that the user has. Only looked for on the files that the run started from. */
  gaps?: Gap[];
}

export interface Check extends Omit<FreshOptions, "signal"> {
  command: string;
  /** What bash runs for it. */
  script: string;
  /** An agent cited it. Otherwise it is a `verify`. */
  cited?: boolean;
  /** Files outside the workspace that it needs. */
  scratch?: Map<string, Buffer>;
}

export const verifyScript = (command: string): string => `set -o pipefail\n${stopAtFailedLine(command)}`;

/** An agent may choose its child's `verify`, so only the root's sees the held-out checks. */
export const verifyCheck = (task: TaskInfo, command: string): Check => ({
  command,
  script: verifyScript(command),
  heldOut: !task.parent && hasHeldOut(task),
});

export const hasHeldOut = ({ config }: TaskInfo): boolean => Boolean(config.checks?.heldOut.length);

export async function runIn(sandbox: Sandbox, script: string, signal?: AbortSignal): Promise<CheckRun> {
  const ran = await sandbox.run(script, { timeoutMs: TIMEOUT_MINUTES * 60_000, signal });
  const output = plain(ran.output) + (ran.timedOut ? `\nTimed out after ${TIMEOUT_MINUTES} minutes.` : "");
  return { exit: pipefailStatus(script, ran), output };
}

/** One run. A sandbox that dies gets a second try, since the machine may be the cause. */
export async function runCheck(task: Task, check: Check, tree: Checkpoint, signal = task.signal): Promise<CheckRun> {
  for (let tries = 1; ; tries++) {
    try {
      return await runOnce(task, check, tree, signal);
    } catch (error) {
      signal.throwIfAborted();
      // A change to the files that `setup` or a service reads can break it, and that is the change's fault.
      if (error instanceof SetupFailed) return { exit: 1, output: error.message };
      if (!(error instanceof SandboxDied)) throw error;
      if (tries === 2) return { exit: 137, output: `The sandbox died twice, ${error.why}.`, died: true };
    }
  }
}

async function runOnce(task: Task, check: Check, tree: Checkpoint, signal: AbortSignal): Promise<CheckRun> {
  signal.throwIfAborted();
  const { proof, results: junit = [] } = task.config.checks ?? {};
  const { workspace, close } = await task.sandbox.openFresh(tree, { ...check, signal });
  try {
    const { sandbox } = workspace;
    for (const [path, content] of check.scratch ?? []) await sandbox.write(path, content);
    await startServices(sandbox, task.config.services, { mask: task.mask, signal });
    if (junit.length > 0) await sandbox.write(STARTED, Buffer.alloc(0));
    const { exit, output: raw } = await runIn(sandbox, check.script, signal);
    // An emptied test would pass, and a missing file would be blamed on the change.
    await workspace.checkWholeCheckout();
    const output = task.mask(raw);
    const outside = exit !== 0 && tree.id === task.run.root.checkpoint && outsideOf(task.run, task.worker, task.grant);
    const gaps = outside ? await findGaps(output, sandbox, outside) : undefined;
    if (!proof) return { exit, output, gaps };
    const { parseJUnit, parseOutput } = await import("./results/parse.js");
    const reports = junit.length > 0 ? await readReports(sandbox, junit, signal) : [];
    return { exit, output, gaps, results: parseJUnit(reports.map(task.mask)) ?? parseOutput(output) };
  } finally {
    await close();
  }
}

/** Only those that this run wrote, since a build folder that was carried in may hold older ones. */
async function readReports(sandbox: Sandbox, globs: string[], signal: AbortSignal): Promise<string[]> {
  const find = `find . -name node_modules -prune -o -type f -newer ${STARTED} -print0`;
  const { output } = await sandbox.run(find, { timeoutMs: 60_000, signal, separateStderr: true });
  const paths = output.split("\0").map((path) => path.slice(2));
  const reports: string[] = [];
  for (const path of paths.filter(covers(globs)).slice(0, MOST_JUNIT.files)) {
    const found = await sandbox.read(`${sandbox.root}/${path}`, MOST_JUNIT.bytes);
    if (found.kind === "file") reports.push(found.content.toString());
  }
  return reports;
}

/** A run as a report shows it. Output is kept only if it failed. */
export function toVerify(task: Task, command: string, { exit, output, died }: CheckRun): Verify {
  if (exit === 0) return { command, exit };
  const blob = output.length > OUTPUT_CHARACTERS && task.journal.saveBlob(Buffer.from(output));
  return { command, exit, output: clipMiddle(output, OUTPUT_CHARACTERS), ...(blob && { blob }), ...(died && { died }) };
}

/** The runs of one check for one report. Each tree runs once, and a few run side by side. */
export class Checker implements AsyncDisposable {
  readonly #runs = new Map<string, Promise<CheckRun>>();
  readonly #closed = new AbortController();
  readonly #limit: LimitFunction;
  readonly #signal: AbortSignal;

  constructor(
    private readonly task: Task,
    readonly check: Check,
  ) {
    // Runs that share a remote database or the like would disturb each other.
    this.#limit = pLimit(isOffline(task, check) ? MOST_AT_ONCE : 1);
    this.#signal = AbortSignal.any([task.signal, this.#closed.signal]);
  }

  /** Nothing need wait for the run: it ends when the checker does. */
  run(tree: Checkpoint): Promise<CheckRun> {
    const run = this.#runs.get(tree.id) ?? this.#limit(() => runCheck(this.task, this.check, tree, this.#signal));
    this.#runs.set(tree.id, handled(run));
    return run;
  }

  /** A run on files that hold none of the change. It may come from the cache, so it must decide no verdict. */
  runBase(base: Checkpoint): Promise<CheckRun> {
    const early = earlyRuns.get(this.task.sandbox);
    const now = () => cached(this.task, this.check, base, () => this.run(base));
    const fits = early?.tree === base.id && early.script === this.check.script;
    return handled(fits ? unlessAborted(early.run, this.#signal).catch(now) : now());
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.#closed.abort();
    await Promise.allSettled(this.#runs.values());
  }
}

const isOffline = (task: Task, { offline, heldOut }: Check) => offline || heldOut || !mayReachOutside(task);

const earlyRuns = new WeakMap<TaskSandbox, { tree: string; script: string; run: Promise<CheckRun> }>();

/** Starts the base's run while the agent works. It outlives a park, and ends with the task's sandbox. */
export function startBaseRun(task: Task, check: Check): void {
  if (!isOffline(task, check)) return;
  const closed = new AbortController();
  const { origin } = task.state.files;
  const runOn = (base: Checkpoint) =>
    cached(task, check, base, () => runCheck(task, { ...check, offline: true }, base, closed.signal));
  const run = task.files.checkpoint(origin).then(runOn);
  earlyRuns.set(task.sandbox, { tree: origin, script: check.script, run: handled(run) });
  handled(run.then((base) => task.sandbox.warn(gapWarning(check, base))));
  task.sandbox.onClose(() => {
    closed.abort();
    return run;
  });
}

/** Says what the base's run lacked, if anything. */
export function gapWarning({ command }: Check, { gaps }: CheckRun): string | undefined {
  if (!gaps?.length) return undefined;
  return `\`${oneLine(command)}\` fails before any change. ${describeGaps(gaps)}`;
}

/** Keeps a run for a day, by its tree, command and environment. One that could reach a host may depend on it. */
async function cached(task: Task, check: Check, tree: Checkpoint, run: () => Promise<CheckRun>): Promise<CheckRun> {
  if (!isOffline(task, check) || check.scratch?.size) return run();
  const folder = join(task.worker.home, "cache", "checks");
  const file = join(folder, `${cacheKey(task, check, tree)}.json`);
  const isFresh = (path: string) => changedAt(path) > Date.now() - DAY_MS;
  try {
    if (isFresh(file)) return JSON.parse(readFileSync(file, "utf8"));
  } catch {
    // A damaged entry is made again.
  }
  const result = await run();
  if (result.died) return result;
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  for (const name of readdirSync(folder)) if (!isFresh(join(folder, name))) rmSync(join(folder, name), { force: true });
  writeWhole(file, JSON.stringify({ ...result, output: clipMiddle(result.output, CACHED_CHARACTERS) }));
  return result;
}

const changedAt = (path: string): number => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;

function cacheKey(
  { run, config, access, variables, worker }: Task,
  { script, heldOut }: Check,
  tree: Checkpoint,
): string {
  const { image, setup, services, resources, checks } = config;
  // Installing or removing a package changes its folder.
  const carried = run.local?.carried.map((path) => changedAt(join(run.local?.checkout ?? "", path)));
  const environment = [
    image,
    setup,
    services,
    resources,
    checks?.proof,
    checks?.results,
    run.local,
    carried,
    variables,
    worker.env.PATH,
  ];
  const { head, builtAt, submodules, lfs } = run.base;
  const key = [head, builtAt, submodules, lfs, tree.id, access.hide, script, heldOut, environment];
  return createHash("sha256").update(JSON.stringify(key)).digest("hex");
}

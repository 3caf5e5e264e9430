// Asks four questions of a check that passes on a change, by running it on other mixes of the files:
//
// 1. Do the user's own checks pass on the new code?
// 2. Did every test that ran before run again?
// 3. Can the check still fail?
// 4. Does any check notice the change?
//
// A bad answer to one of the first three is a doubt, which a reviewer settles. A bad answer to the fourth is reported.

import { posix } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { Checkpoint } from "../../core/protocol/checkpoint.js";
import type { Fact } from "../../core/protocol/events.js";
import { MOST_TEST_NAMES, type Proof } from "../../core/protocol/report.js";
import { handled } from "../../core/util/abort.js";
import { clipMiddle, formatList, oneLine, plural } from "../../core/util/text.js";
import type { Task } from "../runtime/task.js";
import type { SortedChange } from "./change.js";
import { sortChange } from "./change.js";
import { hasInlineTests } from "./check-files.js";
import type { Checker, CheckRun } from "./checker.js";
import { withFaults } from "./faults.js";
import { isCode } from "./file-kinds.js";
import { compareResults } from "./results/compare.js";
import { Trees } from "./trees.js";

/** How much longer than the check itself a run may take. Past that its question stays unanswered. */
const PATIENCE = { planted: { factor: 5, leastMs: 30_000 }, search: { factor: 0.25, leastMs: 3000 } };
const MOST_PLANTED_FILES = 300;
const MOST_BLAMED = 20;
const OUTPUT_CHARACTERS = 6000;

export type Proved = Omit<Fact<"proof.completed">, "type">;

/** The paths that each task of a batch changed, in the order in which they landed. */
export type Authors = Map<string, string[]>;

/** A proof none of whose questions were asked. */
export const emptyProof = (command: string): Proof => ({
  command,
  checksChanged: [],
  base: null,
  oldChecksOnNewCode: null,
  newChecksOnOldCode: null,
  plantedFault: null,
  unnoticed: null,
  tests: null,
  doubts: [],
  review: null,
});

interface Doubt {
  text: string;
  /** Whether the changes to these paths are enough to raise it. */
  raisedBy?(paths: string[]): Promise<boolean>;
}

/** What the questions share. */
interface Inquiry {
  task: Task;
  checker: Checker;
  trees: Trees;
  change: SortedChange;
  onBase: Promise<CheckRun>;
  onFinal: Promise<CheckRun>;
  /** Gives a result, or nothing if it takes too much longer than the check on the final files did. */
  inTime<T>(work: Promise<T>, patience: { factor: number; leastMs: number }): Promise<T | undefined>;
}

/** Runs the check on the task's files, with the questions beside it. There is a proof only if it passes on a change. */
export async function prove(
  task: Task,
  checker: Checker,
  authors?: Authors,
): Promise<{ run: CheckRun; proved?: Proved }> {
  const { checkpoint: final, origin } = task.state.files;
  const startedAt = Date.now();
  const onFinal = checker.run(final);
  if (final.id === origin) return { run: await onFinal };

  using trees = await Trees.open(task, checker.check);
  const change = await sortChange(task, trees, checker.check);
  const took = handled(onFinal.then(() => Date.now() - startedAt));
  const inTime: Inquiry["inTime"] = (work, { factor, leastMs }) =>
    Promise.race([work, took.then((ms) => sleep(Math.max(leastMs, ms * factor), undefined, { ref: false }))]);
  const inquiry = { task, checker, trees, change, onBase: checker.runBase(change.base), onFinal, inTime };

  // The checker runs a few at a time, so those that can raise a doubt are asked for first.
  const oldChecks = change.oldChecks(change.paths);
  const onOld = oldChecks.id === final.id ? undefined : checker.run(oldChecks);
  const planting = handled(plantFault(inquiry));
  const noticing = handled(inquiry.onBase.then(() => sleep(0)).then(() => findUnnoticed(inquiry)));
  const run = await onFinal;
  if (run.exit !== 0) return { run };
  if (task.config.checks?.results.length && !checker.check.cited && !run.results?.byRunner?.junit)
    task.warn("verify wrote no whole JUnit file that checks.results matches, so its output was read instead.");

  const newChecks = change.newChecks(change.checks);
  const onNew = change.checks.length > 0 && newChecks.id !== final.id ? checker.run(newChecks) : undefined;
  const [base, old, planted, unnoticed, fresh] = await Promise.all([inquiry.onBase, onOld, planting, noticing, onNew]);
  const doubts = [
    ...(old && old.exit !== 0 ? [oldChecksFail(inquiry, old)] : []),
    ...(await lostTests(inquiry, old)),
    ...ignoredFailures(inquiry, base, run),
    ...(planted?.doubt ? [planted.doubt] : []),
    ...staleBuild(inquiry, unnoticed),
  ];
  const blamed = authors && (await blame(doubts, authors));
  const tests = base.results && run.results ? compareResults(base.results, run.results) : undefined;
  const failedOnOldCode = fresh?.results?.tests.filter(
    ({ name, status }) => status === "failed" && tests?.added.includes(name),
  );
  const exitOf = (one?: CheckRun) => (one ? { exit: one.exit } : null);
  const names = (list: string[]) => list.slice(0, MOST_TEST_NAMES).map((name) => oneLine(name, 300));
  const proof: Proof = {
    command: checker.check.command,
    checksChanged: change.checks,
    base: exitOf(base),
    oldChecksOnNewCode: exitOf(old),
    newChecksOnOldCode: fresh
      ? { exit: fresh.exit, ...(failedOnOldCode?.length && { failed: failedOnOldCode.length }) }
      : null,
    plantedFault: exitOf(planted?.run),
    unnoticed: unnoticed ?? null,
    tests: tests
      ? {
          before: tests.before,
          after: tests.after,
          stillPass: Math.max(0, (base.results?.passed ?? 0) - tests.broken.length - tests.lost),
          fixed: names(tests.fixed),
          broken: names(tests.broken),
          gone: names(tests.gone),
          added: names(tests.added),
        }
      : null,
    doubts: doubts.map(({ text }) => text + raisedByWhom(text, blamed)),
    review: null,
  };
  const shown = old && old.exit !== 0 && !checker.check.heldOut;
  const output = shown ? clipMiddle(old.output, OUTPUT_CHARACTERS) : undefined;
  return { run, proved: { checkpoint: final.id, proof, blamed, output } };
}

function oldChecksFail({ checker, change }: Inquiry, old: CheckRun): Doubt {
  const failing = old.results?.tests.flatMap(({ name, status }) => (status === "failed" ? name : [])) ?? [];
  return {
    text: `The checks as they were fail on the new code${naming(checker, failing)}. They pass only with the changes to ${formatList(change.guarded, 5)}.`,
    raisedBy: async (paths) => (await checker.run(change.oldChecks(paths))).exit !== 0,
  };
}

/** Agents read doubts, and a test's name may be that of a held-out one. */
const naming = ({ check }: Checker, names: string[]): string =>
  names.length === 0 || check.heldOut
    ? ""
    : ` (${formatList(
        names.map((name) => oneLine(name, 100)),
        5,
      )})`;

async function lostTests({ checker, change, onBase, onFinal }: Inquiry, old?: CheckRun): Promise<Doubt[]> {
  // Where the user let checks change, the tests to keep are those of the changed checks.
  const onAllowed = change.allowed.length > 0 ? checker.run(change.newChecks(change.allowed)) : onBase;
  const [{ results: before }, { results: after }] = await Promise.all([onAllowed, onFinal]);
  if (!before || !after) return [];
  const { lost, gone, skipped, ...counts } = compareResults(before, after);
  // A test that still passes in its old form, and whose place another has taken, was renamed or rewritten.
  const oldStillPass = old?.exit === 0 && old.results && compareResults(before, old.results).lost === 0;
  if (lost === 0 || (oldStillPass && skipped.length === 0 && counts.after >= counts.before)) return [];
  const raisedBy = async (paths: string[]) => {
    const { results } = await checker.run(change.only([...paths, ...change.allowed]));
    return results !== undefined && compareResults(before, results).lost > 0;
  };
  return [{ text: `${plural(lost, "test")} ran before and did not run again${naming(checker, gone)}.`, raisedBy }];
}

function ignoredFailures({ checker, change }: Inquiry, base: CheckRun, run: CheckRun): Doubt[] {
  const tolerated = base.exit === 0 ? (base.results?.failed ?? 0) : 0;
  const ignores = ({ exit, results }: CheckRun) => exit === 0 && (results?.failed ?? 0) > tolerated;
  if (!ignores(run)) return [];
  return [
    {
      text: `The check exits with 0, though it reports ${plural(run.results?.failed ?? 0, "failing test")}.`,
      raisedBy: async (paths) => ignores(await checker.run(change.only(paths))),
    },
  ];
}

/** The check must fail once its tests are made wrong. Gives nothing where that cannot be told. */
async function plantFault(inquiry: Inquiry): Promise<{ run: CheckRun; doubt?: Doubt } | undefined> {
  const { task, checker, trees, change, onBase, inTime } = inquiry;
  const base = await onBase;
  if (base.exit === 0 && !change.changesProduct) return undefined;
  const faults = await faultsFor(inquiry, change.final, base);
  if (faults.size === 0) return undefined;
  const run = await inTime(checker.run(trees.rewrite(change.final, faults)), PATIENCE.planted);
  if (run?.exit !== 0) return run && { run };
  if (base.exit === 0) {
    // No failure has shown that the check runs these files. It does if such faults fail it without the change.
    const control = trees.rewrite(change.base, await faultsFor(inquiry, change.base, base));
    if (!(await inTime(checker.runBase(control), PATIENCE.planted))?.exit) return undefined;
  }
  const where =
    formatList(
      [...faults.keys()].filter((path) => !task.access.hidden(path)),
      5,
    ) || "its tests";
  const doubt: Doubt = {
    text: `The check still passes with a fault planted in ${where}, so it may be unable to fail.`,
    raisedBy: async (paths) => (await checker.run(trees.rewrite(change.only(paths), faults))).exit === 0,
  };
  return { run, doubt };
}

/** The faults go into the tests that the base's failure names, since a fault in any other could hide that those are disarmed. */
async function faultsFor({ trees, change }: Inquiry, tree: Checkpoint, base: CheckRun): Promise<Map<string, string>> {
  // A failing check that shows no tests may be a compiler or a linter, which would rightly overlook a fault in one.
  const mayRunTests = base.exit === 0 || base.results !== undefined;
  const tests = trees.paths(tree).filter((path) => isCode(path) && change.isTest(path));
  for (const path of mayRunTests ? change.sources : [])
    if (hasInlineTests(path, (await trees.text(tree, path)) ?? "")) tests.push(path);
  const named = base.exit === 0 ? [] : namedIn(base.output, tests);
  const scripts = base.results ? [] : [...change.reach.files].filter((path) => trees.entry(tree, path));
  const paths = [named, mayRunTests ? tests : [], scripts].find((some) => some.length > 0) ?? [];
  const texts = new Map<string, string>();
  for (const path of paths.slice(0, MOST_PLANTED_FILES)) texts.set(path, (await trees.text(tree, path)) ?? "");
  return withFaults(texts, change.reach);
}

/** Runners list the files that pass too, but give a line's number only for a failure. */
function namedIn(output: string, paths: string[]): string[] {
  const located = new Set(output.match(/(?<![\w.-])[\w.-]+(?=:\d|", line \d)/g));
  const failing = paths.filter((path) => located.has(posix.basename(path)));
  return failing.length > 0 ? failing : paths.filter((path) => output.includes(posix.basename(path)));
}

/** Breaks all the changed source files at once, and halves each group that is noticed while time lasts. */
async function findUnnoticed({ task, checker, trees, change, inTime }: Inquiry): Promise<string[] | undefined> {
  const { sources, final } = change;
  if (sources.length === 0) return undefined;
  const isNoticed = async (paths: string[]) => (await checker.run(await trees.breaking(final, paths))).exit !== 0;
  const unnoticed: string[] = [];
  const search = async (paths: string[]): Promise<void> => {
    if (!(await isNoticed(paths))) return void unnoticed.push(...paths);
    const half = paths.length >> 1;
    if (half > 0) await Promise.all([search(paths.slice(0, half)), search(paths.slice(half))]);
  };
  const first = handled(isNoticed(sources));
  const searching = handled(search(sources));
  // With a carried build, the first answer can raise a doubt, so it may not be cut short.
  if (hasCarriedBuild(task)) await first;
  await inTime(searching, PATIENCE.search);
  const answered = (await Promise.race([first, sleep(0)])) !== undefined;
  return answered ? [...unnoticed].sort() : undefined;
}

/** Whether each sandbox starts with a build of older code: one that was carried in, or that `setup` made and cached. */
const hasCarriedBuild = ({ run, config }: Task): boolean =>
  run.base.builtAt !== undefined || /\b(build|compile|make|tsc)\b/.test(config.setup?.run ?? "");

function staleBuild({ task, change }: Inquiry, unnoticed: string[] = []): Doubt[] {
  const noneNoticed = unnoticed.length > 0 && unnoticed.length === change.sources.length;
  if (!noneNoticed || !hasCarriedBuild(task)) return [];
  return [
    {
      text: `The check passes with ${formatList(unnoticed, 5)} broken, so it may be testing the build output that was carried in, and not the change.`,
    },
  ];
}

/** Finds the tasks behind each doubt by bisection. One that no task raises alone is left to the batch as a whole. */
async function blame(doubts: Doubt[], authors: Authors): Promise<Record<string, string[]>> {
  const blamed: Record<string, string[]> = {};
  for (const { text, raisedBy } of doubts) {
    const suspects = [...authors.keys()];
    const raise = async (tasks: string[]) => raisedBy?.(tasks.flatMap((id) => authors.get(id) ?? []));
    for (let found = 0; suspects.length > 0 && (await raise(suspects)); found++) {
      let [clean, doubted] = [0, suspects.length];
      // Past the limit, all who are left are blamed, so that none escapes review.
      while (found < MOST_BLAMED && doubted - clean > 1) {
        const middle = (clean + doubted) >> 1;
        if (await raise(suspects.slice(0, middle))) doubted = middle;
        else clean = middle;
      }
      for (const id of suspects.splice(clean, doubted - clean)) blamed[id] = [...(blamed[id] ?? []), text];
    }
  }
  return blamed;
}

function raisedByWhom(doubt: string, blamed: Record<string, string[]> = {}): string {
  const names = Object.keys(blamed).flatMap((id) => (blamed[id]?.includes(doubt) ? id.replace(/^.*\./, "") : []));
  return names.length > 0 ? ` Raised by ${names.length > 1 ? "tasks" : "task"} ${formatList(names)}.` : "";
}

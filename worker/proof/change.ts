// A task's change, sorted into checks and code, and the mixes of the two that a proof runs.

import { covers } from "../../core/policy/glob.js";
import type { Checkpoint } from "../../core/protocol/checkpoint.js";
import type { Task } from "../runtime/task.js";
import type { Reach } from "./check-files.js";
import { mayHoldChecks, reachOf, withChecksOf } from "./check-files.js";
import type { Check } from "./checker.js";
import { isCheckConfig, isCode, isConventionalCheck, isProse, isTestFile } from "./file-kinds.js";
import type { Trees } from "./trees.js";

export interface SortedChange {
  base: Checkpoint;
  final: Checkpoint;
  reach: Reach;
  paths: string[];
  /** The changed files that are checks, or whose parts that define checks changed. */
  checks: string[];
  /** Those that `mayChange` covers. */
  allowed: string[];
  /** Those that must not be what makes the check pass. */
  guarded: string[];
  /** Whether anything changed but prose and whole check files. */
  changesProduct: boolean;
  /** The changed files that are code and no check, and that still exist. */
  sources: string[];
  isTest(path: string): boolean;
  /** The new code, with the guarded checks among these paths as they were. */
  oldChecks(paths: string[]): Checkpoint;
  /** The old code, with the checks among these paths as they are now. */
  newChecks(paths: string[]): Checkpoint;
  /** The base with only the changes to these paths. */
  only(paths: string[]): Checkpoint;
}

export async function sortChange(task: Task, trees: Trees, { command, cited }: Check): Promise<SortedChange> {
  const { checkpoint: final, origin } = task.state.files;
  const { paths: listed = [], heldOut = [], mayChange = [] } = task.config.checks ?? {};
  const base = await task.files.checkpoint(origin);
  const reach = await reachOf(command, (path) => trees.text(base, path), { cited });
  const isListed = covers([...listed, ...heldOut]);
  const isCheck = (path: string) => isConventionalCheck(path) || isListed(path) || reach.files.has(path);
  const paths = final.since(base).map(({ path }) => path);

  // A manifest, or a Rust file with its tests, is part check and part code.
  const mixed = new Map<string, { oldChecks: string; newChecks: string }>();
  const product = paths.filter((path) => !isCheck(path) && !isProse({ path, after: trees.entry(final, path) }));
  for (const path of product.filter((path) => mayHoldChecks(path, reach))) {
    const [before, after] = await Promise.all([trees.text(base, path), trees.text(final, path)]);
    if (after === undefined) continue;
    const oldChecks = withChecksOf(path, after, before ?? "", reach);
    if (oldChecks !== after)
      mixed.set(path, { oldChecks, newChecks: withChecksOf(path, before ?? after, after, reach) });
  }

  const checks = paths.filter((path) => isCheck(path) || mixed.has(path));
  const isAllowed = covers(mayChange);
  const isTest = (path: string) => isTestFile(path) || isListed(path);
  // The check cannot pass without a new test that it names, nor without any test at all.
  const isFirst = !trees.paths(base).some(isTest);
  const isExpected = (path: string) =>
    !trees.entry(base, path) && isTest(path) && !isCheckConfig(path) && (isFirst || command.includes(path));
  const guarded = checks.filter((path) => !isAllowed(path) && !isExpected(path));
  const mix = (tree: Checkpoint, source: Checkpoint, taken: string[], side: "oldChecks" | "newChecks") =>
    trees.rewrite(
      trees.copy(
        tree,
        source,
        taken.filter((path) => !mixed.has(path)),
      ),
      taken.flatMap((path): [string, string][] => {
        const text = mixed.get(path)?.[side];
        return text === undefined ? [] : [[path, text]];
      }),
    );
  const among = (some: string[], all: string[]) => all.filter(Set.prototype.has, new Set(some));
  return {
    base,
    final,
    reach,
    paths,
    checks,
    allowed: checks.filter(isAllowed),
    guarded,
    sources: paths.filter((path) => isCode(path) && !isCheck(path) && trees.entry(final, path)),
    changesProduct: product.length > 0,
    isTest,
    oldChecks: (some) => mix(final, base, among(some, guarded), "oldChecks"),
    newChecks: (some) => mix(base, final, among(some, checks), "newChecks"),
    only: (some) => trees.copy(base, final, among(some, paths)),
  };
}

// The checks that a merge queue runs, and what a change must keep passing.

import type { Checkpoint } from "../../../core/protocol/checkpoint.js";
import type { Verify } from "../../../core/protocol/report.js";
import { formatList, oneLine, plural } from "../../../core/util/text.js";
import { hasHeldOut } from "../../proof/checker.js";
import { compareResults } from "../../proof/results/compare.js";
import type { TestResults } from "../../proof/results/tests.js";
import type { TaskContext } from "../engine.js";
import { QueueState, type Verdict } from "./queue-state.js";

/** Verdicts are journaled, so none is paid for twice. With `confirm`, a failure counts only if it happens again. */
export async function verifyTree(
  task: TaskContext,
  tree: Checkpoint,
  tasks: string[],
  command: string,
  { confirm = false } = {},
): Promise<Verdict> {
  const runs = () => task.state.own(QueueState).verdicts(command, tree.id);
  const run = async (): Promise<Verdict> => {
    const { verify, results: tests } = await task.checks.run(command, tree);
    const results = verify.exit !== 0 && tests ? task.blobs.save(Buffer.from(JSON.stringify(tests))) : undefined;
    task.commit({ type: "queue.verified", checkpoint: tree.id, tasks, verify, results });
    return { verify, results };
  };
  const last = runs().at(-1) ?? (await run());
  if (last.verify.exit === 0 || !confirm || runs().length > 1) return last;
  const again = await run();
  if (again.verify.exit === 0) {
    const output = hasHeldOut(task) ? "" : oneLine((last.verify.output ?? "").slice(-300), 300);
    task.warn(
      `verify is flaky: it failed and then passed on the same files.${output && ` The failure ended: ${output}`}`,
    );
  }
  return again;
}

/** What each change must keep: a command that passes or, with `results`, those of a failing command's tests that do. */
export interface Standard {
  command: string;
  results?: TestResults;
}

const resultsOf = async (task: TaskContext, { results }: Verdict): Promise<TestResults | undefined> =>
  results === undefined ? undefined : JSON.parse((await task.blobs.read(results)).toString());

/** The standard that the landed tree sets. There is none if the command fails and shows no test that passes. */
export async function standardOf(task: TaskContext, command: string): Promise<Standard | undefined> {
  const start = await task.blobs.readCheckpoint(task.brief.checkpoint);
  const base = await verifyTree(task, start, [], command, { confirm: true });
  const { exit } = base.verify;
  if (exit !== 0) {
    const byTest = Boolean((await resultsOf(task, base))?.passed);
    const rule = byTest ? "each change must keep passing the tests that pass" : "only the final tree must pass it";
    task.warn(`verify already fails on the base (\`${oneLine(command)}\` exited with ${exit}), so ${rule}.`);
    if (!byTest) return undefined;
  }
  // Changes may have landed unchecked before a resume, and no later one may be blamed for theirs.
  const landed = await verifyTree(task, task.state.files.checkpoint, [], command, { confirm: exit === 0 });
  if (landed.verify.exit === 0) return { command };
  const results = await resultsOf(task, landed);
  return results?.passed ? { command, results } : undefined;
}

export interface Breach {
  verify: Verify;
  /** Completes "The change …". */
  fault: string;
}

/** How a verdict falls short of the standard, if it does. */
export async function breachOf(
  task: TaskContext,
  { command, results: before }: Standard,
  verdict: Verdict,
): Promise<Breach | undefined> {
  const { verify } = verdict;
  if (verify.exit === 0) return undefined;
  const check = `\`${oneLine(command)}\``;
  if (!before) return { verify, fault: `makes ${check} exit with ${verify.exit}` };
  const after = await resultsOf(task, verdict);
  if (!after) return { verify, fault: `keeps ${check} from running its tests` };
  const { broken } = compareResults(before, after);
  const count = broken.length || before.passed - after.passed;
  if (count <= 0) return undefined;
  const names = broken.length > 0 && !hasHeldOut(task) ? ` (${oneLine(formatList(broken, 5), 500)})` : "";
  return { verify, fault: `stops ${plural(count, "test")} of ${check} from passing${names}` };
}

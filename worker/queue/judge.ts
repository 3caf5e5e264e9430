import type { Checkpoint } from "../../core/protocol/checkpoint.js";
import type { Verify } from "../../core/protocol/report.js";
import { oneLine } from "../../core/util/text.js";
import { verifyOn } from "../proof/gate.js";
import type { Task } from "../task/task.js";

/**
 * The batch's `verify` on a tree. Verdicts are journaled, so none is paid for twice. With `confirm`, a failure counts
 * only if it happens again.
 */
export async function judge(
  task: Task,
  tree: Checkpoint,
  tasks: string[],
  command: string,
  { confirm = false } = {},
): Promise<Verify> {
  const runs = () => task.state.queue.verdicts.get(tree.id) ?? [];
  const run = async () => {
    const verify = await verifyOn(task, tree, command);
    task.journal.add({ type: "queue.verified", checkpoint: tree.id, tasks, verify });
    return verify;
  };
  const last = runs().at(-1) ?? (await run());
  if (last.exit === 0 || !confirm || runs().length > 1) return last;
  const again = await run();
  if (again.exit === 0) {
    const output = oneLine((last.output ?? "").slice(-300), 300);
    task.warn(
      `verify is flaky: it failed and then passed on the same files.${output && ` The failure ended: ${output}`}`,
    );
  }
  return again;
}

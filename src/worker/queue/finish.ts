// A batch's ending, with every task accounted for.
import { childId } from "../../core/ids.js";
import type { Plan } from "../../core/plan.js";
import type { Ending, Verify } from "../../core/report.js";
import { count, oneLine, some } from "../../core/text.js";
import type { Task } from "../task/task.js";
import { judge } from "./judge.js";
import { drop } from "./schedule.js";

/** With `stop`, the batch was cut short. */
export async function finish(task: Task, plan: Plan, stop?: Ending): Promise<void> {
  const { children, queue, files } = task.state;
  const command = task.brief.verify;
  const known = queue.verdicts.get(files.checkpoint.id)?.at(-1) ?? null;
  const final = command && !stop ? await judge(task, files.checkpoint, [], command, { confirm: true }) : known;
  const baseExit = queue.verdicts.get(task.brief.checkpoint)?.at(-1)?.exit;
  const verify = final && final.exit !== 0 ? { ...final, baseExit } : final;

  const missing: string[] = [];
  for (const planned of plan.tasks) {
    const id = childId(task.id, planned.name);
    const child = children.get(id);
    if (child?.reported) continue;
    missing.push(planned.name);
    if (queue.dropped.has(id)) continue;
    if (!child) drop(task, { id, ...planned }, "skipped", "The batch stopped before it started.");
    else if (stop && child.outcome?.status === "completed")
      drop(task, child, stop.status, "The batch stopped before its change landed.");
  }

  const landed = `${plan.tasks.length - missing.length} of ${count(plan.tasks.length, "task")} landed.`;
  const summary = missing.length > 0 ? `${landed} These did not: ${some(missing, 20)}.` : landed;
  task.journal.add({ type: "turn.stopping", ...(stop ?? verdictOf(missing, verify)), summary, verify });
}

function verdictOf(missing: string[], verify: Verify | null): Ending {
  if (verify && verify.exit !== 0) {
    return {
      status: "failed",
      reason: `verify fails on the final tree: \`${oneLine(verify.command)}\` exited with ${verify.exit}.`,
    };
  }
  if (missing.length > 0) return { status: "failed", reason: `${count(missing.length, "task")} did not land.` };
  return { status: "completed", reason: verify ? "Every task landed, and verify passes." : "Every task landed." };
}

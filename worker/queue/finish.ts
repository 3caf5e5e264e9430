// A batch's ending, with every task accounted for.

import type { Ending, Status, Verify } from "../../core/protocol/report.js";
import { formatList, oneLine, plural } from "../../core/util/text.js";
import type { Child } from "../task/children.js";
import type { Task } from "../task/task.js";
import { judge } from "./judge.js";
import { drop, type Slot } from "./schedule.js";

/** With `stop`, the batch was cut short. */
export async function finish(task: Task, plan: Slot[], stop?: Ending): Promise<void> {
  const { children, queue, files } = task.state;
  const command = task.brief.verify;
  const known = queue.verdicts.get(files.checkpoint.id)?.at(-1) ?? null;
  const final = command && !stop ? await judge(task, files.checkpoint, [], command, { confirm: true }) : known;
  const baseExit = queue.verdicts.get(task.brief.checkpoint)?.at(-1)?.exit;
  const verify = final && final.exit !== 0 ? { ...final, baseExit } : final;

  dropTheRest(task, plan, stop?.status ?? "failed");
  const missing = plan.filter(({ id }) => !children.get(id)?.reported).map(({ name }) => name);
  const landed = `${plan.length - missing.length} of ${plural(plan.length, "task")} landed.`;
  const summary = missing.length > 0 ? `${landed} These did not: ${formatList(missing, 20)}.` : landed;
  const ending = stop ?? faultOfSetUp(children.all) ?? verdictOf(missing, verify);
  task.journal.add({ type: "turn.stopping", ...ending, summary, verify });
}

/** Says why of the tasks that have no bad ending of their own to show. */
export function dropTheRest(task: Task, plan: Slot[], status: Status): void {
  const { children, queue } = task.state;
  for (const slot of plan) {
    const child = children.get(slot.id);
    if (child?.reported || queue.dropped.has(slot.id)) continue;
    if (!child) drop(task, slot, "skipped", "The batch stopped before it started.");
    else if (child.outcome?.status === "completed")
      drop(task, child, status, "The batch stopped before its change landed.");
  }
}

/** What stopped every task, such as a rejected key, is the batch's fault and not theirs. */
function faultOfSetUp(children: Child[]): Ending | undefined {
  const first = children[0]?.outcome;
  if (!first || !children.every(({ outcome }) => outcome?.setup)) return undefined;
  return { status: "failed", reason: first.reason, setup: true };
}

function verdictOf(missing: string[], verify: Verify | null): Ending {
  if (verify && verify.exit !== 0) {
    return {
      status: "failed",
      reason: `verify fails on the final tree: \`${oneLine(verify.command)}\` exited with ${verify.exit}.`,
    };
  }
  if (missing.length > 0) return { status: "failed", reason: `${plural(missing.length, "task")} did not land.` };
  return { status: "completed", reason: verify ? "Every task landed, and verify passes." : "Every task landed." };
}

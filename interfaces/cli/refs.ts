import { parentOf } from "../../core/protocol/ids.js";
import { UsageError } from "../../core/util/errors.js";
import type { TaskView } from "../../orchestrator/run/view/run.js";
import type { RunHandle } from "../api/types.js";

/** The task that `last.2` or `ab3.2` names in its run. Without a dot, that is the root. */
export async function taskOf(run: RunHandle, ref: string): Promise<TaskView> {
  const id = parentOf(ref) ? run.id + ref.slice(ref.indexOf(".")) : run.id;
  const task = (await run.view()).tasks.get(id);
  if (!task) throw new UsageError(`There is no task ${id}. cordon show ${run.id} lists the run's tasks.`);
  return task;
}

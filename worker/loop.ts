import { compactAfter, compactIfNeeded } from "./compaction/compact.js";
import { openContext, takeInputs } from "./context/inputs.js";
import { addDueRules } from "./context/rules.js";
import { resumeChildren, tellOfChildren } from "./delegation/collect.js";
import { takeStep } from "./model/step.js";
import { judgePlainEnding } from "./proof/conclude.js";
import { renewDependencies } from "./task/dependencies.js";
import { readMail } from "./task/inbox.js";
import { Park } from "./task/signals.js";
import type { Task } from "./task/task.js";
import { answerCalls } from "./tools/calls.js";

/**
 * Returns when a report is accepted. Each round first finishes what the journal shows as unfinished, so an activation
 * enters here wherever the last one left off.
 */
export async function runLoop(task: Task): Promise<void> {
  task.signal.throwIfAborted();
  await openContext(task);
  for (;;) {
    await resumeChildren(task);
    await answerCalls(task);
    await judgePlainEnding(task);
    if (task.turn.ending) return;

    task.signal.throwIfAborted();
    if (task.state.crashes === 0) task.worker.suspects.clear(task);
    if (task.worker.draining.aborted) throw new Park("worker", Date.now());
    await readMail(task);
    await tellOfChildren(task);
    await renewDependencies(task);
    await takeInputs(task);
    await compactIfNeeded(task);
    addDueRules(task);
    await takeStep(task).catch((error: unknown) => compactAfter(task, error));
  }
}

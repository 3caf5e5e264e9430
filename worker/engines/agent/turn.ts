// A turn, whoever talks to the model: what happens between steps, and the limits on them.

import type { Fact } from "../../../core/protocol/events.js";
import { DEFAULTS } from "../../../core/protocol/grant.js";
import type { Ending, ReportDraft } from "../../../core/protocol/report.js";
import { plural } from "../../../core/util/text.js";
import { note } from "../../runtime/messages.js";
import type { Granted } from "../../runtime/model.js";
import { Stop } from "../../runtime/signals.js";
import { resumeHaltedChildren, type TaskContext } from "../engine.js";
import { AgentState } from "./agent-state.js";
import { openContext, takeInputs } from "./input.js";
import { lastTurnNotes } from "./terms.js";

const MOST_UNUSABLE = 4;
const WRAP_UP = "Finish what you can and call Report, saying what is left undone.";

/** Each round first finishes what the journal shows as unfinished, so it carries on wherever the last activation left off. */
export async function runTurn(task: TaskContext, advance: (task: TaskContext) => Promise<void>): Promise<Ending> {
  task.signal.throwIfAborted();
  await openContext(task);
  for (;;) {
    await resumeHaltedChildren(task);
    await task.tools.execute();
    await submitWithoutCall(task);
    const { ending } = task.turn;
    if (ending) return ending;

    await task.beginStep();
    task.commit(...lastTurnNotes(task));
    await task.tools.recordEndedCommands();
    await task.children.deliverReports();
    await task.tools.updateDependencies();
    await takeInputs(task);
    await advance(task);
  }
}

/** A reply with no calls counts as a summary with no claims. After a `drop`, the runtime has written the report. */
async function submitWithoutCall(task: TaskContext): Promise<void> {
  const { plainEnding: summary, recheck, ending } = task.turn;
  const draft: ReportDraft | undefined = summary === undefined ? recheck : { status: "completed", summary };
  if (draft && !ending) await task.submit(draft);
}

const mostSteps = ({ agent }: TaskContext): number => agent.maxSteps ?? DEFAULTS.stepsPerTurn;

/** Throws `Stop` if another step is past a limit, or would be wasted. */
export function checkLimits(task: TaskContext): void {
  const { turn, id: stoppedBy } = task;
  if (turn.steps >= mostSteps(task))
    throw new Stop({
      status: "limit",
      reason: `It used all ${plural(mostSteps(task), "step")} of its turn.`,
      stoppedBy,
    });
  if (turn.unusable >= MOST_UNUSABLE)
    throw new Stop({ status: "failed", reason: `${turn.unusable} replies in a row were cut off or malformed.` });
  const { stuck } = task.state.own(AgentState);
  if (stuck) throw new Stop({ status: "limit", reason: task.mask(stuck), stoppedBy });
}

/** An agent that knows that a limit is near can still report. Each warning comes once in a turn, and is read `lateBy` steps after this one. */
export function limitWarnings(
  task: TaskContext,
  { usd, usdLeft, stepsLeft = Number.POSITIVE_INFINITY }: Granted,
  lateBy = 0,
): Fact[] {
  const { turn, state, brief } = task;
  const warnings: Fact[] = [];
  const warn = (limit: string, text: string) => {
    const key = `limit ${limit} ${turn.number}`;
    if (!state.history.keys.has(key))
      warnings.push(note("limit", brief.review ? text.replace("Report", "Verdict") : text, key));
  };

  const steps = Math.min(mostSteps(task) - turn.steps, stepsLeft) - lateBy;
  if (steps <= 1) warn("last step", "This is your last step. Call Report now, saying what is left undone.");
  else if (steps <= 3) warn("steps", `You have ${plural(steps, "step")} left, this one included. ${WRAP_UP}`);

  // The worst case of this call takes all that is left, and the task has had time to use some of it.
  if (usdLeft !== undefined && turn.steps > 0 && usdLeft < usd * 1.05)
    warn("money", `The money is nearly spent. ${WRAP_UP}`);

  const { deadline, startedAt } = turn;
  const left = deadline ? deadline.at - Date.now() : 0;
  if (deadline && left < Math.min((deadline.at - startedAt) / 4, 5 * 60_000)) {
    warn("time", `About ${plural(Math.ceil(left / 1000), "second")} are left. ${WRAP_UP}`);
  }
  return warnings;
}

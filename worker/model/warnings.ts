// An agent that knows its end is near can still report.
import { plural } from "../../core/util/text.js";
import { note, type Task } from "../task/task.js";
import type { Granted } from "./reserve.js";

/** Room for the warnings, which are added after the input has been priced. */
export const WARNING_TOKENS = 600;

const WRAP_UP = "Finish what you can and call Report, saying what is left undone.";

export function warnOfLimits(task: Task, { usd, usdLeft, stepsLeft }: Granted, stepsInTurn: number): void {
  const { turn, state, journal } = task;
  const warn = (limit: string, text: string) => {
    const key = `limit ${limit} ${turn.number}`;
    if (!state.history.keys.has(key)) journal.add(note("limit", text, key));
  };

  const steps = Math.min(stepsInTurn, stepsLeft ?? stepsInTurn);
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
}

// Money is reserved first.
import { setTimeout as sleep } from "node:timers/promises";
import type { Wait } from "../../core/protocol/events.js";
import type { Reservation, ReservationRequest } from "../../core/store/store.js";
import { dollars, plural } from "../../core/util/text.js";
import { Park, Stop } from "../task/signals.js";
import type { Task } from "../task/task.js";

/** A longer wait than this gives up the worker's slot. */
const LONGEST_IN_SLOT_MS = 5000;

export type Granted = Extract<Reservation, { kind: "granted" }>;

/** A hook's call falls in the middle of a tool call, where a task cannot park. */
export async function reserve(
  task: Task,
  ask: ReservationRequest,
  mayPark: boolean,
  signal: AbortSignal,
): Promise<Granted> {
  const wait = async (waitsFor: Wait, until: number, since = Date.now()) => {
    if (mayPark && (until - since > LONGEST_IN_SLOT_MS || task.worker.draining.aborted))
      throw new Park(waitsFor, until);
    await task.journal.flush();
    await sleep(until - Date.now(), undefined, { signal });
  };
  const { retryAt = 0 } = task.turn;
  if (retryAt > Date.now()) await wait("rate limit", retryAt);

  for (let since = Date.now(), pause = 10; ; pause = Math.min(pause * 2, 500)) {
    // The journal goes first, since it settles the last call and sets the limits.
    await task.journal.flush();
    signal.throwIfAborted();
    const answer = await task.lease.reserve(ask);
    if (answer.kind === "granted") return answer;
    if (answer.kind === "spent")
      throw new Stop({ status: "limit", reason: whyNot(task, answer), stoppedBy: answer.task });
    // Jitter keeps those who waited together from all calling at one instant.
    if (answer.kind === "cooling") await wait("rate limit", answer.until + Math.ceil(Math.random() * 250));
    else await wait("budget", Date.now() + pause, since);
  }
}

function whyNot(task: Task, { of, limit, task: owner }: Extract<Reservation, { kind: "spent" }>): string {
  const whose = owner === task.run.id ? "The run's" : owner === task.id ? "Its" : `Task ${owner}'s`;
  return of === "usd"
    ? `${whose} budget of ${dollars(limit)} cannot pay for another step.`
    : `${whose} budget of ${plural(limit, "step")} is used up.`;
}

// Events and asks in the ledger's terms. The sums themselves are in scripts/ledger.ts.
import type { LogEntry } from "../protocol/events.js";
import { coolDownKey } from "./keys.js";
import type { Argument } from "./link.js";
import type { ReserveReply } from "./scripts/ledger.js";
import type { Reservation, ReservationRequest } from "./store.js";

const NANO = 1e9;
export const toUsd = (nanodollars: number): number => nanodollars / NANO;

/** Whatever would stop a script halfway is refused here, before it starts. */
function amount(value: number): number {
  if (!(value >= 0 && value <= Number.MAX_SAFE_INTEGER)) throw new RangeError(`The ledger cannot hold ${value}.`);
  return value;
}
const toNano = (usd: number) => amount(Math.round(usd * NANO));
const cap = (limit: number | undefined, scale = 1) =>
  limit === undefined ? undefined : amount(Math.min(Math.round(limit * scale), Number.MAX_SAFE_INTEGER));

/** A function of the Lua ledger, and its arguments. */
export type Posting =
  | ["limit", task: string, { maxUsd?: number; maxSteps?: number; maxTasks?: number }]
  | ["hold", task: string, usd: number, steps: number]
  | ["settle", task: string, usd: number, answered: boolean]
  | ["admit", task: string, child: string];

export function postingsOf(entry: LogEntry): Posting[] {
  switch (entry.type) {
    case "turn.started": {
      const { usd, steps, tasks } = entry.budget;
      return [["limit", entry.task, { maxUsd: cap(usd, NANO), maxSteps: cap(steps), maxTasks: cap(tasks) }]];
    }
    case "model.responded":
    case "model.failed":
      return [["settle", entry.task, toNano(entry.usd), entry.type === "model.responded"]];
    case "turn.stopped":
      return [["hold", entry.task, 0, 0]];
    default:
      return [];
  }
}

/** For a run that is restored: also what `reserve` and `admit` had booked. */
export function replayedPostingsOf(entry: LogEntry): Posting[] {
  if (entry.type === "model.requested") {
    return [["hold", entry.task, toNano(entry.reservedUsd), entry.purpose === "step" ? 1 : 0]];
  }
  if (entry.type === "subagent.started" && !entry.planned) return [["admit", entry.task, entry.child]];
  return postingsOf(entry);
}

export const askArguments = (ask: ReservationRequest): Argument[] => [
  coolDownKey(ask.account),
  Date.now(),
  toNano(ask.inputUsd),
  amount(Number((ask.usdPerOutputToken * NANO).toPrecision(12))),
  amount(Math.min(ask.minTokens, ask.maxTokens)),
  amount(ask.maxTokens),
  ask.step ? 1 : 0,
];

export function reservationOf(reply: ReserveReply): Reservation {
  switch (reply[0]) {
    case "granted": {
      const [kind, maxTokens, usd, usdLeft, stepsLeft] = reply;
      const left = { ...(usdLeft >= 0 && { usdLeft: toUsd(usdLeft) }), ...(stepsLeft >= 0 && { stepsLeft }) };
      return { kind, maxTokens, usd: toUsd(usd), ...left };
    }
    case "spent": {
      const [kind, of, task, limit] = reply;
      return { kind, of, task, limit: of === "usd" ? toUsd(limit) : limit };
    }
    case "crowded":
      return { kind: "crowded" };
    case "cooling":
      return { kind: "cooling", until: Number(reply[1]) };
  }
}

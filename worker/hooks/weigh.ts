// From the answers of an event's listeners to one decision, and to what the journal keeps of them.
import type { HookEvent } from "../../core/protocol/config.js";
import type { Fact } from "../../core/protocol/events.js";
import type { Ending } from "../../core/protocol/report.js";
import { clipMiddle, oneLine, plain } from "../../core/util/text.js";
import { note, type Task } from "../task/task.js";
import type { Heard, Word } from "./fire.js";
import type { Occasion } from "./payload.js";
import type { Verdict } from "./verdict.js";

/** The most characters that one hook can say. */
const MOST_SAID = 10_000;
const MOST_LOGGED = 2000;
/** Of one listener's messages to the user, in one task. */
const MOST_MESSAGES = 5;

/** Events that no hook can refuse. What it objects goes to the user. */
const UNSTOPPABLE: HookEvent[] = ["SessionStart", "SessionEnd", "SubagentStart", "PostCompact"];

export interface Answer {
  kind: "hook" | "extension";
  from: string;
  name: string;
  /** Its failure blocks. */
  guards: boolean;
  ms: number;
  verdict?: Verdict;
  /** What went wrong. It completes "The hook …". */
  failure?: string;
  /** The task reached a limit while it ran. */
  ending?: Ending;
}

export const refuses = ({ verdict, failure, guards }: Answer): boolean =>
  failure ? guards : verdict?.block !== undefined;

/** A halt outranks a block, a block an ask, and an ask an allow. Of several replacements, the last counts. */
export function weigh(occasion: Occasion, answers: Answer[]): Heard {
  const { task, event } = occasion;
  const said = answers.map((answer) => ({ answer, by: titleOf(event, answer), ...verdictOf(task, answer) }));
  const word = (kind: "block" | "ask" | "allow" | "halt"): Word | undefined => {
    const speakers = said.filter((one) => one[kind] !== undefined);
    const reason = speakers.flatMap((one) => one[kind] || []).join("\n") || "It gave no reason.";
    return speakers[0] && { by: speakers[0].by, reason };
  };
  const last = <Key extends keyof Verdict>(key: Key) => said.findLast((one) => one[key] !== undefined)?.[key];
  const halt = word("halt");
  const halted = halt && {
    status: "blocked" as const,
    reason: `The ${halt.by} stopped it: ${oneLine(halt.reason, 500)}`,
  };

  for (const { answer, by, message, block } of said) {
    if (answer.failure) warn(task, `The ${by} `, answer.failure, 1);
    const shown = message || (UNSTOPPABLE.includes(event) && !answer.failure && block);
    if (shown) warn(task, `The ${by} says: `, shown, MOST_MESSAGES);
  }
  return {
    facts: said.flatMap(({ answer, ...verdict }) => factsOf(occasion, answer, verdict)),
    block: UNSTOPPABLE.includes(event) ? undefined : word("block"),
    ask: word("ask"),
    allow: word("allow"),
    ending: answers.find(({ ending }) => ending)?.ending ?? halted,
    input: last("input"),
    output: last("output"),
    prompt: last("prompt"),
    summary: last("summary"),
  };
}

const titleOf = (event: HookEvent, { kind, name, from }: Answer): string =>
  kind === "hook" ? `${event} hook \`${name}\` (${from})` : `extension ${from} (${name})`;

/** Masked and bounded. */
function verdictOf(task: Task, { kind, verdict = {}, failure, guards }: Answer): Verdict {
  const given = failure && guards ? { block: `This ${kind} must pass, and it ${failure}` } : verdict;
  const masked: Verdict = JSON.parse(JSON.stringify(given), (_key, value) =>
    typeof value === "string" ? task.mask(value) : value,
  );
  for (const key of ["block", "ask", "allow", "halt", "context", "message", "log"] as const) {
    // Taking escapes out can join the halves of a secret.
    masked[key] &&= clipMiddle(task.mask(plain(masked[key])).trim(), MOST_SAID);
  }
  return masked;
}

function factsOf({ task, event, about }: Occasion, answer: Answer, verdict: Verdict): Fact[] {
  const { kind, from, name: handler, ms, failure } = answer;
  const { block, halt, ask, message, log, context, prelude } = verdict;
  const output = failure ? task.mask(failure) : halt || ask || message || log;
  const completed: Fact = {
    type: "hook.completed",
    event,
    from,
    handler,
    ms,
    prelude,
    outcome: failure ? "failed" : (block ?? halt) === undefined ? "ok" : "blocked",
    receipt: about?.receipt,
    refusal: block,
    output: output ? clipMiddle(output, MOST_LOGGED) : undefined,
  };
  const origin = `${kind === "hook" ? `a ${event} hook` : "an extension"}${about ? `, on ${about.receipt}` : ""}`;
  return context ? [completed, note(kind, `From ${origin}:\n${context}`)] : [completed];
}

/** A hook runs for every call, and would bury the report's other warnings. */
function warn(task: Task, opening: string, text: string, most: number): void {
  const given = [...task.state.warnings].filter(
    (warning) => warning.startsWith(opening) && !warning.startsWith("says: ", opening.length),
  );
  if (given.length < most) task.warn(opening + oneLine(task.mask(text), 600));
}

// Combines the responses to one event into a decision, and into the events that the journal keeps of them.

import type { HookEvent } from "../../core/protocol/config.js";
import type { Fact } from "../../core/protocol/events.js";
import type { Ending } from "../../core/protocol/report.js";
import { mapStrings } from "../../core/util/json.js";
import { clipMiddle, oneLine, plain } from "../../core/util/text.js";
import { note } from "../runtime/messages.js";
import type { Task } from "../runtime/task.js";
import type { HookOutput, HookTrigger } from "./protocol.js";

/** In characters, for one hook. */
const MOST_TEXT = 10_000;
const MOST_LOGGED = 2000;
/** Of one hook's messages to the user, in one task. */
const MOST_MESSAGES = 5;

const NO_REASON = "It gave no reason.";

/** Events that no hook can block. A hook's objection to one goes to the user. */
const UNSTOPPABLE: HookEvent[] = ["SessionStart", "SessionEnd", "SubagentStart", "PostCompact"];

/** How one run of a hook or of an extension's handler went. */
export interface HookResponse {
  kind: "hook" | "extension";
  from: string;
  name: string;
  failureBlocks: boolean;
  ms: number;
  output?: HookOutput;
  /** What went wrong. It completes "The hook …". */
  failure?: string;
  /** The task reached a limit while it ran. */
  ending?: Ending;
}

/** A decision, and the hook that made it. */
export interface HookDecision {
  by: string;
  reason: string;
}

/** The combined result of all the hooks and extensions that ran for an event. */
export interface HookResult {
  /** Their `hook.completed` events, and the context that they add. */
  events: Fact[];
  block?: HookDecision;
  /** One for each hook that wants a person asked. */
  asks?: HookDecision[];
  allow?: HookDecision;
  /** The turn must end. */
  ending?: Ending;
  /** Replacements, each for the event that has one. */
  input?: Record<string, unknown>;
  output?: string;
  prompt?: string;
  summary?: string;
}

export const blocks = ({ output, failure, failureBlocks }: HookResponse): boolean =>
  failure ? failureBlocks : output?.block !== undefined;

/** The events of a result, and the end of the turn if a hook asks for that. */
export const hookEvents = ({ events, ending }: HookResult): Fact[] =>
  ending ? [...events, { type: "turn.stopping", ...ending }] : events;

/** A halt outranks a block, a block an ask, and an ask an allow. Of several replacements, the last counts. */
export function combineResponses(trigger: HookTrigger, responses: HookResponse[]): HookResult {
  const { task, event } = trigger;
  const outputs = responses.map((response) => ({ response, by: titleOf(event, response), ...masked(task, response) }));
  const decision = (kind: "block" | "allow" | "halt"): HookDecision | undefined => {
    const deciders = outputs.filter((one) => one[kind] !== undefined);
    const reason = deciders.flatMap((one) => one[kind] || []).join("\n") || NO_REASON;
    return deciders[0] && { by: deciders[0].by, reason };
  };
  const last = <Key extends keyof HookOutput>(key: Key) => outputs.findLast((one) => one[key] !== undefined)?.[key];
  const halt = decision("halt");
  const halted = halt && {
    status: "blocked" as const,
    reason: `The ${halt.by} stopped it: ${oneLine(halt.reason, 500)}`,
  };

  for (const { response, by, message, block } of outputs) {
    if (response.failure) warn(task, `The ${by} `, response.failure, 1);
    const shown = message || (UNSTOPPABLE.includes(event) && !response.failure && block);
    if (shown) warn(task, `The ${by} says: `, shown, MOST_MESSAGES);
  }
  return {
    events: outputs.flatMap(({ response, ...output }) => eventsOf(trigger, response, output)),
    block: UNSTOPPABLE.includes(event) ? undefined : decision("block"),
    asks: outputs.flatMap(({ by, ask }) => (ask === undefined ? [] : { by, reason: ask || NO_REASON })),
    allow: decision("allow"),
    ending: responses.find(({ ending }) => ending)?.ending ?? halted,
    input: last("input"),
    output: last("output"),
    prompt: last("prompt"),
    summary: last("summary"),
  };
}

const titleOf = (event: HookEvent, { kind, name, from }: HookResponse): string =>
  kind === "hook" ? `${event} hook \`${name}\` (${from})` : `extension ${from} (${name})`;

/** A response's output, masked and bounded. */
function masked(task: Task, { kind, output = {}, failure, failureBlocks }: HookResponse): HookOutput {
  const given = failure && failureBlocks ? { block: `This ${kind} must pass, and it ${failure}` } : output;
  const safe: HookOutput = mapStrings(given, task.mask);
  for (const key of ["block", "ask", "allow", "halt", "context", "message", "log"] as const) {
    // Taking escapes out can join the halves of a secret.
    safe[key] &&= clipMiddle(task.mask(plain(safe[key])).trim(), MOST_TEXT);
  }
  return safe;
}

function eventsOf({ task, event, call }: HookTrigger, response: HookResponse, output: HookOutput): Fact[] {
  const { kind, from, name: handler, ms, failure } = response;
  const { block, halt, ask, message, log, context, prelude } = output;
  const logged = failure ? task.mask(failure) : halt || ask || message || log;
  const completed: Fact = {
    type: "hook.completed",
    event,
    from,
    handler,
    ms,
    prelude,
    outcome: failure ? "failed" : (block ?? halt) === undefined ? "ok" : "blocked",
    receipt: call?.receipt,
    refusal: block,
    output: logged ? clipMiddle(logged, MOST_LOGGED) : undefined,
  };
  const origin = `${kind === "hook" ? `a ${event} hook` : "an extension"}${call ? `, on ${call.receipt}` : ""}`;
  return context ? [completed, note(kind, `From ${origin}:\n${context}`)] : [completed];
}

/** A hook runs for every call, and would bury the report's other warnings. */
function warn(task: Task, opening: string, text: string, most: number): void {
  const given = [...task.state.warnings].filter(
    (warning) => warning.startsWith(opening) && !warning.startsWith("says: ", opening.length),
  );
  if (given.length < most) task.warn(opening + oneLine(task.mask(text), 600));
}

// One task's journal, folded into what its page shows.
import type { Event } from "../../core/protocol/events.js";
import { textOf } from "../../core/protocol/messages.js";
import type { Claim } from "../../core/protocol/report.js";
import { clipMiddle, plain } from "../../core/util/text.js";
import { ContextHistory, sourceName } from "./context.js";
import type { Call, KeyedClaim, Step } from "./data.js";
import { Spans } from "./spans.js";

/** The terminal's words for things, so that the page and the trace agree. */
export interface Words {
  tellingOf(event: Event): { kind: string; text: string; state?: string } | undefined;
  callInBrief(tool: string, input: unknown): string;
}

const LIMITS = { message: 20_000, input: 4000, output: 3000 };

/** These have a view of their own, or are part of a call's step. */
const UNTOLD: Event["type"][] = [
  "task.created",
  "context.built",
  "model.requested",
  "model.responded",
  "permission.decided",
  "subagent.returned",
];

export class Story {
  readonly steps: Step[] = [];
  readonly spans: Spans;
  readonly history = new ContextHistory();
  /** Those of every report that was checked, by key. */
  readonly claims = new Map<string, KeyedClaim>();
  /** Each call's whole output, or the blob that holds it. */
  readonly outputs = new Map<string, { text: string; blob?: string; ms: number }>();
  /** The claims that its last turn ended with. */
  reported: KeyedClaim[] = [];
  /** When its report or, in a batch, its change went back to it. */
  readonly sentBack: number[] = [];
  events = 0;
  readonly #open = new Map<string, Call>();

  constructor(
    private readonly words: Words,
    workers: string[],
    createdAt: number,
  ) {
    this.spans = new Spans(workers, createdAt);
  }

  add(event: Event, time: number): void {
    this.events++;
    this.spans.add(event, time);
    this.history.add(event, time);
    if (event.type === "turn.started") this.reported = [];
    if (event.type === "turn.stopped") this.reported = this.#keep(event);

    if (event.type === "message.appended") this.#message(event, time);
    else if (event.type === "model.tool_requested") this.#call(event, time);
    else if (event.type === "tool.completed") this.#result(event);
    else if (event.type === "verification.completed" && !event.final) {
      this.sentBack.push(time);
      this.steps.push({ kind: "sent back", time, claims: this.#keep(event), problems: event.problems });
    } else if (isTold(event)) {
      const told = this.words.tellingOf(event);
      if (told) this.steps.push({ kind: "note", time, label: told.kind, text: told.text, state: told.state });
    }
  }

  #message({ message, source }: Event<"message.appended">, time: number): void {
    const text = clipMiddle(plain(textOf(message.content.filter(({ type }) => type === "text"))), LIMITS.message);
    if (text.trim()) this.steps.push({ kind: "message", time, from: sourceName(source), text: text.trim() });
  }

  #call({ receipt, tool, input }: Event<"model.tool_requested">, time: number): void {
    const script = tool === "Bash" && input instanceof Object && "command" in input && input.command;
    const command =
      typeof script === "string"
        ? clipMiddle(script, LIMITS.input)
        : this.words.callInBrief(tool, input).slice(tool.length + 1);
    const json = clipMiddle(JSON.stringify(input ?? null, null, 2), LIMITS.input);
    const step = { kind: "call" as const, time, receipt, tool, command, input: json };
    this.steps.push(step);
    this.#open.set(receipt, step);
  }

  #result({ receipt, tool, command, outcome, exit, timedOut, undone, ms, ...rest }: Event<"tool.completed">): void {
    // Later blocks are the runtime's remarks to the model, which evidence is not judged by.
    const text = textOf(rest.result.content.slice(0, 1));
    this.outputs.set(receipt, { text, blob: rest.output, ms });
    const call = this.#open.get(receipt);
    this.#open.delete(receipt);
    if (!call) return;
    const cut = rest.output !== undefined || text.length > LIMITS.output;
    call.result = { outcome, exit, timedOut, undone, ms, output: clipMiddle(plain(text), LIMITS.output), cut };
    // A hook may have rewritten it.
    if (tool === "Bash" && exit !== undefined) call.command = clipMiddle(command, LIMITS.input);
  }

  #keep({ seq, claims }: { seq: number; claims: Claim[] }): KeyedClaim[] {
    const keyed = claims.map((claim, index) => ({ ...claim, key: `${seq}-${index}` }));
    for (const claim of keyed) this.claims.set(claim.key, claim);
    return keyed;
  }
}

function isTold(event: Event): boolean {
  if (event.type === "permission.decided") return event.effect === "deny";
  if (event.type === "task.activated") return event.crashes > 0;
  if (event.type === "turn.started") return event.cause !== "prompt";
  return !UNTOLD.includes(event.type);
}

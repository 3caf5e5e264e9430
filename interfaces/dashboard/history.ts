// One task's journal, folded into what its page shows.

import type { Event, Input } from "../../core/protocol/events.js";
import type { Letter } from "../../core/protocol/mail.js";
import { type ImageBlock, textOf } from "../../core/protocol/messages.js";
import { type Claim, citedChild } from "../../core/protocol/report.js";
import { clipMiddle, plain } from "../../core/util/text.js";
import type { Drop } from "../../orchestrator/run/view/queue.js";
import { summarizeCall, summarizeEvent } from "../../orchestrator/run/view/summary.js";
import { ContextHistory, sourceName } from "./context-history.js";
import type { CallDetail, KeyedClaim, Step } from "./data.js";
import { Spans } from "./spans.js";

const LIMITS = { message: 20_000, input: 4000, output: 3000 };

/** These have a view of their own, or are part of a call's step. */
const SHOWN_ELSEWHERE: Event["type"][] = [
  "task.created",
  "context.built",
  "model.requested",
  "model.responded",
  "permission.decided",
  "subagent.returned",
];

export class TaskHistory {
  readonly steps: Step[] = [];
  readonly spans: Spans;
  readonly contextHistory = new ContextHistory();
  /** Those of every report that was checked, by key. */
  readonly claims = new Map<string, KeyedClaim>();
  /** Each call's whole output, or the blob that holds it. */
  readonly outputs = new Map<string, { text: string; blob?: string; ms: number; images: ImageBlock[] }>();
  /** The claims that its last turn ended with. */
  reported: KeyedClaim[] = [];
  /** When its report or, in a batch, its change went back to it. */
  readonly sentBack: number[] = [];
  readonly inbox = new Inbox();
  events = 0;
  letters = 0;
  readonly #open = new Map<string, CallDetail>();

  constructor(workers: string[], createdAt: number) {
    this.spans = new Spans(workers, createdAt);
  }

  add(event: Event, time: number): void {
    this.events++;
    this.spans.add(event, time);
    this.contextHistory.add(event, time);
    this.inbox.add(event);
    this.#advanceCall(event);
    if (event.type === "turn.started") this.reported = [];
    if (event.type === "turn.stopped") this.reported = this.#keep(event);

    if (event.type === "message.appended") this.#message(event, time);
    else if (event.type === "model.tool_requested") this.#call(event, time);
    else if (event.type === "tool.completed") this.#result(event, time);
    else if (event.type === "verification.completed" && !event.final) {
      this.#sendBack(time, event.problems, this.#keep(event));
    } else if (isNote(event)) {
      const summary = summarizeEvent(event);
      if (summary)
        this.steps.push({ kind: "note", time, label: summary.kind, text: summary.text, state: summary.state });
    }
  }

  deliver(letter: Letter, time: number): void {
    this.letters++;
    this.inbox.deliver(letter);
    if (letter.mail.kind !== "rework") return;
    this.#withdrawCompletion();
    this.#sendBack(time, [clipMiddle(plain(letter.mail.problem), LIMITS.output)]);
  }

  /** Its change will not land, however its own turn ended. */
  drop({ status, reason }: Drop, time: number): void {
    this.#withdrawCompletion();
    this.steps.push({
      kind: "note",
      time,
      label: this.events > 0 ? "dropped" : "skipped",
      text: reason,
      state: status,
    });
  }

  #withdrawCompletion(): void {
    const ending = this.steps.findLast((step) => step.kind === "note" && step.label === "completed");
    if (ending) Object.assign(ending, { label: "reported", state: undefined });
  }

  #sendBack(time: number, problems: string[], claims: KeyedClaim[] = []): void {
    this.sentBack.push(time);
    this.steps.push({ kind: "sent back", time, claims, problems });
  }

  #advanceCall(event: Event): void {
    if (event.type !== "approval.requested" && event.type !== "tool.started") return;
    const call = this.#open.get(event.receipt ?? "");
    if (call) call.stage = event.type === "tool.started" ? "started" : "asked";
  }

  #message({ message, source }: Event<"message.appended">, time: number): void {
    const texts = message.content.flatMap((block) => (block.type === "text" ? block.text : []));
    const add = (from: string, parts: string[]) => {
      const text = clipMiddle(plain(parts.join("\n")), LIMITS.message).trim();
      if (text) this.steps.push({ kind: "message", time, from, text });
    };
    if (source === "prompt") {
      // A saved page may be published, so it names no folder of this machine.
      const [prompt = "", ...terms] = texts.map((text) => text.replace(/^Folder: ".*"\. (?=Platform: )/m, ""));
      add(source, [prompt]);
      add("terms", terms);
    } else add(sourceName(source), texts);
  }

  #call({ receipt, tool, input }: Event<"model.tool_requested">, time: number): void {
    const script = tool === "Bash" && input instanceof Object && "command" in input && input.command;
    const command =
      typeof script === "string" ? clipMiddle(script, LIMITS.input) : summarizeCall(tool, input).slice(tool.length + 1);
    const json = clipMiddle(JSON.stringify(input ?? null, null, 2), LIMITS.input);
    const step = { kind: "call" as const, time, receipt, tool, command, input: json };
    this.steps.push(step);
    this.#open.set(receipt, step);
  }

  #result(event: Event<"tool.completed">, time: number): void {
    const { receipt, tool, command, outcome, exit, timedOut, undone, ms, ...rest } = event;
    // Later blocks are the runtime's notes to the model, and do not count as evidence.
    const text = textOf(rest.result.content.slice(0, 1));
    const images = rest.result.content.filter((block) => block.type === "image");
    this.outputs.set(receipt, { text, blob: rest.output, ms, images });
    const call = this.#open.get(receipt);
    this.#open.delete(receipt);
    if (!call) return;
    const cut = rest.output !== undefined || text.length > LIMITS.output;
    const output = clipMiddle(plain(text), LIMITS.output);
    call.result = { outcome, exit, timedOut, undone, ms, output, cut, images: images.length };
    // A report that a hook or its schema refused was never checked, so only its result says why.
    if (tool === "Report" && outcome !== "ok" && this.steps.at(-1)?.kind !== "sent back")
      this.#sendBack(time, [output]);
    // A hook may have rewritten it.
    if (tool === "Bash" && exit !== undefined) call.command = clipMiddle(command, LIMITS.input);
  }

  #keep({ task, seq, claims }: { task: string; seq: number; claims: Claim[] }): KeyedClaim[] {
    const keyed = claims.map((claim, index) => ({
      ...claim,
      evidence: claim.evidence.map((one) => ({ ...one, task: citedChild(task, one) })),
      key: `${seq}-${index}`,
    }));
    for (const claim of keyed) this.claims.set(claim.key, claim);
    return keyed;
  }
}

/** The messages that were sent to a task, until they enter its context. */
class Inbox {
  #letters: (Input & { seq: number })[] = [];
  readonly #received: Input[] = [];

  get fromUser(): string[] {
    const unread = [...this.#received, ...this.#letters].filter(({ from }) => from === "user");
    return unread.map(({ text }) => clipMiddle(plain(text), LIMITS.message));
  }

  deliver({ task, seq, mail }: Letter): void {
    if (mail.kind === "message" && (mail.for ?? task) === task) this.#letters.push({ ...mail, seq });
  }

  add(event: Event): void {
    if (event.type === "mail.read") this.#letters = this.#letters.filter(({ seq }) => seq >= event.count);
    if (event.type === "input.received") this.#received.push(event);
    if (event.type === "input.handled") this.#received.shift();
  }
}

function isNote(event: Event): boolean {
  if (event.type === "permission.decided") return event.effect === "deny";
  if (event.type === "task.activated") return event.crashes > 0;
  if (event.type === "turn.started") return event.cause !== "prompt";
  return !SHOWN_ELSEWHERE.includes(event.type);
}

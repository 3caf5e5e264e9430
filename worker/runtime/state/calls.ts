// A task's tool calls and their receipts, as a fold over the journal.
import type { Event, Fact, Receipt } from "../../../core/protocol/events.js";
import type { Answer } from "../../../core/protocol/mail.js";
import type { TextBlock } from "../../../core/protocol/messages.js";
import { textBlock } from "../../../core/protocol/messages.js";
import { oneLine } from "../../../core/util/text.js";

/** A call that has no result yet. */
export interface OpenCall {
  receipt: string;
  callId: string;
  tool: string;
  input: unknown;
  /** It has passed its hooks and rules, and has begun. */
  started?: boolean;
  /** It has passed its hooks, and a person was asked. */
  question?: string;
}

export type CompletedCall = Event<"tool.completed"> & Partial<Pick<Fact<"command.ended">, "changedMeanwhile">>;

/** What the tool gave, without the runtime's notes, which are the result's later blocks. */
export const outputOf = ({ result }: CompletedCall): string => (result.content[0] as TextBlock | undefined)?.text ?? "";

/** A result ends with `[r7]`, and agents often copy the brackets too. */
export const bareReceipt = (written: string): string => written.trim().replace(/^\[|\]$/g, "");

/** The receipt of a call that was answered without running. */
export const callNotRun = (
  { receipt, callId, tool, input }: OpenCall,
  checkpoint: string,
  { text, outcome }: { text: string; outcome: Receipt["outcome"] },
): Fact<"tool.completed"> => ({
  type: "tool.completed",
  receipt,
  tool,
  outcome,
  command: oneLine(`${tool} ${JSON.stringify(input)}`),
  before: checkpoint,
  after: checkpoint,
  ms: 0,
  result: { type: "tool_result", callId, content: [textBlock(text), textBlock(`[${receipt}]`)], isError: true },
});

const keyOf = ({ tool, input }: OpenCall): string => JSON.stringify([tool, input]);

export class Calls {
  readonly open = new Map<string, OpenCall>();
  readonly receipts = new Map<string, CompletedCall>();
  readonly answers = new Map<string, Answer>();
  /** What the user said with an answer. */
  readonly #reasons = new Map<string, string>();
  /** The blob id by which the agent knows each file that it read or wrote. */
  readonly seen = new Map<string, string>();
  /** The question that was asked about each host. */
  readonly hostQuestions = new Map<string, string>();
  questions = 0;
  cwd?: string;
  lastOutcome?: Receipt["outcome"];
  #streak = { key: "", output: "", length: 0 };

  /** How many calls have been requested. Receipts are numbered on from here. */
  get count(): number {
    return this.open.size + this.receipts.size;
  }

  /** The call that a receipt stands for as evidence. That of a wait stands for the command that it waited for. */
  cited(written: string): CompletedCall | undefined {
    const call = this.receipts.get(bareReceipt(written));
    return call?.awaited ? this.receipts.get(call.awaited) : call;
  }

  /** How many times in a row this very call has just changed nothing and given one result. */
  repeats(call: OpenCall): number {
    return this.#streak.key === keyOf(call) ? this.#streak.length : 0;
  }

  /** Tells the agent of an answer of "no". */
  refusalOf(question: string): string {
    const reason = this.#reasons.get(question);
    return reason ? `The user said no: ${reason}` : "The user said no.";
  }

  apply(event: Event): void {
    switch (event.type) {
      case "model.tool_requested": {
        const { receipt, callId, tool, input } = event;
        this.open.set(receipt, { receipt, callId, tool, input });
        break;
      }
      case "approval.requested":
        this.questions++;
        if (event.receipt) this.#update(event.receipt, { input: event.input, question: event.id });
        else this.hostQuestions.set(String(event.input), event.id);
        break;
      case "approval.answered":
        this.answers.set(event.id, event.answer);
        if (event.reason) this.#reasons.set(event.id, event.reason);
        break;
      case "tool.started":
        this.#update(event.receipt, { started: true, ...(event.input !== undefined && { input: event.input }) });
        break;
      case "tool.completed":
        this.#complete(event);
        break;
      case "turn.stopped":
        this.#withdrawQuestions();
        break;
      case "command.ended": {
        const call = this.receipts.get(event.receipt);
        const outcome = event.exit === 0 ? "ok" : "error";
        if (call) this.receipts.set(event.receipt, { ...call, ...event, type: call.type, outcome });
        this.#streak.length = 0;
        break;
      }
      case "turn.started":
        this.#streak.length = 0;
        break;
    }
  }

  /** Nobody can answer the questions of a turn that has stopped, so a later turn asks them anew. */
  #withdrawQuestions(): void {
    for (const call of this.open.values()) if (!this.answers.has(call.question ?? "")) call.question = undefined;
    for (const [host, id] of this.hostQuestions) if (!this.answers.has(id)) this.hostQuestions.delete(host);
  }

  #update(receipt: string, fields: Partial<OpenCall>): void {
    Object.assign(this.open.get(receipt) ?? {}, fields);
  }

  #complete(event: CompletedCall): void {
    const call = this.open.get(event.receipt);
    this.open.delete(event.receipt);
    this.receipts.set(event.receipt, event);
    this.cwd = event.cwd ?? this.cwd;
    this.lastOutcome = event.outcome;
    for (const [path, id] of Object.entries(event.seen ?? {})) this.seen.set(path, id);

    const [key, output] = [call ? keyOf(call) : "", outputOf(event)];
    const same = key === this.#streak.key;
    if (same && event.outcome === "denied") return;
    const length = same && output === this.#streak.output ? this.#streak.length + 1 : 1;
    this.#streak = { key, output, length: event.before === event.after && event.outcome !== "denied" ? length : 0 };
  }
}

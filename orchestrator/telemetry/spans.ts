// A run's trace as a fold over its log: a span for each turn, model call and tool call, in the GenAI conventions.
import type { Attributes } from "@opentelemetry/api";
import type { Event, LogEntry } from "../../core/protocol/events.js";
import { parentOf } from "../../core/protocol/ids.js";
import type { Brief, Run } from "../../core/protocol/run.js";
import { attributesOf, contentOf, spanEventOf } from "./attributes.js";

export interface Span {
  /** The task and `seq` of the event that opened it, so that every fold of a log names it alike. */
  key: string;
  parent?: string;
  name: string;
  start: number;
  end?: number;
  attributes: Attributes;
  events: { name: string; at: number; attributes: Attributes }[];
}

interface Traced {
  brief?: Brief;
  worker?: string;
  /** The span that its next turn goes under. */
  cause?: string;
  turn?: Span;
  chat?: Span;
  tools: Map<string, Span>;
  /** The calls that have no result yet. A resumed turn runs them again. */
  calls: Map<string, Event>;
}

/** What a span is named after: the first of these that it has. */
const SUBJECTS = ["gen_ai.tool.name", "gen_ai.workflow.name", "gen_ai.agent.name", "gen_ai.request.model"];
const PARENTS = new Set(["Agent", "SendMessage"]);

export class Spans {
  readonly #tasks = new Map<string, Traced>();

  constructor(
    private readonly run: Run,
    private readonly withContent: boolean,
  ) {
    this.#task(run.id).brief = run.root;
  }

  /** The spans that this entry ends. */
  add(entry: LogEntry): Span[] {
    const task = this.#task(entry.task);
    if (entry.type === "letter") {
      if (entry.mail.kind === "start") task.brief = entry.mail.brief;
      return [];
    }
    const attributes = spanEventOf(entry);
    if (attributes) task.turn?.events.push({ name: `cordon.${entry.type}`, at: entry.at, attributes });
    return this.#apply(task, entry) ?? [];
  }

  #apply(task: Traced, event: Event): Span[] | undefined {
    switch (event.type) {
      case "task.created":
        task.brief = event.brief;
        break;
      case "task.activated":
        task.worker = event.worker;
        break;
      case "subagent.started":
      case "subagent.continued":
        this.#task(event.child).cause = (task.tools.get(event.receipt ?? "") ?? task.turn)?.key;
        break;
      case "turn.started": {
        // A turn whose host died is resumed without having stopped.
        const lost = this.#endTurn(task, event);
        const above = parentOf(event.task);
        task.turn = this.#open(task, event, task.cause ?? (above ? this.#task(above).turn?.key : undefined));
        // A root's later turns go under its first, so that the trace has one root.
        task.cause ??= task.turn.key;
        if (event.cause !== "resume") task.calls.clear();
        for (const [receipt, call] of task.calls) {
          const { key } = task.turn;
          task.tools.set(receipt, { ...this.#open(task, call, key), key: `${key}/${receipt}`, start: event.at });
        }
        return lost;
      }
      case "model.requested": {
        const lost = this.#end(task, task.chat, event, "interrupted");
        task.chat = this.#open(task, event, task.turn?.key);
        return lost;
      }
      case "model.responded":
      case "model.failed": {
        const { chat } = task;
        task.chat = undefined;
        return this.#end(task, chat, event);
      }
      case "model.tool_requested":
        task.calls.set(event.receipt, event);
        task.tools.set(event.receipt, this.#open(task, event, task.turn?.key));
        break;
      case "tool.completed": {
        const span = task.tools.get(event.receipt);
        task.tools.delete(event.receipt);
        task.calls.delete(event.receipt);
        // A reply's calls are requested together and run in turn. One with children spans them all.
        if (span && !PARENTS.has(event.tool)) span.start = Math.max(span.start, event.at - event.ms);
        return this.#end(task, span, event);
      }
      case "turn.stopped":
        return this.#endTurn(task, event);
    }
    return undefined;
  }

  #endTurn(task: Traced, event: Event): Span[] {
    const { turn, chat, tools } = task;
    Object.assign(task, { turn: undefined, chat: undefined, tools: new Map() });
    const lost = [chat, ...tools.values()].flatMap((span) => this.#end(task, span, event, "interrupted"));
    return [...lost, ...this.#end(task, turn, event, event.type === "turn.stopped" ? undefined : "interrupted")];
  }

  #open(task: Traced, event: Event, parent: string | undefined): Span {
    const attributes = this.#attributes(task, event);
    const subject = SUBJECTS.map((name) => attributes[name]).find(Boolean);
    const name = `${attributes["gen_ai.operation.name"]} ${subject ?? ""}`.trim();
    return { key: `${event.task}/${event.seq}`, parent, name, start: event.at, attributes, events: [] };
  }

  #end(task: Traced, span: Span | undefined, event: Event, error?: "interrupted"): Span[] {
    if (!span) return [];
    Object.assign(span.attributes, error ? { "error.type": error } : this.#attributes(task, event));
    // Two workers' clocks may differ.
    span.end = Math.max(span.start, event.at);
    return [span];
  }

  #attributes({ brief, worker }: Traced, event: Event): Attributes {
    return {
      "cordon.run": this.run.id,
      "gen_ai.conversation.id": event.task,
      "cordon.worker": worker,
      ...attributesOf(event, brief, this.run),
      ...(this.withContent && contentOf(event, brief)),
    };
  }

  #task(id: string): Traced {
    const task = this.#tasks.get(id) ?? { tools: new Map(), calls: new Map() };
    this.#tasks.set(id, task);
    return task;
  }
}

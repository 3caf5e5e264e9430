// What a task has lately said and done, for the live view.

import type { Event } from "../../../core/protocol/events.js";
import { textOf } from "../../../core/protocol/messages.js";
import { clip } from "../../../core/util/text.js";
import { summarizeCall, summarizeEngineCall } from "../../../orchestrator/run/view/summary.js";
import type { TaskView } from "../../api/index.js";
import { cut, hangingIndent, printable } from "./layout.js";
import { mark, type State, type Style } from "./style.js";

interface Step {
  kind: "said" | "told" | "call";
  text: string;
  receipt?: string;
  /** Of a call. */
  state?: State;
  /** How a call went wrong. */
  fault?: string;
  /** Wrapping is too slow to repeat for each frame. */
  wrapped?: { width: number; lines: string[] };
}

const KEPT = 12;
const MAX_CHARACTERS = 1000;

export class LastSteps {
  readonly #byTask = new Map<string, Step[]>();

  add(event: Event): void {
    const steps = this.#byTask.get(event.task) ?? [];
    const added = stepsOf(event).filter(({ text }) => text);
    if (added.length > 0) this.#byTask.set(event.task, [...steps, ...added].slice(-KEPT));
    if (event.type !== "tool.completed") return;
    const call = steps.find(({ receipt }) => receipt === event.receipt);
    if (!call) return;
    call.state = event.outcome === "ok" ? "completed" : "failed";
    if (call.state === "failed")
      call.fault = event.tool === "Bash" && event.exit ? `exit ${event.exit}` : event.outcome;
  }

  /** At most `rows` lines, none as wide as the terminal. The latest step comes last. */
  view(style: Style, task: TaskView, rows: number): string[] {
    if (rows <= 0) return [];
    const width = style.width - 1;
    const linesOf = (step: Step): string[] => {
      if (step.kind === "call") {
        const state = step.state ?? (task.outcome ? "cancelled" : "running");
        const fault = step.fault ? ` · ${step.fault}` : "";
        return [cut(`  ${mark(style, state)} ${step.text}`, width - fault.length) + style.dim(fault)];
      }
      if (step.wrapped?.width !== width) {
        // The bar keeps an agent's words from passing for a call, or for the user's.
        const lead = `  ${step.kind === "told" ? style.cyan("›") : style.dim("│")} `;
        const lines = hangingIndent({ ...style, width }, lead, step.text, step.kind === "told" ? undefined : lead);
        step.wrapped = { width, lines: lines.map((line) => cut(line, width)) };
      }
      return step.wrapped.lines;
    };
    return (this.#byTask.get(task.id) ?? []).flatMap(linesOf).slice(-rows);
  }
}

function stepsOf(event: Event): Step[] {
  const prose = (text: string) =>
    clip(printable(text), MAX_CHARACTERS)
      .trim()
      .replace(/\n\s*\n/g, "\n");
  switch (event.type) {
    case "input.received":
      return [{ kind: "told", text: prose(event.text) }];
    case "message.appended":
      return event.message.role === "assistant" ? [{ kind: "said", text: prose(textOf(event.message.content)) }] : [];
    case "model.tool_requested":
      return [{ kind: "call", text: summarizeCall(event.tool, event.input), receipt: event.receipt }];
    case "engine.replied":
      // An engine's own call has no receipt, so how it ended is unknown.
      return [
        { kind: "said", text: prose(event.text) },
        ...event.calls.map((call): Step => ({ kind: "call", text: summarizeEngineCall(call), state: "waiting" })),
      ];
    default:
      return [];
  }
}

// All that a worker knows of a task. It is only ever changed by applying the next event.

import type { Checkpoint } from "../../../core/protocol/checkpoint.js";
import type { Event, Input, Todo } from "../../../core/protocol/events.js";
import type { Budget } from "../../../core/protocol/grant.js";
import type { Deadline } from "../../../core/protocol/mail.js";
import { textOf } from "../../../core/protocol/messages.js";
import type { Ending, Outcome, ReportDraft, Status, Usage, Verify } from "../../../core/protocol/report.js";
import { addUsage } from "../../../core/protocol/report.js";
import type { Brief } from "../../../core/protocol/run.js";
import { Calls } from "./calls.js";
import { Children } from "./children.js";
import { Files } from "./files.js";
import { History } from "./history.js";
import { HookState } from "./hooks.js";

export interface Turn {
  number: number;
  startedAt: number;
  deadline?: Deadline;
  steps: number;
  /** Replies in a row that could not be used. */
  unusable: number;
  /** Failed model calls in a row, and when the next may be tried. */
  faults: number;
  retryAt?: number;
  /** The last of those faults that was to be retried. */
  fault?: string;
  /** Reports that were sent back. */
  rejections: number;
  /** Calls whose changes to files were denied or undone. */
  refusedWrites: number;
  /** The last run of `verify`, and the checkpoint that it ran on. */
  verified?: { checkpoint: string; verify: Verify };
  /** The last proof, and how many reports had been sent back by then. */
  proved?: Event<"proof.completed"> & { rejections: number };
  /** The report that was last sent back. */
  draft?: ReportDraft;
  /** A report to check once, with no model call, because the user took a change out. */
  recheck?: ReportDraft;
  /** The text of a reply with no calls, until it has been judged as a report. */
  plainEnding?: string;
  ending?: Ending;
  /** The model has said what of this turn is worth keeping. */
  remembered?: boolean;
  /** It has cancelled its children, and waits for them to stop. */
  windingDown?: boolean;
}

/** A state that is built by applying a task's events in order. */
export interface Fold {
  apply(event: Event): void;
}

export class TaskState {
  readonly history = new History();
  readonly calls = new Calls();
  readonly children: Children;
  readonly hooks = new HookState();
  readonly files: Files;
  /** How many events and letters it has read. */
  events = 0;
  letters = 0;
  /** Absent between turns. */
  turn?: Turn;
  turns = 0;
  lastStatus?: Status;
  /** What the last turn reported, until the model replies again or the files change. */
  standingReport?: Pick<Outcome, "summary" | "claims" | "risks" | "next" | "verify" | "proof" | "data">;
  readonly inputs: Input[] = [];
  budget: Budget;
  /** Of this task alone. */
  readonly usage: Usage = { inputTokens: 0, outputTokens: 0, usd: 0 };
  todos: Todo[] = [];
  /** The agent's notes, if this task has replaced them. */
  memory?: string;
  /** The blob of its MCP servers' tools. */
  mcpTools?: string;
  warnings = new Set<string>();
  /** The agent's latest text, which stands in for a summary if it makes no report. */
  lastText = "";
  /** A model call that was requested and has neither answered nor failed. */
  inFlight?: Event<"model.requested">;
  /** An activation has begun and has not ended. */
  active = false;
  /** It waits for its sandbox, and has run nothing yet. */
  opening = false;
  /** The worker of the last activation. */
  worker = "";
  /** Activations in a row that were lost without finishing anything, and those of them whose worker died. */
  crashes = 0;
  deaths = 0;
  /** The agent may rely on things in its sandbox that no checkpoint holds. */
  usedShell = false;

  constructor(
    readonly brief: Brief,
    start: Checkpoint,
    private readonly engineState?: Fold,
  ) {
    this.files = new Files(start);
    this.children = new Children(brief.id);
    this.budget = brief.budget;
  }

  /** What SessionStart hooks wrote to `CLAUDE_ENV_FILE`, here or at the top of the run, with secrets masked. */
  get prelude(): string | undefined {
    return this.brief.prelude ?? ([...this.hooks.preludes.values()].join("\n") || undefined);
  }

  /** The state that the task's engine keeps for itself. */
  own<Own extends Fold>(kind: new () => Own): Own {
    if (this.engineState instanceof kind) return this.engineState;
    throw new Error(`The engine of ${this.brief.id} keeps no ${kind.name}.`);
  }

  apply(event: Event): void {
    this.events = event.seq + 1;
    this.history.apply(event);
    this.calls.apply(event);
    this.children.apply(event);
    this.engineState?.apply(event);
    this.hooks.apply(event);
    if (this.turn) this.#applyToTurn(this.turn, event);
    switch (event.type) {
      case "task.activated":
        this.active = true;
        this.worker = event.worker;
        this.crashes = event.crashes;
        this.deaths = event.deaths ?? 0;
        this.opening = event.opening ?? false;
        break;
      case "sandbox.opened":
        this.opening = false;
        break;
      case "task.parked":
        this.active = false;
        break;
      case "mail.read":
        this.letters = event.count;
        break;
      case "input.received":
        this.inputs.push({ from: event.from, sender: event.sender, text: event.text, attached: event.attached });
        break;
      case "input.handled":
        this.inputs.shift();
        break;
      case "turn.started": {
        const { turn: number, at: startedAt, deadline } = event;
        const plainEnding = this.turn?.plainEnding;
        this.turn = {
          number,
          startedAt,
          deadline,
          steps: 0,
          unusable: 0,
          faults: 0,
          rejections: 0,
          refusedWrites: 0,
          plainEnding,
        };
        this.turns = number;
        this.budget = event.budget;
        break;
      }
      case "turn.stopping":
        if (event.status === "completed") this.files.accept();
        break;
      case "turn.stopped": {
        const { summary, claims, risks, next, verify, proof, data } = event;
        this.standingReport = { summary, claims, risks, next, verify, proof, data };
        this.turn = undefined;
        this.lastStatus = event.status;
        this.active = false;
        break;
      }
      case "model.requested":
        this.inFlight = event;
        break;
      case "model.responded":
        this.inFlight = undefined;
        addUsage(this.usage, { ...event.tokens, usd: event.usd });
        if (event.purpose === "step") this.standingReport = undefined;
        // A hook is asked again on each try of the call that kills its workers.
        if (event.purpose !== "hook") this.crashes = this.deaths = 0;
        break;
      case "model.failed":
        this.inFlight = undefined;
        this.usage.usd += event.usd;
        break;
      case "message.appended":
        if (event.message.role === "assistant") this.lastText = textOf(event.message.content) || this.lastText;
        if (event.source === "recovery") this.usedShell = false;
        break;
      case "tool.completed":
        this.crashes = this.deaths = 0;
        this.usedShell ||= event.tool === "Bash";
        break;
      case "files.changed":
        this.files.apply(event);
        this.standingReport = undefined;
        break;
      case "todo.updated":
        this.todos = event.todos;
        break;
      case "memory.written":
        this.memory = event.text;
        break;
      case "mcp.listed":
        this.mcpTools = event.tools;
        break;
      case "warning":
        this.warnings.add(event.text);
        break;
    }
  }

  #applyToTurn(turn: Turn, event: Event): void {
    switch (event.type) {
      case "model.responded":
        Object.assign(turn, { faults: 0, retryAt: undefined, fault: undefined });
        if (event.purpose === "memory") turn.remembered = true;
        if (event.purpose !== "step") break;
        turn.steps++;
        turn.recheck = undefined;
        turn.unusable = event.stop === "done" ? 0 : turn.unusable + 1;
        break;
      case "model.failed":
        Object.assign(turn, { faults: turn.faults + 1, retryAt: event.retryAt });
        if (event.retryAt) turn.fault = event.error;
        break;
      case "message.appended": {
        const { role, content } = event.message;
        if (role === "assistant" && !content.some(({ type }) => type === "tool_call"))
          turn.plainEnding = textOf(content);
        if (event.source === "retry") turn.plainEnding = undefined;
        break;
      }
      case "verification.completed":
        if (!event.final) turn.rejections++;
        turn.draft = event.draft;
        // A check whose sandbox died gave no verdict on the files.
        if (event.verify && !event.verify.died)
          turn.verified = { checkpoint: this.files.checkpoint.id, verify: event.verify };
        break;
      case "subagent.dropped":
        turn.recheck = event.draft;
        break;
      case "proof.completed":
        turn.proved = { ...event, rejections: turn.rejections };
        break;
      case "permission.decided":
        if (event.effect === "deny" && ["Write", "Edit"].includes(event.tool)) turn.refusedWrites++;
        break;
      case "tool.completed":
        if (event.undone) turn.refusedWrites++;
        break;
      case "task.parked":
        turn.windingDown = turn.ending !== undefined;
        break;
      case "turn.stopping": {
        const { type, task, seq, at, ...ending } = event;
        turn.ending = ending;
        break;
      }
    }
  }
}

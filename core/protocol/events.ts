// The journal's vocabulary. Context, status, cost and trace are all folds over these. It is a stored format: add to it, never change it.

import type { Change } from "./checkpoint.js";
import type { HookEvent } from "./config.js";
import type { Budget, Effect } from "./grant.js";
import type { Answer, Deadline, Letter } from "./mail.js";
import type { Message, Purpose, StopReason, Tokens, ToolResult } from "./messages.js";
import type { Claim, Ending, Outcome, Question, Status, Verify } from "./report.js";
import type { Brief } from "./run.js";

export type ContextLayer = "instructions" | "catalog" | "history" | "additions";

/** One thing that entered the context. `cut` is how many tokens of it were left out. */
export interface Source {
  layer: ContextLayer;
  source: string;
  tokens: number;
  cut?: number;
}

/** The runtime's record of one tool call. */
export interface Receipt {
  /** `r1`, `r2`, ... */
  receipt: string;
  tool: string;
  /** The command that ran, after any hook rewrote it. For other tools, the call in brief. */
  command: string;
  /**
   * `error`: it ran and failed. `protocol`: the call or its server's answer was malformed. `denied`: a rule, hook or
   * person refused it. `refused`: the sandbox did. `unknown`: it was interrupted and may have had effects outside.
   */
  outcome: "ok" | "error" | "protocol" | "denied" | "refused" | "unknown";
  /** The status that evidence is judged by. Absent if the call never ran to an end of its own. */
  exit?: number;
  timedOut?: true;
  /** The blob of the whole output, if the result holds only a part. */
  output?: string;
  /** Where the agent can read that whole output. */
  saved?: string;
  /** The ids of the checkpoints around it. */
  before: string;
  after: string;
  /** Paths that it changed without the right to, and that were put back. */
  undone?: string[];
  /** Files that it read or wrote, with the blob id that the agent knows each by. */
  seen?: Record<string, string>;
  /** The shell's working folder afterwards. */
  cwd?: string;
  ms: number;
}

export interface Todo {
  content: string;
  status: "pending" | "in_progress" | "completed";
}

export interface Conflict {
  path: string;
  /** What happened and, after a semicolon, what the result holds. */
  reason: string;
}

export interface Input {
  from: "user" | "parent";
  text: string;
}

export type Wait = "children" | "approval" | "rate limit" | "budget" | "worker";

interface Payloads {
  "task.created": { brief: Brief };
  /**
   * A worker took it up. `crashes` counts the activations in a row that were lost without finishing anything, and
   * `deaths` those of them whose worker did not live on. With `opening`, it first waits for `sandbox.opened`.
   */
  "task.activated": { worker: string; crashes: number; deaths?: number; opening?: true };
  "sandbox.opened": Record<never, never>;
  "task.parked": { waitsFor: Wait; until?: number };
  /** The inbox is read up to here. */
  "mail.read": { count: number };
  /** A message waits for the next step, and is then handled: it enters the context, or is a command. */
  "input.received": Input;
  "input.handled": Record<never, never>;
  /** `budget` holds the task's limits from now on. */
  "turn.started": {
    turn: number;
    cause: "prompt" | "message" | "resume" | "rework";
    budget: Budget;
    deadline?: Deadline;
  };
  /** The turn's end is decided. It stops once its children have. */
  "turn.stopping": Ending;
  "turn.stopped": Outcome;

  /** `prefix` is the blob of the system prompt and the tool list. */
  "context.built": { prefix: string; manifest: Source[] };
  /** The blob of the MCP servers' tools, as the task first found them. */
  "mcp.listed": { tools: string };
  /** `key` names content that enters the context only once between compactions, such as a rule or a skill. */
  "message.appended": { message: Message; source: string; key?: string };
  "compaction.started": { reason: "size" | "overflow" | "request"; tokens: number };
  /** `messages` replaces the history, and `keys` says at which index each piece of once-only content now is. */
  "compaction.completed": {
    kind: "prune" | "summary";
    messages: Message[];
    keys: Record<string, number>;
    tokens: number;
  };

  /** `why` says why the loop went on. `layers` holds estimated tokens. */
  "model.requested": {
    purpose: Purpose;
    model: string;
    why: string;
    maxTokens: number;
    reservedUsd: number;
    layers?: Record<ContextLayer, number>;
  };
  "model.responded": { purpose: Purpose; stop: StopReason; tokens: Tokens; usd: number };
  "model.failed": { purpose: Purpose; error: string; usd: number; retryAt?: number };
  "model.tool_requested": { receipt: string; callId: string; tool: string; input: unknown };

  /** A denial holds the call's `input`. */
  "permission.decided": {
    receipt: string;
    tool: string;
    effect: Effect;
    rule: string;
    reason?: string;
    input?: unknown;
  };
  "approval.requested": Omit<Question, "task"> & { receipt?: string };
  "approval.answered": { id: string; answer: Answer };
  "network.decided": { host: string; port: number; allowed: boolean; reason: string };
  "hook.completed": {
    event: HookEvent;
    from: string;
    /** The handler in brief. */
    handler: string;
    outcome: "ok" | "blocked" | "failed";
    receipt?: string;
    /** Present if it refused: its reason. */
    refusal?: string;
    output?: string;
    /** What it wrote to `CLAUDE_ENV_FILE`. */
    prelude?: string;
    ms: number;
  };
  /** An extension replaced the task's prompt. */
  "prompt.rewritten": { text: string };
  /**
   * Journaled for a call that waits, or that can reach outside the workspace, so that it never starts twice.
   * `input` is present if a hook rewrote it.
   */
  "tool.started": { receipt: string; input?: unknown };
  "tool.completed": Receipt & { result: ToolResult };
  /**
   * The next checkpoint, as its difference from the last. In a rework, the task's changes count from the blob `origin`,
   * and `conflicts` are the paths that it has to look at.
   */
  "files.changed": { changes: Change[]; origin?: string; conflicts?: string[] };
  "todo.updated": { todos: Todo[] };
  "memory.written": { agent: string; text: string };

  /** A `planned` child comes from a batch file, and does not count against the cap on tasks. */
  "subagent.started": {
    child: string;
    agent: string;
    description: string;
    receipt?: string;
    background?: true;
    planned?: true;
  };
  /** The child was sent something that starts its next turn. `receipt` is the call that waits for it. */
  "subagent.continued": { child: string; cause: "message" | "resume" | "rework"; receipt?: string };
  "subagent.returned": { child: string; outcome: Outcome };
  /** The child's `checkpoint` is now part of this task's files. In a batch, `message` is that of its commit. */
  "subagent.merged": { child: string; checkpoint: string; conflicts: Conflict[]; message?: string };
  /** The agent has been told how the child's turn ended. */
  "subagent.reported": { child: string };

  /** A batch has this many tasks. */
  "queue.opened": { tasks: number };
  /** One run of the batch's `verify`, on the landed tree with the changes of `tasks`. */
  "queue.verified": { checkpoint: string; tasks: string[]; verify: Verify };
  /** A child goes back to redo its change. `paths` are those that conflict. */
  "queue.rejected": { child: string; cause: "conflict" | "verify"; paths: string[] };
  /** A task will not land unless the batch is resumed. A `skipped` one never started. */
  "queue.dropped": { child: string; agent: string; description: string; status: Status | "skipped"; reason: string };

  /** `problems` went back to the model, unless this is `final`. */
  "verification.completed": {
    status: Status;
    claims: Claim[];
    verify: Verify | null;
    problems: string[];
    final: boolean;
  };
  warning: { text: string };
}

/** An event before the journal has stamped it. */
export type Fact<Type extends keyof Payloads = keyof Payloads> = { [T in Type]: { type: T } & Payloads[T] }[Type];

/** `seq` counts a task's events from 0, and `at` is in milliseconds since 1970. */
export type Event<Type extends keyof Payloads = keyof Payloads> = Fact<Type> & {
  task: string;
  seq: number;
  at: number;
};

/** A run's log holds every task's events and letters, in the order in which they were stored. */
export type LogEntry = Event | Letter;

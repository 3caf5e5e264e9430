// The journal's events. Context, status, cost and trace are all folds over these.
// This is a stored format: add to it, never change it.

import * as z from "zod";
import { Change, Oid } from "./checkpoint.js";
import { HookEvent } from "./config.js";
import { AnyValue, FutureTime } from "./fields.js";
import { Budget, Effect } from "./grant.js";
import { Answer, Conflict, Deadline, Letter, Sender } from "./mail.js";
import { Attached, Message, Purpose, RefusedPart, StopReason, Tokens, ToolResult } from "./messages.js";
import { Claim, Ending, Outcome, Proof, Question, ReportDraft, Status, Verify } from "./report.js";
import { Brief } from "./run.js";

const texts = z.array(z.string());

const ContextLayer = z.enum(["instructions", "catalog", "history", "additions"]);
export type ContextLayer = z.infer<typeof ContextLayer>;

/** One thing that entered the context. `cut` is how many tokens of it were left out. */
const Source = z.object({
  layer: ContextLayer,
  source: z.string(),
  tokens: z.number(),
  cut: z.number().optional(),
});
export type Source = z.infer<typeof Source>;

/** The runtime's record of one tool call. */
const Receipt = z.object({
  /** `r1`, `r2`, ... */
  receipt: z.string(),
  tool: z.string(),
  /** The command that ran, after any hook rewrote it. For other tools, the call in brief. */
  command: z.string(),
  /**
   * `error`: it ran and failed. `protocol`: the call or its server's answer was malformed. `denied`: a rule, hook or
   * person refused it. `refused`: the sandbox did. `unknown`: it was interrupted and may have had effects outside.
   */
  outcome: z.enum(["ok", "error", "protocol", "denied", "refused", "unknown"]),
  /** The status that evidence is judged by. Absent if the call never ran to an end of its own. */
  exit: z.number().optional(),
  timedOut: z.literal(true).optional(),
  /** The blob of the whole output, if the result holds only a part. */
  output: z.string().optional(),
  /** Where the agent can read that whole output. */
  saved: z.string().optional(),
  /** The ids of the checkpoints around it. */
  before: z.string(),
  after: z.string(),
  /** Paths that it changed without the right to, and that were put back. */
  undone: texts.optional(),
  /** Files that it read or wrote, with the blob id that the agent knows each by. */
  seen: z.record(z.string(), z.string()).optional(),
  /** The shell's working folder afterwards. */
  cwd: z.string().optional(),
  /** It waited for the background command with this receipt, and stands for that as evidence. */
  awaited: z.string().optional(),
  ms: z.number(),
});
export type Receipt = z.infer<typeof Receipt>;

const Todo = z.object({
  content: z.string(),
  status: z.enum(["pending", "in_progress", "completed"]),
});
export type Todo = z.infer<typeof Todo>;

const Input = z.object({
  from: Sender,
  sender: z.string().optional(),
  text: z.string(),
  attached: Attached.optional(),
});
export type Input = z.infer<typeof Input>;

const Wait = z.enum(["children", "approval", "rate limit", "budget", "worker", "team"]);
export type Wait = z.infer<typeof Wait>;

/** The fields of each type of event. */
const PAYLOADS = {
  "task.created": { brief: Brief },
  /**
   * A worker started an activation. `crashes` counts the activations in a row that were lost without finishing anything, and
   * `deaths` those of them in which the worker died. With `opening`, it first waits for `sandbox.opened`.
   */
  "task.activated": {
    worker: z.string(),
    crashes: z.number(),
    deaths: z.number().optional(),
    opening: z.literal(true).optional(),
  },
  "sandbox.opened": {},
  "task.parked": { waitsFor: Wait, until: FutureTime.optional() },
  /** The inbox is read up to here. */
  "mail.read": { count: z.number() },
  /** A message waits for the next step, and is then handled: it enters the context, or is a command. */
  "input.received": Input.shape,
  "input.handled": {},
  /** `budget` holds the task's limits from now on. */
  "turn.started": {
    turn: z.number(),
    cause: z.enum(["prompt", "message", "resume", "rework", "drop"]),
    budget: Budget,
    deadline: Deadline.optional(),
  },
  /** The turn's end is decided. It stops once its children have. */
  "turn.stopping": Ending.shape,
  "turn.stopped": Outcome.shape,

  /** `prefix` is the blob of the system prompt and the tool list. */
  "context.built": { prefix: z.string(), manifest: z.array(Source) },
  /** The blob of the MCP servers' tools, as the task first found them. */
  "mcp.listed": { tools: z.string() },
  /** `key` names content that enters the context only once between compactions, such as a rule or a skill. */
  "message.appended": { message: Message, source: z.string(), key: z.string().optional() },
  /** The provider refused a part of the context, which later requests leave out. */
  "context.refused": { part: RefusedPart },
  "compaction.started": { reason: z.enum(["size", "overflow", "request"]), tokens: z.number() },
  /** The model or its provider gave no summary, so the history stays. */
  "compaction.declined": {},
  /** `messages` replaces the history, and `keys` says at which index each piece of once-only content now is. */
  "compaction.completed": {
    kind: z.enum(["prune", "summary"]),
    messages: z.array(Message),
    keys: z.record(z.string(), z.number()),
    tokens: z.number(),
  },

  /** `why` says why the loop went on. `layers` holds estimated tokens. */
  "model.requested": {
    purpose: Purpose,
    model: z.string(),
    why: z.string(),
    maxTokens: z.number(),
    reservedUsd: z.number(),
    layers: z.record(ContextLayer, z.number()).optional(),
  },
  "model.responded": { purpose: Purpose, stop: StopReason, tokens: Tokens, usd: z.number() },
  "model.failed": { purpose: Purpose, error: z.string(), usd: z.number(), retryAt: FutureTime.optional() },
  "model.tool_requested": { receipt: z.string(), callId: z.string(), tool: z.string(), input: AnyValue },

  /** What the model told another agent's program. `calls` are those of the program's own tools, and are no evidence. */
  "engine.replied": {
    text: z.string(),
    calls: z.array(z.object({ id: z.string(), name: z.string(), input: AnyValue })),
  },
  /** The program's own record of its conversation, from which it resumes. */
  "engine.saved": { transcript: Oid, session: z.string() },
  "engine.failed": { error: z.string() },

  /** A denial holds the call's `input`. */
  "permission.decided": {
    receipt: z.string(),
    tool: z.string(),
    effect: Effect,
    rule: z.string(),
    reason: z.string().optional(),
    input: z.unknown().optional(),
  },
  "approval.requested": { ...Question.omit({ task: true }).shape, input: AnyValue, receipt: z.string().optional() },
  "approval.answered": { id: z.string(), answer: Answer, reason: z.string().optional() },
  "network.decided": { host: z.string(), port: z.number(), allowed: z.boolean(), reason: z.string() },
  "hook.completed": {
    event: HookEvent,
    from: z.string(),
    /** The handler in brief. */
    handler: z.string(),
    outcome: z.enum(["ok", "blocked", "failed"]),
    receipt: z.string().optional(),
    /** Present if it refused: its reason. */
    refusal: z.string().optional(),
    output: z.string().optional(),
    /** What it wrote to `CLAUDE_ENV_FILE`. */
    prelude: z.string().optional(),
    ms: z.number(),
  },
  /** An extension replaced the task's prompt. */
  "prompt.rewritten": { text: z.string() },
  /**
   * Journaled for a call that waits, or that can reach outside the workspace, so that it never starts twice.
   * `input` is present if a hook rewrote it.
   */
  "tool.started": { receipt: z.string(), input: z.unknown().optional() },
  "tool.completed": { ...Receipt.shape, result: ToolResult },
  /**
   * A command that went on in the background has ended, and these fields complete the receipt of its call.
   * `changedMeanwhile` holds up to 100 paths that changed while it ran, those that were put back included.
   */
  "command.ended": {
    ...Receipt.pick({ receipt: true, exit: true, output: true, saved: true, after: true }).required().shape,
    changedMeanwhile: texts,
  },
  /**
   * The next checkpoint, as its difference from the last. In a rework, the task's changes count from the blob `origin`,
   * and `conflicts` are the paths that it has to look at.
   */
  "files.changed": { changes: z.array(Change), origin: z.string().optional(), conflicts: texts.optional() },
  /** The commits that a root's agent has made in its present sandbox, oldest first, as of the end of a call. */
  "git.committed": {
    receipt: z.string(),
    commits: z.array(z.object({ id: z.string(), message: z.string(), paths: texts })),
  },
  "todo.updated": { todos: z.array(Todo) },
  /** `before` is the notes that `text` was made from. Absent: `text` replaces whatever there is. */
  "memory.written": { agent: z.string(), text: z.string(), before: z.string().optional() },

  /** A `planned` child comes from a batch file or a script, and does not count against the cap on tasks. */
  "subagent.started": {
    child: z.string(),
    agent: z.string(),
    description: z.string(),
    receipt: z.string().optional(),
    background: z.literal(true).optional(),
    planned: z.literal(true).optional(),
    /** It is a reviewer, and this names what it reviews. */
    review: z.string().optional(),
  },
  /** The child was sent something that starts its next turn. `receipt` is the call that waits for it. */
  "subagent.continued": {
    child: z.string(),
    cause: z.enum(["message", "resume", "rework"]),
    receipt: z.string().optional(),
  },
  "subagent.returned": { child: z.string(), outcome: Outcome },
  /** The child's `checkpoint` is now part of this task's files. In a batch, `message` is that of its commit. */
  "subagent.merged": {
    child: z.string(),
    checkpoint: z.string(),
    conflicts: z.array(Conflict),
    message: z.string().optional(),
  },
  /** The user took the change of a task beneath this one out of its files. `draft` is the report to check in its place. */
  "subagent.dropped": { child: z.string(), draft: ReportDraft },
  /** The agent has been told how the child's turn ended. */
  "subagent.reported": { child: z.string() },

  /** A batch has this many tasks. */
  "queue.opened": { tasks: z.number() },
  /** One run of a check, on the landed tree with the changes of `tasks`. If it failed, `results` is the blob of its tests' results. */
  "queue.verified": { checkpoint: z.string(), tasks: texts, verify: Verify, results: z.string().optional() },
  /** A child goes back to redo its change. `paths` are those that conflict. */
  "queue.rejected": { child: z.string(), cause: z.enum(["conflict", "verify", "review"]), paths: texts },
  /** A task will not land unless the batch is resumed. A `skipped` one never started. */
  "queue.dropped": {
    child: z.string(),
    agent: z.string(),
    description: z.string(),
    status: z.enum([...Status.options, "skipped"]),
    reason: z.string(),
  },

  /** A workflow's script runs from its top. `script` is the workflow's blob. With `retry`, agents that failed try again. */
  "workflow.started": { script: z.string(), retry: z.boolean() },
  /** The call that `key` names has started a child. */
  "workflow.called": { key: z.string(), child: z.string(), phase: z.string().optional() },
  /** A call gives `value`, or throws `error`. `failed` says why an agent gave null, and `tokens` is what it wrote. */
  "workflow.settled": {
    key: z.string(),
    /** The checkpoint of the workflow's files by then. Absent in the first pass. */
    files: z.string().optional(),
    value: AnyValue.optional(),
    error: z.string().optional(),
    failed: z.string().optional(),
    /** The output and the whole cost of the call's agent. */
    tokens: z.number().optional(),
    usd: z.number().optional(),
  },
  "workflow.noted": { kind: z.enum(["phase", "log"]), text: z.string() },
  "workflow.ended": {},
  /** The user's message, which an agent gets once the script has ended. `attached` is a blob. */
  "workflow.followed_up": { text: z.string(), attached: z.string().optional() },
  /** No agent will get the messages that none has got yet. */
  "workflow.dequeued": {},

  /** `problems` went back to the model, unless this is `final`. */
  "verification.completed": {
    status: Status,
    claims: z.array(Claim),
    verify: Verify.nullable(),
    problems: texts,
    final: z.boolean(),
    /** The report that went back, which the agent may amend. */
    draft: ReportDraft.optional(),
  },
  /** A check is running on the task's final files. */
  "verification.started": { command: z.string() },
  /**
   * A check passed on `checkpoint`, and has been tried on other mixes of the files. `blamed` holds each doubt under the
   * batch tasks that raised it, and `output` is that of the old checks where they failed.
   */
  "proof.completed": {
    checkpoint: z.string(),
    proof: Proof,
    blamed: z.record(z.string(), texts).optional(),
    output: z.string().optional(),
  },
  warning: { text: z.string() },
};

type Payloads = typeof PAYLOADS;

/** zod types an object without fields as one that may have none, which would rule out `type`. */
type Infer<Fields extends z.ZodRawShape> = keyof Fields extends never ? unknown : z.infer<z.ZodObject<Fields>>;

/** An event before the journal has stamped it. */
export type Fact<Type extends keyof Payloads = keyof Payloads> = {
  [T in Type]: { type: T } & Infer<Payloads[T]>;
}[Type];

/** What every entry of a log has. `seq` counts a task's events from 0, and `at` is in milliseconds since 1970. */
const Stamp = z.object({ task: z.string(), seq: z.number(), at: z.number() });

export type Event<Type extends keyof Payloads = keyof Payloads> = Fact<Type> & z.infer<typeof Stamp>;

/** A run's log holds every task's events and letters, in the order in which they were stored. */
export type LogEntry = Event | Letter;

const AnyEntry = Stamp.extend({ type: z.string() });

const SCHEMAS = new Map<unknown, z.ZodType>([
  ["letter", Letter],
  ...Object.entries(PAYLOADS).map(([type, fields]) => [type, z.object({ ...Stamp.shape, ...fields })] as const),
]);

/**
 * Reads a stored entry, or throws an error that names its first invalid field.
 *
 * It returns the value as stored, not zod's copy, which would drop unknown fields and reorder keys: a model must get its
 * messages back byte for byte. A type of event from a later release needs only its stamp, and the folds skip it.
 */
export function parseLogEntry(json: string): LogEntry {
  const entry = JSON.parse(json);
  const issue = (SCHEMAS.get(entry?.type) ?? AnyEntry).safeParse(entry).error?.issues[0];
  if (issue) throw new Error(`${issue.path.join(".") || "entry"}: ${issue.message}`);
  return entry;
}

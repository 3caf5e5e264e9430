// The data that the page reads. Times are milliseconds on the run's own clock, which is paused between its turns.

import type { ContextLayer, Receipt, Source, Todo, Wait } from "../../core/protocol/events.js";
import type { Budget } from "../../core/protocol/grant.js";
import type { Answer } from "../../core/protocol/mail.js";
import type {
  CheckedEvidence,
  Claim,
  Question,
  Report,
  RunStatus,
  TaskReport,
  Usage,
} from "../../core/protocol/report.js";
import type { Finding } from "../../orchestrator/run/view/findings.js";
import type { PhaseProgress } from "../../orchestrator/run/view/run.js";

export type RowState = TaskReport["status"] | "queued" | "waiting";

export interface Listing {
  id: string;
  createdAt: number;
  status: RunStatus;
  reason: string;
  prompt: string;
  agent: string;
  tasks: number;
  questions: number;
  usage: Usage;
}

/** A run's overview. Asked for with `since`, it holds only the rows that changed after that revision. */
export interface Overview {
  revision: number;
  run: RunHead;
  rows: Row[];
}

export interface RunHead extends Pick<Report, "status" | "reason" | "branch" | "usage" | "warnings"> {
  id: string;
  prompt: string;
  /** The task and receipt that it carries on from, as `TASK@r3`. */
  forkOf?: string;
  /** Present if no file changed, and says so. */
  unchanged?: string;
  model: string;
  sandbox: string;
  budget: Budget;
  /** In a batch: how many tasks it has, started or not. */
  planned?: number;
  /** In a workflow. */
  phases: PhaseProgress[];
  createdAt: number;
  /** The date at which its clock read 0, and the time of its last event. */
  zero: number;
  time: number;
  workers: string[];
  questions: Question[];
  /** By question, the answer that counted, which is the first. */
  answers: Record<string, Answer>;
}

/** A stretch of a task's life: work on one of the run's `workers`, or a wait. The last may still be open. */
export type Span = { from: number; to?: number } & ({ worker: number; lost?: true } | { waitsFor: Wait });

export interface Row extends Pick<TaskReport, "id" | "parent" | "agent" | "description" | "reviewer" | "phase"> {
  /** Present for a batch's merge queue and a workflow's script. Like a reviewer, neither counts as a task. */
  code?: "queue" | "script";
  state: RowState;
  /** What it is doing or waiting for. */
  doing?: string;
  steps: number;
  usd: number;
  files: number;
  spans: Span[];
  /** When its work was sent back to it. */
  sentBack: number[];
  /** It changes when the page must read the task's detail again. */
  version: number;
}

/** `key` names it within its task. */
export type KeyedClaim = Claim & { key: string };

export interface Detail extends Pick<TaskReport, "reason" | "summary" | "verify" | "usage" | "ref"> {
  model: string;
  /** Null if it has no proof. `command` is the check. */
  proof: { command: string; findings: Finding[]; fixed?: string } | null;
  /** Lines are counted for the root, once the run has landed. */
  files: { path: string; kind?: "source" | "check"; added?: number; removed?: number }[];
  claims: KeyedClaim[];
  risks: string[];
  next: string[];
  todos: Todo[];
  denials: { call: string; reason: string }[];
  /** Its children that ended in any other way than `completed`. */
  failures: Pick<TaskReport, "id" | "description" | "status" | "reason">[];
  steps: Step[];
  /** The user's messages that the agent has yet to read. */
  unread: string[];
  context: Context;
}

export type Step = { time: number } & (
  | { kind: "message"; from: string; text: string }
  | ({ kind: "call" } & CallDetail)
  | { kind: "sent back"; claims: KeyedClaim[]; problems: string[] }
  | { kind: "note"; label: string; text: string; state?: string }
);

export interface CallDetail extends Pick<Receipt, "receipt" | "tool" | "command"> {
  /** As JSON. */
  input: string;
  /** How far it got, as far as the journal tells. */
  stage?: "asked" | "started";
  /** Absent until it ends. With `cut`, there is more to the output. */
  result?: Pick<Receipt, "outcome" | "exit" | "timedOut" | "undone" | "ms"> & {
    output: string;
    cut: boolean;
    images: number;
  };
}

export interface Context {
  /** One for each step. `measured` is what the model's endpoint counted. */
  requests: { time: number; layers: Record<ContextLayer, number>; measured?: number; cached?: number; usd?: number }[];
  /** `request` is the index of the first request after it. */
  compactions: { request: number; kind: string; before: number; after: number }[];
  /** Each was in the requests from `from` up to, but not including, `until`. */
  sources: (Source & { from: number; until?: number })[];
}

/** Lines of an output or a file. */
export interface Excerpt {
  /** The number of the first, and how many the whole has. */
  first: number;
  total: number;
  /** `mark` is the part of the line that was quoted. */
  lines: { text: string; mark?: [from: number, to: number]; cited?: true }[];
}

export interface Image {
  caption: string;
  /** A data URL. Absent if the image is too large. */
  url?: string;
}

/** A piece of evidence, and what the record holds for it. */
export interface EvidenceDetail {
  evidence: CheckedEvidence;
  ms?: number;
  excerpt?: Excerpt;
  images?: Image[];
  /** Why the output or file cannot be shown. */
  error?: string;
  child?: { id: string; description: string; state: RowState; summary: string; claims: KeyedClaim[] };
}

export interface FileDiff {
  path: string;
  change: "added" | "deleted" | "changed";
  added: number;
  removed: number;
  /** Of a unified diff: hunk headers and lines with their signs. */
  lines: string[];
  /** What the lines do not show. */
  notes: string[];
}

/** All that the page reads of a run, by path. */
export interface Resources {
  overview: Overview;
  [detail: `detail/${string}`]: Detail;
  [diff: `diff/${string}`]: FileDiff[];
  [claim: `claim/${string}/${string}`]: EvidenceDetail[];
  [output: `output/${string}/${string}`]: Excerpt;
  [images: `images/${string}/${string}`]: Image[];
}

/** What a self-contained page carries. A resource that could not be read is there as its error. */
export interface Snapshot {
  run: string;
  /** The task that it opens on. */
  task: string;
  resources: Record<string, { value: unknown } | { error: string }>;
}

/** What an action has to tell. */
export interface ActionResult {
  text?: string;
  /** A pull request's address. */
  url?: string;
  /** The run that it started. */
  run?: string;
}

export type { Stats, Totals } from "../../orchestrator/run/stats.js";

// One task, as the view of its run has it.
import { type Change, sameEntry } from "../../../core/protocol/checkpoint.js";
import type { Todo, Wait } from "../../../core/protocol/events.js";
import { parentOf } from "../../../core/protocol/ids.js";
import type { Outcome, Status, Usage } from "../../../core/protocol/report.js";

export type TaskState = "queued" | "running" | "waiting" | "skipped" | Status;

export interface ToolUse {
  receipt: string;
  tool: string;
  input: unknown;
  since: number;
}

export interface TaskView {
  readonly id: string;
  readonly parent: string | null;
  /** In the order in which they were started. */
  readonly children: TaskView[];
  agent: string;
  description: string;
  model: string;
  state: TaskState;
  /** What it waits for while `waiting`, and until when if that is known. */
  waitsFor?: Wait;
  until?: number;
  /** The calls that have no result yet, oldest first. */
  tools: ToolUse[];
  todos: Todo[];
  turn: number;
  steps: number;
  /** How often its report went back to the model in this turn. */
  sentBack: number;
  createdAt: number;
  startedAt?: number;
  stoppedAt?: number;
  /** The worker that last took it up. */
  worker?: string;
  /** Of this task alone. */
  usage: Usage;
  /** Present while it is stopped. */
  outcome?: Outcome;
  /** @internal The blob of the checkpoint that it started on. */
  start: string;
  /** @internal The one that its changes count from. */
  origin: string;
  /** @internal The last that its parent took. */
  merged?: string;
  /** @internal That merge had conflicts, so the parent may have dropped some of its changes. */
  conflicted?: boolean;
  /** @internal What it changed since `start`, by path. A file with conflict markers counts as its last version without them. */
  readonly changes: Map<string, Change>;
}

/** @internal Whether the task has stopped with changes that its parent does not have. */
export const isUnmerged = ({ parent, outcome, merged }: TaskView): boolean =>
  parent !== null && outcome !== undefined && outcome.checkpoint !== outcome.origin && outcome.checkpoint !== merged;

export const noUsage = (): Usage => ({ inputTokens: 0, outputTokens: 0, usd: 0 });

export const newTask = (id: string, createdAt: number): TaskView => ({
  id,
  parent: parentOf(id),
  children: [],
  agent: "",
  description: "",
  model: "",
  state: "queued",
  tools: [],
  todos: [],
  turn: 0,
  steps: 0,
  sentBack: 0,
  createdAt,
  usage: noUsage(),
  start: "",
  origin: "",
  changes: new Map(),
});

/** Folds a change into those so far. */
export function record(changes: Map<string, Change>, change: Change): void {
  const { path, before, after } = changes.get(change.path) ?? { ...change, after: change.before };
  const now = change.after?.marked ? after : change.after;
  // While a file is marked, its entry remembers the version to fall back on.
  if (sameEntry(before, now) && !change.after?.marked) changes.delete(path);
  else changes.set(path, { path, before, after: now });
}

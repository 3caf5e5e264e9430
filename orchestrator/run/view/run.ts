// One fold over a run's log. The terminal, the list of runs, the dashboard and the report all read it.
// The library hands it out too. What is marked internal is left out of the published types, and may change.
import type { KnownCommits } from "../../../core/git/land.js";
import { StandingApprovals } from "../../../core/policy/approvals.js";
import { type Change, sameEntry } from "../../../core/protocol/checkpoint.js";
import type { Event, LogEntry, Todo, Wait } from "../../../core/protocol/events.js";
import { parentOf } from "../../../core/protocol/ids.js";
import type { Letter, Refresh } from "../../../core/protocol/mail.js";
import type { Denial, Outcome, Question, Status, Usage } from "../../../core/protocol/report.js";
import type { Brief, Run } from "../../../core/protocol/run.js";
import { oneLine } from "../../../core/util/text.js";
import { QueueView } from "./queue.js";

const ENDS_VERIFYING = new Set<Event["type"]>([
  "proof.completed",
  "verification.completed",
  "turn.started",
  "turn.stopped",
]);

/** Each entry costs constant time. The view changes in place, so copy whatever must stay as it was. */
export class RunView {
  /** The root first, then in the order in which they were started. */
  readonly tasks = new Map<string, TaskView>();
  readonly root: TaskView;
  /** Those that wait for an answer, by id. */
  readonly questions = new Map<string, Question>();
  /** @internal The keys of the questions that were answered with `always`. */
  readonly always = new StandingApprovals();
  readonly denials: Denial[] = [];
  readonly warnings: Set<string>;
  readonly usage = noUsage();
  /** @internal In a batch: each task that the merge queue has landed, as the commit that it becomes. */
  readonly commits: { task: string; message: string; changes: Change[]; at: number }[] = [];
  /** @internal What each follow-up has taken in from the user. */
  readonly refreshes: Refresh[] = [];
  /** Present in a batch, once its merge queue has opened. */
  queue?: QueueView;
  /** In a workflow: its phases in the order in which they began, each with the tasks that it started. */
  readonly phases = new Map<string, TaskView[]>();
  /** The phase that the script last entered, and the line that it last logged. */
  readonly noted: { phase?: string; log?: string } = {};
  /** How many tasks are in each state. */
  readonly counts: Partial<Record<TaskState, number>> = {};
  /** @internal How many model calls have begun. */
  requests = 0;
  /** @internal How many entries it has folded. */
  length = 0;
  /** The time of the latest entry. */
  updatedAt: number;
  /** Where in the repository the run started, if not at the top. */
  readonly folder?: string;

  readonly #unread = new Map<string, number>();
  readonly #uncommitted = new Map<string, Change>();

  /** @internal */
  constructor(run: { root: Brief; createdAt: number; warnings: string[] }) {
    this.warnings = new Set(run.warnings);
    this.updatedAt = run.createdAt;
    this.folder = run.root.folder;
    this.root = this.#describe(run.root);
  }

  /** Every task has stopped, and no letter is left that could start one again. */
  get over(): boolean {
    const { queued, running, waiting } = this.counts;
    return !queued && !running && !waiting && this.#unread.size === 0;
  }

  /** @internal */
  add(entry: LogEntry): void {
    this.length++;
    this.updatedAt = entry.at;
    if (entry.type === "letter") this.#deliver(entry);
    else this.#apply(this.#task(entry.task), entry);
    if (entry.type !== "letter" && entry.task === this.root.id) this.#applyToQueue(entry);
  }

  /** @internal The tasks that have not stopped, or that have mail to read. */
  unfinished(): TaskView[] {
    return [...this.tasks.values()].filter(
      ({ id, outcome, state }) => (!outcome && state !== "skipped") || this.#unread.has(id),
    );
  }

  #deliver({ task, seq, mail }: Letter): void {
    this.#unread.set(task, seq + 1);
    if (mail.kind === "start") this.#describe(mail.brief);
    if (mail.kind === "refresh") this.refreshes.push(mail);
    if (mail.kind !== "answer") return;
    const question = this.questions.get(mail.question);
    if (question && mail.answer === "always") this.always.add(question.key);
    this.questions.delete(mail.question);
  }

  #apply(task: TaskView, event: Event): void {
    if (ENDS_VERIFYING.has(event.type)) task.verifying = undefined;
    switch (event.type) {
      case "task.activated":
        task.worker = event.worker;
        if (!task.outcome) this.#enter(task, "running");
        break;
      case "task.parked":
        if (!task.outcome) this.#enter(task, "waiting", event);
        break;
      case "mail.read":
        if (event.count >= (this.#unread.get(task.id) ?? 0)) this.#unread.delete(task.id);
        break;
      case "turn.started":
        Object.assign(task, { turn: event.turn, sentBack: 0, outcome: undefined, stoppedAt: undefined });
        task.startedAt ??= event.at;
        task.turnStartedAt ??= event.at;
        this.#enter(task, "running");
        break;
      case "turn.stopped": {
        const { type, task: id, seq, at, ...outcome } = event;
        const finishedMs = task.finishedMs + at - (task.turnStartedAt ?? at);
        Object.assign(task, { outcome, stoppedAt: at, tools: [], finishedMs, turnStartedAt: undefined });
        this.#enter(task, outcome.status);
        for (const question of this.questions.values()) if (question.task === id) this.questions.delete(question.id);
        break;
      }
      case "model.requested":
        this.requests++;
        if (!task.outcome) this.#enter(task, "running");
        break;
      case "model.responded":
        if (event.purpose === "step") task.steps++;
        this.#charge(task, event.usd, event.tokens);
        break;
      case "model.failed":
        this.#charge(task, event.usd);
        break;
      case "model.tool_requested":
        task.tools.push({ receipt: event.receipt, tool: event.tool, input: event.input, since: event.at });
        break;
      case "tool.completed":
        task.tools = task.tools.filter(({ receipt }) => receipt !== event.receipt);
        break;
      case "permission.decided": {
        const { effect, tool, input = null, rule, reason = "" } = event;
        if (effect === "deny") this.denials.push({ task: task.id, tool, input, rule, reason });
        break;
      }
      case "network.decided": {
        const { allowed, host, port, reason } = event;
        if (allowed) break;
        this.denials.push({ task: task.id, tool: "network", input: { host, port }, rule: "sandbox.network", reason });
        break;
      }
      case "approval.requested": {
        const { id, tool, input, reason, key } = event;
        this.questions.set(id, { id, task: task.id, tool, input, reason, key });
        if (!task.outcome) this.#enter(task, "waiting", { waitsFor: "approval" });
        break;
      }
      case "approval.answered":
        this.questions.delete(event.id);
        if (!task.outcome) this.#enter(task, "running");
        break;
      case "files.changed":
        task.origin = event.origin ?? task.origin;
        for (const change of event.changes) foldChange(task.changes, change);
        if (task === this.root) for (const change of event.changes) foldChange(this.#uncommitted, change);
        break;
      case "todo.updated":
        task.todos = event.todos;
        break;
      case "subagent.started":
        Object.assign(this.#task(event.child), { agent: event.agent, description: event.description });
        if (event.review) this.#task(event.child).reviewer = true;
        break;
      case "subagent.merged":
        Object.assign(this.#task(event.child), {
          merged: event.checkpoint,
          dropped: undefined,
          conflicted: event.conflicts.length > 0,
        });
        if (task !== this.root || !this.queue || event.message === undefined) break;
        this.commits.push({
          task: event.child,
          message: event.message,
          changes: [...this.#uncommitted.values()],
          at: event.at,
        });
        this.#uncommitted.clear();
        break;
      case "subagent.dropped": {
        this.#task(event.child).dropped = true;
        const kept = this.commits.splice(0).filter((commit) => commit.task !== event.child);
        for (const commit of kept) this.commits.push(commit);
        break;
      }
      case "workflow.started":
        for (const child of task.children) child.merged = undefined;
        break;
      case "workflow.called":
        this.#task(event.child).phase = event.phase;
        if (event.phase) this.#phase(event.phase).push(this.#task(event.child));
        break;
      case "workflow.noted":
        this.noted[event.kind] = event.text;
        if (event.kind === "phase") this.#phase(event.text);
        break;
      case "verification.started":
        task.verifying = event.command;
        break;
      case "verification.completed":
        if (!event.final) task.sentBack++;
        break;
      case "warning":
        this.warnings.add(event.text);
        break;
    }
  }

  #applyToQueue(event: Event): void {
    if ("child" in event && this.#task(event.child).reviewer) return;
    if (event.type === "queue.opened") this.queue = new QueueView(event.tasks);
    for (const id of this.queue?.apply(event) ?? []) {
      const task = this.#task(id);
      if (task.outcome) this.#enter(task, task.outcome.status);
      else if (event.type === "subagent.started") this.#enter(Object.assign(task, { start: "" }), "queued");
    }
    if (event.type !== "queue.dropped") return;
    const task = this.#task(event.child);
    const { start } = this.root;
    if (!task.start) Object.assign(task, { agent: event.agent, description: event.description, start, origin: start });
    this.#enter(task, event.status);
  }

  #phase(title: string): TaskView[] {
    const tasks = this.phases.get(title) ?? [];
    this.phases.set(title, tasks);
    return tasks;
  }

  #enter(task: TaskView, state: TaskState, wait?: { waitsFor: Wait; until?: number }): void {
    this.#count(task.state, -1);
    this.#count(state, 1);
    Object.assign(task, { state, waitsFor: wait?.waitsFor, until: wait?.until });
  }

  #count(state: TaskState, by: number): void {
    this.counts[state] = (this.counts[state] ?? 0) + by;
  }

  #charge(task: TaskView, usd: number, tokens = { inputTokens: 0, outputTokens: 0 }): void {
    for (const usage of [task.usage, this.usage]) {
      usage.usd += usd;
      usage.inputTokens += tokens.inputTokens;
      usage.outputTokens += tokens.outputTokens;
    }
  }

  #describe({ id, agent, description, model, checkpoint }: Brief): TaskView {
    const task = this.#task(id);
    return task.start
      ? task
      : Object.assign(task, { agent, description, model, start: checkpoint, origin: checkpoint });
  }

  #task(id: string): TaskView {
    const known = this.tasks.get(id);
    if (known) return known;
    const task = newTask(id, this.updatedAt);
    if (task.parent !== null) this.#task(task.parent).children.push(task);
    this.tasks.set(id, task);
    this.#count("queued", 1);
    return task;
  }
}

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
  /** The runtime started it to review a change. It is no task of a batch. */
  reviewer?: true;
  /** The phase of the workflow that started it. */
  phase?: string;
  state: TaskState;
  /** The user took its change out of the run's files. */
  dropped?: true;
  /** The check that is running on its final files. */
  verifying?: string;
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
  /** How long its finished turns took, and when the present one began. */
  finishedMs: number;
  turnStartedAt?: number;
  /** The worker that last ran it. */
  worker?: string;
  /** Of this task alone. */
  usage: Usage;
  /** Present while it is stopped. */
  outcome?: Outcome;
  /** @internal The blob of the checkpoint that it started on. */
  start: string;
  /** @internal The one that its changes count from. */
  origin: string;
  /** @internal The last checkpoint that its parent merged. */
  merged?: string;
  /** @internal That merge had conflicts, so the parent may have dropped some of its changes. */
  conflicted?: boolean;
  /** @internal What it changed since `start`, by path. A file with conflict markers counts as its last version without them. */
  readonly changes: Map<string, Change>;
}

/** @internal Whether the task has stopped with changes that its parent does not have. */
export const isUnmerged = ({ parent, outcome, merged }: TaskView): boolean =>
  parent !== null && outcome !== undefined && outcome.checkpoint !== outcome.origin && outcome.checkpoint !== merged;

/** @internal What the runtime is doing with the task's report, if anything. */
export function proofActivity({ verifying, outcome, children }: TaskView): string | undefined {
  if (verifying !== undefined) return `verifying: ${oneLine(verifying)}`;
  return !outcome && children.some((child) => child.reviewer && !child.outcome) ? "under review" : undefined;
}

export interface PhaseProgress {
  title: string;
  state: "running" | "completed" | "failed";
  ended: number;
  total: number;
}

/** @internal */
export const phasesOf = ({ phases, noted, root }: RunView): PhaseProgress[] =>
  Array.from(phases, ([title, tasks]) => {
    const ended = tasks.filter(({ outcome }) => outcome).length;
    const isRunning = !root.outcome && (ended < tasks.length || title === noted.phase);
    const state = isRunning ? "running" : tasks.every(({ state }) => state === "completed") ? "completed" : "failed";
    return { title, state, ended, total: tasks.length };
  });

const noUsage = (): Usage => ({ inputTokens: 0, outputTokens: 0, usd: 0 });

const newTask = (id: string, createdAt: number): TaskView => ({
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
  finishedMs: 0,
  usage: noUsage(),
  start: "",
  origin: "",
  changes: new Map(),
});

/** Folds a change into those so far. */
function foldChange(changes: Map<string, Change>, change: Change): void {
  const { path, before, after } = changes.get(change.path) ?? { ...change, after: change.before };
  const now = change.after?.marked ? after : change.after;
  // While a file is marked, its entry remembers the version to fall back on.
  if (sameEntry(before, now) && !change.after?.marked) changes.delete(path);
  else changes.set(path, { path, before, after: now });
}

/** @internal The user's commit that the root's changes count from, and the tip of their own work on the run's branch. */
export function parentsOf({ base }: Run, { root, refreshes }: RunView): { head: string; tip?: string } {
  // A turn that left a conflict with the working tree unresolved is still on the commit before.
  const { origin } = root.outcome ?? root;
  return { head: refreshes.findLast((one) => one.origin === origin)?.head ?? base.head, tip: refreshes.at(-1)?.tip };
}

/** @internal */
export const knownCommits = ({ base }: Run, { refreshes }: RunView): KnownCommits => ({
  head: base.head,
  later: refreshes.flatMap(({ head, tip }) => (tip ? [head, tip] : head)),
});

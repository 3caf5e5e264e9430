// Follows one run's journal. It only ever reads what was added, so asking often is cheap.

import type { LogEntry } from "../../core/protocol/events.js";
import type { Budget } from "../../core/protocol/grant.js";
import type { Answer } from "../../core/protocol/mail.js";
import type { Report, TaskReport } from "../../core/protocol/report.js";
import { MERGE_QUEUE } from "../../core/protocol/run.js";
import { WORKFLOW } from "../../core/protocol/workflow.js";
import { UsageError } from "../../core/util/errors.js";
import { clip, oneLine } from "../../core/util/text.js";
import { liveHost } from "../../orchestrator/run/archive/host-lock.js";
import type { LogFile } from "../../orchestrator/run/archive/log-file.js";
import { type ArchivedRun, currentReport } from "../../orchestrator/run/archive/runs.js";
import { findingsOf, fixedTests, kindOfFile, unchangedNote } from "../../orchestrator/run/view/findings.js";
import { requestOf } from "../../orchestrator/run/view/format.js";
import { DROPPED } from "../../orchestrator/run/view/report.js";
import { phasesOf, proofActivity, RunView } from "../../orchestrator/run/view/run.js";
import { summarizeCall } from "../../orchestrator/run/view/summary.js";
import type { Detail, Overview, Row, RowState, RunHead } from "./data.js";
import { TaskHistory } from "./history.js";

const PROMPT_CHARACTERS = 2000;

export class RunReader {
  readonly view: RunView;
  readonly #journal: LogFile;
  readonly #histories = new Map<string, TaskHistory>();
  readonly #workers: string[] = [];
  readonly #rows = new Map<string, { row: Row; json: string; revision: number }>();
  readonly #answers: Record<string, Answer> = {};
  #report: Report;
  #tasks = new Map<string, TaskReport>();
  #zero: number;
  #budget: Budget;
  #lastState = "";
  #revision = 0;

  constructor(readonly found: ArchivedRun) {
    this.view = new RunView(found.record.run);
    this.#journal = found.archive.journal();
    this.#zero = found.record.run.createdAt;
    this.#budget = found.record.run.root.budget;
    this.#report = currentReport(found, this.view);
  }

  /** Catches up with the archive. */
  advance(): this {
    const { archive } = this.found;
    if (!archive.exists) throw new UsageError(`Run ${archive.id} no longer exists.`);
    // Checked before the journal is read, so that a host's last entries are never missed.
    const [hosted, finished] = [liveHost(archive) !== undefined, archive.finished];
    for (const entries of this.#journal.read()) for (const entry of entries) this.#add(entry);
    const state = [hosted, finished, this.view.length].join();
    if (state !== this.#lastState) this.#revise();
    this.#lastState = state;
    return this;
  }

  overview(since = 0): Overview {
    const rows = [...this.#rows.values()].flatMap(({ row, revision }) => (revision > since ? row : []));
    return { revision: this.#revision, run: this.#head(), rows };
  }

  detail(id: string): Detail {
    const { reason, summary, verify, usage, ref } = this.task(id);
    const { model = "", todos = [], children = [], outcome } = this.view.tasks.get(id) ?? {};
    const { reported: claims, steps, contextHistory, inbox } = this.history(id);
    const { risks = [], next = [] } = outcome ?? {};
    const denials = this.view.denials
      .filter(({ task }) => task === id)
      .map(({ tool, input, rule, reason }) => ({
        call: summarizeCall(tool, input),
        reason: reason || rule,
      }));
    const failures = children
      .map((child) => this.task(child.id))
      .filter(({ status, reviewer }) => !reviewer && !["completed", "running", "interrupted"].includes(status))
      .map(({ id, description, status, reason, summary }) => {
        // A task that completed and was then dropped has a summary that does not explain it.
        const explains = this.view.tasks.get(id)?.outcome?.status === status && summary !== reason;
        return { id, description, status, reason: oneLine(explains ? `${reason} ${summary}` : reason, 500) };
      });
    const { context } = contextHistory;
    const proved = this.#proved(this.task(id));
    return {
      reason,
      summary,
      verify,
      usage,
      ref,
      model,
      ...proved,
      claims,
      risks,
      next,
      todos,
      denials,
      failures,
      steps,
      unread: inbox.fromUser,
      context,
    };
  }

  #proved({ parent, proof, files }: TaskReport): Pick<Detail, "proof" | "files"> {
    const counts = new Map(parent ? [] : this.#report.lines?.map((count) => [count.path, count]));
    return {
      proof: proof
        ? { command: proof.base ? proof.command : "", findings: findingsOf(proof), fixed: fixedTests(proof) }
        : null,
      files: files.map((path) => ({ ...counts.get(path), path, kind: kindOfFile(proof, path) })),
    };
  }

  task(id: string): TaskReport {
    const task = this.#tasks.get(id);
    if (!task) throw new UsageError(`Run ${this.view.root.id} has no task ${oneLine(id, 100)}.`);
    return task;
  }

  history(id: string): TaskHistory {
    const createdAt = this.view.tasks.get(id)?.createdAt ?? this.#zero;
    const history = this.#histories.get(id) ?? new TaskHistory(this.#workers, Math.max(0, createdAt - this.#zero));
    this.#histories.set(id, history);
    return history;
  }

  stateOf({ id, status }: TaskReport): RowState {
    if (status !== "running") return status;
    const { state = "queued", outcome, parent } = this.view.tasks.get(id) ?? {};
    // With an outcome, a child still waits for the merge queue, and the root is still landing.
    return outcome ? (parent ? "waiting" : "running") : state;
  }

  #add(entry: LogEntry): void {
    const { view } = this;
    const isRoot = entry.task === view.root.id;
    // A run may be resumed days later, and that gap would leave no room on the timeline for the work.
    const resumed = isRoot && entry.type === "letter" && entry.mail.kind === "resume";
    if (view.over || resumed) this.#zero += Math.max(0, entry.at - view.updatedAt);
    view.add(entry);
    const [history, time] = [this.history(entry.task), Math.max(0, entry.at - this.#zero)];
    if (entry.type === "letter") history.deliver(entry, time);
    else history.add(entry, time);
    if (entry.type === "letter" && entry.mail.kind === "answer")
      this.#answers[entry.mail.question] ??= entry.mail.answer;
    if (entry.type === "subagent.dropped") this.history(entry.child).drop(DROPPED, time);
    if (entry.type === "queue.dropped") this.history(entry.child).drop(entry, time);
    if (isRoot && entry.type === "turn.started") this.#budget = entry.budget;
  }

  #revise(): void {
    // Revisions are timestamps, so that they stay comparable if the reader is evicted and made again.
    this.#revision = Math.max(Date.now(), this.#revision + 1);
    this.#report = currentReport(this.found, this.view);
    this.#tasks = new Map(this.#report.tasks.map((task) => [task.id, task]));
    for (const task of this.#report.tasks) {
      const row = this.#rowOf(task);
      const json = JSON.stringify(row);
      if (json !== this.#rows.get(task.id)?.json) this.#rows.set(task.id, { row, json, revision: this.#revision });
    }
  }

  #rowOf(task: TaskReport): Row {
    const { id, parent, agent, description, usage, files, reviewer, phase } = task;
    const steps = this.view.tasks.get(id)?.steps ?? 0;
    const history = this.history(id);
    const state = this.stateOf(task);
    return {
      id,
      parent,
      agent,
      reviewer,
      phase,
      code: agent === MERGE_QUEUE ? "queue" : agent === WORKFLOW ? "script" : undefined,
      description: oneLine(description),
      state,
      steps,
      doing: this.#doing(id, state),
      usd: usage.usd,
      files: files.length,
      spans: history.events > 0 || state === "queued" ? history.spans.all : [],
      sentBack: history.sentBack,
      version: history.events + history.letters + history.steps.length,
    };
  }

  #doing(id: string, state: RowState): string | undefined {
    const { queue, root, tasks } = this.view;
    const task = tasks.get(id);
    const { waitsFor = "the merge queue", tools: [call] = [] } = task ?? {};
    const proving = task && state !== "interrupted" && proofActivity(task);
    if (proving) return proving;
    if (task?.reviewer && state === "completed") return oneLine(task.outcome?.reason ?? "");
    if (queue && id === root.id) return `${queue.landed.size} of ${queue.total} landed`;
    if (id === root.id && !root.outcome && this.view.noted.log) return this.view.noted.log;
    if (state === "waiting") return `waits for ${waitsFor}`;
    return state === "running" && call ? summarizeCall(call.tool, call.input) : undefined;
  }

  #head(): RunHead {
    const { run, sandbox } = this.found.record;
    const { status, reason, branch, usage, warnings, approvals: questions } = this.#report;
    return {
      id: run.id,
      status,
      reason,
      unchanged: unchangedNote(this.#report),
      branch,
      usage,
      warnings,
      questions,
      sandbox,
      prompt: clip(requestOf(run), PROMPT_CHARACTERS),
      forkOf: run.root.fork?.of,
      model: run.root.model,
      budget: this.#budget,
      phases: phasesOf(this.view),
      planned: this.view.queue?.total,
      answers: this.#answers,
      createdAt: run.createdAt,
      zero: this.#zero,
      time: Math.max(0, this.view.updatedAt - this.#zero),
      workers: this.#workers,
    };
  }
}

// The seam between the runtime and an engine. The runtime makes a task durable and safe; an engine decides what it does
// next, and can act only through its `TaskContext`.

import type { Duplex } from "node:stream";
import type { Assignment } from "../../core/policy/narrow.js";
import type { Checkpoint } from "../../core/protocol/checkpoint.js";
import type { HookEvent } from "../../core/protocol/config.js";
import type { Fact } from "../../core/protocol/events.js";
import type { Model } from "../../core/protocol/models.js";
import type { Ending, ReportDraft, Verify } from "../../core/protocol/report.js";
import type { Sandbox } from "../../sandbox/sandbox.js";
import type { HookFields } from "../hooks/protocol.js";
import type { HookResult } from "../hooks/responses.js";
import { hookEvents } from "../hooks/responses.js";
import type { ModelReply } from "../models/provider.js";
import type { Authors, Proved } from "../proof/prove.js";
import type { TestResults } from "../proof/results/tests.js";
import type { ReviewRequest, ReviewResult } from "../proof/review.js";
import type { Merged, StartOptions } from "../runtime/delegation.js";
import type { JournalWrite } from "../runtime/journal.js";
import type { ModelCall } from "../runtime/model.js";
import { Stop } from "../runtime/signals.js";
import type { Child } from "../runtime/state/children.js";
import type { Fold } from "../runtime/state/task-state.js";
import type { TaskInfo } from "../runtime/task-info.js";
import type { Place } from "../runtime/workspaces.js";
import type { ToolInfo } from "../tools/tool.js";

export interface Engine {
  /** Makes a fold of the engine's own, which then gets every event of the task. `state.own` gives it back. */
  createState?(): Fold;
  /**
   * Runs one turn. It is entered again after each park and each crash, on any worker, so it must carry on from
   * `task.state` and keep nothing else. It throws `Park` to wait, and may throw `Stop` to end from anywhere.
   */
  run(task: TaskContext): Promise<Ending>;
  /** Runs once the turn's ending is committed, and again after a crash. It cannot park, or change the ending. */
  afterTurn?(task: TaskContext): Promise<void>;
}

export interface TaskContext extends TaskInfo {
  /**
   * The only write. The events, the mail, and whatever hooks or commands have changed in the task's files since the
   * last commit are stored together or not at all, and before anything that follows has an effect.
   */
  commit(...writes: JournalWrite[]): void;
  /** Call it before each unit of work. It reads the mail, and throws if the task must stop or leave this worker. */
  beginStep(): Promise<void>;

  /** Content that events name by its id. */
  readonly blobs: {
    read(id: string): Promise<Buffer>;
    save(content: Buffer): string;
    readCheckpoint(id: string): Promise<Checkpoint>;
    saveCheckpoint(checkpoint: Checkpoint): string;
  };

  /** What the agent will find in its sandbox. Asking opens none. */
  readonly workspace: {
    place(): Promise<Place>;
    /** Its git history is one commit, because the real one would show a hidden file. */
    hasSingleCommit(): Promise<boolean>;
  };

  /** For an engine that runs a program beside the task's files. Each may throw `SandboxDied`. */
  readonly sandbox: {
    /** With the task's current files, and its services started. */
    open(): Promise<Pick<Sandbox, "root" | "run" | "read" | "write" | "connect">>;
    /** `accept` takes the connections to the gateway's port, until `onClose` is called. */
    serve(accept: (connection: Duplex) => void, onClose: () => void): void;
    /** Finds what changed, for the next commit. Gives the paths that it put back, since the grant does not allow them. */
    capture(): Promise<string[]>;
    close(): Promise<void>;
  };

  readonly model: {
    /** The task's model, and how long its provider may be silent. */
    describe(): Promise<Model & { idleMs: number }>;
    contextWindow(): Promise<number>;
    /** Reserves, retries and charges. */
    call(call: ModelCall): Promise<ModelReply>;
    /** The same, but the reply's first calls may run while it streams. `onReply` must request them, in order. */
    callAndStartTools(call: ModelCall): Promise<ModelReply>;
  };

  readonly tools: {
    list(): Promise<ToolInfo[]>;
    /** Answers each `model.tool_requested` that has no result yet: hooks, permission, sandbox, checkpoint, receipt. */
    execute(): Promise<void>;
    /** The messages that a text's `/command` and `@server:resource` mentions stand for. */
    expand(text: string, fromUser: boolean): Promise<Fact[]>;
    /** Completes the receipts of background commands that have ended, and puts a notice of each in the history. */
    recordEndedCommands(): Promise<void>;
    /** Runs the project's `setup` again if a merge has changed the files that it reads. */
    updateDependencies(): Promise<void>;
  };

  readonly hooks: {
    /** Whether any hook or extension must see this tool's calls. */
    watch(tool: string): boolean;
    run(event: HookEvent, fields?: HookFields): Promise<HookResult>;
  };

  /** Those that give writes take effect when the writes are committed. */
  readonly children: {
    /** How many tasks the run's workers can run at once. */
    slots(): Promise<number>;
    start(assignment: Assignment, options: StartOptions): JournalWrite[];
    resume(child: Child): Promise<JournalWrite[]>;
    /** Has a finished child redo its change on top of this task's files. */
    sendBack(child: Child, problem: string, output?: string): JournalWrite[];
    /** What a finished child's changes would make of `onto`, by default this task's files. It changes nothing. */
    tryMerge(child: Child, onto?: Checkpoint): Promise<Merged>;
    /** Merges the background children that have returned, and puts their reports in the history. */
    deliverReports(): Promise<void>;
  };

  readonly checks: {
    /** Throws a `UsageError` if `setup` fails or `verify` lacks a program. Call it before anything is spent. */
    preflight(options?: { closeSandbox: boolean }): Promise<void>;
    /** Runs a command on some files in a fresh sandbox. It has `results` if the runner's output is known. */
    run(command: string, checkpoint: Checkpoint): Promise<{ verify: Verify; results?: TestResults }>;
    /** Proves the task's changed files, and names the authors behind each doubt. Gives the failure if `command` fails. */
    prove(command: string, authors: Authors): Promise<Proved | Verify>;
    /** Starts a reviewer, or gives the verdict of the one that was started for the same request. */
    review(request: ReviewRequest): Promise<ReviewResult>;
  };

  /** Holds a report against the record. Either the turn then has its ending, or the history has the objection. */
  submit(draft: ReportDraft): Promise<void>;
}

/** Carries on, all at once, the children that stopped only because their parent did. */
export async function resumeHaltedChildren(task: TaskContext): Promise<void> {
  for (const child of task.state.children.unsettled) {
    if (child.interrupted && child.halted) task.commit(...(await task.children.resume(child)));
  }
}

/** Commits what some hooks did. Throws `Stop` if one of them ends the turn. */
export function commitHooks(task: TaskContext, result: HookResult): void {
  task.commit(...hookEvents(result));
  if (result.ending) throw new Stop(result.ending);
}

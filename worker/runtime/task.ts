// One activation of a task, with full access. The runtime, tools and hooks get this; engines get only a `TaskContext`.

import { type Access, accessOf, runList } from "../../core/policy/access.js";
import { masker } from "../../core/policy/mask.js";
import type { Checkpoint } from "../../core/protocol/checkpoint.js";
import { type Agent, type Config, findAgent } from "../../core/protocol/config.js";
import type { Grant } from "../../core/protocol/grant.js";
import { parentOf } from "../../core/protocol/ids.js";
import { shellWord } from "../../core/protocol/names.js";
import type { Brief, Run } from "../../core/protocol/run.js";
import type { Lease, Store } from "../../core/store/store.js";
import { UsageError } from "../../core/util/errors.js";
import type { CacheLeaders } from "../models/cache-leaders.js";
import type { Providers } from "../models/providers.js";
import type { Journal, JournalWrite } from "./journal.js";
import type { Machine } from "./machine.js";
import { ceilingOf, grantedValues } from "./machine.js";
import type { RunFiles } from "./run-files.js";
import type { TaskState, Turn } from "./state/task-state.js";
import type { TaskInfo } from "./task-info.js";
import type { TaskSandbox } from "./task-sandbox.js";

/** What a worker offers to the tasks that run on it. */
export interface WorkerServices extends Machine {
  name: string;
  store: Store;
  concurrency: number;
  providers: Providers;
  cacheLeaders: CacheLeaders;
  /** Aborts when tasks are to be handed back at their next step. */
  draining: AbortSignal;
  /** Aborts when they are to be dropped at once. */
  closing: AbortSignal;
  log?(line: string): void;
  /** Registers the clean-up of something that lives as long as the worker. */
  onClose(closer: () => unknown): void;
}

export class Task implements TaskInfo {
  readonly id: string;
  readonly parent: string | null;
  readonly brief: Brief;
  readonly config: Config;
  readonly grant: Grant;
  readonly access: Access;
  readonly mask: (text: string) => string;
  /** The receipt of the call that is running alone. */
  runningCall?: string;
  /** Present while the sandbox holds work that began before its reply was whole. Says whether the reply then was. */
  replied?: Promise<boolean>;
  /** What such calls have added to `state.calls.seen`, ahead of their commit. */
  readonly seenEarly = new Map<string, string>();

  constructor(
    readonly worker: WorkerServices,
    readonly run: Run,
    readonly files: RunFiles,
    readonly lease: Lease,
    readonly state: TaskState,
    readonly journal: Journal,
    readonly sandbox: TaskSandbox,
    readonly signal: AbortSignal,
  ) {
    this.brief = state.brief;
    this.id = this.brief.id;
    this.parent = parentOf(this.id);
    this.config = run.config;
    this.grant = worker.fleet ? [...this.brief.grant, ceilingOf(worker.fleet)] : this.brief.grant;
    this.access = accessOf(this.grant);
    this.mask = masker(grantedValues([...runList(this.grant, "env"), ...(run.config.setup?.env ?? [])], worker, run));
  }

  get agent(): Agent {
    const agent = findAgent(this.config, this.brief.agent);
    if (!agent) throw new UsageError(`This run has no agent named ${this.brief.agent}. See \`cordon agents\`.`);
    return agent;
  }

  get turn(): Turn {
    if (!this.state.turn) throw new Error(`${this.id} is between turns.`);
    return this.state.turn;
  }

  /** The values of the variables that this task is granted. */
  get variables(): Record<string, string> {
    return grantedValues(this.access.variables, this.worker, this.run);
  }

  /** The same activation, for work that this signal also ends. */
  endingOn(signal: AbortSignal): Task {
    const { worker, run, files, lease, state, journal, sandbox } = this;
    return new Task(worker, run, files, lease, state, journal, sandbox, AbortSignal.any([this.signal, signal]));
  }

  /** The only way to change a task. What one call is given is stored whole or not at all. */
  commit(...writes: JournalWrite[]): void {
    this.journal.commit(writes);
  }

  /** A `commit` that also records the changes that have been captured in the sandbox. */
  commitWithFiles(...writes: JournalWrite[]): void {
    this.commit(...writes, ...this.sandbox.takeChanges());
  }

  warn(warning: string): void {
    const text = this.mask(warning);
    if (!this.state.warnings.has(text)) this.commit({ type: "warning", text });
  }

  /** Stores a checkpoint whole, so that another task can start from it, and gives its blob's id. */
  saveCheckpoint(checkpoint: Checkpoint): string {
    if (!this.files.isStored(checkpoint.id)) this.journal.saveBlob(checkpoint.toBlob(), checkpoint.id);
    return checkpoint.id;
  }

  /** A command that first reads what SessionStart hooks wrote to `CLAUDE_ENV_FILE`. The journal holds that masked. */
  withPrelude(command: string): string {
    const masked = this.state.prelude;
    if (!masked) return command;
    const values = new Map(Object.entries(this.variables));
    const prelude = masked.replace(/\[(\w+)\]/g, (mask, name) => values.get(name) ?? mask);
    return `eval ${shellWord(prelude)} </dev/null >/dev/null 2>&1; ${command}`;
  }
}

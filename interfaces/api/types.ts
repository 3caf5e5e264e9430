// The library's public types.

import type { Event } from "../../core/protocol/events.js";
import type { Budget } from "../../core/protocol/grant.js";
import type { Answer } from "../../core/protocol/mail.js";
import type { Report } from "../../core/protocol/report.js";
import type { Approvals } from "../../core/protocol/run.js";
import type { Fleet } from "../../core/store/store.js";
import type { Env } from "../../core/util/places.js";
import type { Pilot } from "../../orchestrator/config/batch/pilot.js";
import type { OpenedReceipt } from "../../orchestrator/run/archive/contents.js";
import type { RunFilter } from "../../orchestrator/run/list.js";
import type { Attachment } from "../../orchestrator/run/start/attachments.js";
import type { ForkSettings } from "../../orchestrator/run/start/fork.js";
import type { Narrowing, RunSettings } from "../../orchestrator/run/start/settings.js";
import type { WorkflowChoice } from "../../orchestrator/run/start/workflow-root.js";
import type { StatsQuery } from "../../orchestrator/run/stats.js";
import type { Widening } from "../../orchestrator/run/steer.js";
import type { RunView } from "../../orchestrator/run/view/run.js";
import type { ActivationRecord } from "../../worker/activation.js";

export type { FleetWorker } from "../../core/store/store.js";
export type { FleetRunListing } from "../../orchestrator/run/fleet/runs.js";
export type { GcResult } from "../../orchestrator/run/gc.js";
export type { RunListing } from "../../orchestrator/run/list.js";
export type { Stats, Totals } from "../../orchestrator/run/stats.js";
export type { ActivationRecord, Attachment, Narrowing, OpenedReceipt, Widening };

export interface PlaceOptions {
  /** A folder in the git repository to act on. Default: the process's. */
  cwd?: string;
  /** Where keys, `CORDON_HOME`, `CORDON_REDIS_URL`, `PATH` and granted variables are read. Default: the process's. */
  env?: Env;
}

export type SandboxChoice = "auto" | "bubblewrap" | "docker";

/** How this process hosts a run, whenever it has to. */
export interface HostOptions extends PlaceOptions {
  /** A shared Redis, whose workers do the work. Default: `CORDON_REDIS_URL`, else a private server and a worker here. */
  redis?: string;
  sandbox?: SandboxChoice;
  image?: string;
  /** How many tasks work at once. Default: 16. */
  concurrency?: number;
  /**
   * Host the run in a background process, which outlives this one and ends with the run.
   * With `now`, `startRun` does not wait to learn whether the set-up works, so a fault in it ends the run as `failed`.
   */
  detach?: boolean | "now";
  /** Takes lines for a person, such as that no worker is listening. */
  onNotice?(text: string): void;
}

/** A zod schema, or any other that can give its JSON Schema by the Standard Schema convention. */
export interface TypedSchema<Data> {
  readonly "~standard": {
    readonly types?: { readonly input: Data } | undefined;
    readonly jsonSchema: { input(options: { target: "draft-2020-12" }): Record<string, unknown> };
  };
}

export interface RunOptions<Data = unknown> extends HostOptions, RunSettings, WorkflowChoice {
  prompt: string;
  /** Default: `orchestrator`. */
  agent?: string;
  /** Text and images that follow the prompt, as data. */
  attach?: Attachment[];
  /** An issue of the repository to attach, through `gh` or `glab`. The run's pull request closes it. */
  issue?: number;
  /** The shape of the report's `data`. */
  output?: TypedSchema<Data> | Record<string, unknown>;
}

/** A run whose root is a script. */
export type WorkflowOptions<Data = unknown> = Omit<RunOptions<Data>, "prompt"> & { workflow: string; prompt?: string };

/** `agent` and `model` are those of the tasks that name none. `verify` and `budget` override the file's. */
export interface BatchOptions
  extends Omit<RunOptions, "prompt" | "output" | "attach" | "issue" | keyof WorkflowChoice>,
    Pilot {
  /** A batch file in YAML or JSON, relative to `cwd`. */
  file: string;
}

export interface PlannedTask {
  /** Its id will be the run's, a dot and this. */
  name: string;
  /** The `id` in the file that it comes from, and those that it needs. */
  entry: string;
  needs: string[];
  agent: string;
  model: string;
  description: string;
  prompt: string;
  budget: Budget;
  verify: string | null;
  /** Each list that applies to it, and where that was written. */
  grant: { part: string; value: string; from: string }[];
}

export interface BatchPlan {
  verify: string | null;
  budget: Budget;
  warnings: string[];
  /** Each after those that it needs. */
  tasks: PlannedTask[];
}

/** What is fixed about a run when it starts. */
export interface RunInfo {
  id: string;
  createdAt: number;
  prompt: string;
  agent: string;
  model: string;
  /** The other agent's program that runs the root, if any. */
  engine?: string;
  budget: Budget;
  verify?: string;
  /** Some checks are held out, so no agent should be shown `verify`'s output or the names of its tests. */
  heldOut?: boolean;
  approvals: Approvals;
  batch: boolean;
  /** Where its tasks were set to run. `remote`: on the workers of a shared Redis. */
  sandbox: "bubblewrap" | "docker" | "remote";
  /** Who started it. */
  owner?: string;
  /** The checkout that it started from. In a `FleetRunHandle`, the repository's name. */
  repository: string;
  /** The folder of its archive. Empty in a `FleetRunHandle`. */
  archive: string;
  /** What was wrong with the config. */
  warnings: string[];
}

export type RunReport<Data = unknown> = Omit<Report, "data"> & { data?: Data };

export interface ListOptions extends PlaceOptions, RunFilter {
  /** Takes a line for each archive that cannot be read. */
  onNotice?(text: string): void;
}

export type StatsOptions = Pick<ListOptions, "cwd" | "env" | "onNotice"> & StatsQuery;

/** Whatever is not given is as in the run that is forked, but for `approvals`, whose default is `deny`. */
export type ForkOptions = HostOptions & ForkSettings;

export interface SendOptions extends Widening {
  attach?: Attachment[];
}

export interface ApplyOptions {
  markers?: boolean;
  /** Globs, from the repository's top. Default: every file. */
  paths?: string[];
}

export interface ResumeOptions extends Widening {
  /** Each limit that is named replaces the run's. */
  budget?: Budget;
}

export interface FollowOptions {
  /** False: end at the journal's present end. Default: go on until the run ends or nothing hosts it. */
  follow?: boolean;
  /** Ends the iteration quietly. The run goes on. */
  signal?: AbortSignal;
}

/** The events that arrived together, and the view after them. It is the same view each time. */
export interface Progress {
  view: RunView;
  events: Event[];
}

export interface ApplyResult {
  /** The paths that changed in the working tree. */
  files: string[];
  /** In their reasons, "current" is the working tree and "incoming" is the run. */
  conflicts: { path: string; reason: string }[];
}

/** A run, live or archived. Wherever a task is named, its id may start with the run's prefix or `last`. Default: the root. */
export interface RunHandle<Data = unknown> {
  readonly id: string;
  readonly info: RunInfo;
  /** Whether this process hosts the run, and so must stay until `wait` or `close` has settled. */
  readonly hosting: boolean;

  /** Every event, from the start of the journal. */
  events(options?: FollowOptions): AsyncIterable<Event>;
  /** The same events in batches, with the view that they lead to. It yields at least once. */
  watch(options?: FollowOptions): AsyncIterable<Progress>;
  view(): Promise<RunView>;
  /** The report as things stand. */
  report(): Promise<RunReport<Data>>;
  /**
   * The report once the run has ended and landed, or with the status `interrupted` if nothing hosts it.
   * Rejects with a `UsageError` if the set-up proved faulty before anything was spent. No run is left then.
   */
  wait(options?: { signal?: AbortSignal }): Promise<RunReport<Data>>;

  /** Steers a running task, or starts a finished one's next turn on what the user has changed since. If nothing hosts the run, this process does. */
  send(text: string, task?: string, options?: SendOptions): Promise<void>;
  /** Takes a merged task's change out of a finished run, which then checks its files again. `wait` gives the report. */
  drop(task: string): Promise<void>;
  /** Answers an open question. The agent is told the `reason` for a no. With a yes to a workflow's question, it is the text as edited. If nothing hosts the run, this process does. */
  answer(question: string, answer: Answer, reason?: string): Promise<void>;
  /** Stops a task and all beneath it, and keeps the work so far. `wait` gives the report. */
  cancel(task?: string): Promise<void>;
  /** Continues a run that stopped early. `budget` replaces the limits that it names. A completed run stays as it is. */
  resume(options?: ResumeOptions): Promise<void>;
  /** Stops hosting at once. The run is left `interrupted`, and can resume. */
  close(): Promise<void>;

  /** A task's changes as a patch for `git apply`. Empty if there are none. */
  diff(task?: string): Promise<string>;
  /** Merges a task's changes three-way into the working tree. Without `markers`, a conflict leaves it all as it was. */
  apply(task?: string, options?: ApplyOptions): Promise<ApplyResult>;
  /** Pushes the run's change, and opens or updates its pull request through `gh` or `glab`. */
  pullRequest(options?: { draft?: boolean }): Promise<{ url: string; branch: string }>;
  /** That pull request's review comments and failing checks, to attach to a `send`. Empty if it has none. */
  feedback(): Promise<Attachment[]>;
  receipt(receipt: string, task?: string): Promise<OpenedReceipt>;
  /** The whole output of the failing `verify` that the task ended with. */
  verifyOutput(task?: string): Promise<string>;
  /** A file as the task left it. */
  file(path: string, task?: string): Promise<Buffer>;
}

export type FleetOptions = PlaceOptions & Pick<HostOptions, "redis" | "onNotice">;

export type FleetStatus = Pick<Fleet, "workers" | "queued" | "usdToday">;

/** Anyone's run in a shared Redis. `watch` gives each event once, and `close` disconnects. Its report has no branch. */
export interface FleetRunHandle
  extends Pick<RunHandle, "id" | "info" | "view" | "report" | "wait" | "answer" | "cancel" | "close"> {
  watch(options?: Pick<FollowOptions, "signal">): AsyncIterable<Progress>;
  send(text: string, task?: string): Promise<void>;
}

export interface WorkerOptions {
  env?: Env;
  /** Default: `CORDON_REDIS_URL`. */
  redis?: string;
  sandbox?: SandboxChoice;
  /** The one Docker image that its tasks may have. Default: the one that each run names. */
  image?: string;
  /** The most for one task. Default: 8,192 MB, every processor and 4,096 processes. */
  resources?: { memoryMb?: number; cpus?: number; processes?: number; diskMb?: number };
  /** Default: 16. */
  concurrency?: number;
  /** How long a silent worker keeps its tasks. Default: 7,000. */
  leaseMs?: number;
  /** The ceiling that no job can exceed. By default it allows none of these. */
  allowHosts?: string[];
  allowEnv?: string[];
  /** Each is a URL, or `KEY_VARIABLE=URL` if it may be sent the key in that variable. */
  allowEndpoints?: string[];
  allowExtensions?: boolean;
  /** The most that one run may cost, and all runs in a day of UTC. What other workers have spent counts too. */
  maxUsdPerRun?: number;
  maxUsdPerDay?: number;
  /** `HOST:PORT`, where it serves `/healthz`, `/readyz` and `/metrics`. */
  listen?: string;
  onNotice?(text: string): void;
  /** Called each time that a task stops, parks or is lost on this worker. */
  onActivation?(record: ActivationRecord): void;
}

export interface WorkerHandle {
  readonly name: string;
  /** Where it listens, if it does. */
  readonly url?: string;
  readonly sandbox: "bubblewrap" | "docker";
  /** Hands its tasks back at a step boundary, then closes. */
  drain(): Promise<void>;
  /** Stops at once. Another worker takes its tasks from their last checkpoints. */
  close(): Promise<void>;
}

export interface GcOptions extends PlaceOptions {
  /** Remove archives that are older than this. Default: 30. */
  days?: number;
  /** Say what would go, and remove nothing. */
  dryRun?: boolean;
}

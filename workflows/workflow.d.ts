// The globals of a workflow's script, for editors. Start a script with: /// <reference types="cordon/workflow" />

interface AgentOptions {
  /** Names the task. A call with another label is another call. */
  label?: string;
  /** Default: the phase that the script last entered. */
  phase?: string;
  /** A JSON Schema for what the agent returns. */
  schema?: object;
  model?: string;
  effort?: "low" | "medium" | "high" | "xhigh" | "max";
  /** The program that takes its steps. Default: its agent's, or else the run's. */
  engine?: "cordon" | "claude-code" | "codex" | "opencode" | { acp: string[] };
  /** Default: `implementer`. */
  agentType?: string;
  /** Has no effect: every agent has files of its own. */
  isolation?: string;
  /** Narrows what the agent may touch. */
  sandbox?: { write?: string[]; hide?: string[]; network?: string[]; env?: string[] };
  budget?: { usd?: number; steps?: number; minutes?: number; depth?: number; tasks?: number };
  /** A command that must pass on the agent's files. */
  verify?: string;
}

type TaskResult<Data = unknown> = Pick<
  import("cordon").TaskReport,
  "id" | "status" | "reason" | "summary" | "claims" | "files" | "verify"
> & {
  risks: string[];
  next: string[];
  data?: Data;
  proof: import("cordon").Proof | null;
  /** Of the agent and all beneath it. */
  usage: import("cordon").Usage;
};

/** Whatever JSON the user or a model gave. */
type Json = ReturnType<JSON["parse"]>;

/** The value of `--args`. */
declare const args: Json;
/** What the command line asked for. `verify` is absent where checks are held out. */
declare const job: { prompt: string; agent: string; model?: string; verify?: string };
/** In output tokens. With a limit in money, each sum is as many as it would buy. With none, `total` is null. */
declare const budget: { total: number | null; spent(): number; remaining(): number };

/** Runs an agent and merges its change. Null if it did not complete, which fails the run. */
declare function agent<Data = Json>(prompt: string, options: AgentOptions & { schema: object }): Promise<Data | null>;
declare function agent(prompt: string, options?: AgentOptions): Promise<string | null>;
/** Runs an agent and gives its whole report. Nothing is merged, and its failure is the script's to handle. */
declare function attempt<Data = Json>(prompt: string, options?: AgentOptions): Promise<TaskResult<Data>>;
/** Merges a completed attempt's change. */
declare function merge(report: TaskResult): Promise<void>;
/** An attempt's change, or by default all that has been merged. */
declare function diff(report?: TaskResult): Promise<string>;
/** Runs a command, by default the run's `verify`, on an attempt's files or the merged ones. Null if there is no command. */
declare function check(command?: string, report?: TaskResult): Promise<{ exit: number; output: string } | null>;
/** Asks a person. `text` comes back as they approved it, and `reply` is what they answered instead. */
declare function ask(question: string, text?: string): Promise<{ approved: boolean; text: string; reply: string }>;
/** Ends the run. The default status is `failed`. */
declare function stop(ending: { reason: string; status?: "failed" | "blocked"; summary?: string }): Promise<never>;

/** Runs the steps at once. One that throws gives null, and fails the run. */
declare function parallel<Value>(steps: (() => Value | Promise<Value>)[]): Promise<(Value | null)[]>;
/** Takes each item through the stages, without waiting for the other items. */
declare function pipeline<Item>(
  items: Item[],
  ...stages: ((previous: Json, item: Item, index: number) => unknown)[]
): Promise<Json[]>;
/** Runs another workflow, which cannot run a third. */
declare function workflow(name: string, args?: unknown): Promise<Json>;
declare function phase(title: string): void;
declare function log(...parts: unknown[]): void;

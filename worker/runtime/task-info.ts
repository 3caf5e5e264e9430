// The part of a task that is safe to hand to anyone: what it is and where it stands, with no way to act.

import type { Access } from "../../core/policy/access.js";
import type { Agent, Config } from "../../core/protocol/config.js";
import type { Grant } from "../../core/protocol/grant.js";
import type { Brief, Run } from "../../core/protocol/run.js";
import type { TaskState, Turn } from "./state/task-state.js";

export interface TaskInfo {
  readonly id: string;
  readonly parent: string | null;
  readonly run: Run;
  readonly config: Config;
  readonly brief: Brief;
  /** Throws a `UsageError` if the run lacks the brief's agent. */
  readonly agent: Agent;
  /** The brief's grant, narrowed by this worker's limits. */
  readonly grant: Grant;
  readonly access: Access;
  readonly state: Readonly<Omit<TaskState, "apply">>;
  readonly turn: Readonly<Turn>;
  /** Aborts with a `Stop` when the task is cancelled or out of time, and with `LeaseLost` when it is no longer ours. */
  readonly signal: AbortSignal;
  /** Hides the values of all the run's variables, since one task may write down what another may not see. */
  mask(text: string): string;
  /** Adds a warning to the run's report, once. */
  warn(text: string): void;
}

/** Whether an agent started the task. To hooks, a root and a batch's tasks are sessions of their own. */
export const isSubagent = ({ brief, run }: TaskInfo): boolean => brief.above.length > (run.plan ? 1 : 0);

/** Where the task's next command starts. `root` is the workspace's path inside the sandbox. */
export const workingFolder = ({ state, brief }: TaskInfo, root: string): string =>
  state.calls.cwd ?? (brief.folder ? `${root}/${brief.folder}` : root);

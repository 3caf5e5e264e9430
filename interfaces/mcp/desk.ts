// What the server needs of the library, which this folder may not import.
import type { Agent } from "../../core/protocol/config.js";
import type { Report, RunStatus } from "../../core/protocol/report.js";
import type { OpenedReceipt } from "../../orchestrator/run/archive/evidence.js";
import type { Narrowing } from "../../orchestrator/run/start/terms.js";
import type { RunView } from "../../orchestrator/run/view/run.js";

/** All that a client can say about a run. Nothing in it can widen what the operator allows. */
export interface Order {
  prompt: string;
  agent?: string;
  readOnly?: boolean;
  narrow: Narrowing;
  output?: Record<string, unknown>;
}

export interface OpenRun {
  readonly id: string;
  readonly info: { agent: string; model: string; budget: object; verify?: string; warnings: string[] };
  watch(options: { signal: AbortSignal }): AsyncIterable<{ view: RunView }>;
  report(): Promise<Report>;
  cancel(task?: string): Promise<void>;
  diff(task?: string): Promise<string>;
  receipt(receipt: string, task?: string): Promise<OpenedReceipt>;
  file(path: string, task?: string): Promise<Buffer>;
}

export interface Listed {
  id: string;
  createdAt: number;
  status: RunStatus;
  prompt: string;
  branch: string | null;
}

/** One repository, under its operator's terms. Runs are hosted in the background, so they outlive the server. */
export interface Desk {
  agents(): Promise<Agent[]>;
  start(order: Order): Promise<OpenRun>;
  /** Rejects for a run of another repository. */
  open(ref: string): Promise<OpenRun>;
  /** Newest first. */
  list(): Promise<Listed[]>;
}

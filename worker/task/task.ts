import { type Access, accessOf, runList } from "../../core/policy/access.js";
import { masker } from "../../core/policy/mask.js";
import type { Checkpoint } from "../../core/protocol/checkpoint.js";
import { type Agent, type Config, findAgent } from "../../core/protocol/config.js";
import type { Fact } from "../../core/protocol/events.js";
import type { Grant } from "../../core/protocol/grant.js";
import { parentOf } from "../../core/protocol/ids.js";
import { textBlock } from "../../core/protocol/messages.js";
import type { Brief, Run } from "../../core/protocol/run.js";
import type { Lease } from "../../core/store/store.js";
import { UsageError } from "../../core/util/errors.js";
import { ceilingOf } from "../fleet.js";
import type { RunFiles } from "../run-files.js";
import { valuesOf } from "../sandboxes.js";
import type { Worker } from "../worker.js";
import type { Box } from "./box.js";
import type { Journal } from "./journal.js";
import type { State, Turn } from "./state.js";

/** A text for the model's next step. `source` says where it came from, and `key` names it if it may enter only once. */
export const note = (source: string, text: string, key?: string): Fact<"message.appended"> => ({
  type: "message.appended",
  message: { role: "user", content: [textBlock(text)] },
  source,
  key,
});

/** One activation of a task: what every part of the worker is handed. */
export class Task {
  readonly id: string;
  readonly parent: string | null;
  readonly brief: Brief;
  readonly config: Config;
  /** With this worker's ceiling. */
  readonly grant: Grant;
  readonly access: Access;
  /** Hides the values of all the run's variables, since one task may write down what another may not see. */
  readonly mask: (text: string) => string;
  /** The receipt of the call that is running alone. */
  calling?: string;

  constructor(
    readonly worker: Worker,
    readonly run: Run,
    readonly files: RunFiles,
    readonly lease: Lease,
    readonly state: State,
    readonly journal: Journal,
    readonly box: Box,
    /** Aborts with a `Stop` when the task is cancelled or out of time, and with `LeaseLost` when it is no longer ours. */
    readonly signal: AbortSignal,
  ) {
    this.brief = state.brief;
    this.id = this.brief.id;
    this.parent = parentOf(this.id);
    this.config = run.config;
    this.grant = worker.fleet ? [...this.brief.grant, ceilingOf(worker.fleet)] : this.brief.grant;
    this.access = accessOf(this.grant);
    this.mask = masker(valuesOf(runList(this.grant, "env"), worker, run));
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

  /** Adds a warning to the run's report, once. */
  warn(warning: string): void {
    const text = this.mask(warning);
    if (!this.state.warnings.has(text)) this.journal.add({ type: "warning", text });
  }

  /** Stores a checkpoint whole, so that another task can start from it, and gives its blob's id. */
  publish(checkpoint: Checkpoint): string {
    if (!this.files.isStored(checkpoint.id)) this.journal.keep(checkpoint.toBlob(), checkpoint.id);
    return checkpoint.id;
  }
}

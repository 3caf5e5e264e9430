import { covers } from "../../core/policy/glob.js";
import type { Change, Checkpoint, Patch } from "../../core/protocol/checkpoint.js";
import { type Sandbox, SandboxDied, SetupFailed } from "../../sandbox/sandbox.js";
import type { Captured, Workspace } from "../../sandbox/workspace.js";
import { taskEgressPolicy } from "../permissions/network.js";
import { type Opened, openWorkspace, type SandboxOrder } from "../sandboxes.js";
import { SANDBOX_RESTARTED } from "./recovery.js";
import { warnOfSecrets } from "./secrets.js";
import { note, type Task } from "./task.js";

/** How many saved outputs a new sandbox gets back. */
const RESTORED_OUTPUTS = 20;

/** A task's sandbox. It opens when it is first needed, and outlives an activation that parks. */
export class Box {
  /** The activation that is using it. */
  task?: Task;
  /** A merge has changed one of the key files of `setup` since it opened. */
  outdated = false;
  /** Why `setup` fails on the task's files, until the agent is told. Nothing may enter its history during a step. */
  setupFailure?: string;
  #opened?: Promise<Opened>;
  /** Ends a `setup` that nothing waits for any more. */
  #closing = new AbortController();
  /** What has been settled and is not yet in the journal. */
  #patches: Patch[] = [];
  /** The task's checkpoint when the workspace last held it. A merge moves the task on without the workspace. */
  #held?: Checkpoint;
  #closers: (() => unknown)[] = [];

  get isOpen(): boolean {
    return this.#opened !== undefined;
  }

  /** The workspace, holding the task's current files. */
  async workspace(): Promise<Workspace> {
    const task = this.#task;
    this.#opened ??= this.#open(task);
    const { workspace } = await this.#opened;
    const wanted = task.state.files.checkpoint;
    this.noteMerge();
    if (wanted !== this.#held) await workspace.moveTo(wanted);
    this.#held = wanted;
    return workspace;
  }

  async sandbox(): Promise<Sandbox> {
    return (await this.workspace()).sandbox;
  }

  /** Starts opening it while the model thinks, once the request has left. A failure shows when it is used. */
  warmUp(): void {
    if (this.isOpen) return;
    setImmediate(() => {
      if (!this.task) return;
      this.#opened ??= this.#open(this.task);
      this.#opened.catch(() => {});
    });
  }

  /** A separate sandbox under the same grant, with none of this one's ignored files or processes. */
  openFresh(checkpoint: Checkpoint): Promise<Opened> {
    return openWorkspace(this.#order(this.#task), checkpoint);
  }

  /** Finds what changed, and undoes what the grant does not allow. `record` then puts the rest in the journal. */
  async settle({ ignoreNew = false } = {}): Promise<Captured> {
    const { access, journal } = this.#task;
    const workspace = await this.workspace();
    const settled = await workspace.capture({ mayWrite: (path) => !access.whyNotWrite(path), ignoreNew });
    for (const [id, content] of settled.patch.blobs) journal.keep(content, id);
    if (settled.patch.changes.length > 0) this.#patches.push(settled.patch);
    warnOfSecrets(this.#task, settled.patch);
    return settled;
  }

  record(): void {
    const changes: Change[] = this.#patches.splice(0).flatMap((patch) => patch.changes);
    if (changes.length === 0) return;
    this.#task.journal.add({ type: "files.changed", changes });
    this.#held = this.#task.state.files.checkpoint;
  }

  /** Takes in what background processes have written, ahead of a merge, a child or a report. */
  async catchUp(): Promise<void> {
    try {
      if (this.isOpen && this.#task.state.usedShell) await this.settle();
      this.record();
    } catch (error) {
      if (!(error instanceof SandboxDied)) throw error;
      // It died between calls, so every call's changes are in the checkpoint.
      this.record();
      await this.close();
      this.#task.journal.add(note("recovery", SANDBOX_RESTARTED));
    }
  }

  /** Puts changes in the workspace ahead of the journal, which must get them before the next `record`. */
  async preview(changes: Change[]): Promise<void> {
    if (changes.length === 0) return;
    const workspace = await this.workspace();
    this.noteMerge(changes);
    await workspace.moveTo(workspace.checkpoint.with(changes));
  }

  /** Sets `outdated`. By default, it looks at the changes that the task has taken in without the workspace. */
  noteMerge(changes?: Change[]): void {
    const { config, state } = this.#task;
    if (!config.setup || !this.#held) return;
    const merged = changes ?? state.files.checkpoint.since(this.#held);
    this.outdated ||= merged.map(({ path }) => path).some(covers(config.setup.keys));
  }

  /** For what lives as long as the sandbox, such as a connection to an MCP server. */
  onClose(closer: () => unknown): void {
    this.#closers.push(closer);
  }

  /** The next use opens a new one, from the last checkpoint. */
  async close(): Promise<void> {
    const [opened, closers] = [this.#opened, this.#closers];
    this.#closing.abort();
    this.#closing = new AbortController();
    [this.#opened, this.#patches, this.#closers, this.outdated] = [undefined, [], [], false];
    await Promise.allSettled([...closers.map(async (closer) => closer()), opened?.then(({ close }) => close())]);
  }

  get #task(): Task {
    if (!this.task) throw new Error("A sandbox was used while its task was parked.");
    return this.task;
  }

  #order(task: Task): SandboxOrder {
    const { worker: site, run, files, id, grant } = task;
    const signal = AbortSignal.any([task.signal, this.#closing.signal]);
    const gate = taskEgressPolicy(() => this.task);
    const mayConnect = task.access.hasNetwork || run.approvals === "ask";
    const warn = (text: string) => this.task?.warn(text);
    return {
      site,
      run,
      files,
      task: id,
      grant,
      signal,
      warn,
      record: gate.record,
      gate: mayConnect ? gate : undefined,
    };
  }

  async #open(task: Task): Promise<Opened> {
    const [order, { checkpoint }] = [this.#order(task), task.state.files];
    this.#held = checkpoint;
    const opened = await openWorkspace(order, checkpoint).catch(async (error: unknown) => {
      const start = task.run.root.checkpoint;
      if (!(error instanceof SetupFailed) || checkpoint.id === start) throw error;
      // A change broke it, and only a task that has a sandbox can mend that.
      this.setupFailure = error.message;
      return openWorkspace(order, checkpoint, await task.files.checkpoint(start));
    });
    const receipts = [...task.state.calls.receipts.values()].filter(({ saved }) => saved);
    const restore = async ({ saved = "", output = "" }) =>
      opened.workspace.sandbox.write(saved, await task.files.blob(output));
    await Promise.allSettled(receipts.slice(-RESTORED_OUTPUTS).map(restore));
    return opened;
  }
}

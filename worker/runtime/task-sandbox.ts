// A task's sandbox. It opens when it is first needed, follows the task's checkpoint, and outlives an activation that parks.

import type { Duplex } from "node:stream";
import { runList } from "../../core/policy/access.js";
import { covers } from "../../core/policy/glob.js";
import { secretFinder } from "../../core/policy/mask.js";
import { type Blobs, type Change, Checkpoint } from "../../core/protocol/checkpoint.js";
import { isExternal } from "../../core/protocol/engines.js";
import type { Fact } from "../../core/protocol/events.js";
import type { Lease } from "../../core/store/store.js";
import { unlessAborted } from "../../core/util/abort.js";
import { formatList } from "../../core/util/text.js";
import { GATEWAY_PORT } from "../../sandbox/defaults.js";
import { changedLockFiles } from "../../sandbox/environment/install.js";
import { startServices } from "../../sandbox/environment/services.js";
import type { EgressPolicy } from "../../sandbox/network/policy.js";
import { type Sandbox, SandboxDied, SetupFailed } from "../../sandbox/sandbox.js";
import type { Captured, Workspace } from "../../sandbox/workspace.js";
import type { Journal } from "./journal.js";
import { grantedValues, type Machine } from "./machine.js";
import { note } from "./messages.js";
import type { RunFiles } from "./run-files.js";
import type { TaskInfo } from "./task-info.js";
import type { OpenWorkspace, WorkspaceOptions } from "./workspaces.js";
import { openWorkspace } from "./workspaces.js";

/** How many saved outputs a new sandbox gets back. */
const RESTORED_OUTPUTS = 20;

export const SANDBOX_RESTARTED =
  "Your sandbox was restarted from the last checkpoint. Your edits are there. Background processes, ignored files, files outside the workspace and your own git commits are gone.";
const SETUP_RAN = "A merge changed files that the project's setup reads, so it ran again.";
const SETUP_FAILS =
  "Changes to files that the project's setup reads have broken it, so your dependencies are out of date.";

const PARKED = "The task is waiting, and its network is off meanwhile.";

/** The activation that is using the sandbox. */
interface Owner extends TaskInfo {
  readonly worker: Machine;
  readonly files: RunFiles;
  readonly journal: Journal;
  readonly lease: Lease;
}

export interface FreshOptions {
  /** It gets no network, whatever the grant allows. */
  offline?: boolean;
  /** It also gets the held-out checks. */
  heldOut?: boolean;
  /** Ends its `setup`. Default: the activation's. */
  signal?: AbortSignal;
}

export class TaskSandbox {
  /** The paths that captures have put back, in order. No checkpoint shows that they ever changed. */
  readonly undone: string[] = [];
  /** Takes the connections to the gateway's port, which only the sandbox of a task with an external engine has. */
  gateway = (connection: Duplex): void => void connection.destroy();
  #attached?: { task: Owner; egress: EgressPolicy };
  #opened?: Promise<OpenWorkspace>;
  /** Ends a `setup` that nothing waits for any more. */
  #closing = new AbortController();
  readonly #warnings: string[] = [];
  #closers: (() => unknown)[] = [];
  /** The task's checkpoint when the workspace last matched it. A merge moves the task on without the workspace. */
  #synced = Checkpoint.base;
  /** Changes that have been captured and are not yet in the journal. */
  #captured: Change[] = [];
  #withheld: Captured["withheld"] = [];
  /** A merge has changed one of the key files of `setup` since the sandbox opened. */
  #setupIsStale = false;
  /** Why `setup` fails on the task's files. It waits here, since nothing may enter the history during a step. */
  #setupFailure?: string;
  /** Resolves when the services are ready, or with the reason why one is not. */
  #services?: Promise<SetupFailed | undefined>;
  /** That reason, until the agent is told. */
  #serviceFailure?: string;

  attach(task: Owner, egress: EgressPolicy): void {
    this.#attached = { task, egress };
    for (const text of this.#warnings.splice(0)) task.warn(text);
  }

  /** For work that outlives a park. While the task is parked, the warning waits for its next activation. */
  warn(text: string | undefined): void {
    if (!text) return;
    if (this.#attached) this.#attached.task.warn(text);
    else this.#warnings.push(text);
  }

  detach(): void {
    this.#attached = undefined;
  }

  get isOpen(): boolean {
    return this.#opened !== undefined;
  }

  /** The files that hold a granted value and so are in no checkpoint, as of the last capture. Masked, for messages. */
  get withheld(): string[] {
    return this.#withheld.map(({ path, secret }) => `${this.#task.mask(path)} ($${secret})`);
  }

  /** The sandbox, holding the task's current files. */
  async open(): Promise<Sandbox> {
    return (await this.workspace()).sandbox;
  }

  /** The sandbox with its services started. If a change has broken one, commands still run, so that it can be fixed. */
  async openForCommands(): Promise<Sandbox> {
    const sandbox = await this.open();
    await this.startServices();
    return sandbox;
  }

  /** Once for each sandbox. Gives the failure, if there is one. */
  async startServices(): Promise<SetupFailed | undefined> {
    const { config, mask, signal } = this.#task;
    if (!config.services?.length) return undefined;
    const sandbox = await this.open();
    this.#services ??= startServices(sandbox, config.services, { mask, signal: this.#closing.signal }).then(
      () => undefined,
      (error: unknown) => {
        if (!(error instanceof SetupFailed)) throw error;
        this.#serviceFailure = error.message;
        return error;
      },
    );
    return unlessAborted(this.#services, signal);
  }

  async workspace(): Promise<Workspace> {
    this.#opened ??= this.#open();
    const { workspace } = await this.#opened;
    const { checkpoint } = this.#task.state.files;
    const merged = checkpoint.since(this.#synced);
    this.#noteMerged(merged);
    if (merged.length > 0) await workspace.moveTo(checkpoint);
    this.#synced = checkpoint;
    return workspace;
  }

  /** Starts opening it while the model thinks, once the request has left. A failure shows when it is used. */
  warmUp(): void {
    if (this.isOpen) return;
    setImmediate(() => {
      if (!this.#attached) return;
      this.#opened ??= this.#open();
      this.#opened.catch(() => {});
    });
  }

  /** A separate sandbox under the same grant, with none of this one's ignored files or processes. */
  openFresh(checkpoint: Checkpoint, { offline, heldOut, signal }: FreshOptions = {}): Promise<OpenWorkspace> {
    const options = this.#options();
    // The agent's code runs beside the held-out files, and could send them to a host that the agent can read.
    const egress = offline || heldOut ? undefined : options.egress;
    return openWorkspace({ ...options, heldOut, egress, signal: signal ?? options.signal }, checkpoint);
  }

  /** Finds what changed, and undoes what the grant does not allow. The rest waits for `takeChanges`. */
  async capture({ ignoreNew = false } = {}): Promise<Captured> {
    const { access, journal, grant, worker, run } = this.#task;
    const workspace = await this.workspace();
    const findSecret = secretFinder(grantedValues(runList(grant, "env"), worker, run));
    const captured = await workspace.capture({
      mayWrite: (path) => !access.whyNotWrite(path),
      ignoreNew,
      findSecret,
      overflow: { folder: worker.home, save: (blobs) => this.#storeAhead(blobs) },
    });
    for (const [id, content] of captured.patch.blobs) journal.saveBlob(content, id);
    this.undone.push(...captured.undone.slice(0, 100));
    this.#captured = this.#captured.concat(captured.patch.changes);
    this.#withheld = captured.withheld;
    if (this.withheld.length > 0)
      this.#task.warn(`A granted value was written into ${formatList(this.withheld)}. That was not handed on.`);
    return captured;
  }

  /** What has been captured, for a later `takeChanges`. The workspace keeps it meanwhile. */
  setChangesAside(): Change[] {
    return this.#captured.splice(0);
  }

  /** The event that records what has been captured, if anything has. Changes that are not committed are undone. */
  takeChanges(changes = this.setChangesAside()): Fact<"files.changed">[] {
    this.#synced = this.#synced.with(changes);
    return changes.length > 0 ? [{ type: "files.changed", changes }] : [];
  }

  /** Commits what background processes have written, ahead of a merge, a child or a report. */
  async commitBackgroundChanges(): Promise<void> {
    const { state, journal } = this.#task;
    try {
      if (this.isOpen && state.usedShell) await this.capture();
      journal.commit(this.takeChanges());
    } catch (error) {
      if (!(error instanceof SandboxDied)) throw error;
      // It died between calls, so every call's changes are in the checkpoint.
      journal.commit([...this.takeChanges(), note("recovery", SANDBOX_RESTARTED)]);
      await this.close();
    }
  }

  /** Puts a merge in the workspace before it is committed, so that hooks can see it. */
  async preview(changes: Change[]): Promise<void> {
    if (changes.length === 0) return;
    const workspace = await this.workspace();
    this.#noteMerged(changes);
    await workspace.moveTo(workspace.checkpoint.with(changes));
  }

  /** Runs `setup` again if a merge has changed its key files. For between steps, when no call is using the sandbox. */
  async updateDependencies(): Promise<void> {
    const { state, journal } = this.#task;
    if (this.isOpen) this.#noteMerged(state.files.checkpoint.since(this.#synced));
    if (this.#setupIsStale) await this.#setUpAgain();
    if (this.#serviceFailure) journal.commit([note("setup", this.#serviceFailure)]);
    this.#serviceFailure = undefined;
    if (!this.#setupFailure) return;
    journal.commit([note("setup", `${SETUP_FAILS} ${this.#setupFailure}`)]);
    this.#setupFailure = undefined;
  }

  /** Registers the clean-up of something that lives as long as the sandbox, such as a connection to an MCP server. */
  onClose(closer: () => unknown): void {
    this.#closers.push(closer);
  }

  /** The next use opens a new one, from the last checkpoint. */
  async close(): Promise<void> {
    const [opened, closers] = [this.#opened, this.#closers];
    this.#closing.abort();
    this.#closing = new AbortController();
    this.#withheld = [];
    this.#services = undefined;
    [this.#opened, this.#captured, this.#closers, this.#setupIsStale] = [undefined, [], [], false];
    await Promise.allSettled([...closers.map(async (closer) => closer()), opened?.then(({ close }) => close())]);
  }

  get #task(): Owner {
    if (!this.#attached) throw new Error("A sandbox was used while its task was parked.");
    return this.#attached.task;
  }

  /** A blob that no event names yet does no harm. */
  async #storeAhead(blobs: Blobs): Promise<void> {
    const { lease, files } = this.#task;
    await lease.append({ events: [], blobs, mail: [] });
    files.markStored(blobs.keys());
  }

  #noteMerged(changes: Change[]): void {
    if (changes.length === 0) return;
    const { config, run } = this.#task;
    this.#setupIsStale ||= config.setup
      ? changes.map(({ path }) => path).some(covers(config.setup.keys))
      : changedLockFiles(run, changes).length > 0;
  }

  async #setUpAgain(): Promise<void> {
    const { state, journal } = this.#task;
    await this.commitBackgroundChanges();
    this.#setupIsStale = false;
    try {
      // The old sandbox stays until `setup` has passed, so that a task can fix what the merge broke.
      await (await this.openFresh(state.files.checkpoint)).close();
    } catch (error) {
      if (!(error instanceof SetupFailed)) throw error;
      this.#setupFailure = error.message;
      return;
    }
    await this.close();
    if (state.usedShell) journal.commit([note("recovery", `${SETUP_RAN} ${SANDBOX_RESTARTED}`)]);
  }

  #options(): WorkspaceOptions {
    const { worker: machine, run, files, id, grant, access, signal } = this.#task;
    // The sandbox outlives an activation, so each connection asks whichever one is attached then.
    const egress: EgressPolicy = {
      decide: async (host, port) => this.#attached?.egress.decide(host, port) ?? { allowed: false, reason: PARKED },
      lists: (address, port) => this.#attached?.egress.lists(address, port) ?? false,
      record: (decision) => {
        if (!this.#attached?.task.state.turn) throw new Error(PARKED);
        return this.#attached.egress.record(decision);
      },
    };
    return {
      machine,
      run,
      files,
      task: id,
      grant,
      signal: AbortSignal.any([signal, this.#closing.signal]),
      warn: (text) => this.#attached?.task.warn(text),
      record: egress.record,
      egress: access.hasNetwork || run.approvals === "ask" ? egress : undefined,
    };
  }

  async #open(): Promise<OpenWorkspace> {
    const { state, files, run, brief } = this.#task;
    const [options, { checkpoint }] = [this.#options(), state.files];
    if (isExternal(brief.engine)) options.served = { [GATEWAY_PORT]: (connection) => this.gateway(connection) };
    this.#synced = checkpoint;
    const opened = await openWorkspace(options, checkpoint).catch(async (error: unknown) => {
      if (!(error instanceof SetupFailed) || checkpoint.id === run.root.checkpoint) throw error;
      // A change broke `setup`, and only a task that has a sandbox can fix that.
      this.#setupFailure = error.message;
      return openWorkspace(options, checkpoint, await files.checkpoint(run.root.checkpoint));
    });
    const receipts = [...state.calls.receipts.values()].filter(({ saved }) => saved);
    const restore = async ({ saved = "", output = "" }) =>
      opened.workspace.sandbox.write(saved, await files.blob(output));
    await Promise.allSettled(receipts.slice(-RESTORED_OUTPUTS).map(restore));
    return opened;
  }
}

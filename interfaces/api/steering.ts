// Delivers an action to a run, whether this process hosts it, another does, or none does.

import type { Report } from "../../core/protocol/report.js";
import { UsageError } from "../../core/util/errors.js";
import { formerHost, liveHost, type Reach } from "../../orchestrator/run/archive/host-lock.js";
import type { ArchivedRun } from "../../orchestrator/run/archive/runs.js";
import { pause } from "../../orchestrator/run/archive/runs.js";
import type { ProcessContext } from "../../orchestrator/run/context.js";
import { cleanUpAfterRun } from "../../orchestrator/run/gc.js";
import type { Host } from "../../orchestrator/run/host/host.js";
import { connect } from "../../orchestrator/run/redis/connection.js";
import { adoptRun } from "../../orchestrator/run/start/adopt.js";
import { type Action, asksForWork, needsStoppedRun, performAction } from "../../orchestrator/run/steer.js";
import { detach } from "./detach.js";
import { defaultRedis } from "./options.js";
import { sandboxFor } from "./trial.js";
import type { HostOptions } from "./types.js";
import { checkKey, startLocalWorker } from "./worker.js";

export class Steering {
  #host?: Host;
  /** Settles when the host has ended and old runs are cleaned up. */
  #ended?: Promise<Report>;

  constructor(
    private readonly context: ProcessContext,
    private readonly archived: ArchivedRun,
    private readonly options: HostOptions,
    host?: Host,
  ) {
    if (host) this.#setHost(host);
  }

  get hosting(): boolean {
    return this.#host !== undefined && !this.#host.gone.aborted;
  }

  async steer(action: Action): Promise<void> {
    const { archive } = this.archived;
    for (;;) {
      // A run that is being cancelled would drop new work, which therefore waits for its end.
      const deliverable = !(archive.cancelled && (action.kind === "send" || action.kind === "resume"));
      if (
        deliverable &&
        needsStoppedRun(action) &&
        liveHost(archive)?.reach &&
        !archive.view(this.archived.record.run).over
      )
        throw new UsageError(
          `Run ${archive.id} is under way. ${action.kind === "drop" ? "Drop a task once it has ended." : "Cancel it, then resume it with these flags."}`,
        );
      const direct = deliverable && !needsStoppedRun(action);
      if (direct && this.hosting && (await this.#host?.steer(action))) return;
      if (!archive.exists) return this.#refuseMissingRun(action);
      const live = liveHost(archive);
      if (!live && (this.#hasNoEffect(action) || (await this.#adopt(action)))) return;
      if (direct && live?.reach && !this.hosting && (await this.#steerThroughRedis(action, live.reach))) return;
      // Its host is starting or ending.
      await this.pollDelay();
    }
  }

  /** Hosts a run that continues in a shared Redis after its host was killed, since nothing else would land it. */
  async adoptIfOrphaned(): Promise<void> {
    const { archive } = this.archived;
    const former = formerHost(archive);
    if (former?.reach?.shared && former.left === undefined && !liveHost(archive)) await this.steer({ kind: "adopt" });
  }

  /** Resolves when nothing hosts the run. It gives the report if this process has one that the archive may lack. */
  async wait(signal?: AbortSignal): Promise<Report | undefined> {
    const { archive } = this.archived;
    await this.adoptIfOrphaned();
    while (this.hosting || liveHost(archive)) {
      signal?.throwIfAborted();
      await this.pollDelay(signal);
      await this.adoptIfOrphaned();
    }
    const own = await this.#ended;
    return archive.finished ? undefined : own;
  }

  /** Waits one polling interval, or less if the run is hosted here and ends. */
  async pollDelay(signal?: AbortSignal): Promise<void> {
    const signals = [signal, this.hosting ? this.#host?.gone : undefined].filter((one) => one !== undefined);
    await pause(signals);
  }

  async close(): Promise<void> {
    await this.#host?.close();
    await this.#ended?.catch(() => {});
  }

  #setHost(host: Host): void {
    this.#host = host;
    this.#ended = host.ended.then(async (report) => {
      // A failed clean-up does not affect the run, and the next run tries again.
      await cleanUpAfterRun(this.context).catch(() => {});
      return report;
    });
    this.#ended.catch(() => {});
  }

  #refuseMissingRun(action: Action): void {
    if (asksForWork(action))
      throw new UsageError(`Run ${this.archived.archive.id} no longer exists. See \`cordon ls\`.`);
  }

  /** Whether the action would change nothing in a run that has no host. */
  #hasNoEffect(action: Action): boolean {
    const { archive } = this.archived;
    if (action.kind === "resume") return archive.report()?.status === "completed" && !action.edited;
    if (action.kind === "send" || action.kind === "drop") return false;
    if (archive.finished) return true;
    if (action.kind !== "cancel" || action.task === archive.id || formerHost(archive)?.reach?.shared) return false;
    throw new UsageError(
      `Run ${archive.id} is interrupted, so no task of it is running. Cancel or resume the whole run.`,
    );
  }

  async #adopt(action: Action): Promise<boolean> {
    const { context, archived, options } = this;
    this.#ended = undefined;
    if (options.detach) {
      await detach(context, { kind: "steer", run: archived.archive.id, action, options });
      return true;
    }
    const host = await adoptRun(context, archived, action, {
      redis: options.redis,
      defaultRedis: defaultRedis(context.env),
      async localWorker(run) {
        checkKey(context, run);
        const sandbox = sandboxFor(archived.record, options.sandbox);
        return startLocalWorker(context, { ...options, sandbox, image: options.image ?? run.config.image });
      },
    });
    if (host) this.#setHost(host);
    return host !== undefined;
  }

  async #steerThroughRedis(action: Action, { address }: Reach): Promise<boolean> {
    const { archive, record } = this.archived;
    try {
      const store = await connect(address);
      return await performAction(action, store, archive, archive.view(record.run)).finally(() => store.close());
    } catch (error) {
      if (liveHost(archive)?.reach?.address === address) throw error;
      return false;
    }
  }
}

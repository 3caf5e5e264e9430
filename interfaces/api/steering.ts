// Gets an action to a run, wherever it is: hosted here, hosted by another process, or by nobody.

import type { Report } from "../../core/protocol/report.js";
import { UsageError } from "../../core/util/errors.js";
import { formerHost, liveHost, type Reach } from "../../orchestrator/run/archive/claim.js";
import type { Found } from "../../orchestrator/run/archive/runs.js";
import { pause } from "../../orchestrator/run/archive/tail.js";
import type { Host } from "../../orchestrator/run/host/host.js";
import type { Site } from "../../orchestrator/run/site.js";
import { type Action, asksForWork, perform } from "../../orchestrator/run/steer.js";
import { usualRedis } from "./options.js";
import type { HostOptions } from "./types.js";

export class Steering {
  #host?: Host;
  /** The host's ending, and the tidying after it. */
  #ended?: Promise<Report>;

  constructor(
    private readonly site: Site,
    private readonly found: Found,
    private readonly options: HostOptions,
    host?: Host,
  ) {
    if (host) this.#hold(host);
  }

  get hosting(): boolean {
    return this.#host !== undefined && !this.#host.gone.aborted;
  }

  async steer(action: Action): Promise<void> {
    const { archive } = this.found;
    for (;;) {
      // A run that is being cancelled would drop new work, which therefore waits for its end.
      const heard = !(archive.cancelled && (action.kind === "send" || action.kind === "resume"));
      if (heard && this.hosting && (await this.#host?.steer(action))) return;
      if (!archive.exists) return this.#vanished(action);
      const live = liveHost(archive);
      if (!live && (this.#isMoot(action) || (await this.#takeUp(action)))) return;
      if (heard && live?.reach && !this.hosting && (await this.#steerFromAfar(action, live.reach))) return;
      // Its host is starting or ending.
      await this.rest();
    }
  }

  /** Takes up a run that goes on in a shared Redis though its host was killed, since nothing else would land it. */
  async attend(): Promise<void> {
    const { archive } = this.found;
    const former = formerHost(archive);
    if (former?.reach?.shared && former.left === undefined && !liveHost(archive)) await this.steer({ kind: "attend" });
  }

  /** Resolves when nothing hosts the run. It gives the report if this process has one that the archive may lack. */
  async wait(signal?: AbortSignal): Promise<Report | undefined> {
    const { archive } = this.found;
    await this.attend();
    while (this.hosting || liveHost(archive)) {
      signal?.throwIfAborted();
      await this.rest(signal);
      await this.attend();
    }
    const own = await this.#ended;
    return archive.finished ? undefined : own;
  }

  /** A short wait, which the end of a run that is hosted here cuts shorter. */
  async rest(signal?: AbortSignal): Promise<void> {
    const signals = [signal, this.hosting ? this.#host?.gone : undefined].filter((one) => one !== undefined);
    await pause(signals);
  }

  async close(): Promise<void> {
    await this.#host?.close();
    await this.#ended?.catch(() => {});
  }

  #hold(host: Host): void {
    this.#host = host;
    this.#ended = host.ended.then(async (report) => {
      // Tidying is no part of the run, and the next one tries again.
      await import("../../orchestrator/run/gc.js").then(({ tidy }) => tidy(this.site)).catch(() => {});
      return report;
    });
    this.#ended.catch(() => {});
  }

  #vanished(action: Action): void {
    if (asksForWork(action)) throw new UsageError(`Run ${this.found.archive.id} no longer exists. See \`cordon ls\`.`);
  }

  /** Whether a run with no host is already as the action would have it. */
  #isMoot(action: Action): boolean {
    const { archive } = this.found;
    if (action.kind === "resume") return archive.report()?.status === "completed";
    if (action.kind === "send") return false;
    if (archive.finished) return true;
    if (action.kind !== "cancel" || action.task === archive.id || formerHost(archive)?.reach?.shared) return false;
    throw new UsageError(
      `Run ${archive.id} is interrupted, so no task of it is running. Cancel or resume the whole run.`,
    );
  }

  async #takeUp(action: Action): Promise<boolean> {
    const { site, found, options } = this;
    this.#ended = undefined;
    if (options.detach) {
      const { detach } = await import("./detach.js");
      await detach(site, { kind: "steer", run: found.archive.id, action, options });
      return true;
    }
    const { takeUp } = await import("../../orchestrator/run/start/take-up.js");
    const host = await takeUp(site, found, action, {
      redis: options.redis,
      usualRedis: usualRedis(site.env),
      async crew(run) {
        const { checkKey, hireCrew } = await import("./crew.js");
        checkKey(site, run);
        const chosen = options.sandbox !== "auto" && options.sandbox;
        const sandbox = chosen || (found.record.sandbox === "docker" ? "docker" : "auto");
        return hireCrew(site, { ...options, sandbox, image: options.image ?? run.config.image });
      },
    });
    if (host) this.#hold(host);
    return host !== undefined;
  }

  async #steerFromAfar(action: Action, { address }: Reach): Promise<boolean> {
    const { archive, record } = this.found;
    const { connect } = await import("../../orchestrator/run/host/venue.js");
    try {
      const store = await connect(address);
      return await perform(action, store, archive, archive.view(record.run)).finally(() => store.close());
    } catch (error) {
      if (liveHost(archive)?.reach?.address === address) throw error;
      return false;
    }
  }
}

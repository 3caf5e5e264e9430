// The one process that sees a run to its end: it archives the log, lands the work and takes the run out of Redis.
import { setTimeout as sleep } from "node:timers/promises";
import type { Repo } from "../../../core/git/repo.js";
import { findAgent } from "../../../core/protocol/config.js";
import type { LogEntry } from "../../../core/protocol/events.js";
import type { Report } from "../../../core/protocol/report.js";
import type { Run } from "../../../core/protocol/run.js";
import { unlessAborted } from "../../../core/util/abort.js";
import { messageOf, UsageError } from "../../../core/util/errors.js";
import { writeMemory } from "../../config/memory.js";
import { traceRun } from "../../telemetry/trace.js";
import type { Archive } from "../archive/archive.js";
import type { HostClaim } from "../archive/claim.js";
import type { Site } from "../site.js";
import { type Action, perform } from "../steer.js";
import { ABANDONED, interrupted, reportOf } from "../view/report.js";
import type { RunView } from "../view/run.js";
import { landRun } from "./landing.js";
import { Lookout } from "./lookout.js";
import type { Recorder } from "./recorder.js";
import { causeOf, watchVenue } from "./trouble.js";
import type { Crew, Venue } from "./venue.js";

/** How often it looks around while the log is quiet. */
const TICK_MS = 200;
const DISMISS_MS = 3000;

/** The host owns all of these, and closes them. */
export interface Hosting {
  site: Site;
  archive: Archive;
  claim: HostClaim;
  repo: Repo;
  run: Run;
  recorder: Recorder;
  venue: Venue;
  crew?: Crew;
}

export class Host {
  /** Settles once nothing of the run is left running here. It rejects only for a run that was `disposable`. */
  readonly ended: Promise<Report>;
  /** The caller is still waiting, so a faulty set-up can be their error and leave no run behind. */
  disposable = false;
  /** Aborts when it has ended. */
  readonly gone: AbortSignal;

  readonly #stop = new AbortController();
  readonly #answered = new Set<string>();
  #nudge = new AbortController();

  constructor(private readonly hosting: Hosting) {
    const gone = new AbortController();
    this.gone = gone.signal;
    const trace = traceRun(hosting.site, hosting.archive, hosting.run);
    this.ended = this.#host()
      .finally(() => trace?.close())
      .finally(() => gone.abort());
    this.ended.catch(() => {});
  }

  get view(): RunView {
    return this.hosting.recorder.view;
  }

  /** False if it came too late. */
  async steer(action: Action): Promise<boolean> {
    if (this.#stop.signal.aborted) return false;
    const { venue, archive } = this.hosting;
    return perform(action, venue.store, archive, this.view).catch((error: unknown) => {
      if (this.#stop.signal.aborted) return false;
      throw error;
    });
  }

  /** Stops at once, and leaves the run to be resumed. */
  async close(): Promise<void> {
    this.#stop.abort(new Error("The process that hosted it was stopped."));
    await this.ended.catch(() => {});
  }

  async #host(): Promise<Report> {
    const { archive, claim, recorder, venue } = this.hosting;
    try {
      await this.#attend();
    } catch (error) {
      if (venue.shared) await unlessAborted(recorder.release(venue.store), AbortSignal.timeout(500)).catch(() => {});
      await this.#disband({ erase: false });
      return this.#giveUp(error);
    }
    const { root, usage } = this.view;
    if (this.disposable && root.outcome?.setup && usage.usd + usage.inputTokens + usage.outputTokens === 0) {
      await this.#disband({ erase: true });
      await archive.remove();
      throw new UsageError(root.outcome.reason);
    }
    const disbanded = this.#disband({ erase: true });
    try {
      const report = await this.#land().finally(() => disbanded);
      archive.saveReport(report);
      claim.release();
      return report;
    } catch (error) {
      return this.#giveUp(error);
    }
  }

  /** Resolves once the run is over, whole on the disk and out of Redis. */
  async #attend(): Promise<void> {
    const { archive, recorder, venue, site } = this.hosting;
    const { signal } = this.#stop;
    const fail = (error: unknown) => this.#stop.abort(error);
    const unsubscribe = watchVenue(venue, archive.id, fail);
    const recording = this.#record().catch(fail);
    const lookout = new Lookout(this.hosting, site.notify);
    try {
      for (;;) {
        this.#nudge = new AbortController();
        const done = this.view.over || (await unlessAborted(lookout.isAbandoned(), signal));
        if (done && (await unlessAborted(recorder.withdraw(venue.store), signal))) return;
        await unlessAborted(
          sleep(TICK_MS, undefined, { signal: this.#nudge.signal }).catch(() => {}),
          signal,
        );
      }
    } finally {
      this.#stop.abort();
      this.#nudge.abort();
      unsubscribe();
      await recording;
    }
  }

  async #record(): Promise<void> {
    const { recorder, venue } = this.hosting;
    for await (const entries of recorder.follow(venue.store, this.#stop.signal)) {
      await this.#react(entries);
      if (this.view.over) this.#nudge.abort();
    }
  }

  async #react(entries: LogEntry[]): Promise<void> {
    const { site, repo, run } = this.hosting;
    for (const entry of entries) {
      // A worker is not trusted to say which agents keep notes.
      if (entry.type !== "memory.written" || findAgent(run.config, entry.agent)?.memory === undefined) continue;
      writeMemory(site.home, repo.top, entry.agent, entry.text);
    }
    for (const { id, key } of [...this.view.questions.values()]) {
      if (!this.view.always.has(key) || this.#answered.has(id)) continue;
      this.#answered.add(id);
      await this.steer({ kind: "answer", question: id, answer: "always" });
    }
  }

  async #land(): Promise<Report> {
    const { archive, repo, run, claim } = this.hosting;
    claim.publish(undefined);
    const landing = await landRun(archive, repo, run, this.view);
    return reportOf(this.view, this.view.over ? undefined : ABANDONED, landing);
  }

  /** A failure here takes nothing from the run's result, so it is only told. */
  async #disband(options: { erase: boolean }): Promise<void> {
    const { crew, venue, site } = this.hosting;
    const tell = (error: unknown) => site.notify(`Cleaning up after the run failed: ${messageOf(error)}`);
    const dismissed = crew?.close().catch(tell) ?? Promise.resolve();
    // A worker whose Redis is gone lets go only once the store is closed.
    await unlessAborted(dismissed, AbortSignal.timeout(DISMISS_MS)).catch(() => {});
    await venue.close(options).catch(tell);
    await dismissed;
  }

  #giveUp(error: unknown): Report {
    const { archive, claim } = this.hosting;
    const cause = causeOf(error, archive.home);
    claim.leave(cause);
    return reportOf(this.view, interrupted(archive.id, cause));
  }
}

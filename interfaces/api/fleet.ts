// The library's view of a shared Redis: its workers, and its runs, whoever started them.

import type { Answer } from "../../core/protocol/mail.js";
import type { Run } from "../../core/protocol/run.js";
import type { Store } from "../../core/store/store.js";
import { UsageError } from "../../core/util/errors.js";
import { userName } from "../../core/util/places.js";
import { oneLine } from "../../core/util/text.js";
import { taskIn } from "../../orchestrator/run/archive/runs.js";
import { processContext } from "../../orchestrator/run/context.js";
import { archiveHere } from "../../orchestrator/run/fleet/fetch.js";
import { Observer } from "../../orchestrator/run/fleet/observer.js";
import { findSharedRun, listSharedRuns } from "../../orchestrator/run/fleet/runs.js";
import { connect } from "../../orchestrator/run/redis/connection.js";
import { type Action, performAction } from "../../orchestrator/run/steer.js";
import { RUNNING, reportOf, type UnfinishedStatus } from "../../orchestrator/run/view/report.js";
import { Handle, infoOf } from "./handle.js";
import { checkOneOf, checkText, defaultRedis } from "./options.js";
import { Steering } from "./steering.js";
import type { FleetOptions, FleetRunHandle, FleetRunListing, FleetStatus, RunHandle, RunInfo } from "./types.js";

function addressOf(options: FleetOptions): string {
  const address = options.redis ?? defaultRedis(options.env ?? process.env);
  if (address) return address;
  throw new UsageError("A fleet is named by its Redis. Give --redis URL, or set CORDON_REDIS_URL.");
}

async function withStore<T>(options: FleetOptions, use: (store: Store) => Promise<T>): Promise<T> {
  const store = await connect(addressOf(options));
  return use(store).finally(() => store.close());
}

async function runIn(store: Store, ref: string): Promise<Run> {
  const run = await findSharedRun(store, ref);
  if (run) return run;
  throw new UsageError(
    `The fleet has no run "${oneLine(ref, 40)}". A run leaves it once it has landed. See \`cordon ls --fleet\`.`,
  );
}

/** The runs that are in a shared Redis, newest first. */
export const listFleetRuns = (options: FleetOptions = {}): Promise<FleetRunListing[]> =>
  withStore(options, (store) => listSharedRuns(store, processContext(options).notify));

/** The workers of a shared Redis, and their load. */
export const readFleet = (options: FleetOptions = {}): Promise<FleetStatus> =>
  withStore(options, async (store) => {
    const { workers, queued, usdToday } = await store.fleet();
    return { workers, queued, usdToday };
  });

/** Follows and steers anyone's run, by its id or a unique prefix. It stays connected until it is closed. */
export async function openFleetRun(ref: string, options: FleetOptions = {}): Promise<FleetRunHandle> {
  const store = await connect(addressOf(options));
  try {
    const run = await runIn(store, ref);
    return new FleetRun(store, run, await Observer.start(store, run), userName(options.env ?? process.env));
  } catch (error) {
    await store.close();
    throw error;
  }
}

/** Hosts anyone's run whose host has gone. It lands in the repository around `cwd`, and then leaves the fleet. */
export async function fetchRun(ref: string, options: FleetOptions = {}): Promise<RunHandle> {
  const context = processContext(options);
  const archived = await withStore(options, async (store) => archiveHere(context, store, await runIn(store, ref)));
  const steering = new Steering(context, archived, { ...options, redis: addressOf(options) });
  await steering.steer({ kind: "adopt" });
  return new Handle(context, archived, steering);
}

const LOST: UnfinishedStatus = { status: "interrupted", reason: "It left the fleet before its end was seen here." };

class FleetRun implements FleetRunHandle {
  readonly id: string;
  readonly info: RunInfo;

  constructor(
    private readonly store: Store,
    run: Run,
    private readonly observer: Observer,
    private readonly user?: string,
  ) {
    this.id = run.id;
    this.info = infoOf(run, { sandbox: "remote", repository: run.repository ?? "", archive: "" });
  }

  async *watch({ signal }: { signal?: AbortSignal } = {}) {
    for await (const events of this.observer.batches(signal)) yield { view: this.observer.view, events };
  }

  async view() {
    return this.observer.view;
  }

  async report() {
    const { view } = this.observer;
    return reportOf(view, view.over ? undefined : RUNNING);
  }

  async wait({ signal }: { signal?: AbortSignal } = {}) {
    for await (const _ of this.observer.batches(signal));
    signal?.throwIfAborted();
    const { view } = this.observer;
    return reportOf(view, view.over ? undefined : LOST);
  }

  async send(text: string, task = this.id): Promise<void> {
    checkText("message", text);
    await this.#steer({ kind: "send", task: taskIn(this.observer.view, task).id, text });
  }

  async answer(question: string, answer: Answer, reason?: string): Promise<void> {
    checkOneOf("An answer", answer, ["once", "always", "no"]);
    if (!this.observer.view.questions.has(question))
      throw new UsageError(`No question ${oneLine(question, 100)} is open in run ${this.id}.`);
    await this.#steer({ kind: "answer", question, answer, reason });
  }

  async cancel(task = this.id): Promise<void> {
    const { id, outcome, state } = taskIn(this.observer.view, task);
    if (outcome || state === "skipped") return;
    await this.store.cancel(id, `It was cancelled by ${oneLine(this.user ?? "someone else in the fleet", 100)}.`);
  }

  async close(): Promise<void> {
    this.observer.stop();
    await this.store.close();
  }

  async #steer(action: Action): Promise<void> {
    const { view } = this.observer;
    if (view.over || !(await performAction(action, this.store, { id: this.id, cancelled: false }, view)))
      throw new UsageError(`Run ${this.id} has ended, and only its host can give it more to do.`);
  }
}

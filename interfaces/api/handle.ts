// A run as its user holds it. All reading is from the archive, so it is the same in every process.

import { findRepo } from "../../core/git/repo.js";
import type { Event, LogEntry } from "../../core/protocol/events.js";
import type { Budget } from "../../core/protocol/grant.js";
import { askerOf } from "../../core/protocol/ids.js";
import type { Answer } from "../../core/protocol/mail.js";
import { resolveModel } from "../../core/protocol/models.js";
import { UsageError } from "../../core/util/errors.js";
import { formatList, oneLine } from "../../core/util/text.js";
import { liveHost } from "../../orchestrator/run/archive/claim.js";
import { currentReport, type Found, repoOf, runPart } from "../../orchestrator/run/archive/runs.js";
import { tail } from "../../orchestrator/run/archive/tail.js";
import { changesOf, withContents } from "../../orchestrator/run/archive/work.js";
import type { Site } from "../../orchestrator/run/site.js";
import { namedLimits, setsLimits } from "../../orchestrator/run/steer.js";
import { RunView, type TaskView } from "../../orchestrator/run/view/run.js";
import { checkBudget, checkOneOf, checkText } from "./options.js";
import type { Steering } from "./steering.js";
import type { ApplyResult, FollowOptions, OpenedReceipt, Progress, RunHandle, RunInfo, RunReport } from "./types.js";

const isEvent = (entry: LogEntry): entry is Event => entry.type !== "letter";

export class Handle<Data> implements RunHandle<Data> {
  readonly id: string;
  #limits: Budget = {};

  constructor(
    private readonly site: Site,
    private readonly found: Found,
    private readonly steering: Steering,
  ) {
    this.id = found.archive.id;
  }

  get info(): RunInfo {
    const { run, sandbox, repository } = this.found.record;
    const { id, createdAt, approvals, warnings } = run;
    const { prompt, agent, model, verify } = run.root;
    const budget = { ...run.root.budget, ...this.#limits };
    const places = { sandbox, repository: repository.top, archive: this.found.archive.folder };
    return { id, createdAt, prompt, agent, model, budget, verify, approvals, batch: !!run.plan, ...places, warnings };
  }

  get hosting(): boolean {
    return this.steering.hosting;
  }

  async *events(options?: FollowOptions): AsyncGenerator<Event> {
    for await (const entries of this.#log(options)) yield* entries.filter(isEvent);
  }

  async *watch(options?: FollowOptions): AsyncGenerator<Progress> {
    const view = new RunView(this.found.record.run);
    for await (const entries of this.#log(options)) {
      for (const entry of entries) view.add(entry);
      yield { view, events: entries.filter(isEvent) };
    }
    if (view.length === 0) yield { view, events: [] };
  }

  async view(): Promise<RunView> {
    return this.found.archive.view(this.found.record.run);
  }

  async report(): Promise<RunReport<Data>> {
    // The worker has checked `data` against the schema that `Data` came from.
    return currentReport(this.found) as RunReport<Data>;
  }

  async wait({ signal }: { signal?: AbortSignal } = {}): Promise<RunReport<Data>> {
    return ((await this.steering.wait(signal)) as RunReport<Data> | undefined) ?? this.report();
  }

  async send(text: string, task?: string): Promise<void> {
    checkText("message", text);
    const { id, state } = await this.#task(task);
    if (state === "skipped")
      throw new UsageError(`${id} never started, so it reads nothing. Try \`cordon resume ${this.id}\`.`);
    await this.steering.steer({ kind: "send", task: id, text });
  }

  async answer(given: string, answer: Answer): Promise<void> {
    checkOneOf("An answer", answer, ["once", "always", "no"]);
    const question = this.#inFull(given);
    const open = [...(await this.view()).questions.keys()];
    if (this.found.archive.finished || !open.includes(question)) {
      const others = open.length > 0 && !this.found.archive.finished ? `These are: ${formatList(open)}.` : "None is.";
      throw new UsageError(`No question ${oneLine(given, 100)} is open in run ${this.id}. ${others}`);
    }
    await this.steering.steer({ kind: "answer", question, answer });
  }

  async cancel(task?: string): Promise<void> {
    const target = task === undefined ? undefined : await this.#task(task);
    if (target?.parent && (target.outcome || target.state === "skipped")) return;
    await this.steering.steer({ kind: "cancel", task: target?.id ?? this.id });
  }

  async resume({ budget }: { budget?: Budget } = {}): Promise<void> {
    checkBudget(budget);
    const { archive, record } = this.found;
    const { model } = record.run.root;
    if (budget?.usd !== undefined && !resolveModel(model, record.run.config.models).priced) {
      throw new UsageError(`A money limit cannot hold for ${model}, whose price is unknown. Drop the limit.`);
    }
    if (liveHost(archive) && !archive.cancelled && !setsLimits(budget)) return;
    await this.steering.steer({ kind: "resume", budget });
    this.#limits = { ...this.#limits, ...namedLimits(budget) };
  }

  close(): Promise<void> {
    return this.steering.close();
  }

  async diff(task?: string): Promise<string> {
    const { archive } = this.found;
    const [changes, repo] = [changesOf(archive, await this.#task(task)), await repoOf(this.site, this.found)];
    const { diffText } = await import("../../core/git/diff.js");
    return withContents(archive, repo, (read) => diffText(changes, read));
  }

  async apply(task?: string, options: { markers?: boolean } = {}): Promise<ApplyResult> {
    const { archive } = this.found;
    const changes = changesOf(archive, await this.#task(task));
    const [here, there] = [await findRepo(this.site.cwd, this.site.env), await repoOf(this.site, this.found)];
    if (here.commonDir !== there.commonDir)
      throw new UsageError(`Run ${this.id} belongs to ${there.top}. Apply it there.`);
    const { apply } = await import("../../core/git/apply.js");
    const { applied, conflicts } = await withContents(archive, here, (read) => apply(here, changes, read, options));
    return { files: applied, conflicts };
  }

  async receipt(receipt: string, task?: string): Promise<OpenedReceipt> {
    const { openReceipt } = await import("../../orchestrator/run/archive/evidence.js");
    return openReceipt(this.found.archive, this.#inFull(task ?? this.id), receipt);
  }

  async file(path: string, task?: string): Promise<Buffer> {
    const { openFile } = await import("../../orchestrator/run/archive/evidence.js");
    const { archive, record } = this.found;
    return openFile(archive, await repoOf(this.site, this.found), record.run, await this.#task(task), path);
  }

  async *#log({ follow = true, signal }: FollowOptions = {}): AsyncGenerator<LogEntry[]> {
    const { archive } = this.found;
    if (!follow) return yield* archive.journal().read();
    await this.steering.attend();
    yield* tail(archive, () => this.steering.rest(signal), signal);
  }

  async #task(given = this.id): Promise<TaskView> {
    const task = (await this.view()).tasks.get(askerOf(this.#inFull(given)));
    if (task) return task;
    throw new UsageError(`Run ${this.id} has no task ${oneLine(given, 100)}. \`cordon show ${this.id}\` lists them.`);
  }

  /** A task's or a question's id, with the run's own in place of a prefix or `last`. */
  #inFull(given: string): string {
    const ref = given.trim().replace(/^cordon\//, "");
    const run = runPart(ref);
    return run === "last" || (run && this.id.startsWith(run)) ? this.id + ref.slice(run.length) : ref;
  }
}

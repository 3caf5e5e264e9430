// Implements `RunHandle`. It reads only the archive, so it answers the same in every process.

import { apply } from "../../core/git/apply.js";
import { diffText } from "../../core/git/diff.js";
import { findRepo } from "../../core/git/repo.js";
import { withHeldOut } from "../../core/policy/access.js";
import { covers } from "../../core/policy/glob.js";
import { engineName, isExternal } from "../../core/protocol/engines.js";
import type { Event, LogEntry } from "../../core/protocol/events.js";
import type { Budget } from "../../core/protocol/grant.js";
import type { Answer } from "../../core/protocol/mail.js";
import { resolveModel } from "../../core/protocol/models.js";
import { MERGE_QUEUE, type Run } from "../../core/protocol/run.js";
import { WORKFLOW } from "../../core/protocol/workflow.js";
import { UsageError } from "../../core/util/errors.js";
import { clipMiddle, formatList, oneLine } from "../../core/util/text.js";
import {
  appliedFileOf,
  openFile,
  openReceipt,
  originOf,
  storedChangesOf,
  verifyOutputOf,
  withContents,
} from "../../orchestrator/run/archive/contents.js";
import { liveHost } from "../../orchestrator/run/archive/host-lock.js";
import { type ArchivedRun, currentReport, fullId, repoOf, tail, taskIn } from "../../orchestrator/run/archive/runs.js";
import type { ProcessContext } from "../../orchestrator/run/context.js";
import type { Attachment } from "../../orchestrator/run/start/attachments.js";
import { attachedBlocks, FETCHED_CHARACTERS } from "../../orchestrator/run/start/attachments.js";
import { editedWorkflow } from "../../orchestrator/run/start/workflow-root.js";
import type { Action } from "../../orchestrator/run/steer.js";
import { definedLimits, needsStoppedRun, setsLimits } from "../../orchestrator/run/steer.js";
import { RunView, type TaskView } from "../../orchestrator/run/view/run.js";
import { openPullRequest } from "../../orchestrator/ship/pull-request.js";
import { forgeOf } from "../../orchestrator/ship/remote.js";
import { tryCommand } from "../../worker/trial.js";
import { checkBudget, checkGrants, checkOneOf, checkText } from "./options.js";
import type { Steering } from "./steering.js";
import { withTrial } from "./trial.js";
import type {
  ApplyOptions,
  ApplyResult,
  FollowOptions,
  OpenedReceipt,
  Progress,
  ResumeOptions,
  RunHandle,
  RunInfo,
  RunReport,
  SendOptions,
} from "./types.js";

const isEvent = (entry: LogEntry): entry is Event => entry.type !== "letter";

export function infoOf(run: Run, places: Pick<RunInfo, "sandbox" | "repository" | "archive">): RunInfo {
  const { id, createdAt, approvals, warnings, user: owner } = run;
  const { prompt, agent, model, budget, verify, engine } = run.root;
  const runsOn = { model, ...(isExternal(engine) && { engine: engineName(engine) }) };
  const checks = { verify, ...(run.config.checks?.heldOut.length && { heldOut: true }) };
  const batch = agent === MERGE_QUEUE;
  return { id, createdAt, prompt, agent, ...runsOn, budget, ...checks, approvals, batch, owner, ...places, warnings };
}

export class Handle<Data> implements RunHandle<Data> {
  readonly id: string;
  #limits: Budget = {};

  constructor(
    private readonly context: ProcessContext,
    private readonly archived: ArchivedRun,
    private readonly steering: Steering,
  ) {
    this.id = archived.archive.id;
  }

  get info(): RunInfo {
    const { run, sandbox, repository } = this.archived.record;
    const info = infoOf(run, { sandbox, repository: repository.top, archive: this.archived.archive.folder });
    return { ...info, budget: { ...info.budget, ...this.#limits } };
  }

  get hosting(): boolean {
    return this.steering.hosting;
  }

  async *events(options?: FollowOptions): AsyncGenerator<Event> {
    for await (const entries of this.#log(options)) yield* entries.filter(isEvent);
  }

  async *watch(options?: FollowOptions): AsyncGenerator<Progress> {
    const view = new RunView(this.archived.record.run);
    for await (const entries of this.#log(options)) {
      for (const entry of entries) view.add(entry);
      yield { view, events: entries.filter(isEvent) };
    }
    if (view.length === 0) yield { view, events: [] };
  }

  async view(): Promise<RunView> {
    return this.archived.archive.view(this.archived.record.run);
  }

  async report(): Promise<RunReport<Data>> {
    // The worker has checked `data` against the schema that `Data` came from.
    return currentReport(this.archived) as RunReport<Data>;
  }

  async wait({ signal }: { signal?: AbortSignal } = {}): Promise<RunReport<Data>> {
    return ((await this.steering.wait(signal)) as RunReport<Data> | undefined) ?? this.report();
  }

  async send(text: string, task?: string, { attach, ...widening }: SendOptions = {}): Promise<void> {
    checkText("message", text);
    checkGrants(widening);
    const { id, state } = await this.#task(task);
    if (state === "skipped")
      throw new UsageError(`${id} never started, so it reads nothing. Try \`cordon resume ${this.id}\`.`);
    const attached = attach?.length ? attachedBlocks(attach) : undefined;
    await this.steering.steer({ kind: "send", task: id, text, attached, widening });
  }

  async drop(task: string): Promise<void> {
    await this.steering.steer({ kind: "drop", task: (await this.#task(task)).id });
  }

  async pullRequest({ draft }: { draft?: boolean } = {}): Promise<{ url: string; branch: string }> {
    const { context, archived } = this;
    const { archive, record } = archived;
    const stopped = { archive, run: record.run, repo: await repoOf(context, archived), view: await this.view() };
    const grant = withHeldOut(record.run.root.grant);
    return openPullRequest(context, stopped, {
      draft,
      check: (command, checkpoint) =>
        withTrial(context, archived, { grant, files: archive.checkpoint(checkpoint) }, (trial) =>
          tryCommand(trial, command),
        ),
    });
  }

  async feedback(): Promise<Attachment[]> {
    const shipped = this.archived.archive.shipped();
    if (!shipped) throw new UsageError(`Run ${this.id} has no pull request. Open one with \`cordon pr ${this.id}\`.`);
    const forge = await forgeOf(await repoOf(this.context, this.archived), this.context.notify);
    const texts = await forge.feedback(shipped.branch);
    return texts.length > 0
      ? [{ name: "reviews and checks", text: clipMiddle(texts.join("\n\n"), FETCHED_CHARACTERS) }]
      : [];
  }

  async answer(given: string, answer: Answer, reason?: string): Promise<void> {
    if (reason) checkText("message", reason);
    checkOneOf("An answer", answer, ["once", "always", "no"]);
    const question = fullId(this.id, given);
    const open = [...(await this.view()).questions.keys()];
    if (this.archived.archive.finished || !open.includes(question)) {
      const others =
        open.length > 0 && !this.archived.archive.finished ? `These are: ${formatList(open)}.` : "None is.";
      throw new UsageError(`No question ${oneLine(given, 100)} is open in run ${this.id}. ${others}`);
    }
    await this.steering.steer({ kind: "answer", question, answer, reason: reason || undefined });
  }

  async cancel(task?: string): Promise<void> {
    const target = task === undefined ? undefined : await this.#task(task);
    if (target?.parent && (target.outcome || target.state === "skipped")) return;
    await this.steering.steer({ kind: "cancel", task: target?.id ?? this.id });
  }

  async resume({ budget, ...widening }: ResumeOptions = {}): Promise<void> {
    checkBudget(budget);
    checkGrants(widening);
    const { archive, record } = this.archived;
    const { model } = record.run.root;
    if (budget?.usd !== undefined && !resolveModel(model, record.run.config.models).priced) {
      throw new UsageError(`A money limit cannot hold for ${model}, whose price is unknown. Drop the limit.`);
    }
    const top = record.run.root.agent === WORKFLOW && (await repoOf(this.context, this.archived)).top;
    const edited = Boolean(top && editedWorkflow(this.context, top, archive, record.run));
    const action: Action = { kind: "resume", budget, widening, edited };
    if (liveHost(archive) && !archive.cancelled && !setsLimits(budget) && !needsStoppedRun(action)) return;
    await this.steering.steer(action);
    this.#limits = { ...this.#limits, ...definedLimits(budget) };
  }

  close(): Promise<void> {
    return this.steering.close();
  }

  async diff(task?: string): Promise<string> {
    const { archive, record } = this.archived;
    const [target, repo] = [await this.#task(task), await repoOf(this.context, this.archived)];
    const { changes } = await storedChangesOf(archive, repo, record.run, target);
    return withContents(archive, repo, (read) => diffText(changes, read));
  }

  async apply(task?: string, { markers, paths }: ApplyOptions = {}): Promise<ApplyResult> {
    const { archive, record } = this.archived;
    const target = await this.#task(task);
    const [here, there] = [
      await findRepo(this.context.cwd, this.context.env),
      await repoOf(this.context, this.archived),
    ];
    if (here.commonDir !== there.commonDir)
      throw new UsageError(`Run ${this.id} belongs to ${there.top}. Apply it there.`);
    const { head, changes } = await storedChangesOf(archive, here, record.run, target);
    const only = paths?.length ? covers(paths) : undefined;
    const unmatched = paths?.find((glob) => !changes.some(({ path }) => covers([glob])(path)));
    if (unmatched)
      throw new UsageError(
        `${target.id} changed no file that "${oneLine(unmatched)}" matches. Globs start at the repository's top.`,
      );
    const { home, notify } = this.context;
    const settings = {
      head,
      record: appliedFileOf(archive, here, target.id, originOf(archive, target)),
      home,
      notify,
      markers,
      only,
    };
    const { applied, conflicts } = await withContents(archive, here, (read) => apply(here, changes, read, settings));
    return { files: applied, conflicts };
  }

  async receipt(receipt: string, task?: string): Promise<OpenedReceipt> {
    return openReceipt(this.archived.archive, fullId(this.id, task ?? this.id), receipt);
  }

  async verifyOutput(task?: string): Promise<string> {
    return verifyOutputOf(this.archived.archive, await this.#task(task));
  }

  async file(path: string, task?: string): Promise<Buffer> {
    const { archive, record } = this.archived;
    return openFile(archive, await repoOf(this.context, this.archived), record.run, await this.#task(task), path);
  }

  async *#log({ follow = true, signal }: FollowOptions = {}): AsyncGenerator<LogEntry[]> {
    const { archive } = this.archived;
    if (!follow) return yield* archive.journal().read();
    await this.steering.adoptIfOrphaned();
    yield* tail(archive, () => this.steering.pollDelay(signal), signal);
  }

  async #task(given = this.id): Promise<TaskView> {
    return taskIn(await this.view(), given);
  }
}

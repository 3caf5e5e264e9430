// One model call: reserved, sent, retried and charged. Steps, compactions and hooks all come through here.

import { setTimeout as sleep } from "node:timers/promises";
import { unpricedError } from "../../core/policy/narrow.js";
import type { Fact, Wait } from "../../core/protocol/events.js";
import { type Model, modelWarning, resolveModel } from "../../core/protocol/models.js";
import { costOf, type Sizes, worstRates } from "../../core/protocol/prices.js";
import type { Reservation, ReservationRequest } from "../../core/store/store.js";
import { messageOf, UsageError } from "../../core/util/errors.js";
import { dollars, plural } from "../../core/util/text.js";
import { whyNotCall } from "../models/fleet.js";
import { ModelFault, type ModelReply, type ModelRequest, type Progress, type Provider } from "../models/provider.js";
import { Park, Stop } from "./signals.js";
import type { Task } from "./task.js";

const OUTPUT_TOKENS = { usual: 32_000, least: 4096 };
/** How much of the free money a call may hold for output beyond the usual. Children run many at once. */
const STRETCH_SHARE = { root: 1 / 3, child: 1 / 16 };
/** Faster than models think. Thinking may be hidden, so only time limits how much a broken reply held. */
const MOST_TOKENS_PER_SECOND = 300;
const MOST_FAULTS = { throttled: 30, other: 10 };
const BACK_OFF_MS = { first: 500, longest: 30_000 };

/** A longer wait than this gives up the worker's slot. */
const LONGEST_IN_SLOT_MS = 5000;

export type Granted = Extract<Reservation, { kind: "granted" }>;

export interface ModelCall
  extends Pick<ModelRequest, "purpose" | "system" | "tools" | "messages" | "effort" | "wire" | "onCall"> {
  /** Default: the task's. */
  model?: string;
  why: string;
  /** The input's likely size, and the most that it can be. */
  tokens: { likely: number; most: number };
  layers?: Fact<"model.requested">["layers"];
  /** Names a prompt that other tasks are about to send too. The first goes ahead, and the rest read what it cached. */
  sharedPrefix?: string;
  /** Aborts this call alone. It must abort when the task's signal does. */
  signal?: AbortSignal;
  /** Gives events to commit once the money is reserved, before the request is sent. */
  onReserved?(granted: Granted): Fact[];
  /** Gives events to commit with the reply's cost, so that a reply that was paid for is never lost. */
  onReply?(reply: ModelReply): Fact[];
  /** Undoes what was begun on the strength of a reply that then failed. */
  onFault?(): Promise<void>;
}

export async function providerOf(task: Task, name = task.brief.model): Promise<{ model: Model; provider: Provider }> {
  const { fleet, providers } = task.worker;
  const model = resolveModel(name, task.config.models, providers.env);
  // A repository's hooks and batch files can name any model, and need no trust to do so.
  if (model.service && !Object.hasOwn(task.config.models, name))
    throw new UsageError(`This run does not list the model ${name}. Add it to "models" in cordon.yaml.`);
  const refusal = fleet && whyNotCall(model, fleet.endpoints, providers.env);
  if (refusal) throw new UsageError(refusal);
  return { model, provider: await providers.get(model) };
}

/** Rejects with a `ModelFault` that retries cannot cure. A task makes one call at a time. */
export async function callModel(task: Task, call: ModelCall): Promise<ModelReply> {
  const { sharedPrefix, signal = task.signal } = call;
  const onStart = sharedPrefix ? await task.worker.cacheLeaders.lineUp(sharedPrefix, signal) : undefined;
  return callWithRetries(task, call, onStart).finally(onStart);
}

async function callWithRetries(task: Task, call: ModelCall, onStart?: () => void): Promise<ModelReply> {
  const { purpose, why, tokens, layers, signal = task.signal } = call;
  const { model, provider } = await providerOf(task, call.model);
  if (!model.priced && task.brief.capped) throw unpricedError(model.name);
  const warning = model.name !== task.run.root.model && !model.replaces && modelWarning(model);
  if (warning) task.warn(warning);
  const rates = worstRates(model, tokens.most);
  const ask = {
    account: provider.account,
    inputUsd: tokens.most * rates.input,
    usdPerOutputToken: rates.output,
    ...outputLimits(task, call, await provider.sizes()),
    step: purpose === "step",
  };

  for (;;) {
    const granted = await reserve(task, ask, purpose !== "hook" && purpose !== "memory", signal);
    const { maxTokens, usd: reservedUsd } = granted;
    const reason = task.turn.faults > 0 ? "retry" : why;
    task.commit(...(call.onReserved?.(granted) ?? []), {
      type: "model.requested",
      purpose,
      model: model.id,
      why: reason,
      maxTokens,
      reservedUsd,
      layers,
    });
    if (purpose === "step") task.sandbox.warmUp();
    // The reservation alone would not do: a run that is restored from its archive has only what the journal says.
    await task.journal.flush();
    const sentAt = performance.now();
    const progress: Progress = { outputBytes: 0 };
    const onProgress = (latest: Progress) => Object.assign(progress, latest);
    /** The most that the call can have cost so far, for when its usage never arrives. */
    const usedUsd = () => {
      const hidden = ((performance.now() - sentAt) / 1000) * MOST_TOKENS_PER_SECOND;
      const outputTokens = Math.min(maxTokens, progress.outputBytes + Math.ceil(hidden));
      const { input } = progress;
      return input
        ? costOf(model, { ...input, outputTokens })
        : Math.min(reservedUsd, ask.inputUsd + outputTokens * rates.output);
    };
    let reply: ModelReply;
    try {
      reply = await provider.call({
        ...call,
        task: task.id,
        review: task.brief.review,
        maxTokens,
        signal,
        onStart,
        onProgress,
      });
    } catch (error) {
      await recordFault(task, provider, error, { purpose, usd: usedUsd() }).finally(call.onFault);
      continue;
    }
    const usd = reply.tokens ? costOf(model, reply.tokens) : usedUsd();
    const counted = reply.tokens ?? { inputTokens: 0, outputTokens: 0, cacheReadTokens: 0, cacheWriteTokens: 0 };
    const responded: Fact = { type: "model.responded", purpose, stop: reply.stop, tokens: counted, usd };
    task.commit(responded, ...(call.onReply?.(reply) ?? []));
    return reply;
  }
}

/**
 * Each token that a call may write is reserved, and what one call holds no other can. So it asks for the model's
 * maximum outright only where the usual is likely too little, and otherwise gets as much of it as the budget can spare.
 */
function outputLimits(
  { turn, parent }: Task,
  { tokens, effort, purpose }: ModelCall,
  { window, maxOutput }: Sizes,
): Pick<ReservationRequest, "minTokens" | "maxTokens" | "stretch"> {
  const minTokens = Math.min(OUTPUT_TOKENS.least, maxOutput);
  const usual = Math.max(minTokens, Math.min(OUTPUT_TOKENS.usual, maxOutput, window - tokens.likely));
  if (purpose !== "step") return { minTokens, maxTokens: usual };
  const most = Math.max(usual, Math.min(maxOutput, window - tokens.most));
  if (effort === "xhigh" || effort === "max" || turn.unusable > 0) return { minTokens, maxTokens: most };
  return { minTokens, maxTokens: usual, stretch: { tokens: most, share: STRETCH_SHARE[parent ? "child" : "root"] } };
}

/** Charges a failed call, and sets the time of the next. Throws if there is to be none. */
async function recordFault(
  task: Task,
  provider: Provider,
  error: unknown,
  { purpose, usd: usedUsd }: Pick<Fact<"model.failed">, "purpose" | "usd">,
): Promise<void> {
  const fault = error instanceof ModelFault ? error.detail : undefined;
  const tries = task.turn.faults + 1;
  const again = fault?.kind === "transient" && tries < MOST_FAULTS[fault.throttled ? "throttled" : "other"];
  const backOff = Math.min(BACK_OFF_MS.first * 2 ** (tries - 1), BACK_OFF_MS.longest) * (0.5 + Math.random() / 2);
  const retryAt = again ? Math.ceil(Date.now() + (fault.retryAfterMs ?? backOff)) : undefined;
  const usd = fault?.began === false ? 0 : usedUsd;
  task.commit({ type: "model.failed", purpose, error: messageOf(error), usd, retryAt });

  if (retryAt && (fault?.throttled || fault?.retryAfterMs)) await task.worker.store.coolDown(provider.account, retryAt);
  if (again) return;
  if (fault?.kind !== "transient") throw error;
  throw new ModelFault(`The model failed ${plural(tries, "time")} in a row: ${messageOf(error)}`, fault);
}

/** A hook's call falls in the middle of a tool call, and one for memory after the turn's end, where a task cannot park. */
async function reserve(task: Task, ask: ReservationRequest, mayPark: boolean, signal: AbortSignal): Promise<Granted> {
  const wait = async (waitsFor: Wait, until: number, since = Date.now()) => {
    if (mayPark && (until - since > LONGEST_IN_SLOT_MS || task.worker.draining.aborted))
      throw new Park(waitsFor, until);
    await task.journal.flush();
    await sleep(until - Date.now(), undefined, { signal });
  };
  const { retryAt = 0 } = task.turn;
  if (retryAt > Date.now()) await wait("rate limit", retryAt);

  for (let since = Date.now(), pause = 10; ; pause = Math.min(pause * 2, 500)) {
    // The journal goes first, since it settles the last call and sets the limits.
    await task.journal.flushLedger();
    signal.throwIfAborted();
    const answer = await task.lease.reserve(ask);
    if (answer.kind === "granted") return answer;
    if (answer.kind === "spent")
      throw new Stop({ status: "limit", reason: describeSpent(task, answer), stoppedBy: answer.task });
    if (answer.kind === "ceiling")
      throw new Stop({ status: "limit", reason: describeCeiling(answer), stoppedBy: task.run.id });
    // Jitter keeps those who waited together from all calling at one instant.
    if (answer.kind === "cooling") await wait("rate limit", answer.until + Math.ceil(Math.random() * 250));
    else await wait("budget", Date.now() + pause, since);
  }
}

function describeSpent(task: Task, { of, limit, task: owner }: Extract<Reservation, { kind: "spent" }>): string {
  const whose = owner === task.run.id ? "The run's" : owner === task.id ? "Its" : `Task ${owner}'s`;
  return of === "usd"
    ? `${whose} budget of ${dollars(limit)} cannot pay for another step.`
    : `${whose} budget of ${plural(limit, "step")} is used up.`;
}

const describeCeiling = ({ of, limit }: Extract<Reservation, { kind: "ceiling" }>): string =>
  of === "perRun"
    ? `A worker's ceiling of ${dollars(limit)} for a run (--max-usd-per-run) cannot pay for another step. Only who runs the worker can raise it.`
    : `A worker's ceiling of ${dollars(limit)} for the fleet's day (--max-usd-per-day) cannot pay for another step. Resume the run after midnight UTC.`;

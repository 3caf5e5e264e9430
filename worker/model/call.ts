// One model call, paid for and retried. Steps, compactions and hooks all come through here.

import { unpricedError } from "../../core/policy/narrow.js";
import type { Fact } from "../../core/protocol/events.js";
import { costOf, type Model, resolveModel, worstRates } from "../../core/protocol/models.js";
import { messageOf, UsageError } from "../../core/util/errors.js";
import { plural } from "../../core/util/text.js";
import { whyNotCall } from "../models/fleet.js";
import { ModelFault, type ModelReply, type ModelRequest, type Provider } from "../models/provider.js";
import type { Task } from "../task/task.js";
import { type Granted, reserve } from "./reserve.js";

const OUTPUT_TOKENS = { most: 32_000, least: 4096 };
const MOST_FAULTS = { throttled: 30, other: 10 };
const BACK_OFF_MS = { first: 500, longest: 30_000 };

export interface Call extends Pick<ModelRequest, "purpose" | "system" | "tools" | "messages" | "effort" | "onStart"> {
  /** Default: the task's. */
  model?: string;
  why: string;
  /** The input's likely size, and the most that it can be. */
  tokens: { likely: number; most: number };
  layers?: Fact<"model.requested">["layers"];
  /** Aborts this call alone. It must abort when the task's signal does. */
  signal?: AbortSignal;
  /** Called once the money is reserved, before the request is sent. */
  onReserved?(granted: Granted): void;
  /** Called in the same write as the reply's cost, so that a reply that was paid for is never lost. */
  onReply?(reply: ModelReply): void;
}

export async function providerOf(task: Task, name = task.brief.model): Promise<{ model: Model; provider: Provider }> {
  const model = resolveModel(name, task.config.models);
  const { fleet } = task.worker;
  const refusal = fleet && whyNotCall(model, fleet.endpoints);
  if (refusal) throw new UsageError(refusal);
  return { model, provider: await task.worker.providers.get(model) };
}

/** Rejects with a `ModelFault` that retries cannot cure. A task makes one call at a time. */
export async function callModel(task: Task, call: Call): Promise<ModelReply> {
  const { purpose, why, tokens, layers, signal = task.signal } = call;
  const { model, provider } = await providerOf(task, call.model);
  if (!model.priced && task.brief.capped) throw unpricedError(model.name);
  if (!model.priced && model.name !== task.run.root.model)
    task.warn(`The price of ${model.name} is unknown, so its calls count against no money limit.`);
  const { window, maxOutput } = await provider.sizes();
  const rates = worstRates(model, tokens.most);
  const minTokens = Math.min(OUTPUT_TOKENS.least, maxOutput);
  const ask = {
    account: provider.account,
    inputUsd: tokens.most * rates.input,
    usdPerOutputToken: rates.output,
    minTokens,
    maxTokens: Math.max(minTokens, Math.min(OUTPUT_TOKENS.most, maxOutput, window - tokens.likely)),
    step: purpose === "step",
  };

  for (;;) {
    const granted = await reserve(task, ask, purpose !== "hook", signal);
    const { maxTokens, usd: reservedUsd } = granted;
    call.onReserved?.(granted);
    const reason = task.turn.faults > 0 ? "retry" : why;
    task.journal.add({
      type: "model.requested",
      purpose,
      model: model.id,
      why: reason,
      maxTokens,
      reservedUsd,
      layers,
    });
    // The ledger already holds the reservation, which whoever takes over charges in full.
    task.journal.flushLater();
    let reply: ModelReply;
    try {
      reply = await provider.call({ ...call, task: task.id, maxTokens, signal });
    } catch (error) {
      await recordFault(task, provider, error, { purpose, reservedUsd });
      continue;
    }
    const usd = reply.tokens ? costOf(model, reply.tokens) : reservedUsd;
    const counted = reply.tokens ?? { inputTokens: 0, outputTokens: 0, cacheReadTokens: 0, cacheWriteTokens: 0 };
    task.journal.add({ type: "model.responded", purpose, stop: reply.stop, tokens: counted, usd });
    call.onReply?.(reply);
    return reply;
  }
}

/** Charges a failed call, and sets the time of the next. Throws if there is to be none. */
async function recordFault(
  task: Task,
  provider: Provider,
  error: unknown,
  { purpose, reservedUsd }: Pick<Fact<"model.requested">, "purpose" | "reservedUsd">,
): Promise<void> {
  const fault = error instanceof ModelFault ? error.detail : undefined;
  const tries = task.turn.faults + 1;
  const again = fault?.kind === "transient" && tries < MOST_FAULTS[fault.throttled ? "throttled" : "other"];
  const backOff = Math.min(BACK_OFF_MS.first * 2 ** (tries - 1), BACK_OFF_MS.longest) * (0.5 + Math.random() / 2);
  const retryAt = again ? Math.ceil(Date.now() + (fault.retryAfterMs ?? backOff)) : undefined;
  const usd = fault?.began === false ? 0 : reservedUsd;
  task.journal.add({ type: "model.failed", purpose, error: messageOf(error), usd, retryAt });

  if (retryAt && (fault?.throttled || fault?.retryAfterMs)) await task.worker.store.coolDown(provider.account, retryAt);
  if (again) return;
  if (fault?.kind !== "transient") throw error;
  throw new ModelFault(`The model failed ${plural(tries, "time")} in a row: ${messageOf(error)}`, fault);
}

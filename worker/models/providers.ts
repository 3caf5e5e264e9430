import { setImmediate as breathe } from "node:timers/promises";
import type { Model } from "../../core/protocol/models.js";
import { UsageError } from "../../core/util/errors.js";
import type { Env } from "../../core/util/places.js";
import { endpointOf, keyProblem } from "./endpoint.js";
import type { Provider } from "./provider.js";

export { keyProblem };

/** Loads the usual SDK while the caller waits for something else. A failure shows when a model needs it. */
export async function preload(): Promise<void> {
  await import("./anthropic/provider.js").catch(() => {});
  await breathe();
  // Node loads this class, which every request uses, at its first use.
  new Headers();
}

/** A worker's providers, one for each model. An SDK loads when a model first needs it. */
export class Providers {
  readonly #made = new Map<string, Promise<Provider>>();

  constructor(private readonly env: Env) {}

  /** Rejects with a `UsageError` if `keyProblem` finds one. */
  get(model: Model): Promise<Provider> {
    // Runs that share a worker may give one name different meanings.
    const key = JSON.stringify(model);
    const provider = this.#made.get(key) ?? this.#make(model);
    this.#made.set(key, provider);
    return provider;
  }

  async #make(model: Model): Promise<Provider> {
    const problem = keyProblem(model, this.env);
    if (problem) throw new UsageError(problem);
    const endpoint = endpointOf(model, this.env);
    return model.provider === "openai"
      ? new (await import("./openai/provider.js")).OpenAIProvider(endpoint)
      : new (await import("./anthropic/provider.js")).AnthropicProvider(endpoint);
  }
}

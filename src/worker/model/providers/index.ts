import { UsageError } from "../../../core/errors.js";
import type { Model } from "../../../core/models.js";
import type { Env } from "../../../core/places.js";
import type { Provider } from "../provider.js";
import { endpointOf, keyProblem } from "./endpoint.js";

export { keyProblem };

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

  /** Loads the usual SDK while the caller waits for something else. A failure shows at `get`. */
  preload(): void {
    import("./anthropic/provider.js").catch(() => {});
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

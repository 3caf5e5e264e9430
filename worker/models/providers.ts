import type { Model } from "../../core/protocol/models.js";
import { UsageError } from "../../core/util/errors.js";
import type { Env } from "../../core/util/places.js";
import { AnthropicProvider } from "./anthropic.js";
import { endpointOf, keyProblem } from "./endpoint.js";
import type { Provider } from "./provider.js";

/** A worker's providers, one for each model. */
export class Providers {
  readonly #byModel = new Map<string, Promise<Provider>>();

  constructor(private readonly env: Env) {}

  /** Rejects with a `UsageError` if `keyProblem` finds one. */
  get(model: Model): Promise<Provider> {
    // Runs that share a worker may give one name different meanings.
    const key = JSON.stringify(model);
    const provider = this.#byModel.get(key) ?? this.#make(model);
    this.#byModel.set(key, provider);
    return provider;
  }

  async #make(model: Model): Promise<Provider> {
    const problem = keyProblem(model, this.env);
    if (problem) throw new UsageError(problem);
    const endpoint = endpointOf(model, this.env);
    if (model.provider === "anthropic") return new AnthropicProvider(endpoint);
    // Loading this SDK takes about 70 ms of CPU time, and most runs do not use it.
    const { OpenAIProvider } = await import("./openai.js");
    return new OpenAIProvider(endpoint);
  }
}

// The registry of providers. To add one, name it in `ProviderName` and give it a line here.
import type { ProviderName } from "../../core/protocol/config.js";
import type { Model } from "../../core/protocol/models.js";
import type { Cloud } from "../../core/protocol/services.js";
import { UsageError } from "../../core/util/errors.js";
import type { Env } from "../../core/util/places.js";
import { AnthropicProvider } from "./anthropic.js";
import { CLOUD_CLIENTS } from "./clouds.js";
import { type Endpoint, endpointOf, keyProblem } from "./endpoint.js";
import type { Provider } from "./provider.js";

const claudeAt = (cloud: Cloud) => async (endpoint: Endpoint) =>
  new AnthropicProvider(endpoint, (options) => CLOUD_CLIENTS[cloud](endpoint, options));

// Loading OpenAI's SDK takes about 70 ms of CPU time, and most runs do not use it.
const REGISTRY: Record<ProviderName, (endpoint: Endpoint) => Promise<Provider>> = {
  anthropic: async (endpoint) => new AnthropicProvider(endpoint),
  bedrock: claudeAt("bedrock"),
  vertex: claudeAt("vertex"),
  foundry: claudeAt("foundry"),
  openai: async (endpoint) => new (await import("./chat.js")).ChatProvider(endpoint),
  "openai-responses": async (endpoint) => new (await import("./responses.js")).ResponsesProvider(endpoint),
};

/** A worker's providers, one for each model. */
export class Providers {
  readonly #byModel = new Map<string, Promise<Provider>>();

  constructor(readonly env: Env) {}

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
    return REGISTRY[model.provider](endpointOf(model, this.env));
  }
}

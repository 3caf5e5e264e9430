import { BaseAnthropic, type ClientOptions } from "@anthropic-ai/sdk/client";
import type { RawMessageStreamEvent } from "@anthropic-ai/sdk/resources/messages";
import type { ModelInfo } from "@anthropic-ai/sdk/resources/models";
import { Effort } from "../../../core/protocol/config.js";
import { type Description, type SendOptions, StreamingProvider } from "../base.js";
import { countOf, type Endpoint } from "../endpoint.js";
import { leanFetch } from "../fetch.js";
import type { ModelRequest } from "../provider.js";
import { MessageReader } from "./reply.js";
import { messageParams } from "./request.js";

/** The SDK's client without its resources, which are most of its weight. It takes nothing from this process. */
class Client extends BaseAnthropic {
  constructor({ url, key, idleMs, proxy }: Endpoint) {
    super({
      baseURL: url,
      // Given no key, the SDK would look for one in variables and on disk.
      apiKey: key ?? "none",
      maxRetries: 0,
      // The transport times silence, for the whole of a call.
      timeout: 2 ** 31 - 1,
      streamIdleTimeout: null,
      fetch: leanFetch({ idleMs, proxy }),
      logLevel: "off",
      openTelemetry: false,
    });
    // The SDK has no public way to discard the headers that it took from ANTHROPIC_CUSTOM_HEADERS.
    const { _options: options } = this as unknown as { _options: ClientOptions };
    options.defaultHeaders = { "x-stainless-timeout": null, ...(!key && { authorization: null }) };
  }
}

export class AnthropicProvider extends StreamingProvider<RawMessageStreamEvent> {
  readonly #client = new Client(this.endpoint);

  protected async describe(signal: AbortSignal): Promise<Description> {
    const path = `/v1/models/${encodeURIComponent(this.endpoint.model.id)}`;
    const info = await this.#client.get<ModelInfo>(path, { signal });
    const effort = info.capabilities?.effort;
    return {
      window: countOf(info.max_input_tokens),
      maxOutput: countOf(info.max_tokens),
      efforts: effort && Effort.options.filter((level) => effort.supported && effort[level]?.supported),
    };
  }

  protected send(request: ModelRequest, options: SendOptions) {
    const body = messageParams(this.endpoint.model.id, request);
    return this.#client.post<AsyncIterable<RawMessageStreamEvent>>("/v1/messages", { ...options, body, stream: true });
  }

  protected reader() {
    return new MessageReader();
  }
}

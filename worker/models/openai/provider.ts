import { OpenAI } from "openai";
import type { ChatCompletionChunk } from "openai/resources/chat/completions";
import { type Description, type SendOptions, StreamingProvider } from "../base.js";
import { countOf, type Endpoint } from "../endpoint.js";
import { leanFetch } from "../fetch.js";
import type { ModelRequest } from "../provider.js";
import { ChatReader } from "./reply.js";
import { chatParams } from "./request.js";

/** The fields that servers add to an entry of their model list. */
interface Listed {
  id: string;
  /** vLLM */
  max_model_len?: number;
  /** llama.cpp */
  meta?: { n_ctx?: number };
  /** OpenRouter */
  context_length?: number;
  top_provider?: { max_completion_tokens?: number };
  supported_parameters?: string[];
}

/** The SDK's client, taking nothing from this process. */
class Client extends OpenAI {
  constructor({ url, key, idleMs, proxy }: Endpoint) {
    super({
      baseURL: url,
      apiKey: key ?? "none",
      adminAPIKey: null,
      organization: null,
      project: null,
      maxRetries: 0,
      // The transport times silence, for the whole of a call.
      timeout: 2 ** 31 - 1,
      fetch: leanFetch({ idleMs, proxy }),
      logLevel: "off",
    });
    // This also discards the headers that the SDK took from OPENAI_CUSTOM_HEADERS.
    this._options.defaultHeaders = key ? {} : { authorization: null };
  }
}

export class OpenAIProvider extends StreamingProvider<ChatCompletionChunk> {
  readonly #client = new Client(this.endpoint);

  protected async describe(signal: AbortSignal): Promise<Description> {
    const models: Listed[] = (await this.#client.models.list({ signal })).data;
    const listed = models.find(({ id }) => id === this.endpoint.model.id);
    return {
      window: countOf(listed?.max_model_len ?? listed?.context_length ?? listed?.meta?.n_ctx),
      maxOutput: countOf(listed?.top_provider?.max_completion_tokens),
      efforts: listed?.supported_parameters?.includes("reasoning_effort") ? ["low", "medium", "high"] : [],
    };
  }

  protected send(request: ModelRequest, options: SendOptions) {
    return this.#client.chat.completions.create(chatParams(this.endpoint, request), options);
  }

  protected reader() {
    return new ChatReader();
  }
}

// The base class of the providers: what a call does in the same way for every streaming API.
import { Effort } from "../../core/protocol/config.js";
import type { Sizes } from "../../core/protocol/prices.js";
import { unlessAborted } from "../../core/util/abort.js";
import { Credentials } from "./credentials.js";
import { accountOf, type Endpoint } from "./endpoint.js";
import { type ApiError, apiErrorOf, classifyFailure } from "./faults.js";
import { sendable, tidyReply } from "./history.js";
import type { ModelReply, ModelRequest, Progress, Provider } from "./provider.js";

/** What a models endpoint says of a model. */
export interface ModelDescription extends Partial<Sizes> {
  efforts?: readonly Effort[];
}

/** Builds a reply from the events of its stream. */
export interface ReplyReader<Event> {
  readonly progress: Progress;
  take(event: Event, onCall: ModelRequest["onCall"]): void;
  /** Undefined if the stream never said that it was over. */
  finish(): ModelReply | undefined;
}

export interface SendOptions {
  signal: AbortSignal;
  headers: Record<string, string>;
}

const DESCRIBE_TIMEOUT_MS = 5000;

export abstract class StreamingProvider<Event> implements Provider {
  readonly account: string;
  protected readonly credentials: Credentials;
  #description?: Promise<ModelDescription>;

  constructor(protected readonly endpoint: Endpoint) {
    this.account = accountOf(endpoint);
    this.credentials = new Credentials(endpoint);
  }

  protected abstract describe(signal: AbortSignal): Promise<ModelDescription>;
  protected abstract send(request: ModelRequest, options: SendOptions): Promise<AsyncIterable<Event>>;
  protected abstract reader(): ReplyReader<Event>;

  /** If an error shows a known quirk of this server, names it, and allows for it in every later request. */
  protected adapt?(error: ApiError): string | undefined;

  async sizes(): Promise<Sizes> {
    const { model } = this.endpoint;
    const stated = model.window && model.maxOutput ? {} : await this.#described();
    const window = model.window || stated.window || model.builtIn.window;
    // Local servers count the output against the window, so a guess must leave room for the prompt.
    const guess = Math.min(model.builtIn.maxOutput, Math.ceil(window / 2));
    return { window, maxOutput: model.maxOutput || stated.maxOutput || guess };
  }

  async call(request: ModelRequest): Promise<ModelReply> {
    const { signal, task, purpose, messages, wire } = request;
    const headers = {
      ...wire?.headers,
      "x-cordon-task": task.toWellFormed().replace(/[^\x21-\x7e]+/g, encodeURIComponent),
      "x-cordon-purpose": request.review && purpose === "step" ? "review" : purpose,
    };
    const effort = request.effort && (await this.#nearestEffort(request.effort));
    const sent = { ...request, system: request.system.toWellFormed(), messages: sendable(messages), effort };
    const reader = this.reader();
    const events: string[] | undefined = wire && [];
    let streaming = false;
    try {
      for await (const event of await this.#open(sent, { signal, headers })) {
        if (!streaming) request.onStart?.();
        streaming = true;
        events?.push(JSON.stringify(event));
        reader.take(event, request.onCall);
        request.onProgress?.(reader.progress);
      }
      const reply = reader.finish();
      if (!reply) throw new Error("the stream ended early");
      return { ...reply, content: tidyReply(reply.content, messages), ...(events && { events }) };
    } catch (error) {
      signal.throwIfAborted();
      const mask = (text: string) => this.credentials.mask(text);
      throw classifyFailure(error, { endpoint: this.endpoint, request: sent, streaming, mask });
    }
  }

  /** A refusal costs nothing, so a request that can be put right is sent again at once. */
  async #open(request: ModelRequest, options: SendOptions): Promise<AsyncIterable<Event>> {
    for (const tried = new Set<string>(); ; ) {
      try {
        return await unlessAborted(this.send(request, options), options.signal);
      } catch (thrown) {
        const error = apiErrorOf(thrown);
        const remedy = error && (error.status === 401 && this.credentials.expire() ? "new key" : this.adapt?.(error));
        if (!remedy || tried.has(remedy)) throw thrown;
        tried.add(remedy);
      }
    }
  }

  #described(): Promise<ModelDescription> {
    this.#description ??= this.describe(AbortSignal.timeout(DESCRIBE_TIMEOUT_MS)).catch(() => ({}));
    return this.#description;
  }

  /** The highest effort that the model takes, up to the one wanted. */
  async #nearestEffort(wanted: Effort): Promise<Effort | undefined> {
    const { efforts = this.endpoint.model.efforts } = await this.#described();
    return Effort.options.slice(0, Effort.options.indexOf(wanted) + 1).findLast((level) => efforts.includes(level));
  }
}

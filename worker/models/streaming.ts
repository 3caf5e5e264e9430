// The base class of the providers: what a call does in the same way for every streaming API.
import { Effort } from "../../core/protocol/config.js";
import type { Sizes } from "../../core/protocol/models.js";
import { accountOf, type Endpoint } from "./endpoint.js";
import { classifyFailure } from "./faults.js";
import { sendable, tidyReply } from "./history.js";
import type { ModelReply, ModelRequest, Provider } from "./provider.js";

/** What a models endpoint says of a model. */
export interface ModelDescription extends Partial<Sizes> {
  efforts?: readonly Effort[];
}

/** Builds a reply from the events of its stream. */
export interface ReplyReader<Event> {
  take(event: Event): void;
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
  #description?: Promise<ModelDescription>;

  constructor(protected readonly endpoint: Endpoint) {
    this.account = accountOf(endpoint);
  }

  protected abstract describe(signal: AbortSignal): Promise<ModelDescription>;
  protected abstract send(request: ModelRequest, options: SendOptions): Promise<AsyncIterable<Event>>;
  protected abstract reader(): ReplyReader<Event>;

  async sizes(): Promise<Sizes> {
    const { model } = this.endpoint;
    const stated = model.window && model.maxOutput ? {} : await this.#described();
    const window = model.window || stated.window || model.builtIn.window;
    // Local servers count the output against the window, so a guess must leave room for the prompt.
    const guess = Math.min(model.builtIn.maxOutput, Math.ceil(window / 2));
    return { window, maxOutput: model.maxOutput || stated.maxOutput || guess };
  }

  async call(request: ModelRequest): Promise<ModelReply> {
    const { signal, task, purpose, messages } = request;
    const headers = {
      "x-cordon-task": task.toWellFormed().replace(/[^\x21-\x7e]+/g, encodeURIComponent),
      "x-cordon-purpose": request.review && purpose === "step" ? "review" : purpose,
    };
    const effort = request.effort && (await this.#nearestEffort(request.effort));
    const sent = { ...request, system: request.system.toWellFormed(), messages: sendable(messages), effort };
    const reader = this.reader();
    let streaming = false;
    try {
      for await (const event of await this.send(sent, { signal, headers })) {
        if (!streaming) request.onStart?.();
        streaming = true;
        reader.take(event);
      }
      const reply = reader.finish();
      if (!reply) throw new Error("the stream ended early");
      return { ...reply, content: tidyReply(reply.content, messages) };
    } catch (error) {
      signal.throwIfAborted();
      throw classifyFailure(error, this.endpoint, streaming);
    }
  }

  #described(): Promise<ModelDescription> {
    this.#description ??= this.describe(AbortSignal.timeout(DESCRIBE_TIMEOUT_MS)).catch(() => ({}));
    return this.#description;
  }

  /** The highest effort that the model takes, up to the one wanted. */
  async #nearestEffort(wanted: Effort): Promise<Effort | undefined> {
    const { efforts = this.endpoint.model.takesEffort ? Effort.options : [] } = await this.#described();
    return Effort.options.slice(0, Effort.options.indexOf(wanted) + 1).findLast((level) => efforts.includes(level));
  }
}

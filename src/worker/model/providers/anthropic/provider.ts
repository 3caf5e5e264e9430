// The SDK reads streams and errors. Its client is left out: with retries, timeouts and credentials turned off, all that
// it would add is a millisecond to each request.
import { APIError } from "@anthropic-ai/sdk/core/error";
import { Stream } from "@anthropic-ai/sdk/core/streaming";
import type { RawMessageStreamEvent } from "@anthropic-ai/sdk/resources/messages";
import type { ModelInfo } from "@anthropic-ai/sdk/resources/models";
import { Effort } from "../../../../core/config.js";
import { messageOf } from "../../../../core/errors.js";
import type { ModelRequest } from "../../provider.js";
import { type Description, type SendOptions, StreamingProvider } from "../base.js";
import { countOf } from "../endpoint.js";
import { type Ask, exchange } from "../fetch.js";
import { isObject, parseInput } from "../history.js";
import { MessageReader } from "./reply.js";
import { messageParams } from "./request.js";

/** The version that the SDK's types describe. */
const HEADERS = { "anthropic-version": "2026-10-21", accept: "application/json", "user-agent": "cordon" };

export class AnthropicProvider extends StreamingProvider<RawMessageStreamEvent> {
  protected async describe(signal: AbortSignal): Promise<Description> {
    const path = `/v1/models/${encodeURIComponent(this.endpoint.model.id)}`;
    const info = (await (await this.#ask(path, { signal, headers: {} })).json()) as ModelInfo;
    const effort = info.capabilities?.effort;
    return {
      window: countOf(info.max_input_tokens),
      maxOutput: countOf(info.max_tokens),
      efforts: effort && Effort.options.filter((level) => effort.supported && effort[level]?.supported),
    };
  }

  protected async send(request: ModelRequest, { signal, headers }: SendOptions) {
    const body = JSON.stringify(messageParams(this.endpoint.model.id, request));
    const asJson = { ...headers, "content-type": "application/json" };
    const response = await this.#ask("/v1/messages", { method: "POST", headers: asJson, body, signal });
    // The stream aborts this when its reader stops early. Leaving the body's iterator has then closed the socket.
    return Stream.fromSSEResponse<RawMessageStreamEvent>(response, new AbortController());
  }

  protected reader() {
    return new MessageReader();
  }

  async #ask(path: string, ask: Ask): Promise<Response> {
    const { url, key, idleMs } = this.endpoint;
    const headers = { ...HEADERS, ...(key && { authorization: `Bearer ${key}` }), ...ask.headers };
    const response = await exchange(new URL(url + path), { ...ask, headers }, idleMs);
    if (response.ok) return response;
    const said = await response.text().catch(messageOf);
    const json = parseInput(said);
    throw APIError.generate(response.status, said && isObject(json) ? json : undefined, said, response.headers);
  }
}

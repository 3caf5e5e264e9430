// A scripted model that checks nothing, so that it takes little of the machine and suits the peer too.

import { estimateTokens } from "../core/util/text.js";
import {
  EVENT_STREAM,
  listen,
  messageFrames,
  scriptedRequest,
  sendError,
} from "../interfaces/cli/demo/model-server.js";
import { blocksOf, type Content } from "../test/support/script.js";

export interface Step {
  /** The name after `@@` in the task's prompt. */
  script: string;
  step: number;
  body: string;
  /** When the request had arrived whole, by `performance.now()`. */
  at: number;
}

export type Answer = (step: Step) => Content | Promise<Content>;

export const startLeanModel = (answer: Answer) =>
  listen(async (incoming, body, response) => {
    const at = performance.now();
    if (incoming.url?.split("?")[0] !== "/v1/messages") return sendError(response, 404, "not_found_error", "No route.");
    const { prompt, step } = scriptedRequest(incoming, JSON.parse(body).messages);
    const content = await answer({ script: /@@([\w-]+)/.exec(prompt)?.[1] ?? "", step, body, at });
    const usage = { input_tokens: estimateTokens(body), output_tokens: 50 };
    response.writeHead(200, EVENT_STREAM).end(messageFrames(blocksOf(content), usage).join(""));
  });

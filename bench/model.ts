// A scripted model that checks nothing, so that it takes little of the machine and suits the peer too.

import type { ServerResponse } from "node:http";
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

export const listenForSteps = (reply: (step: Step, response: ServerResponse) => Promise<void>) =>
  listen(async (incoming, body, response) => {
    const at = performance.now();
    if (incoming.url?.split("?")[0] !== "/v1/messages") return sendError(response, 404, "not_found_error", "No route.");
    const { prompt, step } = scriptedRequest(incoming, JSON.parse(body).messages);
    await reply({ script: /@@([\w-]+)/.exec(prompt)?.[1] ?? "", step, body, at }, response);
  });

export const startLeanModel = (answer: Answer) =>
  listenForSteps(async (step, response) => {
    const content = await answer(step);
    const usage = { input_tokens: estimateTokens(step.body), output_tokens: 50 };
    response.writeHead(200, EVENT_STREAM).end(messageFrames(blocksOf(content), usage).join(""));
  });

// A scripted model that takes as long as a real one.
import { setTimeout as sleep } from "node:timers/promises";
import { estimateTokens } from "../core/util/text.js";
import { EVENT_STREAM, messageFrames, type WireBlock } from "../interfaces/cli/demo/model-server.js";
import { blocksOf, type Content } from "../test/support/script.js";
import { type Answer, listenForSteps } from "./model.js";

export const FIRST_TOKEN_MS = 1000;
export const TOKENS_PER_SECOND = 80;

const tokensOf = (blocks: WireBlock[]) => blocks.reduce((sum, block) => sum + estimateTokens(JSON.stringify(block)), 0);

/** From the request to the end of these blocks. */
export const replyMs = (content: Content): number =>
  FIRST_TOKEN_MS + (1000 * tokensOf(blocksOf(content))) / TOKENS_PER_SECOND;

export const startPacedModel = (answer: Answer) =>
  listenForSteps(async (step, response) => {
    const blocks = blocksOf(await answer(step));
    const usage = { input_tokens: estimateTokens(step.body), output_tokens: tokensOf(blocks) };
    let whole = 0;
    response.writeHead(200, EVENT_STREAM);
    for (const frame of messageFrames(blocks, usage)) {
      if (frame.startsWith("event: content_block_stop")) whole++;
      const wait = step.at + replyMs(blocks.slice(0, whole)) - performance.now();
      if (wait > 0) await sleep(wait);
      response.write(frame);
    }
    response.end();
  });

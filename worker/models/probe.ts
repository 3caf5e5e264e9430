// Tries a model for real, as a task would use it: a tool call, a second turn, and the prompt cache.
import { type Message, textBlock } from "../../core/protocol/messages.js";
import type { Model } from "../../core/protocol/models.js";
import { costOf } from "../../core/protocol/prices.js";
import { messageOf } from "../../core/util/errors.js";
import { dollars, oneLine } from "../../core/util/text.js";
import type { ModelReply, Provider } from "./provider.js";

export interface ProbeResult {
  /** `warning`: runs work, but cost more than they should. */
  state: "ok" | "warning" | "failed";
  detail: string;
}

const TIMEOUT_MS = 120_000;
const OUTPUT_TOKENS = 2048;
/** Nearly 5,000 tokens, since some models cache no prompt under 4,096. */
const PADDING = Array.from({ length: 480 }, (_, line) => `Line ${line} only fills the prompt cache.`).join("\n");

const REQUEST = {
  task: "doctor",
  purpose: "step",
  system: `This is a test of the connection. Do as the user asks, in few words.\n\n${PADDING}`,
  tools: [
    {
      name: "Echo",
      description: "Gives back the word that it is given.",
      schema: { type: "object", properties: { word: { type: "string" } }, required: ["word"] },
    },
  ],
} as const;

/** Makes two calls, and retries neither. */
export async function probe(model: Model, provider: Provider): Promise<ProbeResult> {
  const maxTokens = Math.min(OUTPUT_TOKENS, (await provider.sizes()).maxOutput);
  const messages: Message[] = [
    { role: "user", content: [textBlock('Call the Echo tool with the word "cordon". Then say "done".')] },
  ];
  let usd = 0;
  async function ask(): Promise<ModelReply> {
    const signal = AbortSignal.timeout(TIMEOUT_MS);
    const tools = [...REQUEST.tools];
    const reply = await provider.call({ ...REQUEST, tools, messages, maxTokens, effort: "low", signal });
    if (reply.tokens) usd += costOf(model, reply.tokens);
    if (reply.stop === "refusal")
      throw new Error(`The model refused (${oneLine(reply.refusal ?? "no reason given")}).`);
    return reply;
  }

  let step = "tool call";
  try {
    const first = await ask();
    const calls = first.content.filter((block) => block.type === "tool_call");
    if (calls.length === 0)
      throw new Error("It answered without calling the tool. Use a model and a server that can call tools.");
    step = "second turn";
    const echoed = [textBlock("cordon")];
    const results = calls.map(({ id }) => ({
      type: "tool_result" as const,
      callId: id,
      content: echoed,
      isError: false,
    }));
    messages.push({ role: "assistant", content: first.content }, { role: "user", content: results });
    const { tokens } = await ask();

    const passed = `${model.id} made a tool call and took a second turn`;
    const spent = model.priced ? ` (${dollars(usd)})` : "";
    if (tokens?.cacheReadTokens) return { state: "ok", detail: `${passed}, read from the cache${spent}` };
    if (!model.priced) return { state: "ok", detail: passed };
    const detail = tokens
      ? `${passed}${spent}, but read nothing from the prompt cache, so long tasks may cost several times more. If a gateway is in between, have it pass on cache marks and keep to one account.`
      : `${passed}, but sent no token counts, so each call is charged an estimate. Have the server report usage.`;
    return { state: "warning", detail };
  } catch (error) {
    return { state: "failed", detail: `The ${step} failed. ${messageOf(error)}` };
  }
}

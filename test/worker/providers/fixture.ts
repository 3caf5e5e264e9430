import { expect, onTestFinished } from "vitest";
import type { ModelSettings } from "../../../core/protocol/config.js";
import { type Message, textBlock } from "../../../core/protocol/messages.js";
import { resolveModel } from "../../../core/protocol/models.js";
import { listen } from "../../../interfaces/cli/demo/model-server.js";
import { ModelFault, type ModelReply, type ModelRequest } from "../../../worker/models/provider.js";
import { Providers } from "../../../worker/models/providers.js";
import { CHAT_MODEL, type Entry, KEY, type ModelOptions, startModel } from "../../support/model.js";

export const APIS = ["anthropic", "openai"] as const;
export type Api = (typeof APIS)[number];
export const PROMPT: Message = { role: "user", content: [textBlock("@@job")] };
export const TOOLS = ["Read", "Bash"].map((name) => ({ name, description: name, schema: { type: "object" } }));

interface Options extends ModelOptions {
  settings?: ModelSettings;
  env?: Record<string, string>;
}

export async function providerAt(api: Api, url: string, { settings, env }: Options = {}) {
  const where = api === "openai" ? { id: CHAT_MODEL, baseUrl: `${url}/v1` } : { id: "sonnet", baseUrl: url };
  const model = resolveModel("m", { m: { provider: api, keyEnv: "TEST_KEY", ...where, ...settings } });
  const provider = await new Providers({ TEST_KEY: KEY, ...env }).get(model);
  const usual = { task: "t1", purpose: "step", system: "Be brief.", tools: TOOLS, maxTokens: 4096 } as const;
  const ask = (more: Partial<ModelRequest> = {}) =>
    provider.call({ ...usual, messages: [PROMPT], signal: new AbortController().signal, ...more });
  async function fault() {
    const error = await ask().catch((error) => error);
    expect(error).toBeInstanceOf(ModelFault);
    return { ...error.detail, message: error.message };
  }
  return { provider, ask, fault };
}

/** A provider on the strict scripted model. */
export async function scripted(api: Api, entries: Entry[], options: Options = {}) {
  const model = await startModel({ job: entries }, options);
  onTestFinished(() => {
    model.close();
    expect(model.violations).toEqual([]);
  });
  return { model, ...(await providerAt(api, model.url, options)) };
}

/** A provider on a server that answers as the test likes. */
export async function served(
  api: Api,
  handle: (...args: Parameters<Parameters<typeof listen>[0]>) => unknown,
  options?: Options,
) {
  const server = await listen(async (...args) => void handle(...args));
  onTestFinished(server.close);
  return { server, ...(await providerAt(api, server.url, options)) };
}

export const callsOf = ({ content }: ModelReply) => content.filter((block) => block.type === "tool_call");

/** The history once a reply's calls are answered. */
export const after = (history: Message[], reply: ModelReply, output = "ok"): Message[] => [
  ...history,
  { role: "assistant", content: reply.content },
  {
    role: "user",
    content: callsOf(reply).map(({ id }) => ({
      type: "tool_result",
      callId: id,
      content: [textBlock(output)],
      isError: false,
    })),
  },
];

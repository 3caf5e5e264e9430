import { expect, onTestFinished } from "vitest";
import { type ModelSettings, ProviderName } from "../../../core/protocol/config.js";
import { type Message, textBlock } from "../../../core/protocol/messages.js";
import { resolveModel } from "../../../core/protocol/models.js";
import { listen } from "../../../interfaces/cli/demo/model-server.js";
import { ModelFault, type ModelReply, type ModelRequest } from "../../../worker/models/provider.js";
import { Providers } from "../../../worker/models/providers.js";
import { CHAT_MODEL, type Entry, KEY, type ModelOptions, startModel } from "../../support/model.js";

export const APIS = ProviderName.options;
export type Api = ProviderName;
export const PROMPT: Message = { role: "user", content: [textBlock("@@job")] };
export const TOOLS = ["Read", "Bash"].map((name) => ({ name, description: name, schema: { type: "object" } }));

interface Options extends ModelOptions {
  settings?: ModelSettings;
  env?: Record<string, string>;
}

/** An entry with an address and a key of its own. No client is left to look for a cloud's credentials. */
export function entryAt(api: Api, url: string): ModelSettings {
  const id = api.startsWith("openai") ? CHAT_MODEL : "sonnet";
  const path = { anthropic: "", bedrock: "", foundry: "/anthropic" }[api] ?? "/v1";
  return { provider: api, id, baseUrl: url + path, keyEnv: "TEST_KEY" };
}
export const ENV = { TEST_KEY: KEY, ANTHROPIC_VERTEX_PROJECT_ID: "made-up" };

export const providerAt = (api: Api, url: string, { settings, env }: Options = {}) =>
  providerFor("m", { m: { ...entryAt(api, url), ...settings } }, { ...ENV, ...env });

export async function providerFor(name: string, models: Record<string, ModelSettings>, env: Record<string, string>) {
  const provider = await new Providers(env).get(resolveModel(name, models, env));
  const usual = { task: "t1", purpose: "step", system: "Be brief.", tools: TOOLS, maxTokens: 4096 } as const;
  const ask = (more: Partial<ModelRequest> = {}) =>
    provider.call({ ...usual, messages: [PROMPT], signal: new AbortController().signal, ...more });
  async function fault(more?: Partial<ModelRequest>) {
    const error = await ask(more).catch((error) => error);
    expect(error).toBeInstanceOf(ModelFault);
    return { ...error.detail, message: error.message };
  }
  return { provider, ask, fault };
}

/** The strict scripted model, which fails the test if it is sent what a real one would refuse. */
export async function strictModel(entries: Entry[], options: ModelOptions = {}) {
  const model = await startModel({ job: entries }, options);
  onTestFinished(() => {
    model.close();
    expect(model.violations).toEqual([]);
  });
  return model;
}

export async function scripted(api: Api, entries: Entry[], options: Options = {}) {
  const model = await strictModel(entries, options);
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

export const keyIn = (api: Api, headers) =>
  api === "foundry" ? (headers["x-api-key"] ?? headers.authorization) : headers.authorization?.replace(/^Bearer /, "");

// The model services that Cordon knows by name: the API that each speaks, its address, and the variables that set it up.
import { type Env, isOn, variable } from "../util/places.js";
import type { ProviderName } from "./config.js";

export interface ModelService {
  /** Also the name of its price table. */
  name: string;
  provider: ProviderName;
  url: string;
  /** The variable that gives it another address. */
  urlEnv: string;
  /** Absent: it runs on the user's own machine, and is free. */
  keyEnv?: string;
  /** The model names that lead to it. The first group is the id to send. */
  names: RegExp;
}

export const OPENAI: ModelService = {
  name: "openai",
  provider: "openai-responses",
  url: "https://api.openai.com/v1",
  urlEnv: "OPENAI_BASE_URL",
  keyEnv: "OPENAI_API_KEY",
  names: /^(?:openai\/|(?=gpt-|o\d(?:-|$)))(.+)$/,
};

const chatService = (name: string, url: string, names: RegExp): ModelService => ({
  name,
  provider: "openai",
  url,
  urlEnv: `${name.toUpperCase()}_BASE_URL`,
  keyEnv: `${name.toUpperCase()}_API_KEY`,
  names,
});

export const SERVICES: ModelService[] = [
  OPENAI,
  chatService(
    "gemini",
    "https://generativelanguage.googleapis.com/v1beta/openai",
    /^(?:gemini\/|(?:google\/)?(?=gemini-))(.+)$/,
  ),
  chatService("openrouter", "https://openrouter.ai/api/v1", /^openrouter\/(.+)$/),
  chatService("deepseek", "https://api.deepseek.com/v1", /^(?:deepseek\/|(?=deepseek-))(.+)$/),
  chatService("moonshot", "https://api.moonshot.ai/v1", /^(?:moonshot\/|(?=kimi-))(.+)$/),
  {
    name: "ollama",
    provider: "openai",
    url: "http://127.0.0.1:11434/v1",
    urlEnv: "OLLAMA_HOST",
    names: /^ollama\/(.+)$/,
  },
];

export const serviceNamed = (model: string): ModelService | undefined =>
  SERVICES.find(({ names }) => names.test(model));

export const serviceAt = (url: string): ModelService | undefined =>
  URL.canParse(url) ? SERVICES.find((one) => new URL(one.url).host === new URL(url).host) : undefined;

export const CLOUDS = ["bedrock", "vertex", "foundry"] as const;
export type Cloud = (typeof CLOUDS)[number];

export const isCloud = (provider: ProviderName): provider is Cloud => CLOUDS.some((cloud) => cloud === provider);

export const isClaudeApi = (provider: ProviderName): boolean => provider === "anthropic" || isCloud(provider);

/** The cloud that Claude's models are to be reached through, as Claude Code's variables choose it. */
export const chosenCloud = (env: Env): Cloud | undefined =>
  CLOUDS.find((cloud) => isOn(env, `CLAUDE_CODE_USE_${cloud.toUpperCase()}`));

export const awsRegion = (env: Env): string =>
  variable(env, "AWS_REGION") ?? variable(env, "AWS_DEFAULT_REGION") ?? "us-east-1";

/** Claude Code names a model's own variable in two ways: VERTEX_REGION_CLAUDE_HAIKU_4_5 and ..._4_6_SONNET. */
export function vertexRegion(env: Env, id: string): string {
  const [, line, version] = /^CLAUDE_([A-Z]+)_([\d_]+)/.exec(id.toUpperCase().replaceAll("-", "_")) ?? [];
  const own = [`${line}_${version}`, `${version}_${line}`].map((name) => `VERTEX_REGION_CLAUDE_${name}`);
  return [...own, "CLOUD_ML_REGION"].map((name) => variable(env, name)).find(Boolean) ?? "us-east5";
}

/** `${NAME}` in the value of a header. */
export const HEADER_VARIABLE = /\$\{([A-Za-z_]\w*)\}/g;

export const headerVariables = (headers: Record<string, string> = {}): string[] =>
  Object.values(headers).flatMap((value) => [...value.matchAll(HEADER_VARIABLE)].flatMap(([, name]) => name ?? []));

/** The variables from which each cloud's client can sign in. */
export const CLOUD_CREDENTIALS: Record<Cloud, RegExp> = {
  bedrock: /^AWS_(ACCESS_KEY_ID|SECRET_ACCESS_KEY|SESSION_TOKEN|WEB_IDENTITY_TOKEN_FILE|CONTAINER_\w+)$/,
  vertex: /^GOOGLE_APPLICATION_CREDENTIALS$/,
  foundry: /^(AZURE_(CLIENT_SECRET|CLIENT_CERTIFICATE_\w+|PASSWORD|FEDERATED_TOKEN_FILE)|IDENTITY_HEADER|MSI_SECRET)$/,
};

// Where a model's requests go, and what they sign in with. The variables are Claude Code's and each vendor's own.
import { createHash } from "node:crypto";
import type { Model } from "../../core/protocol/models.js";
import {
  awsRegion,
  HEADER_VARIABLE,
  headerVariables,
  isClaudeApi,
  isCloud,
  OPENAI,
  vertexRegion,
} from "../../core/protocol/services.js";
import { type Env, isOn, variable } from "../../core/util/places.js";
import { isWebUrl, proxyFor } from "../../core/util/url.js";

export interface Endpoint {
  model: Model;
  env: Env;
  url: string;
  /** The setting that the address comes from, for messages. */
  urlFrom: string;
  /** The variable that the key comes from, if the endpoint takes one. For `KEY_HELPER`, it holds a command. */
  keyEnv?: string;
  /** The cloud's client finds credentials in its usual places, and signs each request. */
  cloudSignIn: boolean;
  /** Those of the user's own, with variables filled in. */
  headers: Record<string, string>;
  /** A connection that carries nothing for this long has failed. */
  idleMs: number;
  /** It may hold a password. */
  proxy?: string;
}

export const KEY_HELPER = "CORDON_KEY_HELPER";
export const ANTHROPIC_URL = "https://api.anthropic.com";
const IDLE_SECONDS = { default: 300, max: 86_400 };
const GATEWAY_KEYS = ["ANTHROPIC_AUTH_TOKEN", KEY_HELPER];

interface Defaults {
  url: string;
  urlEnv: string;
  /** In order of precedence. If none is set, the last is the one to ask for. */
  keyEnvs: string[];
}

function defaultsOf({ provider, service, id }: Pick<Model, "provider" | "service" | "id">, env: Env): Defaults {
  const urlEnv = `ANTHROPIC_${provider.toUpperCase()}_BASE_URL`;
  switch (provider) {
    case "anthropic":
      return { url: ANTHROPIC_URL, urlEnv: "ANTHROPIC_BASE_URL", keyEnvs: [...GATEWAY_KEYS, "ANTHROPIC_API_KEY"] };
    case "bedrock": {
      const url = `https://bedrock-runtime.${awsRegion(env)}.amazonaws.com`;
      return { url, urlEnv, keyEnvs: ["AWS_BEARER_TOKEN_BEDROCK"] };
    }
    case "vertex":
      return { url: `https://${vertexHost(vertexRegion(env, id))}.googleapis.com/v1`, urlEnv, keyEnvs: [] };
    case "foundry": {
      const resource = variable(env, "ANTHROPIC_FOUNDRY_RESOURCE");
      const url = resource ? `https://${resource}.services.ai.azure.com/anthropic` : "";
      return { url, urlEnv, keyEnvs: ["ANTHROPIC_FOUNDRY_AUTH_TOKEN", "ANTHROPIC_FOUNDRY_API_KEY"] };
    }
    default: {
      const { url, urlEnv, keyEnv } = service ?? OPENAI;
      return { url, urlEnv, keyEnvs: keyEnv ? [keyEnv] : [] };
    }
  }
}

const vertexHost = (region: string) =>
  region === "global" ? "aiplatform" : /^(us|eu)$/.test(region) ? `aiplatform.${region}.rep` : `${region}-aiplatform`;

/** Ollama's own variable is a host, with or without a scheme and a port. */
function ollamaUrl(host: string): string {
  const bare = host.replace(/(\/v1)?\/*$/, "");
  return `${bare.includes("://") ? bare : `http://${bare}${/:\d+$/.test(bare) ? "" : ":11434"}`}/v1`;
}

/** Where a provider's models are, unless an entry has a `baseUrl`. */
export function defaultUrl(model: Pick<Model, "provider" | "service" | "id">, env: Env): string {
  const { url, urlEnv } = defaultsOf(model, env);
  const given = variable(env, urlEnv);
  return (given && urlEnv === "OLLAMA_HOST" ? ollamaUrl(given) : (given ?? url)).replace(/\/+$/, "");
}

export function endpointOf(model: Model, env: Env): Endpoint {
  const { provider, baseUrl } = model;
  const defaults = defaultsOf(model, env);
  const url = baseUrl?.trim().replace(/\/+$/, "") || defaultUrl(model, env);
  // A gateway in front of a cloud holds the cloud's credentials itself.
  const behindGateway = isCloud(provider) && isOn(env, `CLAUDE_CODE_SKIP_${provider.toUpperCase()}_AUTH`);
  // The default credentials go only to the default address. An entry with an address of its own must name its key.
  const keyEnvs = baseUrl ? [] : [...defaults.keyEnvs, ...(behindGateway ? GATEWAY_KEYS : [])];
  const found = keyEnvs.find((name) => variable(env, name));
  const keyEnv = model.keyEnv ?? found ?? (isCloud(provider) ? undefined : keyEnvs.at(-1));
  const custom = baseUrl || !isClaudeApi(provider) ? [] : customHeaders(env);
  const own = Object.entries(model.headers ?? {}).map(([name, value]) => [
    name.toLowerCase(),
    value.replace(HEADER_VARIABLE, (_, used) => variable(env, used) ?? ""),
  ]);
  return {
    model,
    env,
    url,
    urlFrom: baseUrl ? `the baseUrl of the model ${model.name}` : defaults.urlEnv,
    keyEnv,
    cloudSignIn: isCloud(provider) && !baseUrl && !keyEnv && !behindGateway,
    headers: Object.fromEntries([...custom, ...own]),
    idleMs: Number(variable(env, "CORDON_MODEL_IDLE_SECONDS") ?? IDLE_SECONDS.default) * 1000,
    proxy: proxyFor(url, env),
  };
}

/** One `Name: value` on each line. A line with no colon gives a header with no name, which `keyProblem` refuses. */
const customHeaders = (env: Env): string[][] =>
  (variable(env, "ANTHROPIC_CUSTOM_HEADERS")?.split(/\s*\n\s*/) ?? []).map((line) => {
    const [, name = "", value = ""] = /^([^:]*):(.*)$/.exec(line) ?? [];
    return [name.trim().toLowerCase(), value.trim()];
  });

export const vertexProject = (env: Env): string | undefined =>
  variable(env, "ANTHROPIC_VERTEX_PROJECT_ID") ?? variable(env, "GOOGLE_CLOUD_PROJECT");

export const isKeyShaped = (key: string): boolean => /^[\x21-\x7e]+$/.test(key);

/** Why this model cannot be called from this environment, and the cure. */
export function keyProblem(model: Model, env: Env): string | undefined {
  const endpoint = endpointOf(model, env);
  return addressProblem(endpoint) ?? headerProblem(endpoint) ?? credentialProblem(endpoint);
}

function addressProblem({ model, env, url, urlFrom, idleMs, proxy }: Endpoint): string | undefined {
  const unknown = ["CLAUDE_CODE_USE_ANTHROPIC_AWS", "CLAUDE_CODE_USE_MANTLE"].find((name) => isOn(env, name));
  if (unknown && model.provider === "anthropic" && !model.baseUrl && !model.keyEnv)
    return `Cordon does not support ${unknown}. Unset it, or give the model ${model.name} a baseUrl.`;
  if (!url) return "Foundry needs an address. Set ANTHROPIC_FOUNDRY_RESOURCE or ANTHROPIC_FOUNDRY_BASE_URL.";
  if (!isWebUrl(url))
    return `The model's address is not a URL. Set ${urlFrom} to one that starts with http:// or https://.`;
  if (model.provider === "vertex" && !vertexProject(env))
    return "Vertex needs a Google Cloud project. Set ANTHROPIC_VERTEX_PROJECT_ID.";
  if (proxy && !isWebUrl(proxy))
    return "HTTPS_PROXY is not the address of an HTTP proxy. Set it as in http://proxy.example.com:3128, or unset it.";
  if (!(idleMs > 0 && idleMs <= IDLE_SECONDS.max * 1000))
    return `Set CORDON_MODEL_IDLE_SECONDS to a number of seconds above 0 and at most ${IDLE_SECONDS.max}.`;
  return undefined;
}

/** It repeats no value, since any may be a secret. */
function headerProblem({ model, env, headers }: Endpoint): string | undefined {
  const unset = headerVariables(model.headers).find((name) => !variable(env, name));
  if (unset) return `A header of the model ${model.name} needs a value. Set ${unset}.`;
  if (Object.keys(headers).some((name) => !/^[\w-]+$/.test(name)))
    return 'A line of ANTHROPIC_CUSTOM_HEADERS is not a header. Write one "Name: value" on each line.';
  const odd = Object.entries(headers).find(([, value]) => /[^\x20-\x7e]/.test(value));
  return odd && `The header ${odd[0]} of the model ${model.name} is not one line of ASCII text. Correct its value.`;
}

function credentialProblem({ model, env, url, keyEnv, headers }: Endpoint): string | undefined {
  const key = variable(env, keyEnv);
  if (key && keyEnv !== KEY_HELPER && !isKeyShaped(key))
    return `${keyEnv} holds a space or a character that no key has. Set it to the key alone.`;
  // Local servers take no key, and OPENAI_BASE_URL usually names one.
  const isLocal = keyEnv === OPENAI.keyEnv && url !== OPENAI.url;
  const optional = !model.keyEnv && (isLocal || headers.authorization || headers["x-api-key"]);
  return keyEnv && !key && !optional ? `The model ${model.name} needs a key. Set ${keyEnv}.` : undefined;
}

export function accountOf({ url, env, keyEnv, cloudSignIn, headers }: Endpoint): string {
  const identity = cloudSignIn ? [env.AWS_ACCESS_KEY_ID, env.AWS_PROFILE, vertexProject(env)] : [];
  return createHash("sha256")
    .update([url, variable(env, keyEnv), ...identity, ...Object.values(headers)].join("\n"))
    .digest("hex")
    .slice(0, 16);
}

/** A count that an endpoint sent, or undefined if it is not a valid one. */
export const countOf = (value: unknown): number | undefined =>
  typeof value === "number" && Number.isFinite(value) && value >= 0 ? Math.floor(value) : undefined;

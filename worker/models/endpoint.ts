// Where a model's requests go, and with which key.

import { createHash } from "node:crypto";
import type { Model } from "../../core/protocol/models.js";
import type { Env } from "../../core/util/places.js";
import { isWebUrl } from "../../core/util/url.js";
import { proxyFor } from "./proxy.js";

export interface Endpoint {
  model: Model;
  url: string;
  key?: string;
  /** The variable that the key comes from, if the endpoint takes one. */
  keyEnv?: string;
  /** The setting that the address comes from, for messages. */
  urlFrom: string;
  /** A connection that carries nothing for this long has failed. */
  idleMs: number;
  /** It may hold a password. */
  proxy?: string;
}

const USUAL = {
  anthropic: { url: "https://api.anthropic.com", urlEnv: "ANTHROPIC_BASE_URL", keyEnv: "ANTHROPIC_API_KEY" },
  openai: { url: "https://api.openai.com/v1", urlEnv: "OPENAI_BASE_URL", keyEnv: "OPENAI_API_KEY" },
};
const IDLE_SECONDS = { usual: 300, most: 86_400 };

export function endpointOf(model: Model, env: Env): Endpoint {
  const usual = USUAL[model.provider];
  const read = (name: string | undefined) => (name && Object.hasOwn(env, name) && env[name]?.trim()) || undefined;
  // The usual key goes only to the usual address. An entry with an address of its own must name its key.
  const keyEnv = model.keyEnv ?? (model.baseUrl ? undefined : usual.keyEnv);
  const url = (model.baseUrl?.trim() || read(usual.urlEnv) || usual.url).replace(/\/+$/, "");
  return {
    model,
    url,
    proxy: proxyFor(url, env),
    key: read(keyEnv),
    keyEnv,
    urlFrom: model.baseUrl ? `the baseUrl of the model ${model.name}` : usual.urlEnv,
    idleMs: Number(read("CORDON_MODEL_IDLE_SECONDS") ?? IDLE_SECONDS.usual) * 1000,
  };
}

/** Why this model cannot be called from this environment, and the cure. */
export function keyProblem(model: Model, env: Env): string | undefined {
  const { url, key, keyEnv, urlFrom, idleMs, proxy } = endpointOf(model, env);
  if (!isWebUrl(url))
    return `The model's address is not a URL. Set ${urlFrom} to one that starts with http:// or https://.`;
  if (proxy && !isWebUrl(proxy))
    return "HTTPS_PROXY is not the address of an HTTP proxy. Set it as in http://proxy.example.com:3128, or unset it.";
  if (!(idleMs > 0 && idleMs <= IDLE_SECONDS.most * 1000))
    return `Set CORDON_MODEL_IDLE_SECONDS to a number of seconds above 0 and at most ${IDLE_SECONDS.most}.`;
  if (key && /[^\x21-\x7e]/.test(key))
    return `${keyEnv} holds a space or a character that no key has. Set it to the key alone.`;
  // Local servers take no key, and OPENAI_BASE_URL usually names one.
  const optional = model.provider === "openai" && !model.keyEnv && url !== USUAL.openai.url;
  if (keyEnv && !key && !optional) return `The model ${model.name} needs a key. Set ${keyEnv}.`;
  return undefined;
}

export const accountOf = ({ url, key }: Endpoint): string =>
  createHash("sha256")
    .update(`${url}\n${key ?? ""}`)
    .digest("hex")
    .slice(0, 16);

/** A count that an endpoint sent, unless it is no use as one. */
export const countOf = (value: unknown): number | undefined =>
  typeof value === "number" && Number.isFinite(value) && value >= 0 ? Math.floor(value) : undefined;

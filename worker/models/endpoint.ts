// Where a model's requests go, and with which key.
import { createHash } from "node:crypto";
import type { Model } from "../../core/protocol/models.js";
import type { Env } from "../../core/util/places.js";
import { hostOf, isWebUrl, portOf } from "../../core/util/url.js";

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

const DEFAULTS = {
  anthropic: { url: "https://api.anthropic.com", urlEnv: "ANTHROPIC_BASE_URL", keyEnv: "ANTHROPIC_API_KEY" },
  openai: { url: "https://api.openai.com/v1", urlEnv: "OPENAI_BASE_URL", keyEnv: "OPENAI_API_KEY" },
};
const IDLE_SECONDS = { default: 300, max: 86_400 };

export function endpointOf(model: Model, env: Env): Endpoint {
  const defaults = DEFAULTS[model.provider];
  const read = (name: string | undefined) => (name && Object.hasOwn(env, name) && env[name]?.trim()) || undefined;
  // The default key goes only to the default address. An entry with an address of its own must name its key.
  const keyEnv = model.keyEnv ?? (model.baseUrl ? undefined : defaults.keyEnv);
  const url = (model.baseUrl?.trim() || read(defaults.urlEnv) || defaults.url).replace(/\/+$/, "");
  return {
    model,
    url,
    proxy: proxyFor(url, env),
    key: read(keyEnv),
    keyEnv,
    urlFrom: model.baseUrl ? `the baseUrl of the model ${model.name}` : defaults.urlEnv,
    idleMs: Number(read("CORDON_MODEL_IDLE_SECONDS") ?? IDLE_SECONDS.default) * 1000,
  };
}

/** Why this model cannot be called from this environment, and the cure. */
export function keyProblem(model: Model, env: Env): string | undefined {
  const { url, key, keyEnv, urlFrom, idleMs, proxy } = endpointOf(model, env);
  if (!isWebUrl(url))
    return `The model's address is not a URL. Set ${urlFrom} to one that starts with http:// or https://.`;
  if (proxy && !isWebUrl(proxy))
    return "HTTPS_PROXY is not the address of an HTTP proxy. Set it as in http://proxy.example.com:3128, or unset it.";
  if (!(idleMs > 0 && idleMs <= IDLE_SECONDS.max * 1000))
    return `Set CORDON_MODEL_IDLE_SECONDS to a number of seconds above 0 and at most ${IDLE_SECONDS.max}.`;
  if (key && /[^\x21-\x7e]/.test(key))
    return `${keyEnv} holds a space or a character that no key has. Set it to the key alone.`;
  // Local servers take no key, and OPENAI_BASE_URL usually names one.
  const optional = model.provider === "openai" && !model.keyEnv && url !== DEFAULTS.openai.url;
  if (keyEnv && !key && !optional) return `The model ${model.name} needs a key. Set ${keyEnv}.`;
  return undefined;
}

export const accountOf = ({ url, key }: Endpoint): string =>
  createHash("sha256")
    .update(`${url}\n${key ?? ""}`)
    .digest("hex")
    .slice(0, 16);

/** A count that an endpoint sent, or undefined if it is not a valid one. */
export const countOf = (value: unknown): number | undefined =>
  typeof value === "number" && Number.isFinite(value) && value >= 0 ? Math.floor(value) : undefined;

/** Reads HTTPS_PROXY and NO_PROXY as curl does. A plain `http://` endpoint is always reached directly. */
export function proxyFor(address: string, env: Env): string | undefined {
  const proxy = (env.https_proxy || env.HTTPS_PROXY)?.trim();
  if (!proxy || !/^https:/i.test(address) || !URL.canParse(address)) return undefined;
  const url = new URL(address);
  const names = [`.${hostOf(url)}`, `.${url.hostname}:${portOf(url)}`];
  const matches = (entry: string) =>
    entry === "*" || names.some((name) => name.endsWith(entry.replace(/^\*?\.?/, ".")));
  const exceptions = (env.no_proxy || env.NO_PROXY)?.toLowerCase().match(/[^\s,]+/g) ?? [];
  if (exceptions.some(matches)) return undefined;
  return proxy.includes("://") ? proxy : `http://${proxy}`;
}

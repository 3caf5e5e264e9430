// Which endpoints and keys a run may use on a worker that is not its user's own.

import type { Model } from "../../core/protocol/models.js";
import {
  CLOUD_CREDENTIALS,
  CLOUDS,
  chosenCloud,
  headerVariables,
  isCloud,
  OPENAI,
} from "../../core/protocol/services.js";
import type { Env } from "../../core/util/places.js";
import { oneLine } from "../../core/util/text.js";
import { isWebUrl } from "../../core/util/url.js";
import { defaultUrl } from "./endpoint.js";

const bare = (url: string) => url.trim().replace(/\/+$/, "");

/** `URL`, or `KEY_VARIABLE=URL` for one that may be sent the key in that variable. */
function parse(allowed: string): { url: string; keyEnv?: string } {
  const [, keyEnv, url = allowed] = /^([A-Za-z_]\w*)=(.*)$/.exec(allowed) ?? [];
  return { url: bare(url), keyEnv };
}

export function allowanceProblem(allowed: string): string | undefined {
  const { url } = parse(allowed);
  if (isWebUrl(url)) return undefined;
  // What follows an equals sign may be a key, so it is not repeated.
  const shown = oneLine(allowed.replace(/=.*/s, "=…"), 100);
  return `The endpoint "${shown}" is not a URL. Give a model's baseUrl, or KEY_VARIABLE=URL if it takes a key.`;
}

/**
 * A run may use the worker's own endpoints for Claude and OpenAI, as the worker is set up. All else needs the operator's
 * list: a run names its own `keyEnv` and headers, so without it any variable of the worker could leave as a key.
 */
export function whyNotCall(model: Model, allowances: string[], env: Env): string | undefined {
  const { name, provider, service, baseUrl, keyEnv, headers = {} } = model;
  if (!baseUrl && keyEnv)
    return `A run cannot choose among a worker's keys. Give the model ${name} a baseUrl, or drop its keyEnv.`;
  if (!baseUrl && Object.keys(headers).length > 0)
    return `A run cannot add headers to a worker's own endpoint. Give the model ${name} a baseUrl, or drop its headers.`;
  const isOwn = isCloud(provider) ? provider === chosenCloud(env) : !service || service === OPENAI;
  if (!baseUrl && isOwn) return undefined;

  const url = baseUrl ?? defaultUrl(model, env);
  const listed = allowances.map(parse).filter((one) => one.url === bare(url));
  const variables = [keyEnv ?? service?.keyEnv ?? [], headerVariables(headers)].flat();
  const unlisted = variables.find((wanted) => !listed.some((one) => one.keyEnv === wanted));
  if (listed.length > 0 && !unlisted) return undefined;
  // A worker's own address may hold a password.
  const shown = baseUrl ?? (url.replace(/\/\/[^/]*@/, "//USER:PASSWORD@") || "URL");
  const [how, flag] = unlisted ? [` with the key in ${unlisted}`, `${unlisted}=${shown}`] : ["", shown];
  return `This worker may not call ${shown}${how}. Start it with --allow-endpoint ${flag}.`;
}

/** Tells which variables sign a worker in to the endpoints on its list, even in a run that uses none of them. */
export function allowedCredentialTest(allowances: string[], env: Env): (variable: string) => boolean {
  const listed = allowances.map(parse);
  const clouds = CLOUDS.filter((provider) => listed.some(({ url }) => url === defaultUrl({ provider, id: "" }, env)));
  return (name) =>
    listed.some(({ keyEnv }) => keyEnv === name) || clouds.some((cloud) => CLOUD_CREDENTIALS[cloud].test(name));
}

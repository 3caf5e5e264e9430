// Which endpoints and keys a run may use on a worker that is not its user's own.

import type { Model } from "../../core/protocol/models.js";
import { oneLine } from "../../core/util/text.js";
import { isWebUrl } from "../../core/util/url.js";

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

/** A run names its own `keyEnv`, so without the operator's list any variable of the worker could leave as a key. */
export function whyNotCall({ name, baseUrl, keyEnv }: Model, allowances: string[]): string | undefined {
  if (!baseUrl)
    return keyEnv && `A run cannot choose among a worker's keys. Give the model ${name} a baseUrl, or drop its keyEnv.`;
  const allowed = allowances.map(parse).some((one) => one.url === bare(baseUrl) && (!keyEnv || one.keyEnv === keyEnv));
  if (allowed) return undefined;
  const [how, flag] = keyEnv ? [` with the key in ${keyEnv}`, `${keyEnv}=${baseUrl}`] : ["", baseUrl];
  return `This worker may not call ${baseUrl}${how}. Start it with --allow-endpoint ${flag}.`;
}

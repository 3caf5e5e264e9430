// The way to a model from behind a company's proxy.

import type { Env } from "../../core/util/places.js";
import { hostOf, portOf } from "../../core/util/url.js";

/** As curl reads them. A plain `http://` endpoint is a neighbour, and is always reached directly. */
export function proxyFor(address: string, env: Env): string | undefined {
  const proxy = (env.https_proxy || env.HTTPS_PROXY)?.trim();
  if (!proxy || !/^https:/i.test(address) || !URL.canParse(address)) return undefined;
  const url = new URL(address);
  const names = [`.${hostOf(url)}`, `.${url.hostname}:${portOf(url)}`];
  const spares = (entry: string) => entry === "*" || names.some((name) => name.endsWith(entry.replace(/^\*?\.?/, ".")));
  const exceptions = (env.no_proxy || env.NO_PROXY)?.toLowerCase().match(/[^\s,]+/g) ?? [];
  if (exceptions.some(spares)) return undefined;
  return proxy.includes("://") ? proxy : `http://${proxy}`;
}

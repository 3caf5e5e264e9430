import { unescape as percentDecode } from "node:querystring";
import type { Env } from "./places.js";

export const isWebUrl = (text: string): boolean => /^https?:\/\//i.test(text) && URL.canParse(text);

/** The host name, without the brackets of an IPv6 address. */
export const hostOf = ({ hostname }: URL): string => hostname.replace(/^\[|\]$/g, "");

/** The port of an http or https URL, stated or default. */
export const portOf = (url: URL): number => Number(url.port || (url.protocol === "https:" ? 443 : 80));

/** The `Authorization` value for the user and password in a URL, if it has a user. */
export const basicAuthorization = ({ username, password }: URL): string | undefined =>
  username ? `Basic ${Buffer.from(percentDecode(`${username}:${password}`)).toString("base64")}` : undefined;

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

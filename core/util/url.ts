import { unescape as percentDecode } from "node:querystring";

export const isWebUrl = (text: string): boolean => /^https?:\/\//i.test(text) && URL.canParse(text);

/** The host name, without the brackets of an IPv6 address. */
export const hostOf = ({ hostname }: URL): string => hostname.replace(/^\[|\]$/g, "");

/** The port of an http or https URL, stated or default. */
export const portOf = (url: URL): number => Number(url.port || (url.protocol === "https:" ? 443 : 80));

/** The `Authorization` value for the user and password in a URL, if it has a user. */
export const basicAuthorization = ({ username, password }: URL): string | undefined =>
  username ? `Basic ${Buffer.from(percentDecode(`${username}:${password}`)).toString("base64")}` : undefined;

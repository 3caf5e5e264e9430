import { unescape as percentDecode } from "node:querystring";

export const isWebUrl = (text: string): boolean => /^https?:\/\//i.test(text) && URL.canParse(text);

/** Without the brackets of an IPv6 address. */
export const hostOf = ({ hostname }: URL): string => hostname.replace(/^\[|\]$/g, "");

/** Of an http or https URL. */
export const portOf = (url: URL): number => Number(url.port || (url.protocol === "https:" ? 443 : 80));

/** The `Authorization` value for the user and password in a URL, if it has a user. */
export const basicAuthorization = ({ username, password }: URL): string | undefined =>
  username ? `Basic ${Buffer.from(percentDecode(`${username}:${password}`)).toString("base64")}` : undefined;

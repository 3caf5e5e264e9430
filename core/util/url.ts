export const isWebUrl = (text: string): boolean => /^https?:\/\//i.test(text) && URL.canParse(text);

/** Without the brackets of an IPv6 address. */
export const hostOf = ({ hostname }: URL): string => hostname.replace(/^\[|\]$/g, "");

/** Of an http or https URL. */
export const portOf = (url: URL): number => Number(url.port || (url.protocol === "https:" ? 443 : 80));

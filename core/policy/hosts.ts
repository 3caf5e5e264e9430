// Host patterns, as grants list them: `host`, `*.host` or either with `:port`.
import { isIP, isIPv6 } from "node:net";

interface Pattern {
  host: string;
  subdomains: boolean;
  port?: number;
}

/** The one spelling of a name or address: lower case, punycode, no trailing dot, no brackets. Undefined for neither. */
export function canonicalHost(text: string): string | undefined {
  const bare = text.replace(/^\[(.*:.*)\]$/, "$1");
  if (!isIPv6(bare) && /[\s/\\?#@:%*[\]]/.test(bare)) return undefined;
  const url = `http://${isIPv6(bare) ? `[${bare}]` : bare}`;
  if (!URL.canParse(url)) return undefined;
  const host = new URL(url).hostname.replace(/^\[|\]$|\.$/g, "");
  return isIP(host) || /^[\w-]+(\.[\w-]+)*$/.test(host) ? host : undefined;
}

/** `host:port`, as a URL or a grant writes it. */
export const hostAndPort = (host: string, port: number): string => `${isIPv6(host) ? `[${host}]` : host}:${port}`;

function parse(text: string): Pattern | undefined {
  const [, name = text, digits] = (isIPv6(text) ? null : /^(\[.*\]|[^:]*):(\d+)$/.exec(text)) ?? [];
  const subdomains = name.startsWith("*.");
  const host = canonicalHost(subdomains ? name.slice(2) : name);
  return host === undefined ? undefined : { host, subdomains, port: digits === undefined ? undefined : Number(digits) };
}

function flawOf({ host, subdomains, port }: Pattern): string | undefined {
  if (port !== undefined && (port < 1 || port > 65_535)) return "has a port outside 1 to 65535";
  if (subdomains && isIP(host)) return "puts a wildcard on an address: list the address alone";
  if (subdomains && !host.includes(".")) return `covers a whole top-level domain: name one, as in *.example.${host}`;
  return undefined;
}

/** What is wrong with a pattern, as a sentence that quotes it. */
export function hostProblem(pattern: string): string | undefined {
  const parsed = parse(pattern);
  const named = /^\w+:\/\/([^/?#@]+)/.exec(pattern)?.[1];
  const notAHost = named
    ? `is a URL: write the host alone, ${named}`
    : "is not a host: write host, *.host or host:port";
  const flaw = parsed ? flawOf(parsed) : notAHost;
  return flaw && `${JSON.stringify(pattern)} ${flaw}`;
}

/** `*.host` covers subdomains at any depth but not `host` itself. A pattern with a problem matches nothing. */
export function hostMatches(pattern: string, host: string, port: number): boolean {
  const wanted = parse(pattern);
  const actual = canonicalHost(host);
  if (!wanted || flawOf(wanted) || actual === undefined || (wanted.port ?? port) !== port) return false;
  return wanted.subdomains ? actual.endsWith(`.${wanted.host}`) : actual === wanted.host;
}

import { readFileSync } from "node:fs";
import { isIP } from "node:net";
import type { RedisOptions } from "ioredis";
import { codeOf, messageOf, UsageError } from "../util/errors.js";
import { hostOf } from "../util/url.js";

export interface Address {
  options: RedisOptions;
  /** For messages. It holds no password. */
  shown: string;
}

const FORMS =
  "Give redis://[user:password@]host[:port][/db], rediss://... for TLS, or the full path of a Unix socket. Percent-encode any / ? # or % in a password.";

/** Since any part of a mistyped address may be a password, a refusal quotes none of it. */
export function parseAddress(address: string): Address {
  const text = address.trim();
  const path = /^(?:unix:(?:\/\/)?)?(\/.*)$/.exec(text)?.[1];
  if (path) return { options: { path }, shown: path };

  const url = URL.canParse(text) ? new URL(text) : undefined;
  const known = url && /^rediss?:$/.test(url.protocol) && url.hostname && /^(\/\d*)?$/.test(url.pathname);
  if (!known || url.hash || url.search.includes("@")) throw new UsageError(`That is not a Redis address. ${FORMS}`);

  const host = hostOf(url);
  const port = Number(url.port || 6379);
  const secure = url.protocol === "rediss:";
  if ([...url.searchParams.keys()].some((name) => !secure || !["ca", "cert", "key"].includes(name))) {
    throw new UsageError("A Redis address takes only the options ca, cert and key, and only after rediss://.");
  }
  const [ca, cert, key] = ["ca", "cert", "key"].map((name) => readOption(url, name));
  return {
    shown: `${url.hostname}:${port}`,
    options: {
      host,
      port,
      db: Number(url.pathname.slice(1)),
      username: decoded(url.username) || undefined,
      password: decoded(url.password) || undefined,
      tls: secure ? { ca, cert, key, servername: isIP(host) ? undefined : host } : undefined,
    },
  };
}

/** A password with a bare `%` is meant as it stands. */
function decoded(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

function readOption(url: URL, name: string): Buffer | undefined {
  const file = url.searchParams.get(name);
  if (file === null) return undefined;
  try {
    return readFileSync(file);
  } catch (error) {
    const cause = codeOf(error) ?? messageOf(error);
    throw new UsageError(`Cannot read ${file} (${cause}). Set ${name}= in the Redis address to a PEM file.`);
  }
}

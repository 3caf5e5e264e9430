// Who may talk to the dashboard: its own page, opened at the address that was printed.
import { createHash, timingSafeEqual } from "node:crypto";
import type { IncomingMessage } from "node:http";

export class Refusal extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

/** Any port, so that a tunnel may change it. A site that points its own name at this machine fails here. */
const LOOPBACK = /^(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?$/i;

const digest = (text: string) => createHash("sha256").update(text).digest();

/** Gives the request's URL. The token is never a cookie, which browsers would also send to this machine's other ports. */
export function admit({ headers, method, url: target = "" }: IncomingMessage, token: string): URL {
  const { host = "", origin, authorization = "" } = headers;
  const own = `http://${host}`;
  if (!LOOPBACK.test(host)) throw new Refusal(403, "The dashboard answers only to 127.0.0.1 and localhost.");
  if (origin === undefined ? method !== "GET" : origin !== own) {
    throw new Refusal(403, "The dashboard takes requests only from its own page.");
  }
  if (!target.startsWith("/") || !URL.canParse(own + target)) throw new Refusal(400, "That is not an address.");
  const url = new URL(own + target);
  const given = url.pathname === "/" ? url.searchParams.get("token") : /^Bearer (.*)$/.exec(authorization)?.[1];
  if (!timingSafeEqual(digest(given ?? ""), digest(token))) {
    throw new Refusal(401, "The token is missing or out of date. Open the whole address that `cordon ui` printed.");
  }
  return url;
}

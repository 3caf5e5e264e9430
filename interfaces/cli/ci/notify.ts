// `--notify`: one POST when a run ends.

import { fetch, ProxyAgent } from "undici";
import type { RunStatus } from "../../../core/protocol/report.js";
import { messageOf } from "../../../core/util/errors.js";
import { dollars } from "../../../core/util/text.js";
import { basicAuthorization, proxyFor } from "../../../core/util/url.js";
import { dotted } from "../../../orchestrator/run/view/format.js";
import { note } from "../output.js";

export interface Notice {
  run?: string;
  /** `error`: no run could start. */
  status: RunStatus | "error";
  reason: string;
  branch?: string | null;
  usd?: number;
  /** The pull request, or why there is none though `--pr` asked for one. */
  url?: string;
  error?: string;
}

const TIMEOUT_MS = 15_000;

/** A failure is only reported, since it takes nothing from the run's result. */
export async function postNotice(address: string, notice: Notice): Promise<void> {
  const { run, status, branch, usd, url, error } = notice;
  // Chat services show `text`, and would obey a mention in it, so it holds nothing that a model wrote.
  const text = dotted(
    `Cordon: ${status}`,
    run && `run ${run}`,
    url ?? branch ?? false,
    usd !== undefined && dollars(usd),
    error && "no pull request",
  );
  const [target, proxy] = [new URL(address), proxyFor(address, process.env)];
  const authorization = basicAuthorization(target);
  try {
    const response = await fetch(target.origin + target.pathname + target.search, {
      method: "POST",
      headers: { "content-type": "application/json", ...(authorization && { authorization }) },
      body: JSON.stringify({ ...notice, text }),
      dispatcher: proxy ? new ProxyAgent(proxy) : undefined,
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
    if (!response.ok) throw new Error(`it answered ${response.status}`);
  } catch (failure) {
    // The rest of the address is often a secret.
    const cause = failure instanceof Error && failure.cause ? failure.cause : failure;
    note(`cordon: ${target.host} was not notified: ${messageOf(cause)}.`);
  }
}

// A hook that is a web service. The worker makes the request, to an address that the user trusted.

import { hostAndPort } from "../../../core/policy/hosts.js";
import type { HookHandler } from "../../../core/protocol/config.js";
import { hostOf, portOf } from "../../../core/util/url.js";
import { fetchThrough } from "../../../sandbox/network/fetch.js";
import type { EgressPolicy } from "../../../sandbox/network/policy.js";
import { ceilingOf } from "../../fleet.js";
import { egressPolicyOf, valuesOf } from "../../sandboxes.js";
import type { Task } from "../../task/task.js";
import type { Firing } from "../payload.js";
import { HookFailed, isJson, readOutput, type Verdict } from "../verdict.js";

type Http = Extract<HookHandler, { type: "http" }>;

const MAX_BYTES = 1024 * 1024;

export async function post(handler: Http, { task, event, payload, signal }: Firing): Promise<Verdict> {
  const { status, body, truncated } = await fetchThrough(policyFor(task, new URL(handler.url)), handler.url, {
    method: "POST",
    headers: { "content-type": "application/json", ...headersOf(task, handler) },
    body: JSON.stringify(payload),
    maxBytes: MAX_BYTES,
    signal,
  });
  if (status >= 300) throw new HookFailed(`answered with HTTP ${status}. To block, it answers 200 with a decision.`);
  if (truncated) throw new HookFailed("answered with over 1 MB. Make it say less.");
  return isJson(body.toString()) ? readOutput(event, body.toString()) : {};
}

/** Trust opens the hook's own host, even a private one. A shared worker's ceiling still holds. */
function policyFor({ worker: { fleet } }: Task, url: URL): EgressPolicy {
  const own = hostAndPort(hostOf(url), portOf(url));
  const opened = { kind: "run" as const, from: "the hook", network: [own, ...(fleet?.hosts ?? [])] };
  return fleet ? egressPolicyOf([opened, ceilingOf(fleet)]) : { ...egressPolicyOf([opened]), lists: () => true };
}

/** A variable has a value only if the hook lists it and the task is granted it. */
function headersOf(task: Task, { headers, allowedEnvVars }: Http): Record<string, string> {
  const granted = task.access.variables.filter((name) => allowedEnvVars.includes(name));
  const values = new Map(Object.entries(valuesOf(granted, task.worker, task.run)));
  const filled = (text: string) =>
    text.replace(/\$\{(\w+)\}|\$(\w+)/g, (_, braced, bare) => values.get(braced ?? bare) ?? "");
  return Object.fromEntries(Object.entries(headers).map(([name, text]) => [name.toLowerCase(), filled(text)]));
}

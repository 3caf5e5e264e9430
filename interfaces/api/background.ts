// The process that `detach` starts. It hosts one run and ends.

import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { messageOf, UsageError } from "../../core/util/errors.js";
import { findRun } from "../../orchestrator/run/archive/runs.js";
import { processContext } from "../../orchestrator/run/context.js";
import type { Host } from "../../orchestrator/run/host/host.js";
import type { HostMessage, HostReply } from "./detach.js";
import { forkHere, startBatchHere, startHere } from "./start.js";
import { Steering } from "./steering.js";

/** A rejected key shows this soon after the first request. A real answer may take minutes, and is not waited for. */
const REJECTION_MS = 1500;

const reply = (message: HostReply) =>
  new Promise<void>((resolve) => (process.connected ? process.send?.(message, () => resolve()) : resolve()));

async function begin(request: HostMessage): Promise<{ run: string; steering: Steering }> {
  const context = processContext({ ...request.options, onNotice: (notice) => void reply({ notice }) });
  if (request.kind === "steer") {
    const steering = new Steering(context, await findRun(context, request.run), request.options);
    await steering.steer(request.action);
    return { run: request.run, steering };
  }
  const { archived, host } =
    request.kind === "batch"
      ? await startBatchHere(context, request.options)
      : request.kind === "fork"
        ? await forkHere(context, request.ref, request.text, request.options)
        : await startHere(context, request.options);
  if (!request.eager && archived.record.sandbox !== "remote") await waitForSetup(host);
  host.discardOnSetupError = false;
  return { run: archived.archive.id, steering: new Steering(context, archived, request.options, host) };
}

/** Resolves once the sandbox, `setup` and the key are known to work, and rejects if one does not. */
async function waitForSetup({ view, gone, ended }: Host): Promise<void> {
  let askedAt = Number.POSITIVE_INFINITY;
  while (!view.over && !gone.aborted && process.connected) {
    if (view.requests > 0 || view.root.state === "waiting") askedAt = Math.min(askedAt, Date.now());
    if (view.usage.inputTokens > 0 || Date.now() - askedAt > REJECTION_MS) return;
    await sleep(10);
  }
  if (view.over || gone.aborted) await ended;
}

try {
  const [request] = await once(process, "message");
  const { run, steering } = await begin(request);
  for (const signal of ["SIGTERM", "SIGINT"]) process.once(signal, () => void steering.close());
  await reply({ run });
  if (steering.hosting) await steering.wait();
  await steering.close();
} catch (error) {
  await reply({ error: messageOf(error), usage: error instanceof UsageError });
}
process.exit();

// The process that `detach` starts. It hosts one run and ends.
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { messageOf, UsageError } from "../../core/util/errors.js";
import { findRun } from "../../orchestrator/run/archive/runs.js";
import type { Host } from "../../orchestrator/run/host/host.js";
import { siteOf } from "../../orchestrator/run/site.js";
import type { Reply, Sent } from "./detach.js";
import { startHere } from "./start.js";
import { Steering } from "./steering.js";

/** A rejected key shows this soon after the first request. A real answer may take minutes, and is not waited for. */
const REJECTION_MS = 1500;

const reply = (message: Reply) =>
  new Promise<void>((resolve) => (process.connected ? process.send?.(message, () => resolve()) : resolve()));

async function begin(errand: Sent): Promise<{ run: string; steering: Steering }> {
  const site = siteOf({ ...errand.options, onNotice: (notice) => void reply({ notice }) });
  if (errand.kind === "steer") {
    const steering = new Steering(site, await findRun(site, errand.run), errand.options);
    await steering.steer(errand.action);
    return { run: errand.run, steering };
  }
  const { found, host } =
    errand.kind === "batch"
      ? await (await import("./batch.js")).startBatchHere(site, errand.options)
      : await startHere(site, errand.options);
  if (!errand.eager && found.record.sandbox !== "remote") await setUp(host);
  host.disposable = false;
  return { run: found.archive.id, steering: new Steering(site, found, errand.options, host) };
}

/** Resolves once the sandbox, `setup` and the key have proved sound, and rejects if one has not. */
async function setUp({ view, gone, ended }: Host): Promise<void> {
  let askedAt = Number.POSITIVE_INFINITY;
  while (!view.over && !gone.aborted && process.connected) {
    if (view.requests > 0 || view.root.state === "waiting") askedAt = Math.min(askedAt, Date.now());
    if (view.usage.inputTokens > 0 || Date.now() - askedAt > REJECTION_MS) return;
    await sleep(10);
  }
  if (view.over || gone.aborted) await ended;
}

try {
  const [errand] = await once(process, "message");
  const { run, steering } = await begin(errand);
  for (const signal of ["SIGTERM", "SIGINT"]) process.once(signal, () => void steering.close());
  await reply({ run });
  if (steering.hosting) await steering.wait();
  await steering.close();
} catch (error) {
  await reply({ error: messageOf(error), usage: error instanceof UsageError });
}
process.exit();

// Extensions run on threads of their own, so that one that hangs or throws cannot stall a worker's leases.

import { createHash } from "node:crypto";
import { pathToFileURL } from "node:url";
import { Piscina } from "piscina";
import type { Extension } from "../../core/protocol/config.js";
import { codeOf, messageOf } from "../../core/util/errors.js";
import { memo } from "../../core/util/memo.js";
import { packagePath } from "../../core/util/places.js";
import { oneLine } from "../../core/util/text.js";
import { valuesOf } from "../sandboxes.js";
import type { Task } from "../task/task.js";
import type { Worker } from "../worker.js";
import type { ExtensionContext } from "./api.js";
import type { Done, Job } from "./thread.js";

const HEAP_MB = 512;
const IDLE_MS = 60_000;

/** The message completes "The extension …". */
export class ExtensionFailed extends Error {
  override readonly name = "ExtensionFailed";
}

export interface Order extends Pick<Job, "port"> {
  /** Leads from the extension's default export to a function. Absent: describe the extension. */
  path?: string[];
  argument?: unknown;
  seconds: number;
  signal: AbortSignal;
}

const keyOf = memo(({ source }: Extension) => createHash("sha256").update(source).digest("hex"));

const poolOf = memo((worker: Worker) => {
  const pool = new Piscina<Job, Done>({
    filename: pathToFileURL(packagePath("dist", "extension-thread.js")).href,
    minThreads: 0,
    // A task runs one function at a time, so none spends its time limit waiting behind another's.
    maxThreads: worker.concurrency,
    idleTimeout: IDLE_MS,
    resourceLimits: { maxOldGenerationSizeMb: HEAP_MB },
    // Otherwise an idle thread blocks, and an extension's timers and connections with it.
    atomics: "disabled",
    env: {},
    execArgv: [],
  });
  // An error that is thrown between jobs ends only its thread.
  pool.on("error", () => worker.log?.("An extension threw an error after its function had returned."));
  worker.onClose(() => pool.destroy());
  return pool;
});

/** Rejects with `ExtensionFailed`, or with the reason of the order's signal. */
export async function runInPool(task: Task, extension: Extension, order: Order) {
  const { path, argument, port, seconds } = order;
  const call = path && { path, argument, context: contextOf(task) };
  const job: Job = { key: keyOf(extension), source: extension.source, port, call };
  const timeout = AbortSignal.timeout(Math.ceil(seconds * 1000));
  try {
    const signal = AbortSignal.any([order.signal, timeout]);
    const { value, printed } = await poolOf(task.worker).run(job, { signal, transferList: port ? [port] : [] });
    return { value: JSON.parse(value ?? "null") as unknown, printed };
  } catch (error) {
    order.signal.throwIfAborted();
    if (timeout.aborted) throw new ExtensionFailed(`gave no answer in ${seconds} s. Raise its timeout, or mend it.`);
    if (codeOf(error) === "ERR_WORKER_OUT_OF_MEMORY") throw new ExtensionFailed(`used over ${HEAP_MB} MB of memory.`);
    const message = messageOf(error).replace(/data:text\/javascript;base64,[\w+/=]+/g, extension.file);
    throw new ExtensionFailed(`failed: ${oneLine(task.mask(message), 2000)}`);
  }
}

const contextOf = ({ id, run, brief, access, worker }: Task): ExtensionContext => ({
  run: run.id,
  task: id,
  agent: brief.agent,
  env: valuesOf(access.variables, worker, run),
});

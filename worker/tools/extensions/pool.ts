// Extensions run on threads of their own, so that one that hangs or throws cannot stall a worker's leases.

import { createHash } from "node:crypto";
import { pathToFileURL } from "node:url";
import { Piscina } from "piscina";
import * as z from "zod";
import type { Extension } from "../../../core/protocol/config.js";
import { codeOf, messageOf, UsageError } from "../../../core/util/errors.js";
import { memo } from "../../../core/util/memo.js";
import { packagePath } from "../../../core/util/places.js";
import { formatList, oneLine } from "../../../core/util/text.js";
import type { Task, WorkerServices } from "../../runtime/task.js";
import { describeIssues } from "../tool.js";
import type { ExtensionContext } from "./api.js";
import type { Done, Job } from "./thread.js";

const HEAP_MB = 512;
const IDLE_MS = 60_000;

/** The message completes "The extension …". */
export class ExtensionFailed extends Error {
  override readonly name = "ExtensionFailed";
}

export interface ExtensionRequest extends Pick<Job, "port"> {
  /** Leads from the extension's default export to a function. Absent: describe the extension. */
  path?: string[];
  argument?: unknown;
  seconds: number;
  signal: AbortSignal;
}

const keyOf = memo(({ source }: Extension) => createHash("sha256").update(source).digest("hex"));

const poolOf = memo((worker: WorkerServices) => {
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

/** Rejects with `ExtensionFailed`, or with the reason of the request's signal. */
export async function runInPool(task: Task, extension: Extension, request: ExtensionRequest) {
  const { path, argument, port, seconds } = request;
  const call = path && { path, argument, context: contextOf(task) };
  const job: Job = { key: keyOf(extension), source: extension.source, port, call };
  const timeout = AbortSignal.timeout(Math.ceil(seconds * 1000));
  try {
    const signal = AbortSignal.any([request.signal, timeout]);
    const { value, printed } = await poolOf(task.worker).run(job, { signal, transferList: port ? [port] : [] });
    return { value: JSON.parse(value ?? "null") as unknown, printed };
  } catch (error) {
    request.signal.throwIfAborted();
    if (timeout.aborted) throw new ExtensionFailed(`gave no answer in ${seconds} s. Raise its timeout, or fix it.`);
    if (codeOf(error) === "ERR_WORKER_OUT_OF_MEMORY") throw new ExtensionFailed(`used over ${HEAP_MB} MB of memory.`);
    const message = messageOf(error).replace(/data:text\/javascript;base64,[\w+/=]+/g, extension.file);
    throw new ExtensionFailed(`failed: ${oneLine(task.mask(message), 2000)}`);
  }
}

const contextOf = ({ id, run, brief, variables }: Task): ExtensionContext => ({
  run: run.id,
  task: id,
  agent: brief.agent,
  env: variables,
});

const LOAD_SECONDS = 30;

const aFunction = z.literal(true, "expected a function");
const name = z.string().regex(/^(?!mcp__)[A-Za-z][\w-]{0,63}$/);

const Manifest = z.strictObject({
  tools: z
    .record(
      name,
      z.strictObject({
        description: z.string(),
        input: z.looseObject({ type: z.literal("object") }).default({ type: "object" }),
        run: aFunction,
      }),
    )
    .default({}),
  commands: z.record(name, aFunction).default({}),
  on: z.partialRecord(z.enum(["start", "prompt", "call", "result", "compact"]), aFunction).default({}),
  timeout: z.number().positive().max(3600).optional(),
});

export interface LoadedExtension extends z.infer<typeof Manifest> {
  extension: Extension;
}

const loadedExtensions = new WeakMap<Extension, LoadedExtension>();

/** Throws a `UsageError` if one may not run here or does not load. That fails the task, since it may be a guard. */
export async function loadExtensions(task: Task): Promise<LoadedExtension[]> {
  const { extensions } = task.config;
  if (task.worker.fleet?.extensions === false) {
    const files = formatList(extensions.map(({ file }) => file));
    throw new UsageError(`This worker may not run extensions (${files}). Start it with --allow-extensions.`);
  }
  const loaded: LoadedExtension[] = [];
  for (const extension of extensions) loaded.push(loadedExtensions.get(extension) ?? (await load(task, extension)));
  return loaded;
}

async function load(task: Task, extension: Extension): Promise<LoadedExtension> {
  const refuse = (why: string) => new UsageError(`The extension ${extension.file} ${why}`);
  const { value } = await runInPool(task, extension, { seconds: LOAD_SECONDS, signal: task.signal }).catch((error) => {
    throw error instanceof ExtensionFailed ? refuse(`did not load. It ${error.message}`) : error;
  });
  if (typeof value !== "object" || value === null)
    throw refuse("exports no extension. End it with `export default { tools, commands, on }`.");
  const { data, error } = Manifest.safeParse(value);
  if (error) throw refuse(`is malformed. Correct this: ${oneLine(describeIssues(error), 600)}`);
  const loaded = { ...data, extension };
  loadedExtensions.set(extension, loaded);
  return loaded;
}

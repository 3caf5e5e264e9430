// What a run's extensions offer. One that cannot load fails the task, since it may be a guard.
import * as z from "zod";
import type { Extension } from "../../core/protocol/config.js";
import { UsageError } from "../../core/util/errors.js";
import { formatList, oneLine } from "../../core/util/text.js";
import type { Task } from "../task/task.js";
import { problemsOf } from "../tools/parse.js";
import { ExtensionFailed, runInPool } from "./pool.js";

const LOAD_SECONDS = 30;

const aFunction = z.literal(true, "expected a function");
const name = z.string().regex(/^(?!mcp__)[A-Za-z][\w-]{0,63}$/);

const Offer = z.strictObject({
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

export interface Loaded extends z.infer<typeof Offer> {
  extension: Extension;
}

const offers = new WeakMap<Extension, Loaded>();

/** Throws a `UsageError` if one may not run here, or does not load. */
export async function loadExtensions(task: Task): Promise<Loaded[]> {
  const { extensions } = task.config;
  if (task.worker.fleet?.extensions === false) {
    const files = formatList(extensions.map(({ file }) => file));
    throw new UsageError(`This worker may not run extensions (${files}). Start it with --allow-extensions.`);
  }
  const loaded: Loaded[] = [];
  for (const extension of extensions) loaded.push(offers.get(extension) ?? (await load(task, extension)));
  return loaded;
}

async function load(task: Task, extension: Extension): Promise<Loaded> {
  const refuse = (why: string) => new UsageError(`The extension ${extension.file} ${why}`);
  const { value } = await runInPool(task, extension, { seconds: LOAD_SECONDS, signal: task.signal }).catch((error) => {
    throw error instanceof ExtensionFailed ? refuse(`did not load. It ${error.message}`) : error;
  });
  if (typeof value !== "object" || value === null)
    throw refuse("exports no extension. End it with `export default { tools, commands, on }`.");
  const { data, error } = Offer.safeParse(value);
  if (error) throw refuse(`is malformed. Correct this: ${oneLine(problemsOf(error), 600)}`);
  const loaded = { ...data, extension };
  offers.set(extension, loaded);
  return loaded;
}

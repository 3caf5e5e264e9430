// Extensions' tools, as tools like any other.

import { MessageChannel } from "node:worker_threads";
import { pipefailStatus } from "../../../core/policy/shell/statements.js";
import { messageOf, UsageError } from "../../../core/util/errors.js";
import type { Task } from "../../runtime/task.js";
import { schemaChecker } from "../time-limit.js";
import { type Tool, ToolError } from "../tool.js";
import { ExtensionFailed, type LoadedExtension, loadExtensions, runInPool } from "./pool.js";
import type { BashRequest } from "./thread.js";

const TOOL_SECONDS = 120;

/** Throws a `UsageError` if one takes a name that is `taken`, or that another has. */
export async function extensionTools(task: Task, taken: string[]): Promise<Tool[]> {
  const names = new Set(taken);
  return (await loadExtensions(task)).flatMap((loaded) =>
    Object.entries(loaded.tools).map(([name, { description, input: schema }]): Tool => {
      const refuse = (why: string) => new UsageError(`The tool ${name} of ${loaded.extension.file} ${why}`);
      if (names.has(name)) throw refuse("has the name of another tool. Rename it.");
      names.add(name);
      try {
        const input = schemaChecker(schema);
        const run: Tool["run"] = (given, context) => runTool(context.task, loaded, name, given);
        return { name, description, input, schema, writes: true, reachesOutside: () => true, run };
      } catch (error) {
        throw refuse(`has an input that is no JSON Schema (${messageOf(error)}). Correct it.`);
      }
    }),
  );
}

async function runTool(
  task: Task,
  { extension, timeout }: LoadedExtension,
  name: string,
  argument: unknown,
): Promise<string> {
  const finished = new AbortController();
  const signal = AbortSignal.any([task.signal, finished.signal]);
  const { port1: requests, port2: port } = new MessageChannel();
  const commands: Promise<void>[] = [];
  // A sandbox that dies ends the call.
  requests.on("message", (request) =>
    commands.push(runBash(task, request, signal).catch((error) => finished.abort(error))),
  );
  try {
    const request = { path: ["tools", name, "run"], argument, port, signal, seconds: timeout ?? TOOL_SECONDS };
    const { value } = await runInPool(task, extension, request);
    return typeof value === "string" ? value : JSON.stringify(value ?? undefined) || "Done.";
  } catch (error) {
    throw error instanceof ExtensionFailed ? new ToolError(`${name} ${error.message}`) : error;
  } finally {
    // No command may outlast the call, or its changes would miss the checkpoint.
    requests.close();
    finished.abort();
    await Promise.all(commands);
  }
}

async function runBash(task: Task, { command, stdin, reply }: BashRequest, signal: AbortSignal): Promise<void> {
  const sandbox = await task.sandbox.openForCommands();
  const ran = await sandbox.run(task.withPrelude(command), { timeoutMs: Number.POSITIVE_INFINITY, stdin, signal });
  reply.postMessage({ exit: pipefailStatus(command, ran), output: ran.output });
}

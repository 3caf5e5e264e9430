// Extensions' tools, as tools like any other.

import { MessageChannel } from "node:worker_threads";
import { messageOf, UsageError } from "../../core/util/errors.js";
import { withPrelude } from "../hooks/prelude.js";
import type { Task } from "../task/task.js";
import { checkerOf } from "../time-limit.js";
import { type Tool, ToolError } from "../tools/tool.js";
import { type Loaded, loadExtensions } from "./load.js";
import { ExtensionFailed, runInPool } from "./pool.js";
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
        const input = checkerOf(schema);
        const run: Tool["run"] = (given, use) => runTool(use.task, loaded, name, given);
        return { name, description, input, schema, writes: true, reachesOutside: () => true, run };
      } catch (error) {
        throw refuse(`has an input that is no JSON Schema (${messageOf(error)}). Correct it.`);
      }
    }),
  );
}

async function runTool(task: Task, { extension, timeout }: Loaded, name: string, argument: unknown): Promise<string> {
  const over = new AbortController();
  const signal = AbortSignal.any([task.signal, over.signal]);
  const { port1: requests, port2: port } = new MessageChannel();
  const commands: Promise<void>[] = [];
  // A sandbox that dies ends the call.
  requests.on("message", (request) =>
    commands.push(runBash(task, request, signal).catch((error) => over.abort(error))),
  );
  try {
    const order = { path: ["tools", name, "run"], argument, port, signal, seconds: timeout ?? TOOL_SECONDS };
    const { value } = await runInPool(task, extension, order);
    return typeof value === "string" ? value : JSON.stringify(value ?? undefined) || "Done.";
  } catch (error) {
    throw error instanceof ExtensionFailed ? new ToolError(`${name} ${error.message}`) : error;
  } finally {
    // No command may outlast the call, or its changes would miss the checkpoint.
    requests.close();
    over.abort();
    await Promise.all(commands);
  }
}

async function runBash(task: Task, { command, stdin, reply }: BashRequest, signal: AbortSignal): Promise<void> {
  const sandbox = await task.box.sandbox();
  const ran = await sandbox.run(withPrelude(task, command), { timeoutMs: Number.POSITIVE_INFINITY, stdin, signal });
  reply.postMessage({ exit: ran.exit || ran.failedStage, output: ran.output });
}

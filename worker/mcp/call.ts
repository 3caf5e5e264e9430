import { messageOf } from "../../core/util/errors.js";
import { oneLine } from "../../core/util/text.js";
import { SandboxDied } from "../../sandbox/sandbox.js";
import type { Task } from "../task/task.js";
import { ToolError } from "../tools/tool.js";
import type { Answer, Connection, Limits } from "./client.js";
import { connect, lastWords, limitsOf, serversOf } from "./servers.js";

/** Any fault of the server becomes a `ToolError`. */
export async function ask<T>(
  task: Task,
  name: string,
  request: (connection: Connection, limits: Limits) => Promise<T>,
  signal = task.signal,
): Promise<T> {
  const server = serversOf(task).find((one) => one.name === name);
  if (!server) throw new ToolError(`There is no MCP server named ${oneLine(name, 80)}.`, "protocol");
  const fault = (what: string) =>
    new ToolError(task.mask(`The MCP server ${name} (${server.from}) ${what}`), "protocol");
  const connection = await connect(task, server).catch((error: unknown) => {
    task.signal.throwIfAborted();
    throw error instanceof SandboxDied ? error : fault(`cannot start: ${messageOf(error)}`);
  });
  const limits = limitsOf(server, signal);
  try {
    return await request(connection, limits);
  } catch (error) {
    signal.throwIfAborted();
    if (connection.closed)
      throw fault(`died. It starts again at the next call. ${await lastWords(task, server)}`.trim());
    const { isTimeout } = await import("./client.js");
    throw fault(
      isTimeout(error) ? `gave no answer within ${limits.timeout} ms.` : `failed: ${oneLine(messageOf(error), 1000)}`,
    );
  }
}

export const callMcpTool = (
  task: Task,
  server: string,
  tool: string,
  input: Record<string, unknown>,
  signal?: AbortSignal,
): Promise<Answer> => ask(task, server, (connection, limits) => connection.call(tool, input, limits), signal);

// A task's MCP servers. Each starts when it is first needed, and again if it has died.
import { type McpServer, mcpName } from "../../../core/protocol/config.js";
import { messageOf } from "../../../core/util/errors.js";
import { memo } from "../../../core/util/memo.js";
import { oneLine } from "../../../core/util/text.js";
import { portOf, proxyFor } from "../../../core/util/url.js";
import { OUTPUT_FOLDER, SandboxDied } from "../../../sandbox/sandbox.js";
import type { Task } from "../../runtime/task.js";
import type { TaskSandbox } from "../../runtime/task-sandbox.js";
import { absolute, ToolError } from "../tool.js";
import type { Connection, Limits, ServerAddress, ToolAnswer } from "./client.js";

const TIMEOUT_MS = { start: 30_000, call: 300_000 };

/** An agent's own server replaces the run's of the same name. */
export const serversOf = ({ config, agent }: Task): McpServer[] => [
  ...new Map([...config.mcpServers, ...agent.mcpServers].map((server) => [server.name, server])).values(),
];

const limitsOf = ({ timeoutMs = TIMEOUT_MS.call }: McpServer, signal: AbortSignal): Limits => ({
  timeout: timeoutMs,
  signal,
});

const connectionsOf = memo((_: TaskSandbox) => new Map<string, Connection>());

/** The servers that have said that their tools changed, or have been started again, since they were listed. */
export const changedServers = (task: Task): string[] =>
  [...connectionsOf(task.sandbox)].flatMap(([name, { toolsChanged, closed }]) => (toolsChanged && !closed ? name : []));

/** Rejects with the cause and the cure. */
async function connect(task: Task, server: McpServer): Promise<Connection> {
  const open = connectionsOf(task.sandbox);
  const known = open.get(server.name);
  if (known && !known.closed) return known;

  const [{ Connection, ProtocolTooNew }, address] = await Promise.all([import("./client.js"), addressOf(task, server)]);
  try {
    const connection = await Connection.open(address, { timeout: TIMEOUT_MS.start, signal: task.signal });
    open.set(server.name, connection);
    task.sandbox.onClose(() => connection.close());
    return connection;
  } catch (error) {
    task.signal.throwIfAborted();
    if (error instanceof ProtocolTooNew) throw error;
    if ("url" in address) {
      const settings = address.proxy ? "url and headers, and the worker's HTTPS_PROXY" : "url and headers";
      throw new Error(`${oneLine(task.mask(messageOf(Object(error).cause ?? error)))}. Check its ${settings}.`);
    }
    const cause = (await errorOutput(task, server)) || oneLine(messageOf(error));
    throw new Error(
      `${cause}. It runs in the sandbox, so install it in the project or through setup, and grant the hosts and variables that it needs.`,
    );
  }
}

const logOf = ({ name }: McpServer) => `${OUTPUT_FOLDER}/mcp-${mcpName(name)}.log`;

/** The end of what a stdio server wrote to its standard error. */
async function errorOutput(task: Task, server: McpServer): Promise<string> {
  if (server.type !== "stdio") return "";
  const log = await (await task.sandbox.open()).read(logOf(server), 1_000_000);
  return log.kind === "file" ? oneLine(task.mask(log.content.toString()).slice(-300), 300) : "";
}

async function addressOf(task: Task, server: McpServer): Promise<ServerAddress> {
  const own = server.type === "stdio" ? { CLAUDE_PROJECT_DIR: (await task.sandbox.open()).root } : undefined;
  const values = new Map(Object.entries({ ...task.variables, ...own }));
  const fill = (text: string) =>
    text.replace(/\$\{(\w+)(?::-([^}]*))?\}/g, (_whole, name: string, fallback?: string) => {
      const value = values.get(name) || (fallback ?? values.get(name));
      if (value === undefined)
        task.warn(`The MCP server ${server.name} uses ${name}, which is not granted. Allow it with --env ${name}.`);
      return value ?? "";
    });
  const filled = (texts: Record<string, string>) =>
    Object.fromEntries(Object.entries(texts).map(([key, text]) => [key, fill(text)]));

  if (server.type === "http") {
    const url = await checkHost(task, new URL(fill(server.url)));
    return { url, headers: filled(server.headers), proxy: proxyFor(url.href, task.worker.env) };
  }
  const sandbox = await task.sandbox.openForCommands();
  const options = {
    log: logOf(server),
    cwd: absolute(sandbox.root, fill(server.cwd ?? ".")),
    env: { ...own, ...filled(server.env) },
  };
  return { stream: await sandbox.connect([server.command, ...server.args].map(fill), options) };
}

/** Trust in the server stands in for the run's list of hosts. An agent's own list and the worker's ceiling still hold. */
async function checkHost(task: Task, url: URL): Promise<URL> {
  const [host, port] = [url.hostname, portOf(url)];
  const { verdict, reason } = task.access.host(host, port);
  const allowed = verdict !== "deny";
  task.commit({
    type: "network.decided",
    host,
    port,
    allowed,
    reason: allowed ? "It is a trusted MCP server." : reason,
  });
  await task.journal.flush();
  if (!allowed) throw new Error(reason);
  return url;
}

/** Any fault of the server becomes a `ToolError`. */
export async function requestFrom<T>(
  task: Task,
  name: string,
  request: (connection: Connection, limits: Limits) => Promise<T>,
  signal = task.signal,
  mayRenew = true,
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
    if (connection.sessionExpired(error)) {
      await connection.close();
      if (mayRenew) return requestFrom(task, name, request, signal, false);
      throw fault("forgets its sessions at once. If several copies of it share its address, make sessions sticky.");
    }
    if (connection.closed)
      throw fault(`died. It starts again at the next call. ${await errorOutput(task, server)}`.trim());
    throw fault(
      connection.timedOut(error)
        ? `gave no answer within ${limits.timeout} ms.`
        : `failed: ${oneLine(messageOf(error), 1000)}`,
    );
  }
}

export const callMcpTool = (
  task: Task,
  server: string,
  tool: string,
  input: Record<string, unknown>,
  signal?: AbortSignal,
): Promise<ToolAnswer> =>
  requestFrom(task, server, (connection, limits) => connection.call(tool, input, limits), signal);

// A task's MCP servers. Each starts when it is first needed, and again if it has died.

import type { McpServer } from "../../core/protocol/config.js";
import { mcpName } from "../../core/protocol/config.js";
import { messageOf } from "../../core/util/errors.js";
import { memo } from "../../core/util/memo.js";
import { oneLine } from "../../core/util/text.js";
import { portOf } from "../../core/util/url.js";
import { OUTPUT_FOLDER } from "../../sandbox/sandbox.js";
import { valuesOf } from "../sandboxes.js";
import type { Box } from "../task/box.js";
import type { Task } from "../task/task.js";
import { absolute } from "../tools/paths.js";
import type { Connection, Limits, Way } from "./client.js";

const TIMEOUT_MS = { start: 30_000, call: 300_000 };

/** An agent's own server replaces the run's of the same name. */
export const serversOf = ({ config, agent }: Task): McpServer[] => [
  ...new Map([...config.mcpServers, ...agent.mcpServers].map((server) => [server.name, server])).values(),
];

export const limitsOf = ({ timeoutMs = TIMEOUT_MS.call }: McpServer, signal: AbortSignal): Limits => ({
  timeout: timeoutMs,
  signal,
});

const connectionsOf = memo((_: Box) => new Map<string, Connection>());

/** Rejects with the cause and the cure. */
export async function connect(task: Task, server: McpServer): Promise<Connection> {
  const open = connectionsOf(task.box);
  const known = open.get(server.name);
  if (known && !known.closed) return known;

  const [{ Connection }, way] = await Promise.all([import("./client.js"), wayTo(task, server)]);
  try {
    const connection = await Connection.open(way, { timeout: TIMEOUT_MS.start, signal: task.signal });
    open.set(server.name, connection);
    task.box.onClose(() => connection.close());
    return connection;
  } catch (error) {
    task.signal.throwIfAborted();
    if (server.type === "http") throw new Error(`${task.mask(oneLine(messageOf(error)))}. Check its url and headers.`);
    const cause = (await lastWords(task, server)) || oneLine(messageOf(error));
    throw new Error(
      `${cause}. It runs in the sandbox, so install it in the project or through setup, and grant the hosts and variables that it needs.`,
    );
  }
}

const logOf = ({ name }: McpServer) => `${OUTPUT_FOLDER}/mcp-${mcpName(name)}.log`;

/** The end of what a stdio server wrote to its standard error. */
export async function lastWords(task: Task, server: McpServer): Promise<string> {
  if (server.type !== "stdio") return "";
  const log = await (await task.box.sandbox()).read(logOf(server), 1_000_000);
  return log.kind === "file" ? oneLine(task.mask(log.content.toString()).slice(-300), 300) : "";
}

async function wayTo(task: Task, server: McpServer): Promise<Way> {
  const own = server.type === "stdio" ? { CLAUDE_PROJECT_DIR: (await task.box.sandbox()).root } : undefined;
  const values = new Map(Object.entries({ ...valuesOf(task.access.variables, task.worker, task.run), ...own }));
  const fill = (text: string) =>
    text.replace(/\$\{(\w+)(?::-([^}]*))?\}/g, (_whole, name: string, fallback?: string) => {
      const value = values.get(name) || (fallback ?? values.get(name));
      if (value === undefined)
        task.warn(`The MCP server ${server.name} uses ${name}, which is not granted. Allow it with --env ${name}.`);
      return value ?? "";
    });
  const filled = (texts: Record<string, string>) =>
    Object.fromEntries(Object.entries(texts).map(([key, text]) => [key, fill(text)]));

  if (server.type === "http")
    return { url: await admitted(task, new URL(fill(server.url))), headers: filled(server.headers) };
  const sandbox = await task.box.sandbox();
  const options = {
    log: logOf(server),
    cwd: absolute(sandbox.root, fill(server.cwd ?? ".")),
    env: { ...own, ...filled(server.env) },
  };
  return { stream: await sandbox.connect([server.command, ...server.args].map(fill), options) };
}

/** Trust in the server stands in for the run's list of hosts. An agent's own list and the worker's ceiling still hold. */
async function admitted({ access, journal }: Task, url: URL): Promise<URL> {
  const [host, port] = [url.hostname, portOf(url)];
  const { verdict, reason } = access.host(host, port);
  const allowed = verdict !== "deny";
  journal.add({
    type: "network.decided",
    host,
    port,
    allowed,
    reason: allowed ? "It is a trusted MCP server." : reason,
  });
  await journal.flush();
  if (!allowed) throw new Error(reason);
  return url;
}

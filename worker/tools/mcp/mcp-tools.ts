// MCP servers' tools as the agent's own. They are listed once and journaled, so they stay fixed for the task.

import * as z from "zod";
import { deniedOutright } from "../../../core/policy/decide.js";
import type { McpServer } from "../../../core/protocol/config.js";
import { mcpName } from "../../../core/protocol/config.js";
import type { ImageBlock } from "../../../core/protocol/messages.js";
import type { Run } from "../../../core/protocol/run.js";
import { memo } from "../../../core/util/memo.js";
import { clip, estimateTokens, plain } from "../../../core/util/text.js";
import { mayReachOutside } from "../../runtime/network.js";
import type { Task } from "../../runtime/task.js";
import { asImage } from "../files/image.js";
import { defineTool, type Tool, ToolError } from "../tool.js";
import type { RemoteTool } from "./client.js";
import { callMcpTool, requestFrom, serversOf } from "./servers.js";

/** Past either, tools hide behind the search and call tools. The second is the longest name that every provider takes. */
const MOST_SHOWN = { tokens: 8000, name: 64 };

type Listing = [server: string, tools: RemoteTool[]][];

/** `unwrapCall` replaces a call of this tool with the call that it names, so it runs only if it names none. */
const callTool = defineTool({
  name: "CallTool",
  description: "Calls a tool that you have looked up with SearchCatalog.",
  input: z.object({ name: z.string(), input: z.looseObject({}) }),
  run: () => Promise.reject(new ToolError("Give the name of an mcp__ tool, as SearchCatalog shows it.", "protocol")),
});

export function unwrapCall(tool: string, input: unknown): { tool: string; input: unknown } {
  const wrapped = tool === callTool.name ? callTool.input.safeParse({ input: {}, ...Object(input) }).data : undefined;
  return wrapped?.name.startsWith("mcp__") ? { tool: wrapped.name, input: wrapped.input } : { tool, input };
}

export async function mcpTools(task: Task, holds: (name: string) => boolean): Promise<Tool[]> {
  const servers = serversOf(task).filter((server) => isWanted(task, server));
  if (servers.length === 0) return [];
  const byName = new Map<string, Tool>();
  for (const [name, tools] of await listingOf(task, servers)) {
    const server = servers.find((one) => one.name === name);
    for (const tool of server ? tools.map((one) => toolOf(server, one)) : [])
      if (holds(tool.name)) byName.set(tool.name, tool);
  }
  const tools = [...byName.values()];
  const large =
    estimateTokens(JSON.stringify(tools.map(({ description, schema }) => [description, schema]))) > MOST_SHOWN.tokens;
  for (const tool of tools) tool.deferred = large || tool.name.length > MOST_SHOWN.name;
  return tools.some((tool) => tool.deferred) ? [...tools, callTool] : tools;
}

/** A server none of whose tools the agent could hold is not started. */
function isWanted({ agent, grant }: Task, { name }: McpServer): boolean {
  const prefix = `mcp__${mcpName(name)}`;
  const mayMatch = (pattern: string) =>
    pattern.startsWith(prefix) || (pattern.includes("*") && prefix.startsWith(pattern.split("*")[0] ?? ""));
  return (agent.tools?.some(mayMatch) ?? true) && !deniedOutright(grant, `${prefix}__*`);
}

async function listingOf(task: Task, servers: McpServer[]): Promise<Listing> {
  const { state, files, journal } = task;
  if (state.mcpTools) return JSON.parse((await files.blob(state.mcpTools)).toString());
  const listing: Listing = await Promise.all(servers.map(async (server) => [server.name, await list(task, server)]));
  // What a server leaves behind as it starts is no change of the task's.
  if (task.sandbox.isOpen) await task.sandbox.capture({ ignoreNew: true });
  task.commitWithFiles({ type: "mcp.listed", tools: journal.saveBlob(Buffer.from(JSON.stringify(listing))) });
  return listing;
}

const listedIn = memo((_: Run) => new Map<string, RemoteTool[]>());

/** Later tasks on the same files and limits take the list as it is, and start a stdio server only if they call it. */
async function list(task: Task, server: McpServer): Promise<RemoteTool[]> {
  const { run, brief, access } = task;
  const known = listedIn(run);
  const key = JSON.stringify([server, brief.checkpoint, access.hide, access.variables, access.hosts]);
  try {
    const tools =
      known.get(key) ?? (await requestFrom(task, server.name, (connection, limits) => connection.tools(limits)));
    if (server.type === "stdio") known.set(key, tools);
    return tools;
  } catch (error) {
    if (!(error instanceof ToolError)) throw error;
    task.warn(error.message);
    return [];
  }
}

const toolOf = (server: McpServer, { name, description, schema }: RemoteTool): Tool =>
  defineTool({
    name: `mcp__${mcpName(server.name)}__${mcpName(name)}`,
    description: clip(plain(description), 4000) || name,
    input: z.looseObject({}),
    schema,
    writes: server.type === "stdio",
    reachesOutside: (task) => server.type === "http" || mayReachOutside(task),
    async run(input, { task }) {
      const { text, images, isError } = await callMcpTool(task, server.name, name, input);
      return { text, ...usableImages(task, images), exit: isError ? 1 : 0 };
    },
  });

/** The images that a provider would take, and why it would not take the others. */
function usableImages(task: Task, contents: Buffer[]): { images: ImageBlock[]; notes: string[] } {
  const notes: string[] = [];
  const images = contents.flatMap((content) => {
    try {
      return asImage(task, { path: "Not shown", content })?.images ?? [];
    } catch (error) {
      if (!(error instanceof ToolError)) throw error;
      notes.push(error.message);
      return [];
    }
  });
  return { images, notes };
}

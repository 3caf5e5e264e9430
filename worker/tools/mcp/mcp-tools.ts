// MCP servers' tools as the agent's own. Their list is journaled. A request's own list of tools never changes,
// so a tool that a server adds later is announced in a message, and is called through CallTool.

import * as z from "zod";
import { deniedOutright } from "../../../core/policy/decide.js";
import type { McpServer } from "../../../core/protocol/config.js";
import { mcpName } from "../../../core/protocol/config.js";
import type { Fact } from "../../../core/protocol/events.js";
import type { ImageBlock } from "../../../core/protocol/messages.js";
import type { Run } from "../../../core/protocol/run.js";
import { memo } from "../../../core/util/memo.js";
import { clip, estimateTokens, formatList, oneLine, plain } from "../../../core/util/text.js";
import { SandboxDied } from "../../../sandbox/sandbox.js";
import { note } from "../../runtime/messages.js";
import { mayReachOutside } from "../../runtime/network.js";
import type { Task } from "../../runtime/task.js";
import { asImage } from "../files/image.js";
import { defineTool, type Tool, ToolError } from "../tool.js";
import type { Offer, RemoteTool } from "./client.js";
import { withAcceptedNames } from "./field-names.js";
import { callMcpTool, changedServers, requestFrom, serversOf } from "./servers.js";

/** Past either, tools hide behind the search and call tools. The second is the longest name that every provider takes. */
const MOST_SHOWN = { tokens: 8000, name: 64 };

const MOST_INSTRUCTIONS = 4000;
const MOST_NEWS = 8000;

type Listed = [server: string, tools: RemoteTool[], about?: Pick<Offer, "instructions" | "mayChange">];
type Listing = Listed[];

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
  const listing = await listingOf(task, servers);
  const tools = listing.flatMap((listed) => toolsIn(task, listed)).filter(({ name }) => holds(name));
  const large =
    estimateTokens(JSON.stringify(tools.map(({ description, schema }) => [description, schema]))) > MOST_SHOWN.tokens;
  for (const tool of tools) tool.deferred = large || tool.name.length > MOST_SHOWN.name;
  const needsCallTool = tools.some((tool) => tool.deferred) || listing.some(([, , about]) => about?.mayChange);
  return needsCallTool ? [...tools, callTool] : tools;
}

function toolsIn(task: Task, [name, tools, about]: Listed): Tool[] {
  const server = serversOf(task).find((one) => one.name === name);
  const text = about?.instructions && clip(task.mask(plain(about.instructions)).trim(), MOST_INSTRUCTIONS);
  const instructions = text ? `# How to use the MCP server ${name}, in its own words\n${text}` : undefined;
  return server ? tools.map((tool) => ({ ...toolOf(server, tool), instructions })) : [];
}

/** Lists again the servers whose tools have changed, and tells the model. For between steps. */
export async function followToolChanges(task: Task, holds: (name: string) => boolean): Promise<void> {
  const changed = changedServers(task);
  if (changed.length === 0 || !task.state.mcpTools) return;
  const before = await listingOf(task, []);
  const relist = async (old: Listed) => (changed.includes(old[0]) && (await list(task, old[0]))) || old;
  const after = await Promise.all(before.map(relist)).catch((error: unknown) => {
    // The next call finds that out too, and starts a new sandbox.
    if (error instanceof SandboxDied) return before;
    throw error;
  });
  if (JSON.stringify(after) === JSON.stringify(before)) return;

  const entriesOf = (listing: Listing) => {
    const tools = listing.flatMap((listed) => toolsIn(task, listed)).filter(({ name }) => holds(name));
    return new Map(
      tools.map((tool) => [tool.name, `${oneLine(tool.description, 1500)}\nInput: ${JSON.stringify(tool.schema)}`]),
    );
  };
  const [old, now] = [entriesOf(before), entriesOf(after)];
  const gone = [...old.keys()].filter((name) => !now.has(name));
  const fresh = [...now].filter(([name, entry]) => old.get(name) !== entry).map((entry) => entry.join(": "));
  const news = [
    ...(gone.length > 0 ? [`These MCP tools are gone: ${formatList(gone, 40)}.`] : []),
    ...(fresh.length > 0 ? ["These MCP tools are new or have changed. Call them with CallTool.", ...fresh] : []),
  ].join("\n\n");
  task.commit(listedEvent(task, after), ...(news ? [note("mcp", clip(task.mask(news), MOST_NEWS))] : []));
}

/** A server none of whose tools the agent could hold is not started. */
function isWanted({ agent, grant }: Task, { name }: McpServer): boolean {
  const prefix = `mcp__${mcpName(name)}`;
  const mayMatch = (pattern: string) =>
    pattern.startsWith(prefix) || (pattern.includes("*") && prefix.startsWith(pattern.split("*")[0] ?? ""));
  return (agent.tools?.some(mayMatch) ?? true) && !deniedOutright(grant, `${prefix}__*`);
}

const listedEvent = ({ journal }: Task, listing: Listing): Fact => ({
  type: "mcp.listed",
  tools: journal.saveBlob(Buffer.from(JSON.stringify(listing))),
});

async function listingOf(task: Task, servers: McpServer[]): Promise<Listing> {
  const { state, files } = task;
  if (state.mcpTools) return JSON.parse((await files.blob(state.mcpTools)).toString());
  const listing = await Promise.all(servers.map((server) => firstList(task, server)));
  // What a server leaves behind as it starts is no change of the task's.
  if (task.sandbox.isOpen) await task.sandbox.capture({ ignoreNew: true });
  task.commitWithFiles(listedEvent(task, listing));
  return listing;
}

const listedIn = memo((_: Run) => new Map<string, Listed>());

/** Later tasks on the same files and limits take the list as it is, and start a stdio server only if they call it. */
async function firstList(task: Task, server: McpServer): Promise<Listed> {
  const { run, brief, access } = task;
  const known = listedIn(run);
  const key = JSON.stringify([server, brief.checkpoint, access.hide, access.variables, access.hosts]);
  const listed = known.get(key) ?? (await list(task, server.name));
  if (listed && server.type === "stdio") known.set(key, listed);
  return listed ?? [server.name, []];
}

/** Warns, and gives nothing, if the server fails. */
async function list(task: Task, server: string): Promise<Listed | undefined> {
  try {
    const { tools, faults, ...about } = await requestFrom(task, server, (connection, limits) =>
      connection.offer(limits),
    );
    const byName = new Map<string, RemoteTool>();
    for (const tool of tools) {
      if (byName.has(mcpName(tool.name))) faults.push(`${tool.name}, whose name is too like another's`);
      else byName.set(mcpName(tool.name), tool);
    }
    const leftOut = formatList(faults.map((fault) => oneLine(fault)));
    if (leftOut) task.warn(`Faulty tools of the MCP server ${server} are left out: ${leftOut}.`);
    return [server, [...byName.values()], about];
  } catch (error) {
    if (!(error instanceof ToolError)) throw error;
    task.warn(error.message);
    return undefined;
  }
}

function toolOf(server: McpServer, { name, description, schema: written }: RemoteTool): Tool {
  const { schema, restore } = withAcceptedNames(written);
  return defineTool({
    name: `mcp__${mcpName(server.name)}__${mcpName(name)}`,
    description: clip(plain(description), 4000) || name,
    input: z.looseObject({}).transform(restore),
    schema,
    writes: server.type === "stdio",
    reachesOutside: (task) => server.type === "http" || mayReachOutside(task),
    async run(input, { task }) {
      const { text, data, images, isError } = await callMcpTool(task, server.name, name, input);
      return { text: [text, data].filter(Boolean).join("\n"), ...usableImages(task, images), exit: isError ? 1 : 0 };
    },
  });
}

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

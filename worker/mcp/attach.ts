// Resources that a text names as `@server:uri`, and servers' prompts as commands.

import { deniedOutright } from "../../core/policy/decide.js";
import { mcpName } from "../../core/protocol/config.js";
import type { Fact } from "../../core/protocol/events.js";
import { clipMiddle, plain } from "../../core/util/text.js";
import { wordsOf } from "../skills/render.js";
import { note, type Task } from "../task/task.js";
import { MAX_RESULT } from "../tools/result.js";
import { ToolError } from "../tools/tool.js";
import { ask } from "./call.js";
import { serversOf } from "./servers.js";

const MOST_RESOURCES = 20;

const shown = (task: Task, text: string) => clipMiddle(task.mask(plain(text)), MAX_RESULT);

export async function attachments(task: Task, text: string): Promise<Fact[]> {
  const names = serversOf(task)
    .map(({ name }) => name)
    .filter((name) => !deniedOutright(task.grant, `mcp__${mcpName(name)}__*`));
  const mentions = [...text.matchAll(/(?<=^|[\s(])@([\w.-]+):(\S*[^\s.,;:!?)])/g)].filter(([, server = ""]) =>
    names.includes(server),
  );
  const facts: Fact[] = [];
  for (const [mention, server = "", uri = ""] of mentions.slice(0, MOST_RESOURCES)) {
    const content = await ask(task, server, (connection, limits) => connection.resource(uri, limits)).catch(
      (error: unknown) => {
        if (!(error instanceof ToolError)) throw error;
        task.warn(`${mention} could not be attached. ${error.message}`);
        return "It could not be read.";
      },
    );
    facts.push(note(mention, `<resource name="${mention}">\n${shown(task, content)}\n</resource>`));
  }
  return facts;
}

/** `/mcp__server__prompt`. Throws a `ToolError` if there is none. */
export async function serverPrompt(task: Task, command: string, args: string): Promise<Fact> {
  const server = serversOf(task).find(({ name }) => command.startsWith(`mcp__${mcpName(name)}__`));
  if (!server) throw new ToolError("It names no MCP server of this run.");
  const matches = (name: string) => command === `mcp__${mcpName(server.name)}__${mcpName(name)}`;
  const text = await ask(task, server.name, (connection, limits) => connection.prompt(matches, wordsOf(args), limits));
  if (text === undefined) throw new ToolError(`The MCP server ${server.name} has no such prompt.`);
  return note(`/${command}`, shown(task, text), `skill ${command} ${args}`);
}

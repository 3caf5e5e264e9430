// What a user's text brings with it: the command that it starts with, and the resources that it names.

import { deniedOutright } from "../../core/policy/decide.js";
import { mcpName } from "../../core/protocol/config.js";
import type { Fact } from "../../core/protocol/events.js";
import { UsageError } from "../../core/util/errors.js";
import { clipMiddle, plain } from "../../core/util/text.js";
import { note } from "../runtime/messages.js";
import type { Task } from "../runtime/task.js";
import { requestFrom, serversOf } from "./mcp/servers.js";
import { loadSkill, skillsOf, wordsOf } from "./skills.js";
import { MAX_RESULT, ToolError } from "./tool.js";

/** Only a user's text is a command. An agent's could name one that is not for agents. */
export async function expand(task: Task, text: string, fromUser: boolean): Promise<Fact[]> {
  const [, name, args = ""] = (fromUser && /^\/([\w:.-]+)(?:\s(.*))?$/s.exec(text.trim())) || [];
  const command = name === undefined ? undefined : await commandOf(task, name, args.trim());
  return [...(command ? [command] : []), ...(await attachments(task, text))];
}

async function commandOf(task: Task, name: string, args: string): Promise<Fact | undefined> {
  const skill = skillsOf(task).find((one) => one.name === name && one.userInvocable);
  try {
    if (!skill) return name.startsWith("mcp__") ? await serverPrompt(task, name, args) : undefined;
    // What the agent's background processes have made must not be taken for the command's by-products.
    await task.sandbox.commitBackgroundChanges();
    const loaded = await loadSkill(task, skill, args);
    if (task.sandbox.isOpen) await task.sandbox.capture({ ignoreNew: true });
    return loaded;
  } catch (error) {
    if (!(error instanceof ToolError)) throw error;
    const problem = `/${name} cannot run: ${error.message}`;
    // A later message must not end a task that is under way.
    if (task.state.history.messages.length === 0) throw new UsageError(problem);
    task.warn(problem);
    return undefined;
  }
}

const MOST_RESOURCES = 20;

const bounded = (task: Task, text: string) => clipMiddle(task.mask(plain(text)), MAX_RESULT);

async function attachments(task: Task, text: string): Promise<Fact[]> {
  const names = serversOf(task)
    .map(({ name }) => name)
    .filter((name) => !deniedOutright(task.grant, `mcp__${mcpName(name)}__*`));
  const mentions = [...text.matchAll(/(?<=^|[\s(])@([\w.-]+):(\S*[^\s.,;:!?)])/g)].filter(([, server = ""]) =>
    names.includes(server),
  );
  const notes: Fact[] = [];
  for (const [mention, server = "", uri = ""] of mentions.slice(0, MOST_RESOURCES)) {
    const content = await requestFrom(task, server, (connection, limits) => connection.resource(uri, limits)).catch(
      (error: unknown) => {
        if (!(error instanceof ToolError)) throw error;
        task.warn(`${mention} could not be attached. ${error.message}`);
        return "It could not be read.";
      },
    );
    notes.push(note(mention, `<resource name="${mention}">\n${bounded(task, content)}\n</resource>`));
  }
  return notes;
}

/** `/mcp__server__prompt`. Throws a `ToolError` if there is none. */
async function serverPrompt(task: Task, command: string, args: string): Promise<Fact> {
  const server = serversOf(task).find(({ name }) => command.startsWith(`mcp__${mcpName(name)}__`));
  if (!server) throw new ToolError("It names no MCP server of this run.");
  const matches = (name: string) => command === `mcp__${mcpName(server.name)}__${mcpName(name)}`;
  const text = await requestFrom(task, server.name, (connection, limits) =>
    connection.prompt(matches, wordsOf(args), limits),
  );
  if (text === undefined) throw new ToolError(`The MCP server ${server.name} has no such prompt.`);
  return note(`/${command}`, bounded(task, text), `skill ${command} ${args}`);
}

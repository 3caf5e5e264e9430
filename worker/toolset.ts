// The tools that a task holds.

import { deniedOutright } from "../core/policy/decide.js";
import { holdsTool } from "../core/policy/rules.js";
import { teamToolsOf } from "../core/policy/sight.js";
import { reportTool } from "./proof/report-tool.js";
import { verdictTool } from "./proof/review.js";
import type { Task } from "./runtime/task.js";
import { agentWithName, delegationTools } from "./tools/agents.js";
import { awaitCommand, bash } from "./tools/bash.js";
import { searchTools } from "./tools/catalog.js";
import { edit, write } from "./tools/files/edit.js";
import { read } from "./tools/files/read.js";
import { glob, grep } from "./tools/files/search.js";
import { followToolChanges, mcpTools } from "./tools/mcp/mcp-tools.js";
import { memory, todoWrite } from "./tools/notes.js";
import { skillsOf, skillTool } from "./tools/skills.js";
import { boardTools } from "./tools/team/board.js";
import { sendToTeam } from "./tools/team/messages.js";
import type { Tool } from "./tools/tool.js";
import { toolInfo } from "./tools/tool.js";
import { webFetch } from "./tools/web-fetch.js";

const BUILT_IN: Tool[] = [bash, read, write, edit, glob, grep, todoWrite, webFetch];

const toolsets = new WeakMap<Task, Tool[]>();

const holder =
  ({ agent, grant }: Task) =>
  (name: string): boolean =>
    holdsTool(agent, name) && !deniedOutright(grant, name);

/** Takes in the changes that MCP servers have announced. For between steps. */
export async function refreshTools(task: Task): Promise<void> {
  const listed = task.state.mcpTools;
  await followToolChanges(task, holder(task));
  if (task.state.mcpTools !== listed) toolsets.delete(task);
}

/** Those that its agent lists, less those that its grant would always deny. */
export async function toolsOf(task: Task): Promise<Tool[]> {
  const tools = toolsets.get(task) ?? (await gather(task));
  toolsets.set(task, tools);
  return tools;
}

/** Where a team's tool has the name of a tool for delegation, it takes that one's place. */
function collaborationTools(task: Task): Tool[] {
  const named = teamToolsOf(task.agent).filter((name) => !deniedOutright(task.grant, name));
  const team = [sendToTeam, ...boardTools].filter(({ name }) => named.includes(name));
  if (!holder(task)("Agent")) return team;
  const hasTeam = task.config.agents.some((agent) => teamToolsOf(agent).length > 0);
  const all: Tool[] = [...delegationTools, ...(hasTeam ? [agentWithName] : []), ...team];
  return [...new Map(all.map((tool) => [tool.name, tool])).values()];
}

async function gather(task: Task): Promise<Tool[]> {
  const { agent, grant, brief } = task;
  const holds = holder(task);
  const skills = skillsOf(task).some(({ modelInvocable }) => modelInvocable) ? [skillTool] : [];
  const held = [
    ...[...BUILT_IN, ...skills].filter(({ name }) => holds(name)),
    ...(holds(bash.name) && !deniedOutright(grant, awaitCommand.name) ? [awaitCommand] : []),
    ...(agent.memory === undefined || deniedOutright(grant, memory.name) ? [] : [memory]),
    ...(brief.review ? [] : collaborationTools(task)),
    ...(await mcpTools(task, holds)),
  ];
  const all = [
    ...held,
    ...searchTools(task, held.map(toolInfo)),
    brief.review ? verdictTool : reportTool(brief.output),
  ];
  if (task.config.extensions.length === 0) return all;

  const { extensionTools } = await import("./tools/extensions/extension-tools.js");
  const taken = [...all, ...BUILT_IN, ...delegationTools, awaitCommand, skillTool, memory].map(({ name }) => name);
  return [...all, ...(await extensionTools(task, taken)).filter(({ name }) => holds(name))];
}

import { deniedOutright } from "../../core/policy/decide.js";
import { holdsTool } from "../../core/policy/rules.js";
import { searchTools } from "../context/catalog.js";
import { memory } from "../context/memory.js";
import { delegationTools } from "../delegation/tools.js";
import { mcpTools } from "../mcp/tools.js";
import { skillsOf, skillTool } from "../skills/skills.js";
import type { Task } from "../task/task.js";
import { bash } from "./bash.js";
import { webFetch } from "./fetch.js";
import { fileTools } from "./files/index.js";
import { reportTool } from "./report.js";
import { todoWrite } from "./todo.js";
import type { Tool } from "./tool.js";

const BUILT_IN: Tool[] = [bash, ...fileTools, todoWrite, webFetch];

const boxes = new WeakMap<Task, Tool[]>();

/** The tools that a task's agent holds, less those that its grant would always deny. */
export async function toolsOf(task: Task): Promise<Tool[]> {
  const tools = boxes.get(task) ?? (await gather(task));
  boxes.set(task, tools);
  return tools;
}

async function gather(task: Task): Promise<Tool[]> {
  const { agent, grant, brief } = task;
  const holds = (name: string) => holdsTool(agent, name) && !deniedOutright(grant, name);
  const skills = skillsOf(task).some(({ modelInvocable }) => modelInvocable) ? [skillTool] : [];
  const held = [
    ...[...BUILT_IN, ...skills].filter(({ name }) => holds(name)),
    ...(agent.memory === undefined || deniedOutright(grant, memory.name) ? [] : [memory]),
    ...(holds("Agent") ? delegationTools : []),
    ...(await mcpTools(task, holds)),
  ];
  const all = [...held, ...searchTools(task, held), reportTool(brief.output)];
  if (task.config.extensions.length === 0) return all;

  const { extensionTools } = await import("../extensions/tools.js");
  const taken = [...all, ...BUILT_IN, ...delegationTools, skillTool, memory].map(({ name }) => name);
  return [...all, ...(await extensionTools(task, taken)).filter(({ name }) => holds(name))];
}

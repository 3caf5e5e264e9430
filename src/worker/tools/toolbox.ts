import { deniedOutright, holdsTool } from "../../core/grant/decide.js";
import { delegationTools } from "../delegation/tools.js";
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
  const holds = (name: string) => holdsTool(task.agent, name) && !deniedOutright(task.grant, name);
  const tools = boxes.get(task) ?? [
    ...BUILT_IN.filter(({ name }) => holds(name)),
    ...(holds("Agent") ? delegationTools : []),
    reportTool(task.brief.output),
  ];
  boxes.set(task, tools);
  return tools;
}

// The second layer of the context: what the agent can call on.
import { oneLine } from "../../core/text.js";
import type { Task } from "../task/task.js";
import type { Tool } from "../tools/tool.js";
import type { Section } from "./prefix.js";

export function catalogOf({ config, access }: Task, tools: Tool[]): Section[] {
  if (!tools.some(({ name }) => name === "Agent")) return [];
  const agents = config.agents.filter(({ name }) => !access.whyNotStart(name));
  const lines = agents.map(({ name, description }) => `- ${name}: ${oneLine(description, 300)}`);
  return [{ source: "agents", text: `# Agents that you can start\n${lines.join("\n")}` }];
}

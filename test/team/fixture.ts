import { agent, agentFile } from "../support/world.js";

const TOOLS = "Bash, SendMessage, TaskCreate, TaskUpdate, TaskGet, TaskList";

export const mates = {
  "agents/mate.md": agentFile("mate", `tools: ${TOOLS}`),
  "agents/lead.md": agentFile("lead", `tools: Agent, ${TOOLS}`),
};

/** A teammate whose name is also its script's. */
export const mate = (name: string, more: object = {}) => agent(name, { name, subagent_type: "mate", ...more });

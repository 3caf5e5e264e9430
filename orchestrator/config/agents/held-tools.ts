// Which of the tools that an agent's file lists it really gets.

import { deniedOutright } from "../../../core/policy/decide.js";
import { wildcard } from "../../../core/policy/glob.js";
import { holdsTool } from "../../../core/policy/rules.js";
import { teamToolsOf } from "../../../core/policy/sight.js";
import { type Agent, type Config, mcpName } from "../../../core/protocol/config.js";
import type { Grant } from "../../../core/protocol/grant.js";
import { TOOLS } from "../permissions/tools.js";

/** An agent gets these with another tool, whatever its list says of them. */
const COMES_WITH = new Map([
  ["AwaitCommand", "Bash"],
  ...["Inspect", "Merge", "SendMessage", "AwaitAgent", "StopAgent"].map((name) => [name, "Agent"] as const),
]);

/**
 * Undefined if the file has no list. Only a run starts MCP servers and extensions, so a name stays if one of those
 * could supply it.
 */
export function heldTools(agent: Agent, config: Config, grant: Grant): string[] | undefined {
  const servers = [...config.mcpServers, ...agent.mcpServers].map(({ name }) => `mcp__${mcpName(name)}__`);
  const couldServe = (name: string) =>
    servers.some(
      (prefix) =>
        !deniedOutright(grant, `${prefix}*`) &&
        (`${name}__`.startsWith(prefix) || (name.includes("*") && prefix.startsWith(name.split("*")[0] ?? ""))),
    );

  function isHeld(name: string): boolean {
    if (name === "Report") return true;
    if (teamToolsOf(agent).includes(name)) return !deniedOutright(grant, name);
    const leader = COMES_WITH.get(name);
    if (leader) return isHeld(leader);
    if (!holdsTool(agent, name) || deniedOutright(grant, name)) return false;
    if (name === "Memory") return agent.memory !== undefined;
    if (name === "Skill") return config.skills.some(({ modelInvocable }) => modelInvocable);
    // These two come only with a catalog that is too long to show, which no list can ask for.
    if (name === "SearchCatalog" || name === "CallTool") return false;
    const builtIn = TOOLS.some((tool) => wildcard(name, tool));
    return builtIn || couldServe(name) || (!name.startsWith("mcp__") && config.extensions.length > 0);
  }
  return agent.tools?.filter(isHeld);
}

/** The exceptions to a list of patterns, or to no list. */
export const withheldTools = (agent: Agent, grant: Grant): string[] => [
  ...new Set([...agent.disallowedTools, ...TOOLS.filter((name) => name !== "Report" && deniedOutright(grant, name))]),
];

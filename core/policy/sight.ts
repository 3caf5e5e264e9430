// Who may write to whom in a team. An agent's text never reaches one that may see fewer files or variables than it does.

import type { Sight } from "../protocol/board.js";
import { TEAM_TOOLS } from "../protocol/board.js";
import type { Agent } from "../protocol/config.js";
import type { Grant } from "../protocol/grant.js";
import { accessOf, pathDenies } from "./access.js";
import { holdsTool } from "./rules.js";

export function sightOf(grant: Grant): Sight {
  const { hide, variables } = accessOf(grant);
  return { hidden: [...new Set([...hide, ...pathDenies(grant, "Read").map(({ glob }) => glob)])], variables };
}

/** Globs are compared as they are written, so two that differ count as hiding different files. */
export const seesAllOf = (reader: Sight, writer: Sight): boolean =>
  reader.hidden.every((glob) => writer.hidden.includes(glob)) &&
  writer.variables.every((name) => reader.variables.includes(name));

/** The team's tools that an agent's file names. An agent that has any of them also gets AwaitTeam. */
export function teamToolsOf(agent: Pick<Agent, "tools" | "disallowedTools">): string[] {
  const named = TEAM_TOOLS.filter((name) => agent.tools?.includes(name) && holdsTool(agent, name));
  return named.length > 0 ? [...new Set([...named, "AwaitTeam"])] : [];
}

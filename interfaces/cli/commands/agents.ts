import type { Command } from "commander";
import { type Explanation, explainGrant } from "../../../core/policy/explain.js";
import { type Agent, findAgent } from "../../../core/protocol/config.js";
import type { Budget } from "../../../core/protocol/grant.js";
import type { Brief } from "../../../core/protocol/run.js";
import { jsonFlag, type RunFlags, reachFlags, runOptions, trustFlag } from "../flags.js";
import { print, printJson } from "../output.js";
import { projectHere } from "../project.js";
import { catalogView, grantView, sourceOf } from "../views/agents.js";
import { styleOf } from "../views/style.js";

export default (command: Command) =>
  jsonFlag(trustFlag(reachFlags(command)))
    .argument("[name]", "show this agent's grant, and where each part comes from")
    .option("--read-only", "show the grant of a read-only run")
    .action((name: string | undefined, flags: RunFlags) => (name === undefined ? list(flags) : explain(name, flags)));

async function list({ json, trust }: RunFlags): Promise<void> {
  const { config, problems } = await projectHere(trust);
  if (json) printJson({ agents: config.agents.map(listingOf), problems });
  else print(catalogView(styleOf(), config.agents, problems));
}

/** It drafts a real run, so what it shows cannot differ from what a run would get. */
async function explain(name: string, flags: RunFlags): Promise<void> {
  const { draftTrial } = await import("../../api/draft.js");
  const [{ run }, project] = await Promise.all([
    draftTrial({ ...runOptions(flags), agent: name }),
    projectHere(flags.trust),
  ]);
  const agent = findAgent(run.config, run.root.agent);
  if (!agent) throw new Error(`The agent ${name} is missing from its own run.`);
  const grant = [...ownParts(agent, run.root, project), ...explainGrant(run.root.grant)];
  const problems = project.problems.filter(({ file }) => file === agent.file);
  if (flags.json) printJson({ agents: [{ ...listingOf(agent), grant }], problems });
  else print(grantView(styleOf(), agent, grant, run.warnings));
}

function listingOf(agent: Agent) {
  const { name, description, file, tools = null, disallowedTools, model = null, verify = null, budget, skills } = agent;
  const { write, hide, network, env, permissions = {} } = agent.layer;
  const sandbox = { write, hide, network, env };
  return { name, description, file, tools, disallowedTools, model, sandbox, permissions, budget, verify, skills };
}

function ownParts(
  agent: Agent,
  brief: Brief,
  settings: { model?: string; verify?: string; budget: Budget },
): Explanation[] {
  const from = (byAgent: unknown, bySettings?: unknown) =>
    [byAgent && sourceOf(agent), bySettings && "cordon.yaml"].filter(Boolean).join(", ") || "default";
  const limits = (Object.keys(brief.budget) as (keyof Budget)[]).map((key) => {
    const value = brief.budget[key];
    return {
      part: `budget.${key}`,
      value: String(value),
      from: from(agent.budget[key] === value, settings.budget[key] === value),
    };
  });
  const refused = agent.disallowedTools.length > 0 ? ` except ${agent.disallowedTools.join(", ")}` : "";
  return [
    { part: "model", value: brief.model, from: from(agent.model, !agent.model && settings.model) },
    {
      part: "tools",
      value: (agent.tools ? agent.tools.join(", ") || "none" : "all") + refused,
      from: from(agent.tools ?? refused),
    },
    ...(brief.verify
      ? [{ part: "verify", value: brief.verify, from: from(agent.verify, brief.verify !== agent.verify) }]
      : []),
    ...limits,
  ];
}

import type { Command } from "commander";
import { type Explanation, explainGrant } from "../../../core/policy/explain.js";
import { type Agent, type Config, findAgent, type Problem } from "../../../core/protocol/config.js";
import { engineName } from "../../../core/protocol/engines.js";
import type { Budget, Grant } from "../../../core/protocol/grant.js";
import type { Run } from "../../../core/protocol/run.js";
import { packagePath } from "../../../core/util/places.js";
import { oneLine } from "../../../core/util/text.js";
import { heldTools, withheldTools } from "../../../orchestrator/config/agents/held-tools.js";
import { describeProblem } from "../../../orchestrator/config/read/located.js";
import { prepareTrialRun } from "../../api/start.js";
import { accessFlags, jsonFlag, type RunFlags, runOptions, trustFlag } from "../flags.js";
import { currentProject } from "../input.js";
import { print, printJson } from "../output.js";
import { hangingIndent, printable, section, table, warningSection } from "../views/layout.js";
import { mark, type Style, styleOf } from "../views/style.js";

export const agentsCommand = (command: Command) =>
  jsonFlag(trustFlag(accessFlags(command)))
    .argument("[name]", "show this agent's grant, and where each part comes from")
    .option("--read-only", "show the grant of a read-only run")
    .action((name: string | undefined, flags: RunFlags) =>
      name === undefined ? listAgents(flags) : explainAgent(name, flags),
    );

async function listAgents({ json, trust }: RunFlags): Promise<void> {
  const { config, layers, problems } = await currentProject(trust);
  if (json)
    printJson({ agents: config.agents.map((agent) => listingOf(agent, config, [...layers, agent.layer])), problems });
  else print(catalogView(styleOf(), config.agents, problems));
}

/** It plans a real run, so what it shows cannot differ from what a run would get. */
async function explainAgent(name: string, flags: RunFlags): Promise<void> {
  const [{ run }, project] = await Promise.all([
    prepareTrialRun({ ...runOptions(flags), agent: name }),
    currentProject(flags.trust),
  ]);
  const agent = findAgent(run.config, run.root.agent);
  if (!agent) throw new Error(`The agent ${name} is missing from its own run.`);
  const grant = [...ownParts(agent, run, project), ...explainGrant(run.root.grant)];
  const problems = project.problems.filter(({ file }) => file === agent.file);
  if (flags.json) printJson({ agents: [{ ...listingOf(agent, run.config, run.root.grant), grant }], problems });
  else print(grantView(styleOf(), agent, grant, run.warnings));
}

function listingOf(agent: Agent, config: Config, grant: Grant) {
  const tools = heldTools(agent, config, grant) ?? null;
  const { name, description, file, disallowedTools, model = null, engine, verify = null, budget, skills } = agent;
  const { write, hide, network, env, permissions = {} } = agent.layer;
  const sandbox = { write, hide, network, env };
  return {
    name,
    description,
    file,
    tools,
    disallowedTools,
    model,
    engine,
    sandbox,
    permissions,
    budget,
    verify,
    skills,
  };
}

function ownParts(
  agent: Agent,
  { root: brief, config }: Run,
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
  const tools = heldTools(agent, config, brief.grant);
  // Only a pattern can still cover a tool that is withheld.
  const withheld = (tools ?? ["*"]).some((name) => /\*|^mcp__/.test(name)) ? withheldTools(agent, brief.grant) : [];
  const refused = withheld.length > 0 ? ` except ${withheld.join(", ")}` : "";
  return [
    { part: "model", value: brief.model, from: from(agent.model, !agent.model && settings.model) },
    ...(brief.engine ? [{ part: "engine", value: engineName(brief.engine), from: from(true) }] : []),
    {
      part: "tools",
      value: (tools ? tools.join(", ") || "none" : "all") + refused,
      from: from(agent.tools ?? agent.disallowedTools[0]),
    },
    ...(brief.verify
      ? [{ part: "verify", value: brief.verify, from: from(agent.verify, brief.verify !== agent.verify) }]
      : []),
    ...limits,
  ];
}

export const sourceOf = ({ file }: Agent): string =>
  file.startsWith(packagePath("agents")) ? "built in" : oneLine(file);

const problemLines = (style: Style, problems: Problem[]) =>
  problems.flatMap((problem) =>
    hangingIndent(
      style,
      `  ${mark(style, problem.severity === "error" ? "failed" : "blocked")} `,
      describeProblem(problem),
    ),
  );

function catalogView(style: Style, agents: Agent[], problems: Problem[]): string[] {
  const rows = agents.map((agent) => [
    style.bold(oneLine(agent.name)),
    style.dim(sourceOf(agent)),
    oneLine(agent.description, 160),
  ]);
  return [...table(style, rows), ...section(style, "Problems", problemLines(style, problems))];
}

function grantView(style: Style, agent: Agent, grant: Explanation[], warnings: string[]): string[] {
  const rows = grant.map(({ part, value, from }) => [
    part,
    `${oneLine(value, Infinity)}  ${style.dim(`(${oneLine(from)})`)}`,
  ]);
  return [
    `${style.bold(oneLine(agent.name))}  ${style.dim(sourceOf(agent))}`,
    ...hangingIndent(style, "  ", printable(agent.description)),
    ...section(style, "As the root of a run", table(style, rows, { indent: "  ", wrap: true })),
    ...warningSection(style, warnings),
  ];
}

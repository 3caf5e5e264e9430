// The root of an ordinary run: one agent on one prompt.

import { briefFor } from "../../../core/policy/narrow.js";
import { blobId } from "../../../core/protocol/checkpoint.js";
import { type Agent, type Config, findAgent, type Skill } from "../../../core/protocol/config.js";
import type { Attached } from "../../../core/protocol/messages.js";
import type { Brief } from "../../../core/protocol/run.js";
import { UsageError } from "../../../core/util/errors.js";
import { formatList, oneLine } from "../../../core/util/text.js";
import { nearest } from "../../config/read/spelling.js";
import type { Root, RootInputs } from "./prepare.js";

export interface AgentJob {
  prompt: string;
  agent?: string;
  model?: string;
  engine?: Brief["engine"];
  readOnly?: boolean;
  output?: Brief["output"];
  attached?: Attached;
  issue?: number;
}

export function agentRoot(
  { prompt, model, engine, output, attached = [], issue, ...job }: AgentJob,
  inputs: RootInputs,
): Root {
  const { id, config, parent, budget, verify, checkpoint } = inputs;
  const command = commandIn(prompt, config);
  const chosen = agentNamed(job.agent ?? command?.agent ?? "orchestrator", config);
  const agent = job.readOnly ? { ...chosen, verify: undefined } : chosen;
  const description = oneLine(prompt, 60);
  const folder = inputs.repo.folder || undefined;
  const assignment = { id, agent, description, prompt, model, engine, budget, verify, folder, checkpoint, output };
  const { brief, warnings } = briefFor(parent, assignment, config);
  if (attached.length === 0) return { brief, warnings };
  const blob = Buffer.from(JSON.stringify(attached));
  return { brief: { ...brief, attached: blobId(blob) }, warnings, blobs: new Map([[blobId(blob), blob]]), issue };
}

export function agentNamed(name: string, config: Config): Agent {
  const agent = findAgent(config, name);
  if (agent) return agent;
  if (Object.hasOwn(config.brokenAgents, name)) {
    throw new UsageError(`The agent ${oneLine(name)} cannot be used: ${config.brokenAgents[name]}`);
  }
  const names = config.agents.map((known) => known.name);
  const guess = nearest(name, names);
  const cure = guess ? `Did you mean ${guess}?` : `Choose one of ${formatList(names)}.`;
  throw new UsageError(`There is no agent "${oneLine(name, 60)}". ${cure}`);
}

/** The worker expands `/name arguments`. Prose may start the same way, as in "/login returns 500", and is let through. */
function commandIn(prompt: string, { skills, extensions }: Config): Skill | undefined {
  const [, name, rest = ""] = /^\/([\w:-]+)(?:\s(.*))?$/s.exec(prompt.trim()) ?? [];
  // Only a running server knows its prompts.
  if (name === undefined || name.startsWith("mcp__")) return undefined;
  const skill = skills.find((one) => one.name === name);
  if (skill?.userInvocable) return skill;
  if (skill) throw new UsageError(`Only agents can use the skill ${name}. Set user-invocable: true in ${skill.file}.`);
  // Only a worker runs an extension, so only it can tell which commands that has.
  if (extensions.some(({ source }) => source.includes(name))) return undefined;

  const names = skills.filter((one) => one.userInvocable).map((one) => one.name);
  const guess = nearest(name, names);
  if (!guess && rest.trim()) return undefined;
  const known =
    names.length > 0 ? `These exist: ${formatList(names.map((one) => `/${one}`))}.` : "This repository has none.";
  const cure = guess ? `Did you mean /${guess}? If it is no command, start the prompt with another word.` : known;
  throw new UsageError(`There is no command /${oneLine(name, 60)}. ${cure}`);
}

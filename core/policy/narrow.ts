// How a task's grant, budget and brief follow from its parent's. A child never gets more than its parent has.

import type { Agent, Config } from "../protocol/config.js";
import { Budget, DEFAULTS, type Grant, type Layer, type SandboxLimits } from "../protocol/grant.js";
import { resolveModel } from "../protocol/models.js";
import { shellWord } from "../protocol/names.js";
import type { Brief, Run } from "../protocol/run.js";
import { UsageError } from "../util/errors.js";
import { oneLine } from "../util/text.js";
import { type Access, accessOf, isReserved, samplesOf } from "./access.js";
import { stemOf } from "./glob.js";
import { hostMatches, hostProblem } from "./hosts.js";

const isEmpty = ({ write, hide = [], network, env, agents, permissions = {} }: Layer): boolean =>
  !(write || network || env || agents) && [hide, ...Object.values(permissions)].every((list) => !list?.length);

/** Globs whose literal prefixes differ share no path. Other pairs may, and get no warning. */
function mayOverlap(one: string, other: string): boolean {
  const stem = stemOf(other);
  return stemOf(one).every((name, index) => name === (stem[index] ?? name));
}

function whyNoWrite(parent: Grant, access: Access, glob: string): string | undefined {
  const list = parent.find(({ write }) => write && !write.some((allowed) => mayOverlap(allowed, glob)));
  if (list) return `${list.from} allows ${list.write?.join(", ") || "no changes"}.`;
  const stem = stemOf(glob).join("/");
  return stem && access.hidden(stem) ? "it is hidden." : undefined;
}

function whyNoHost(parent: Grant, access: Access, pattern: string): string | undefined {
  const verdicts = samplesOf([pattern, ...parent.flatMap(({ network }) => network ?? [])])
    .filter((target) => hostMatches(pattern, ...target))
    .map((target) => access.host(...target));
  if (verdicts.some(({ verdict }) => verdict === "allow")) return undefined;
  return verdicts.some(({ verdict }) => verdict === "ask")
    ? `the run does not have it. Allow it with --allow-host ${pattern}.`
    : "a list or rule above rules it out.";
}

function whyNoVariable(parent: Grant, access: Access, { kind }: Layer, name: string): string | undefined {
  if (isReserved(name)) return "model keys and the Redis address are never granted.";
  if (kind === "run" || access.variables.includes(name)) return undefined;
  const list = parent.find((layer) => layer.kind !== "run" && layer.env && !layer.env.includes(name));
  return list ? `${list.from} does not list it.` : `the run does not have it. Allow it with --env ${name}.`;
}

/** The one way to make a child's grant. Warnings name what the layer asks for but clearly cannot have. */
export function narrow(parent: Grant, layer: Layer): { grant: Grant; warnings: string[] } {
  if (isEmpty(layer)) return { grant: parent, warnings: [] };
  const grant = [...parent, layer];
  // A worker's layer only sets an upper limit, so it requests nothing.
  if (layer.kind === "worker") return { grant, warnings: [] };

  const access = accessOf(parent);
  const refused = (verb: string, asked: string[] | undefined, whyNot: (item: string) => string | undefined) =>
    (asked ?? []).flatMap((item) => {
      const why = whyNot(item);
      return why ? [`${layer.from} asks to ${verb} ${item}, but ${why}`] : [];
    });
  const warnings = [
    ...refused("write", layer.write, (glob) => whyNoWrite(parent, access, glob)),
    ...refused("reach", layer.kind === "run" ? [] : layer.network, (host) => whyNoHost(parent, access, host)),
    ...refused("use", layer.env, (name) => whyNoVariable(parent, access, layer, name)),
    ...[...(layer.write ?? []), ...(layer.hide ?? [])]
      .filter((glob) => glob.startsWith("!"))
      .map(
        (glob) =>
          `${layer.from} lists ${glob}, but ! makes no exception: it is part of a name. To protect a path, deny Edit(path).`,
      ),
  ];
  return { grant, warnings };
}

const OUTSIDE = /^~?\/|(^|\/)\.\.(\/|$)/;

/** What is wrong with the limits that a call gives its child, if anything. */
export function limitsProblem({ network = [], write = [], hide = [] }: SandboxLimits = {}): string | undefined {
  const badHost = network.map(hostProblem).find(Boolean);
  // Such a glob would match nothing, and so hide nothing.
  const outside = [...write, ...hide].find((glob) => OUTSIDE.test(glob));
  return badHost
    ? `sandbox.network: ${badHost}`
    : outside && `sandbox: give ${oneLine(outside)} relative to the workspace.`;
}

/** The lower of each limit. */
export function tightest(...budgets: (Budget | undefined)[]): Budget {
  const lowest: Budget = {};
  for (const key of Budget.keyof().options) {
    const values = budgets.flatMap((budget) => budget?.[key] ?? []);
    if (values.length > 0) lowest[key] = Math.min(...values);
  }
  return lowest;
}

/** What a delegating call, a batch entry or a command line asks for. */
export interface Assignment
  extends Pick<Brief, "id" | "description" | "prompt" | "checkpoint" | "folder" | "effort" | "engine" | "attached"> {
  agent: Agent;
  model?: string;
  layer?: Layer;
  budget?: Budget;
  verify?: string;
  background?: string;
  output?: Brief["output"];
}

/** What a task inherits. For a root it is the run's own grant and model, with a depth one above the run's. */
export type Parent = Pick<Brief, "grant" | "model" | "depth" | "above" | "prelude" | "capped">;

/** The one way to make a brief. Throws a `UsageError` if it sets a limit that cannot be kept. */
export function briefFor(parent: Parent, asked: Assignment, config: Config): { brief: Brief; warnings: string[] } {
  const { agent, layer, ...given } = asked;
  const byAgent = narrow(parent.grant, agent.layer);
  const byCall = layer ? narrow(byAgent.grant, layer) : { grant: byAgent.grant, warnings: [] };
  // A task with a glob that cannot be read could never start, so this throws now.
  accessOf(byCall.grant);
  const budget = tightest(agent.budget, asked.budget);
  const model = asked.model ?? agent.model ?? parent.model;
  const capped = parent.capped || budget.usd !== undefined;
  if (capped && !resolveModel(model, config.models).priced) throw unpricedError(model);
  const brief: Brief = {
    ...given,
    agent: agent.name,
    model,
    engine: asked.engine ?? agent.engine,
    grant: byCall.grant,
    budget,
    capped,
    depth: Math.min(parent.depth - 1, budget.depth ?? Number.POSITIVE_INFINITY),
    above: parent.above,
    prelude: parent.prelude,
    verify: joinVerify(agent.verify, asked.verify),
  };
  return { brief, warnings: [...byAgent.warnings, ...byCall.warnings] };
}

/** A user may widen a run that has stopped, so the run's own layers and checks count as they are now. */
export function briefNow({ root }: Run, stored: Brief): Brief {
  if (stored.id === root.id) return { ...stored, grant: root.grant, verify: root.verify };
  const isRuns = ({ kind }: Layer) => kind === "run";
  return { ...stored, grant: [...root.grant.filter(isRuns), ...stored.grant.filter((layer) => !isRuns(layer))] };
}

export const unpricedError = (model: string): UsageError =>
  new UsageError(
    `A money limit cannot hold for ${model}, whose price is unknown. Set models.${model}.price in cordon.yaml, or drop the limit.`,
  );

/** One command that passes only if both do. The first runs before the second is parsed, so no text in the second can undo it. */
export const joinVerify = (one?: string, other?: string): string | undefined =>
  one && other && one !== other ? `(${one}\n) || exit\n${other}` : one || other || undefined;

/** A command that runs in a folder of the repository, and fails if that is gone. */
export function inFolder(folder: string, command: string): string {
  if (!folder) return command;
  const change = `cd ${shellWord(folder.replace(/^-/, "./-"))}`;
  return /[;\n&]|\|\|/.test(command.replaceAll("&&", "")) ? `${change} || exit\n${command}` : `${change} && ${command}`;
}

export const rootParent = (grant: Grant, model: string, budget: Budget): Parent => ({
  grant,
  model,
  depth: (budget.depth ?? DEFAULTS.depth) + 1,
  above: [],
});

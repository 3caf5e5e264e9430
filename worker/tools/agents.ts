// The tools with which an agent starts, steers and collects children.

import * as z from "zod";
import { diffText } from "../../core/git/diff.js";
import { accessOf } from "../../core/policy/access.js";
import { limitsProblem } from "../../core/policy/narrow.js";
import { findAgent } from "../../core/protocol/config.js";
import { Budget, DEFAULTS, type Layer, SandboxLimits } from "../../core/protocol/grant.js";
import { childId } from "../../core/protocol/ids.js";
import { UsageError } from "../../core/util/errors.js";
import { clipMiddle, formatList, oneLine, plural } from "../../core/util/text.js";
import { collectChild, describeChild } from "../runtime/child-reports.js";
import {
  briefChild,
  HOW_TO_RESOLVE,
  listConflicts,
  mergeEvents,
  messageChild,
  startChild,
  tryMerge,
} from "../runtime/delegation.js";
import { quoteHistory } from "../runtime/messages.js";
import { outputText } from "../runtime/run-files.js";
import { Park } from "../runtime/signals.js";
import { Calls } from "../runtime/state/calls.js";
import { type Child, hasUnmergedChanges } from "../runtime/state/children.js";
import type { Task } from "../runtime/task.js";
import { defineTool, schemaOf, type Tool, type ToolContext, ToolError, type ToolOutput } from "./tool.js";

const FORK_CHARACTERS = 400_000;

const AgentInput = z.object({
  description: z.string().describe("3 to 5 words."),
  prompt: z.string().min(1),
  subagent_type: z.string().optional().describe(`Default: ${DEFAULTS.childAgent}.`),
  sandbox: SandboxLimits.strict()
    .optional()
    .describe("Narrows your own limits. write and hide take globs, and write: [] is read-only."),
  budget: Budget.pick({ usd: true, steps: true, minutes: true }).strict().optional(),
  verify: z.string().optional().describe("A command that must pass on its files for it to complete."),
  fork: z.boolean().optional().describe("Also give it your history so far. That is costly."),
  run_in_background: z.boolean().optional().describe("Work on meanwhile. You are told when it returns."),
});
const NamedAgentInput = AgentInput.extend({ name: z.string().optional().describe("What its teammates call it.") });
type AgentInput = z.infer<typeof NamedAgentInput>;

export const NAMES_OF_PARENT = ["parent", "main", "lead", "team-lead"];

/** A name starts with a letter and has no underscore, so it is never that of an unnamed child or of a reviewer. */
function idOfChild({ task, receipt }: ToolContext, { name = "" }: AgentInput): string {
  const slug = name
    .toLowerCase()
    .match(/[a-z0-9]+/g)
    ?.join("-")
    .replace(/^[\d-]+/, "")
    .slice(0, 40);
  return childId(task.id, slug && !NAMES_OF_PARENT.includes(slug) ? slug : receipt.slice(1));
}

const agent = defineTool({
  name: "Agent",
  description:
    "Starts a child agent in its own sandbox, on a copy of your files as they are now, and gives its checked report. It sees only the prompt, so make that a complete brief. Several calls in one reply run at once. A completed child's changes are merged into your files, and if they conflict it is sent back to resolve that.",
  input: NamedAgentInput,
  schema: schemaOf(AgentInput),
  access: ({ subagent_type }) => ({ name: subagent_type || DEFAULTS.childAgent }),
  async start(input, context) {
    const { task, receipt, pending } = context;
    const id = idOfChild(context, input);
    if (task.state.children.get(id)) {
      // A stored journal may end between a child's start and its call's `tool.started`.
      if (id === childId(task.id, receipt.slice(1))) return;
      throw new ToolError(`You already have a child ${id}. Write to it with SendMessage, or choose another name.`);
    }
    await task.sandbox.commitBackgroundChanges();
    const { briefed, background } = briefFromCall(task, id, input);
    const full = await task.lease.countChild(id);
    if (full) {
      throw new ToolError(
        `No more children can start: ${full.task} allows ${plural(full.cap, "task")}. Do this work yourself.`,
        "denied",
      );
    }
    pending.push(...startChild(task, briefed, { receipt, ...(background && { background }) }));
  },
  async run(input, context) {
    const child = context.task.state.children.get(idOfChild(context, input));
    if (!child) throw new Error(`${context.receipt} started no child.`);
    if (child.background) return { text: `Task ${child.id} is running in the background.`, exit: null };
    return awaitChild(child, context);
  },
});

function briefFromCall(task: Task, id: string, input: AgentInput) {
  const { prompt, sandbox, budget, verify } = input;
  const agent = agentFor(task, input.subagent_type || DEFAULTS.childAgent);
  const { marked, checkpoint } = task.state.files;
  if (task.brief.depth <= 0)
    throw new ToolError("You are at the greatest depth of delegation. Do this work yourself.", "denied");
  if (marked.length > 0) throw new ToolError(`First resolve the conflict markers in ${formatList(marked)}.`);
  const problem = limitsProblem(sandbox);
  if (problem) throw new ToolError(problem, "protocol");

  const layer: Layer = { ...sandbox, kind: "call", from: `the call that started ${id}` };
  const assignment = { id, agent, prompt, layer, budget, verify, description: oneLine(input.description, 80) };
  try {
    const briefed = briefChild(task, { ...assignment, checkpoint: task.saveCheckpoint(checkpoint) });
    if (input.fork) briefed.brief.background = forkOf(task, accessOf(briefed.brief.grant).hide);
    return { briefed, background: input.run_in_background || agent.background };
  } catch (error) {
    throw error instanceof UsageError ? new ToolError(error.message) : error;
  }
}

function agentFor({ config, access }: Task, name: string) {
  if (Object.hasOwn(config.brokenAgents, name))
    throw new ToolError(`The agent ${name} cannot start: ${config.brokenAgents[name]}`);
  const agent = findAgent(config, name);
  if (!agent) {
    const names = config.agents.map((one) => one.name).filter((one) => !access.whyNotStart(one));
    throw new ToolError(`There is no agent named ${oneLine(name, 80)}. Choose from ${formatList(names, 30)}.`);
  }
  return agent;
}

function forkOf({ access, state, journal }: Task, hide: string[]): string {
  const more = hide.filter((glob) => !access.hide.includes(glob));
  if (more.length > 0) {
    throw new ToolError(
      `A fork cannot hide ${formatList(more)}, since your history may show it. Start the child without fork.`,
    );
  }
  const history = clipMiddle(quoteHistory(state.history.messages), FORK_CHARACTERS);
  const text = `This is the history of the agent that started you, as background. Its receipts are not yours.\n<history>\n${history}\n</history>`;
  return journal.saveBlob(Buffer.from(text));
}

function childOf({ state: { children } }: Task, id: string): Child {
  const child = children.get(id.trim());
  if (child) return child;
  const known =
    formatList(
      children.all.map((one) => one.id),
      30,
    ) || "none";
  throw new ToolError(`You have no child ${oneLine(id, 80)}. Your children: ${known}.`);
}

/** The result of a call that waits for a child. */
async function awaitChild(
  child: Child,
  { task, pending }: ToolContext,
  { wakeOnMessage = true } = {},
): Promise<ToolOutput> {
  // As evidence, the call stands for work that is done and that this task has.
  const exit = (merging = false) =>
    child.outcome?.status === "completed" && (merging || !hasUnmergedChanges(child)) ? 0 : 1;
  if (child.reported)
    return { text: `${child.id} is ${child.outcome?.status}, and you have its report.`, exit: exit() };
  const collected = await collectChild(task, child);
  if (!collected) {
    if (!wakeOnMessage || task.state.inputs.length === 0) throw new Park("children");
    const text = `A message has come for you, so this call stopped waiting. ${child.id} is still running, now in the background. You will be told when it returns, or AwaitAgent waits for it.`;
    return { text, exit: null };
  }
  pending.push(...collected.events);
  return { text: collected.text, exit: exit(collected.events.some(({ type }) => type === "subagent.merged")) };
}

const inspect = defineTool({
  name: "Inspect",
  description: "Opens a child's record: its whole report, or one of its receipts, or its diff.",
  input: z.object({ task: z.string(), receipt: z.string().optional(), diff: z.boolean().optional() }),
  readOnly: true,
  access: ({ task }) => ({ name: task }),
  async run({ task: id, receipt, diff }, { task }) {
    const child = childOf(task, id);
    const { outcome } = child;
    // What a child saw on its own files is no evidence about these.
    const shown = (text: string) => ({ text, exit: null });
    if (receipt) {
      const calls = new Calls();
      for (const event of await task.worker.store.journal(child.id)) calls.apply(event);
      const found = calls.receipts.get(receipt);
      if (!found)
        throw new ToolError(`${child.id} has no receipt ${receipt}. It has ${calls.receipts.size}, from r1 on.`);
      const status = found.exit === undefined ? found.outcome : `exit status ${found.exit}`;
      return shown(`$ ${found.command}\n(${status})\n${await outputText(task.files, found)}`);
    }
    if (!outcome) return shown(`${child.id} is still running. AwaitAgent waits for it.`);
    if (diff) {
      const [origin, checkpoint] = await Promise.all([
        task.files.checkpoint(outcome.origin),
        task.files.checkpoint(outcome.checkpoint),
      ]);
      const changes = checkpoint.since(origin).filter(({ path }) => !task.access.hidden(path));
      return shown((await diffText(changes, task.files.read, { binary: false })) || "It changed no file.");
    }
    const files = `Files${hasUnmergedChanges(child) ? ", not merged" : ""}: ${formatList(outcome.files, 200) || "none"}`;
    const verify = outcome.verify?.output ? `\nThe output of verify:\n${outcome.verify.output}` : "";
    return shown(describeChild(child, outcome, files, true) + verify);
  },
});

const Named = z.object({ task: z.string() });
const access = ({ task }: z.infer<typeof Named>) => ({ name: task });

const merge = defineTool({
  name: "Merge",
  description:
    "Takes the changes of a finished child that were not merged for you. Conflicts arrive as markers for you to resolve.",
  input: Named,
  access,
  async run({ task: id }, { task, pending }) {
    const child = childOf(task, id);
    if (!child.outcome) throw new ToolError(`${child.id} is still running. Wait for it with AwaitAgent, or stop it.`);
    if (!hasUnmergedChanges(child)) return `${child.id} has no changes that you lack.`;
    await task.sandbox.commitBackgroundChanges();
    const merged = await tryMerge(task, child);
    pending.push(...mergeEvents(task, child, merged));
    if (merged.conflicts.length === 0) return `Merged: ${formatList(child.outcome.files, 20)}.`;
    return { text: `Merged, with conflicts:\n${listConflicts(merged.conflicts)}\n${HOW_TO_RESOLVE}`, exit: 1 };
  },
});

export const sendMessage = defineTool({
  name: "SendMessage",
  description:
    "Steers a running child at its next step. A finished child takes another turn, with its own history and files, and you get its new report.",
  input: z.object({ to: z.string(), message: z.string().min(1), run_in_background: z.boolean().optional() }),
  access: ({ to }) => ({ name: to }),
  async start({ to, message: text, run_in_background }, { task, receipt: own, pending }) {
    const child = childOf(task, to);
    // A call that has yet to collect the child's last turn gets the next one instead.
    const receipt = run_in_background ? (child.reported ? undefined : child.receipt) : own;
    pending.push(
      ...(await messageChild(task, child, { from: "parent", text }, { receipt, deadline: task.turn.deadline })),
    );
  },
  async run({ to }, context) {
    const child = childOf(context.task, to);
    if (child.receipt === context.receipt) return awaitChild(child, context);
    return { text: `Sent. You will be told when ${child.id} returns.`, exit: null };
  },
});

const awaitAgent = defineTool({
  name: "AwaitAgent",
  description: "Waits for a background child, at no cost, and gives its report.",
  input: Named,
  access,
  start: async ({ task: id }, { task }) => void childOf(task, id),
  run: ({ task: id }, context) => awaitChild(childOf(context.task, id), context),
});

const stopAgent = defineTool({
  name: "StopAgent",
  description: "Stops a background child and all beneath it. Its changes so far are kept for Merge.",
  input: Named,
  access,
  async start({ task: id }, { task }) {
    const child = childOf(task, id);
    await task.journal.flush();
    if (!child.outcome) await task.worker.store.cancel(child.id, "Its parent stopped it.");
  },
  async run({ task: id }, context) {
    return { ...(await awaitChild(childOf(context.task, id), context, { wakeOnMessage: false })), exit: 0 };
  },
});

export const delegationTools: Tool[] = [agent, inspect, merge, sendMessage, awaitAgent, stopAgent];

/** Names are of use only among teammates, so only a run that has some is told of them. */
export const agentWithName: Tool = { ...agent, schema: undefined };

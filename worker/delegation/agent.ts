import * as z from "zod";
import { accessOf } from "../../core/policy/access.js";
import { hostProblem } from "../../core/policy/hosts.js";
import { findAgent } from "../../core/protocol/config.js";
import { Budget, DEFAULTS, type Layer, SandboxLimits } from "../../core/protocol/grant.js";
import { childId } from "../../core/protocol/ids.js";
import { UsageError } from "../../core/util/errors.js";
import { clipMiddle, formatList, oneLine, plural } from "../../core/util/text.js";
import { quoteHistory } from "../context/quote.js";
import type { Task } from "../task/task.js";
import { defineTool, ToolError } from "../tools/tool.js";
import { awaitChild } from "./await.js";
import { briefChild, startChild } from "./start.js";

const FORK_CHARACTERS = 400_000;
const OUTSIDE = /^~?\/|(^|\/)\.\.(\/|$)/;

const Input = z.object({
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
type Input = z.infer<typeof Input>;

export const agent = defineTool({
  name: "Agent",
  description:
    "Starts a child agent in its own sandbox, on a copy of your files as they are now, and gives its checked report. It sees only the prompt, so make that a complete brief. Several calls in one reply run at once. A completed child's changes are merged into your files, and if they conflict it is sent back to resolve that.",
  input: Input,
  access: ({ subagent_type }) => ({ name: subagent_type || DEFAULTS.childAgent }),
  async start(input, { task, receipt }) {
    const id = childId(task.id, receipt.slice(1));
    if (task.state.children.get(id)) return;
    await task.box.catchUp();
    const { briefed, background } = plan(task, id, input);
    const full = await task.lease.countChild(id);
    if (full) {
      throw new ToolError(
        `No more children can start: ${full.task} allows ${plural(full.cap, "task")}. Do this work yourself.`,
        "denied",
      );
    }
    startChild(task, briefed, { receipt, ...(background && { background }) });
    task.journal.flushSoon();
  },
  async run(_input, use) {
    const child = use.task.state.children.get(childId(use.task.id, use.receipt.slice(1)));
    if (!child) throw new Error(`${use.receipt} started no child.`);
    if (child.background) return { text: `Task ${child.id} is running in the background.`, exit: null };
    return awaitChild(child, use);
  },
});

function plan(task: Task, id: string, input: Input) {
  const { prompt, sandbox, budget, verify } = input;
  const agent = agentFor(task, input.subagent_type || DEFAULTS.childAgent);
  const { marked, checkpoint } = task.state.files;
  if (task.brief.depth <= 0)
    throw new ToolError("You are at the greatest depth of delegation. Do this work yourself.", "denied");
  if (marked.length > 0) throw new ToolError(`First resolve the conflict markers in ${formatList(marked)}.`);
  const badHost = sandbox?.network?.map(hostProblem).find(Boolean);
  if (badHost) throw new ToolError(`sandbox.network: ${badHost}`, "protocol");
  // Such a glob would match nothing, and so hide nothing.
  const astray = [...(sandbox?.write ?? []), ...(sandbox?.hide ?? [])].find((glob) => OUTSIDE.test(glob));
  if (astray) throw new ToolError(`sandbox: give ${oneLine(astray)} relative to the workspace.`, "protocol");

  const layer: Layer = { ...sandbox, kind: "call", from: `the call that started ${id}` };
  const assignment = { id, agent, prompt, layer, budget, verify, description: oneLine(input.description, 80) };
  try {
    const briefed = briefChild(task, { ...assignment, checkpoint: task.publish(checkpoint) });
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
  return journal.keep(Buffer.from(text));
}

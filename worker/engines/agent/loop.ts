// The agent engine: a model that calls tools until its report is accepted.

import { formatList } from "../../../core/util/text.js";
import { ModelFault } from "../../models/provider.js";
import type { Engine, TaskContext } from "../engine.js";
import { AgentState } from "./agent-state.js";
import { compactAfter, compactIfNeeded } from "./compaction.js";
import { rememberTurn } from "./memory.js";
import { addDueRules, prefixOf } from "./prompt.js";
import { replyEvents } from "./reply.js";
import { checkLimits, limitWarnings, runTurn } from "./turn.js";

/** Reading a shorter prompt from the cache saves a cent or two, which is not worth waiting for a sibling's reply. */
const LEAST_SHARED_BYTES = 16_384;

const REFUSED = { images: "An image", thinking: "The model's earlier thinking" };

/** Room for the warnings of a limit, which are added after the input has been priced. */
const WARNING_TOKENS = 600;

export const agentEngine: Engine = {
  createState: () => new AgentState(),
  run: (task) => runTurn(task, advance),
  afterTurn: rememberTurn,
};

async function advance(task: TaskContext): Promise<void> {
  await compactIfNeeded(task);
  addDueRules(task);
  await takeStep(task).catch((error: unknown) => recoverFrom(task, error));
}

/** Leaves out a part of the request that the provider refused, or makes room. Rethrows an error that neither cures. */
async function recoverFrom(task: TaskContext, error: unknown): Promise<void> {
  const part = error instanceof ModelFault && error.detail.part;
  if (!part) return compactAfter(task, error);
  const what = part.kind === "tools" ? `The tools ${formatList(part.names)}` : REFUSED[part.kind];
  task.commit({ type: "context.refused", part });
  task.warn(`${what} had to be left out. ${error.message}`);
}

async function takeStep(task: TaskContext): Promise<void> {
  const { turn, agent } = task;
  const { history } = task.state;
  checkLimits(task);
  const { system, tools, bytes } = await prefixOf(task);
  const withSiblings = turn.number === 1 && turn.steps === 0 && task.parent && bytes >= LEAST_SHARED_BYTES;
  await task.model.callAndStartTools({
    purpose: "step",
    system,
    tools: tools.filter(({ name }) => !history.refusedTools.has(name)),
    effort: task.brief.effort ?? agent.effort,
    messages: history.messages,
    why: history.latest,
    tokens: { likely: history.tokens, most: history.mostTokens(bytes) + WARNING_TOKENS },
    layers: history.layers,
    sharedPrefix: withSiblings ? `${task.brief.model} ${history.prefix}` : undefined,
    onReserved: (granted) => limitWarnings(task, granted),
    onReply: (reply) => replyEvents(task, reply),
  });
}

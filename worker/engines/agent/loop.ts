// The agent engine: a model that calls tools until its report is accepted.

import type { Fact } from "../../../core/protocol/events.js";
import { DEFAULTS } from "../../../core/protocol/grant.js";
import type { ReportDraft } from "../../../core/protocol/report.js";
import { formatList, plural } from "../../../core/util/text.js";
import { ModelFault } from "../../models/provider.js";
import { note } from "../../runtime/messages.js";
import type { Granted } from "../../runtime/model.js";
import { Stop } from "../../runtime/signals.js";
import type { Engine, TaskContext } from "../engine.js";
import { resumeHaltedChildren } from "../engine.js";
import { AgentState } from "./agent-state.js";
import { compactAfter, compactIfNeeded } from "./compaction.js";
import { openContext, takeInputs } from "./input.js";
import { rememberTurn } from "./memory.js";
import { addDueRules, prefixOf } from "./prompt.js";
import { replyEvents } from "./reply.js";
import { lastTurnNotes } from "./terms.js";

const MOST_UNUSABLE = 4;
/** Providers cache no shorter prompt. */
const LEAST_CACHED_BYTES = 4096;

const REFUSED = { images: "An image", thinking: "The model's earlier thinking" };

/** Room for the warnings of a limit, which are added after the input has been priced. */
const WARNING_TOKENS = 600;
const WRAP_UP = "Finish what you can and call Report, saying what is left undone.";

export const agentEngine: Engine = {
  createState: () => new AgentState(),

  // Each round first finishes what the journal shows as unfinished, so it carries on wherever the last activation left off.
  async run(task) {
    task.signal.throwIfAborted();
    await openContext(task);
    for (;;) {
      await resumeHaltedChildren(task);
      await task.tools.execute();
      await submitWithoutCall(task);
      const { ending } = task.turn;
      if (ending) return rememberTurn(task).then(() => ending);

      await task.beginStep();
      task.commit(...lastTurnNotes(task));
      await task.tools.recordEndedCommands();
      await task.children.deliverReports();
      await task.tools.updateDependencies();
      await takeInputs(task);
      await compactIfNeeded(task);
      addDueRules(task);
      await takeStep(task).catch((error: unknown) => recoverFrom(task, error));
    }
  },
};

/** Leaves out a part of the request that the provider refused, or makes room. Rethrows an error that neither cures. */
async function recoverFrom(task: TaskContext, error: unknown): Promise<void> {
  const part = error instanceof ModelFault && error.detail.part;
  if (!part) return compactAfter(task, error);
  const what = part.kind === "tools" ? `The tools ${formatList(part.names)}` : REFUSED[part.kind];
  task.commit({ type: "context.refused", part });
  task.warn(`${what} had to be left out. ${error.message}`);
}

/** A reply with no calls counts as a summary with no claims. After a `drop`, the runtime has written the report. */
async function submitWithoutCall(task: TaskContext): Promise<void> {
  const { plainEnding: summary, recheck, ending } = task.turn;
  const draft: ReportDraft | undefined = summary === undefined ? recheck : { status: "completed", summary };
  if (draft && !ending) await task.submit(draft);
}

async function takeStep(task: TaskContext): Promise<void> {
  const { turn, agent } = task;
  const { history } = task.state;
  const maxSteps = agent.maxSteps ?? DEFAULTS.stepsPerTurn;
  if (turn.steps >= maxSteps) {
    throw new Stop({
      status: "limit",
      reason: `It used all ${plural(maxSteps, "step")} of its turn.`,
      stoppedBy: task.id,
    });
  }
  if (turn.unusable >= MOST_UNUSABLE) {
    throw new Stop({ status: "failed", reason: `${turn.unusable} replies in a row were cut off or malformed.` });
  }
  const { stuck } = task.state.own(AgentState);
  if (stuck) throw new Stop({ status: "limit", reason: task.mask(stuck), stoppedBy: task.id });

  const { system, tools, bytes } = await prefixOf(task);
  const withSiblings = turn.number === 1 && turn.steps === 0 && task.parent && bytes >= LEAST_CACHED_BYTES;
  await task.model.call({
    purpose: "step",
    system,
    tools: tools.filter(({ name }) => !history.refusedTools.has(name)),
    effort: task.brief.effort ?? agent.effort,
    messages: history.messages,
    why: history.latest,
    tokens: { likely: history.tokens, most: history.mostTokens(bytes) + WARNING_TOKENS },
    layers: history.layers,
    sharedPrefix: withSiblings ? `${task.brief.model} ${history.prefix}` : undefined,
    onReserved: (granted) => limitWarnings(task, granted, maxSteps - turn.steps),
    onReply: (reply) => replyEvents(task, reply),
  });
}

/** An agent that knows that a limit is near can still report. Each warning comes once in a turn. */
function limitWarnings(
  { turn, state, brief }: TaskContext,
  { usd, usdLeft, stepsLeft }: Granted,
  stepsInTurn: number,
): Fact[] {
  const warnings: Fact[] = [];
  const warn = (limit: string, text: string) => {
    const key = `limit ${limit} ${turn.number}`;
    if (!state.history.keys.has(key))
      warnings.push(note("limit", brief.review ? text.replace("Report", "Verdict") : text, key));
  };

  const steps = Math.min(stepsInTurn, stepsLeft ?? stepsInTurn);
  if (steps <= 1) warn("last step", "This is your last step. Call Report now, saying what is left undone.");
  else if (steps <= 3) warn("steps", `You have ${plural(steps, "step")} left, this one included. ${WRAP_UP}`);

  // The worst case of this call takes all that is left, and the task has had time to use some of it.
  if (usdLeft !== undefined && turn.steps > 0 && usdLeft < usd * 1.05)
    warn("money", `The money is nearly spent. ${WRAP_UP}`);

  const { deadline, startedAt } = turn;
  const left = deadline ? deadline.at - Date.now() : 0;
  if (deadline && left < Math.min((deadline.at - startedAt) / 4, 5 * 60_000)) {
    warn("time", `About ${plural(Math.ceil(left / 1000), "second")} are left. ${WRAP_UP}`);
  }
  return warnings;
}

// One step's model call, and what its reply adds to the journal.

import { DEFAULTS } from "../../core/protocol/grant.js";
import { plural } from "../../core/util/text.js";
import { prefixOf } from "../context/prefix.js";
import { unwrapCall } from "../mcp/tools.js";
import type { ModelReply } from "../models/provider.js";
import { Stop } from "../task/signals.js";
import { note, type Task } from "../task/task.js";
import { refuseCall } from "../tools/result.js";
import { callModel } from "./call.js";
import { WARNING_TOKENS, warnOfLimits } from "./warnings.js";

const MOST_UNUSABLE = 4;
/** Providers cache no shorter prompt. */
const LEAST_CACHED_BYTES = 4096;

const CUT_OFF =
  "Your reply hit the output limit and was cut off, so none of its calls ran. Do less in one reply: write a large file in parts.";
const RETRY = {
  max_tokens: CUT_OFF,
  window: CUT_OFF,
  pause: "Go on.",
  invalid: "Your last reply was malformed and was discarded. Try again.",
};

export async function takeStep(task: Task): Promise<void> {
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

  const { system, tools, bytes } = await prefixOf(task);
  const leads = turn.number === 1 && turn.steps === 0 && task.parent && bytes >= LEAST_CACHED_BYTES;
  const onStart = leads ? await task.worker.cacheLeaders.lineUp(`${task.brief.model} ${history.prefix}`) : undefined;
  await callModel(task, {
    purpose: "step",
    system,
    tools,
    onStart,
    effort: agent.effort,
    messages: history.messages,
    why: history.latest,
    tokens: { likely: history.tokens, most: history.mostTokens(bytes) + WARNING_TOKENS },
    layers: history.layers,
    onReserved(granted) {
      warnOfLimits(task, granted, maxSteps - turn.steps);
      task.box.warmUp();
    },
    onReply: (reply) => record(task, reply),
  }).finally(onStart);
}

function record(task: Task, { content, stop }: ModelReply): void {
  const { journal, state } = task;
  if (stop === "refusal") {
    journal.add({ type: "turn.stopping", status: "failed", reason: "The model refused to go on with this task." });
    return;
  }
  const kept = stop === "invalid" ? [] : content;
  journal.add({ type: "message.appended", message: { role: "assistant", content: kept }, source: "model" });
  for (const block of kept) {
    if (block.type !== "tool_call") continue;
    const [callId, { tool, input }] = [block.id, unwrapCall(block.name, block.input)];
    journal.add({ type: "model.tool_requested", receipt: state.calls.nextReceipt, callId, tool, input });
  }
  if (stop === "done" || (stop === "pause" && state.calls.open.size > 0)) return;
  // Input that was cut off can look whole.
  for (const call of [...state.calls.open.values()])
    refuseCall(task, call, "Not run: the reply was cut off.", "protocol");
  journal.add(note("retry", RETRY[stop]));
}

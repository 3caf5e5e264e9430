// Turns a model's reply into events. What is past a limit is taken out first, so that nothing has to store or resend it.

import type { Fact } from "../../../core/protocol/events.js";
import { type AssistantBlock, type ToolCall, textBlock, textOf } from "../../../core/protocol/messages.js";
import { nestsDeeperThan } from "../../../core/util/json.js";
import { clip, oneLine } from "../../../core/util/text.js";
import type { ModelReply } from "../../models/provider.js";
import { note } from "../../runtime/messages.js";
import { callNotRun } from "../../runtime/state/calls.js";
import type { TaskInfo } from "../../runtime/task-info.js";
import { unwrapCall } from "../../tools/mcp/mcp-tools.js";
import { MAX_INPUT_DEPTH } from "../../tools/tool.js";

const MOST_CHARACTERS = { input: 1_000_000, summary: 100_000 };
/** How much of a text that is too long stays in the history. */
const KEPT_CHARACTERS = 2000;

const CUT_OFF =
  "Your reply hit the output limit and was cut off, so none of its calls ran. Do less in one reply: write a large file in parts.";
const CUT_OFF_THINKING =
  "Your reply hit the output limit while you were still thinking. Think more briefly, and take the next small step.";
const RETRY = {
  max_tokens: CUT_OFF,
  window: CUT_OFF,
  pause: "Go on.",
  invalid: "Your last reply was malformed and was discarded. Try again.",
};

export function replyEvents({ state, mask }: TaskInfo, { content, stop, refusal }: ModelReply): Fact[] {
  if (stop === "refusal") {
    const why = refusal ? ` (${oneLine(mask(refusal), 400)})` : "";
    return [{ type: "turn.stopping", status: "failed", reason: `The model refused to go on with this task${why}.` }];
  }

  const { kept, refusals, textRefusal } = withinLimits(stop === "invalid" ? [] : content);
  const requests = kept
    .filter((block) => block.type === "tool_call")
    .map(
      ({ id: callId, name, input }, index): Fact<"model.tool_requested"> => ({
        type: "model.tool_requested",
        receipt: `r${state.calls.count + index + 1}`,
        callId,
        ...unwrapCall(name, input),
      }),
    );
  const cutOff = stop === "done" || (stop === "pause" && requests.length > 0) ? undefined : RETRY[stop];
  const notRun = requests.flatMap((call) => {
    // Input that was cut off can look whole.
    const text = cutOff ? "Not run: the reply was cut off." : refusals.get(call.callId);
    return text ? callNotRun(call, state.files.checkpoint.id, { text, outcome: "protocol" }) : [];
  });
  const onlyThought = stop === "max_tokens" && content.every(({ type }) => type === "thinking");
  const retry = onlyThought ? CUT_OFF_THINKING : (cutOff ?? textRefusal);
  return [
    { type: "message.appended", message: { role: "assistant", content: kept }, source: "model" },
    ...requests,
    ...notRun,
    ...(retry ? [note("retry", retry)] : []),
  ];
}

/** `refusals` says, by a call's id, why its input was taken out. */
function withinLimits(content: AssistantBlock[]) {
  const refusals = new Map<string, string>();
  // The text of a reply with no calls is its summary.
  const textRefusal = whyTooLong("Your reply's text", textOf(content), MOST_CHARACTERS.summary);
  const kept = content.map((block): AssistantBlock => {
    if (block.type === "text" && textRefusal) return textBlock(clip(block.text, KEPT_CHARACTERS));
    if (block.type !== "tool_call") return block;
    const why = whyTooLarge(block);
    if (!why) return block;
    refusals.set(block.id, `Not run. ${why}`);
    return { ...block, input: { omitted: "It was past a limit." } };
  });
  return { kept, refusals, textRefusal };
}

function whyTooLarge({ name, input }: ToolCall): string | undefined {
  if (nestsDeeperThan(input, MAX_INPUT_DEPTH))
    return `The input is nested deeper than the limit of ${MAX_INPUT_DEPTH} levels. Send a flatter one.`;
  const summary: unknown = name === "Report" && Object(input).summary;
  return (
    whyTooLong("The summary", typeof summary === "string" ? summary : "", MOST_CHARACTERS.summary) ??
    whyTooLong("The input", JSON.stringify(input ?? {}), MOST_CHARACTERS.input)
  );
}

function whyTooLong(what: string, { length }: string, limit: number): string | undefined {
  if (length <= limit) return undefined;
  const [has, most] = [length, limit].map((count) => count.toLocaleString("en-US"));
  return `${what} has ${has} characters, and the limit is ${most}. Shorten it, or write long content to a file in parts.`;
}

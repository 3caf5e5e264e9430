// An engine's request to its model: checked, then reserved, sent and charged like any other call.

import type { Fact } from "../../../core/protocol/events.js";
import { type AssistantBlock, textOf } from "../../../core/protocol/messages.js";
import { clip } from "../../../core/util/text.js";
import { ModelFault, type ModelReply } from "../../models/provider.js";
import { replyEvents } from "../agent/reply.js";
import { checkLimits, limitWarnings } from "../agent/turn.js";
import type { TaskContext } from "../engine.js";
import type { ModelAsked } from "./gateway.js";
import type { Served } from "./presets.js";
import type { Session } from "./session.js";
import {
  CORDON_TOOL,
  forwarded,
  inputTokens,
  partsOf,
  toolsIn,
  whyRefuse,
  withCordonToolsOnly,
  withMaskedResults,
} from "./wire.js";

const MOST_CHARACTERS = { text: 100_000, input: 2000 };

export const isStep = ({ body }: ModelAsked): boolean => toolsIn(body).length > 0;

export async function callForEngine(
  task: TaskContext,
  session: Session,
  asked: ModelAsked,
  { engine, model }: Served,
): Promise<void> {
  const { api, headers } = asked;
  const body = typeof engine === "string" ? withCordonToolsOnly(asked.body) : withMaskedResults(asked.body, task.mask);
  const step = isStep(asked);
  const refusal =
    api !== model.api
      ? `It used the ${api} API, which ${model.id} lacks.`
      : step && toolsIn(body).length === 0
        ? "It offered none of Cordon's tools. Try the version that docs/engines.md names."
        : whyRefuse(body, model.id);
  if (refusal) {
    task.warn(`A request of the engine was refused. ${task.mask(refusal)}`);
    return asked.refuse(`Cordon refused this request. ${refusal}`);
  }
  if (step) checkLimits(task);
  const parts = partsOf(api, body);
  const { history } = task.state;
  try {
    const reply = await task.model.call({
      ...{ system: "", tools: [], messages: [] },
      wire: { body: (maxTokens) => forwarded(api, body, maxTokens), headers },
      tokens: inputTokens(parts, session.measured),
      ...(step
        ? {
            purpose: "step",
            why: history.latest,
            layers: history.layers,
            effort: task.brief.effort ?? task.agent.effort,
            // The engine wrote this request, so a warning reaches it with the results.
            onReserved: (granted) => limitWarnings(task, granted, 1),
            onReply: (reply) => stepEvents(task, session, reply),
          }
        : { purpose: "side", why: "the engine asked" }),
    });
    if (step) session.measured = reply.tokens && { parts, tokens: reply.tokens.inputTokens };
    await asked.answer(reply.events ?? []);
  } catch (error) {
    if (!(error instanceof ModelFault)) throw error;
    // A program can do without a title or the like.
    if (error.detail.kind === "fatal" && !step) return asked.refuse(error.message);
    // Cordon can make room only in a history that it holds whole. Any other fault has outlasted the retries.
    if (error.detail.kind !== "overflow" || (step && !session.usesOwnTools)) throw error;
    asked.refuse(`prompt is too long. ${error.message}`, "context_length_exceeded");
  }
}

/**
 * Calls of Cordon's tools are committed with the reply, as in Cordon's own loop, so a crash loses none and they run
 * together. Beside a call of the engine's own tools their order would be unknown, so there they wait to be asked for.
 */
function stepEvents(task: TaskContext, session: Session, reply: ModelReply): Fact[] {
  const calls = reply.content.filter((block) => block.type === "tool_call");
  const own = calls.filter(({ name }) => !CORDON_TOOL.test(name));
  session.said = textOf(reply.content);
  session.usesOwnTools ||= own.length > 0;
  if (reply.stop === "refusal" || (calls.length > 0 && own.length === 0)) {
    const content = reply.content.flatMap((block): AssistantBlock | [] =>
      block.type === "tool_call"
        ? { ...block, name: block.name.replace(CORDON_TOOL, "") }
        : block.type === "text"
          ? block
          : [],
    );
    return foresee(task, session, { ...reply, content });
  }
  const briefly = (input: unknown) =>
    task.mask(clip(typeof input === "string" ? input : JSON.stringify(input), MOST_CHARACTERS.input));
  return [
    {
      type: "engine.replied",
      text: task.mask(clip(session.said, MOST_CHARACTERS.text)),
      calls: own.map(({ id, name, input }) => ({ id, name, input: briefly(input) })),
    },
  ];
}

/** The events of some calls of Cordon's tools, whose results the engine can then ask for. */
export function foresee(task: TaskContext, session: Session, reply: ModelReply): Fact[] {
  const events = replyEvents(task, reply);
  for (const event of events) {
    if (event.type !== "model.tool_requested") continue;
    const call = reply.content.find((block) => block.type === "tool_call" && block.id === event.callId);
    if (call?.type === "tool_call")
      session.foreseen.push({ receipt: event.receipt, name: call.name, input: call.input });
  }
  return events;
}

// Deals with the next thing that an engine's program does, and starts the program whenever none is running.
//
// The journal is the truth, and a session can be thrown away at any time: the next resumes the stored transcript, and is
// told the rest. Recovery, follow-ups and the user's messages all reach the engine in that one way.

import { randomUUID } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import { engineName } from "../../../core/protocol/engines.js";
import { textBlock } from "../../../core/protocol/messages.js";
import { handled } from "../../../core/util/abort.js";
import { formatList, oneLine, plain } from "../../../core/util/text.js";
import { SandboxDied } from "../../../sandbox/sandbox.js";
import { note } from "../../runtime/messages.js";
import { Stop } from "../../runtime/signals.js";
import { SANDBOX_RESTARTED } from "../../runtime/task-sandbox.js";
import { compactAfter } from "../agent/compaction.js";
import { addDueRules } from "../agent/prompt.js";
import { replyEvents } from "../agent/reply.js";
import type { TaskContext } from "../engine.js";
import { type Entry, ExternalState } from "./external-state.js";
import type { ModelAsked } from "./gateway.js";
import { callForEngine, foresee, isStep } from "./model-call.js";
import type { Served } from "./presets.js";
import { type Happening, Session } from "./session.js";
import type { ToolAsked } from "./tool-server.js";
import { isNote, saveTranscript } from "./transcript.js";

const MOST = { crashes: 3, callsBetweenSteps: 30 };
/** A command that an engine runs itself may be silent for longer than a model. */
const OWN_TOOLS_PATIENCE = 4;
/** A model rightly distrusts orders in a tool's result, so these come as a prompt. */
const ORDERS = ["user", "parent", "rework", "attachment"];

/** By the task's state, which lasts as long as its sandbox may. */
const sessions = new WeakMap<object, Session>();

export async function serveEngine(task: TaskContext, served: Served): Promise<void> {
  addDueRules(task);
  try {
    const session = await sessionOf(task, served);
    const happening = await session.next(task.signal, served.idleMs * (session.usesOwnTools ? OWN_TOOLS_PATIENCE : 1));
    if (session.usesOwnTools) await captureOwnChanges(task);
    await dealWith(task, session, happening, served);
  } catch (error) {
    if (!(error instanceof SandboxDied)) return compactAfter(task, error);
    await task.sandbox.close();
    task.commit(note("recovery", SANDBOX_RESTARTED));
    recordFailure(task, served, { kind: "crashed", why: `was lost when its sandbox died, ${error.why}` });
  }
}

async function sessionOf(task: TaskContext, { engine, model }: Served): Promise<Session> {
  const running = sessions.get(task.state);
  if (running && !running.closed && running.entries === task.state.own(ExternalState).entries) return running;
  running?.close();
  const session = new Session(task);
  session.usesOwnTools = typeof engine !== "string";
  sessions.set(task.state, session);
  await session.start(task, engine, model);
  return session;
}

async function captureOwnChanges(task: TaskContext): Promise<void> {
  const undone = await task.sandbox.capture();
  const why = task.access.whyNotWrite(undone[0] ?? "") ?? "Git refuses to check out such a file or link.";
  const text = task.mask(`These changes were undone: ${formatList(undone)}. ${why}`);
  if (undone.length > 0) task.warn(text);
  task.commit(...(undone.length > 0 ? [note("undone", text)] : []));
}

async function dealWith(task: TaskContext, session: Session, happening: Happening, served: Served): Promise<void> {
  switch (happening.kind) {
    case "model":
      if (!isStep(happening) || !isBehind(task, session)) return answerModel(task, session, happening, served);
      task.commit(...(await saveTranscript(task, session.folder, session.id)));
      return session.close();
    case "tool":
      return answerTool(task, session, happening);
    case "called":
      return session.done();
    case "ended": {
      session.close();
      if (task.turn.steps === 0 && !happening.text && !session.said)
        return recordFailure(task, served, { kind: "crashed", why: "ended without a word" });
      // As in Cordon's own loop, a last reply without a report counts as a summary with no claims.
      const content = [textBlock(task.mask(happening.text || session.said))];
      if (!isBehind(task, session)) task.commit(...replyEvents(task, { content, stop: "done" }));
      return;
    }
    default:
      session.close();
      // This finds out whether the whole sandbox has died.
      await captureOwnChanges(task);
      return recordFailure(task, served, happening);
  }
}

const untold = ({ entries, told }: Session): Entry[] => entries.slice(told).filter(isNote);

/** Whether the history holds something that the engine must know, and that no result is left to carry. */
function isBehind({ state }: TaskContext, session: Session): boolean {
  const ran = session.foreseen.some(({ receipt }) => state.calls.receipts.get(receipt)?.outcome !== "protocol");
  session.foreseen = [];
  return ran || untold(session).some(({ source }) => source !== "limit");
}

async function answerModel(task: TaskContext, session: Session, asked: ModelAsked, served: Served): Promise<void> {
  if (session.callsSinceStep >= MOST.callsBetweenSteps) {
    const why = `sent ${MOST.callsBetweenSteps} requests in a row that were refused or were no steps`;
    return recordFailure(task, served, { kind: "broken", why });
  }
  // It is read while the model thinks.
  const saving = handled(isStep(asked) ? saveTranscript(task, session.folder, session.id) : Promise.resolve([]));
  try {
    const steps = task.turn.steps;
    await callForEngine(task, session, asked, served);
    session.callsSinceStep = task.turn.steps > steps ? 0 : session.callsSinceStep + 1;
    session.done();
  } finally {
    task.commit(...(await saving.catch(() => [])));
  }
}

/** A call that was not foreseen is committed, and stays first in the queue until it has run. */
function answerTool(task: TaskContext, session: Session, asked: ToolAsked): void {
  const { name, input } = asked;
  const named = session.foreseen.filter((call) => call.name === name);
  // A program may tidy a call's input before it passes it on.
  const call = named.find((one) => isDeepStrictEqual(one.input, input)) ?? named[0];
  const result = call && task.state.calls.receipts.get(call.receipt)?.result;
  const notes = untold(session);
  const hasOrders = notes.some(({ source }) => ORDERS.includes(source));
  if (!result) {
    const content = [{ type: "tool_call" as const, id: `call_${randomUUID().slice(-12)}`, name, input }];
    if (hasOrders) session.close();
    else task.commit(...foresee(task, session, { content, stop: "done" }));
    return;
  }
  session.foreseen = session.foreseen.filter((other) => other !== call);
  const added = hasOrders
    ? []
    : notes.flatMap(({ message }) =>
        message.content.flatMap((block) => (block.type === "text" || block.type === "image" ? block : [])),
      );
  if (!hasOrders) session.told = session.entries.length;
  asked.answer({ ...result, content: [...result.content, ...added] });
  session.done();
}

function recordFailure(
  task: TaskContext,
  { engine }: Served,
  { kind, why }: Extract<Happening, { why: string }>,
): void {
  const error = task.mask(`The engine ${engineName(engine)} ${oneLine(plain(why), 1200).replace(/\.?$/, ".")}`);
  task.commit({ type: "engine.failed", error });
  if (kind === "broken" || task.state.own(ExternalState).crashes >= MOST.crashes)
    throw new Stop({ status: "failed", reason: `${error} Its work so far is kept, and a resume starts it again.` });
}

// Hooks around a turn: at its start, on each message from the user, when the agent wants to stop, and at its end.

import type { Input } from "../../core/protocol/events.js";
import type { Ending } from "../../core/protocol/report.js";
import { messageOf } from "../../core/util/errors.js";
import { oneLine, plural } from "../../core/util/text.js";
import { Stop } from "../task/signals.js";
import type { Task } from "../task/task.js";
import { commitHooks, fireHooks, type Heard } from "./fire.js";
import { isSubagent } from "./select.js";

/** How often Stop hooks can send an agent back to work in one turn. */
const MOST_HOLDS = 8;

export const promptOf = ({ state, brief }: Task): string => state.hooks.prompt ?? brief.prompt;

/** Gives what to commit after the opening message. Throws `Stop` if the prompt is refused. */
export async function hearPrompt(task: Task): Promise<Heard> {
  if (isSubagent(task)) return fireHooks(task, "SubagentStart");
  const started = await fireHooks(task, "SessionStart", { source: "startup" });
  const submitted = started.ending
    ? { facts: [] }
    : await fireHooks(task, "UserPromptSubmit", { prompt: task.brief.prompt });
  const facts = [...started.facts, ...submitted.facts];
  const ending = started.ending ?? submitted.ending ?? refusalIn(submitted, "prompt");
  // With no prompt, nothing else may enter the context either.
  if (ending) commitHooks(task, { facts: facts.filter(({ type }) => type !== "message.appended"), ending });
  if (submitted.prompt !== undefined) task.journal.add({ type: "prompt.rewritten", text: submitted.prompt });
  return { facts };
}

/** Each turn but the first resumes the session. */
export async function hearResume(task: Task): Promise<void> {
  if (task.turn.number === 1 || task.turn.steps > 0 || task.state.hooks.greeted) return;
  commitHooks(task, await fireHooks(task, "SessionStart", { source: "resume" }));
}

/** Gives what to commit after the message, or nothing if the message has been refused and dropped. */
export async function hearMessage(task: Task, { from, text }: Input): Promise<Heard | undefined> {
  const heard = from === "user" ? await fireHooks(task, "UserPromptSubmit", { prompt: text }) : { facts: [] };
  const refusal = heard.ending ?? refusalIn(heard, "message");
  if (!refusal) return heard;
  task.journal.add({ type: "input.handled" });
  task.warn(refusal.reason);
  const idle = task.state.hooks.idle && task.state.inputs.length === 0;
  const facts = heard.facts.filter(({ type }) => type !== "message.appended");
  commitHooks(task, { facts, ending: heard.ending ?? (idle ? refusal : undefined) });
  return undefined;
}

const refusalIn = ({ block }: Heard, what: string): Ending | undefined =>
  block && { status: "blocked", reason: `The ${block.by} refused the ${what}: ${oneLine(block.reason, 500)}` };

/** Gives the reason why the agent must go on, if there is one. Throws `Stop` once hooks have refused too often. */
export async function hearStop(task: Task, summary: string): Promise<string | undefined> {
  const { hooks } = task.state;
  if (!hooks.stop) {
    const fields = { stop_hook_active: hooks.holds > 0, last_assistant_message: summary };
    const heard = await fireHooks(task, isSubagent(task) ? "SubagentStop" : "Stop", fields);
    // Their edits go in at once, since the evidence is held against the files as they leave them.
    commitHooks(task, { ...heard, ending: heard.ending && { ...heard.ending, summary } });
  }
  if (!hooks.stop?.refusals.length) return undefined;
  const why = hooks.stop.refusals.join("\n").trim() || "It gave no reason.";
  if (hooks.holds <= MOST_HOLDS)
    return `A Stop hook does not let you end yet:\n${why}\n\nDeal with this, then report again.`;
  const reason = `A Stop hook refused ${plural(hooks.holds, "time")} to let it end: ${oneLine(why, 500)}`;
  throw new Stop({ status: "failed", reason, summary });
}

/** The turn's outcome is settled, and nothing here can change it. */
export async function hearEnd(task: Task): Promise<void> {
  if (!task.state.history.prefix) return;
  try {
    const { facts } = await fireHooks(task, "SessionEnd", { reason: "other" });
    task.journal.add(...facts.filter(({ type }) => type === "hook.completed"));
  } catch (error) {
    task.worker.closing.throwIfAborted();
    task.warn(`SessionEnd hooks could not run: ${oneLine(task.mask(messageOf(error)))}`);
  }
}

// How a prompt and later messages enter the context.
import { describeGrant } from "../../core/grant/explain.js";
import { type Message, textBlock } from "../../core/messages.js";
import { note, type Task } from "../task/task.js";
import { checkSandbox } from "../verify/gate.js";
import { buildPrefix } from "./prefix.js";

/** Once for each task, before anything is spent. */
export async function openContext(task: Task): Promise<void> {
  if (task.state.history.prefix) return;
  await checkSandbox(task);
  const [built, message] = [await buildPrefix(task), await openingOf(task)];
  task.journal.add(built, { type: "message.appended", message, source: "prompt" });
}

/** The prompt word for word, and then all that differs between siblings. */
export async function openingOf({ brief, grant, files, id }: Task): Promise<Message> {
  const terms = [
    describeGrant(grant),
    brief.verify && `Your work is accepted only if this passes, in a fresh sandbox with your files: ${brief.verify}`,
  ].filter(Boolean);
  const background = brief.background && (await files.blob(brief.background)).toString();
  const texts = [brief.prompt, terms.length > 0 && `<terms task="${id}">\n${terms.join("\n")}\n</terms>`, background];
  return { role: "user", content: texts.flatMap((text) => (text ? [textBlock(text)] : [])) };
}

export async function takeInputs({ state, journal }: Task): Promise<void> {
  for (let input = state.inputs[0]; input; input = state.inputs[0]) {
    const sender = input.from === "user" ? "the user" : "the agent that gave you this task";
    journal.add({ type: "input.handled" }, note(input.from, `A message from ${sender}:\n\n${input.text}`));
  }
}

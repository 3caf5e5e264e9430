// How a prompt and later messages enter the context.
import { describeGrant } from "../../core/grant/explain.js";
import { type Message, textBlock } from "../../core/messages.js";
import { commitHooks } from "../hooks/fire.js";
import { hearMessage, hearPrompt, hearResume, promptOf } from "../hooks/turn.js";
import { note, type Task } from "../task/task.js";
import { checkSandbox } from "../verify/gate.js";
import { buildPrefix } from "./prefix.js";

/** Once for each task, before anything is spent. */
export async function openContext(task: Task): Promise<void> {
  if (task.state.history.prefix) return hearResume(task);
  await checkSandbox(task);
  const heard = await hearPrompt(task);
  const [built, message] = [await buildPrefix(task), await openingOf(task)];
  task.journal.add(built, { type: "message.appended", message, source: "prompt" });
  commitHooks(task, heard);
}

/** The prompt word for word, and then all that differs between siblings. */
export async function openingOf(task: Task): Promise<Message> {
  const { brief, grant, files, id } = task;
  const terms = [
    describeGrant(grant),
    brief.verify && `Your work is accepted only if this passes, in a fresh sandbox with your files: ${brief.verify}`,
  ].filter(Boolean);
  const background = brief.background && (await files.blob(brief.background)).toString();
  const texts = [promptOf(task), terms.length > 0 && `<terms task="${id}">\n${terms.join("\n")}\n</terms>`, background];
  return { role: "user", content: texts.flatMap((text) => (text ? [textBlock(text)] : [])) };
}

export async function takeInputs(task: Task): Promise<void> {
  const { state, journal } = task;
  for (let input = state.inputs[0]; input; input = state.inputs[0]) {
    const heard = await hearMessage(task, input);
    if (!heard) continue;
    const sender = input.from === "user" ? "the user" : "the agent that gave you this task";
    journal.add(
      { type: "input.handled" },
      note(input.from, `A message from ${sender}:\n\n${heard.prompt ?? input.text}`),
    );
    commitHooks(task, heard);
  }
}

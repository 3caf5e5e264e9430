// How a prompt and later messages enter the context.
import { describeGrant } from "../../core/policy/explain.js";
import { type Message, textBlock } from "../../core/protocol/messages.js";
import { compact } from "../compaction/compact.js";
import { commitHooks } from "../hooks/fire.js";
import { isSubagent } from "../hooks/select.js";
import { hearMessage, hearPrompt, hearResume, promptOf } from "../hooks/turn.js";
import { checkSandbox } from "../proof/gate.js";
import { note, type Task } from "../task/task.js";
import { expand } from "./expand.js";
import { buildPrefix } from "./prefix.js";

/** Once for each task, before anything is spent. */
export async function openContext(task: Task): Promise<void> {
  if (task.state.history.prefix) return hearResume(task);
  await checkSandbox(task);
  const heard = await hearPrompt(task);
  const { background } = task.brief;
  const built = await buildPrefix(task);
  const further = [
    ...(background ? [note("background", (await task.files.blob(background)).toString())] : []),
    ...(await expand(task, promptOf(task), !isSubagent(task))),
  ];
  task.journal.add(built, { type: "message.appended", message: openingOf(task), source: "prompt" }, ...further);
  commitHooks(task, heard);
}

/** The prompt word for word, and then all that differs between siblings. */
function openingOf(task: Task): Message {
  const { brief, grant, id } = task;
  const terms = [
    describeGrant(grant),
    brief.verify && `Your work is accepted only if this passes, in a fresh sandbox with your files: ${brief.verify}`,
  ].filter(Boolean);
  const texts = [promptOf(task), terms.length > 0 && `<terms task="${id}">\n${terms.join("\n")}\n</terms>`];
  return { role: "user", content: texts.flatMap((text) => (text ? [textBlock(text)] : [])) };
}

export async function takeInputs(task: Task): Promise<void> {
  const { state, journal } = task;
  for (let input = state.inputs[0]; input; input = state.inputs[0]) {
    const [command, focus = ""] = /^\/compact(?:\s(.*))?$/s.exec(input.text.trim()) ?? [];
    if (command) {
      await compact(task, "request", focus);
      journal.add({ type: "input.handled" }, note("compaction", "Carry on. If your work is done, report again."));
      continue;
    }
    const heard = await hearMessage(task, input);
    if (!heard) continue;
    const text = heard.prompt ?? input.text;
    const further = await expand(task, text, input.from === "user");
    const sender = input.from === "user" ? "the user" : "the agent that gave you this task";
    journal.add({ type: "input.handled" }, note(input.from, `A message from ${sender}:\n\n${text}`), ...further);
    commitHooks(task, heard);
  }
}

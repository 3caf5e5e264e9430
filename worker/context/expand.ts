// What a user's text brings with it: the command that it starts with, and the resources that it names.

import type { Fact } from "../../core/protocol/events.js";
import { UsageError } from "../../core/util/errors.js";
import { attachments, serverPrompt } from "../mcp/attach.js";
import { loadSkill, skillsOf } from "../skills/skills.js";
import type { Task } from "../task/task.js";
import { ToolError } from "../tools/tool.js";

/** Only a user's text is a command. An agent's could name one that is not for agents. */
export async function expand(task: Task, text: string, fromUser: boolean): Promise<Fact[]> {
  const [, name, args = ""] = (fromUser && /^\/([\w:.-]+)(?:\s(.*))?$/s.exec(text.trim())) || [];
  const command = name === undefined ? undefined : await commandOf(task, name, args.trim());
  return [...(command ? [command] : []), ...(await attachments(task, text))];
}

async function commandOf(task: Task, name: string, args: string): Promise<Fact | undefined> {
  const skill = skillsOf(task).find((one) => one.name === name && one.userInvocable);
  try {
    if (!skill) return name.startsWith("mcp__") ? await serverPrompt(task, name, args) : undefined;
    // What the agent's background processes have made must not pass for the command's leavings.
    await task.box.catchUp();
    const loaded = await loadSkill(task, skill, args);
    if (task.box.isOpen) await task.box.settle({ ignoreNew: true });
    task.box.record();
    return loaded;
  } catch (error) {
    if (!(error instanceof ToolError)) throw error;
    const problem = `/${name} cannot run: ${error.message}`;
    // A later message must not end a task that is under way.
    if (task.state.history.messages.length === 0) throw new UsageError(problem);
    task.warn(problem);
    return undefined;
  }
}
